"""The distribution of a sum of counts, kept as the tree of convolutions that made it.

Convolutions are direct. All their terms are positive, so a tail keeps its digits and a hole stays
exactly zero, which neither would under the FFT.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.conditioning.errors import check_limit
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.ragged import ranges

SHALLOW, DEEP = 50.0, 640.0
"""Probabilities under exp(-depth) are dropped."""
MAX_PRODUCTS = 50_000_000_000
MAX_VALUES = 50_000_000
_REMEDY = "use buis"


@dataclass(slots=True)
class Sum:
    low: int
    mass: Floats
    """(slots, values): the pmf from `low` on. It is all zeros if no value is possible."""
    error: Floats
    """(slots,): a bound on the probability that dropping tails has misplaced."""
    parts: tuple["Sum", ...] = ()
    """Two that it adds, or one that it weighs by a total's forecast."""
    row: int | None = None

    @property
    def width(self) -> int:
        return self.mass.shape[1]

    def allows(self, values: Floats) -> Bools:
        """Which of these have any probability in the first slot."""
        places = (values - (self.low - 1)).astype(np.int64)
        return np.pad(self.mass[0] > 0, 1).take(places, mode="clip")


@dataclass(frozen=True)
class SumBuilder:
    """Builds sums for several slots at once."""

    forecasts: Forecasts
    slots: Ints
    depth: float

    def leaves(self, rows: Ints, ceilings: Floats | float) -> list[Sum]:
        """The pmfs of these nodes, as far as their ceilings."""
        low, high = self.forecasts.window(self.depth)[:, rows[:, None], self.slots]
        low, high = low.min(axis=1), np.minimum(high.max(axis=1), ceilings)
        widths = np.maximum(high - low + 1, 1)
        check_limit(widths.sum() * len(self.slots), MAX_VALUES, "values in pmfs", _REMEDY)
        # Widths add in quadrature, so each round of pairing costs about the same.
        products = (widths**2).sum() * np.log2(len(rows)) / 2
        check_limit(products, MAX_PRODUCTS, "products in convolutions", _REMEDY)
        low, widths = low.astype(np.int64), widths.astype(np.int64)
        mass = np.exp(self._log_density(rows, low, widths))
        mass[mass < np.exp(-self.depth)] = 0
        errors = np.outer(widths + 1, np.full(len(self.slots), np.exp(-self.depth)))
        pieces = zip(low.tolist(), np.cumsum(widths).tolist(), widths.tolist(), strict=True)
        return [
            Sum(first, mass[:, end - width : end], error, row=row)
            for (first, end, width), error, row in zip(pieces, errors, rows.tolist(), strict=True)
        ]

    def total(self, rows: Ints, ceiling: float) -> Sum:
        return self.add(self.leaves(rows, ceiling), ceiling)

    def add(self, terms: Sequence[Sum], ceiling: float) -> Sum:
        """The sum of independent terms, as far as the ceiling. The narrowest are added first."""
        heap = [(term.width, number, term) for number, term in enumerate(terms)]
        heapq.heapify(heap)
        while len(heap) > 1:
            (_, number, left), (_, _, right) = heapq.heappop(heap), heapq.heappop(heap)
            check_limit(left.width * right.width, MAX_PRODUCTS, "products", _REMEDY)
            low = left.low + right.low
            mass = np.array(list(map(np.convolve, left.mass, right.mass)))
            mass = mass[:, : int(max(min(ceiling - low + 1, mass.shape[1]), 1))]
            total = self._trimmed(low, mass, left.error + right.error, (left, right))
            heapq.heappush(heap, (total.width, number, total))
        return heap[0][2]

    def weigh(self, total: Sum, row: int) -> Sum:
        """A sum, given the forecast of the node that it is."""
        logs = self._log_density(np.array([row]), np.array([total.low]), np.array([total.width]))
        # The bound on the error takes the weights to be at most 1, also beyond the sum's values.
        peak = np.nan_to_num(self.forecasts.peaks[row, self.slots, None], neginf=0)
        mass = total.mass * np.exp(logs - peak)
        weighed = self._trimmed(total.low, mass, total.error, (total,))
        weighed.row = row
        return weighed

    def _trimmed(self, low: int, mass: Floats, error: Floats, parts: tuple[Sum, ...]) -> Sum:
        least = np.exp(-self.depth)
        mass[mass < least] = 0
        kept = np.nonzero(mass.any(axis=0))[0]
        first, last = (int(kept[0]), int(kept[-1])) if kept.size else (0, 0)
        total = np.maximum(mass.sum(axis=1), least)
        error = np.minimum((error + mass.shape[1] * least) / total, 1)
        return Sum(low + first, mass[:, first : last + 1] / total[:, None], error, parts)

    def _log_density(self, rows: Ints, lows: Ints, widths: Ints) -> Floats:
        """(slots, values), with the nodes' values end to end."""
        cells = np.add.outer(self.slots, np.repeat(rows * self.forecasts.layout.slots, widths))
        values = np.tile(ranges(lows, widths).astype(np.float64), len(self.slots))
        return self.forecasts.log_density(cells.ravel(), values).reshape(cells.shape)


def pass_down(top: Sum, pmf: Floats) -> Iterator[tuple[Sum, Floats]]:
    """Every sum in the tree with its pmf, given that the top has this one. Parents come first."""
    waiting = [(top, pmf)]
    while waiting:
        total, pmf = waiting.pop()
        yield total, pmf
        if not total.parts:
            continue
        first = total.low - sum(part.low for part in total.parts)
        wide = np.zeros((len(pmf), sum(part.width - 1 for part in total.parts) + 1))
        own = wide[:, first : first + total.width]
        if len(total.parts) == 1:
            own[:] = pmf
            waiting.append((total.parts[0], wide))
            continue
        np.divide(pmf, total.mass, out=own, where=pmf > 0)
        for part, other in (total.parts, total.parts[::-1]):
            mass = part.mass * list(map(np.correlate, wide, other.mass))
            waiting.append((part, mass / mass.sum(axis=1, keepdims=True)))

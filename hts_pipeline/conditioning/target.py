"""The density that the samplers aim at, in one slot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.categorical import narrowest_int
from hts_pipeline.conditioning.errors import check_limit
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.splitting import draw
from hts_pipeline.conditioning.sums import DEEP, SHALLOW, Sum

MAX_CORRELATED = 5_000
_MAX_TABLE = 5_000
_LEAST_EIGENVALUE = 1e-9

Density = Callable[[Floats], Floats]
Draw = Callable[[int, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Marginal:
    """One node's base distribution."""

    log_density: Density
    draw: Draw
    variance: float
    is_count: bool
    peak: float
    """The greatest log density."""
    largest: float = np.inf
    """The greatest draw of a tabulated count."""

    @classmethod
    def of(cls, forecasts: Forecasts, row: int, slot: int) -> "Marginal":
        family, member = forecasts.member(row, slot)
        low, high = forecasts.window(DEEP)[:, row, slot]
        is_count = bool(forecasts.is_count[row, slot])
        if is_count and high - low < _MAX_TABLE and not forecasts.is_normal[row, slot]:
            first, last = forecasts.window(SHALLOW)[:, row, slot]
            tables = _Tables(partial(family.log_density, member), first, last, low, high)
            return cls(
                lambda x: tables.log_density(x),
                lambda size, random: tables.draw(size, random),
                forecasts.moments[1, row, slot],
                True,
                forecasts.peaks[row, slot],
                last,
            )
        density, sample = partial(family.log_density, member), partial(family.draw, member)
        # Only among counts is a Gaussian held to whole numbers, which may miss its top.
        reaches_top = forecasts.is_normal[row, slot] and not forecasts.has_count_leaves
        peak = 0 if reaches_top else forecasts.peaks[row, slot]
        return cls(density, sample, forecasts.moments[1, row, slot], is_count, peak)

    @classmethod
    def of_sum(cls, total: Sum) -> "Marginal":
        mass, steps = total.mass[0] / total.mass.sum(), np.arange(total.width)
        with np.errstate(divide="ignore"):
            logs = np.log(mass)
        variance = float(mass @ (steps - mass @ steps) ** 2)
        density, sample = _looking_up(total.low, logs), _drawing(total.low, mass)
        return cls(density, sample, variance, True, logs.max(), total.low + total.width)


@dataclass
class _Tables:
    """Made at first use, since most leaves are only drawn and most totals only weighed."""

    formula: Density
    least_drawn: float
    most_drawn: float
    least: float
    most: float

    @cached_property
    def draw(self) -> Draw:
        values = np.arange(self.least_drawn, self.most_drawn + 1)
        return _drawing(self.least_drawn, np.exp(self.formula(values)))

    @cached_property
    def log_density(self) -> Density:
        return _looking_up(self.least, self.formula(np.arange(self.least, self.most + 1)))


def _looking_up(low: float, logs: Floats) -> Density:
    """From the log probabilities of low, low + 1 and so on."""
    padded = np.concatenate([[-np.inf], logs, [-np.inf]])
    return lambda x: padded.take(x.astype(np.int64, copy=False) - int(low - 1), mode="clip")


def _drawing(low: float, mass: Floats) -> Draw:
    least = narrowest_int(int(low) + len(mass))(low)
    return lambda size, random: draw(mass[None], size, random)[0] + least


@dataclass(frozen=True)
class CorrelatedTotals:
    """Correlated Gaussian totals."""

    rows: Ints
    mean: Floats
    whitener: Floats

    @classmethod
    def of(cls, rows: Ints, mean: Floats, sd: Floats, correlation: Floats) -> "CorrelatedTotals":
        values, vectors = np.linalg.eigh(correlation)
        return cls(rows, mean, (vectors / np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))).T / sd)

    def log_density(self, totals: Floats) -> Floats:
        white = self.whitener @ (totals - self.mean[:, None])
        return -0.5 * np.einsum("ij,ij->j", white, white)


@dataclass(frozen=True)
class Target:
    """The leaves' densities, times the totals' densities at the leaves' sums."""

    aggregation: sparse.csr_array
    leaves: Sequence[Marginal]
    totals: dict[int, Marginal]
    """The totals that are independent of all others, by row."""
    blocks: Sequence[CorrelatedTotals]
    name: Callable[[Ints], str]
    may_have_valleys: bool = True

    @classmethod
    def of(
        cls, forecasts: Forecasts, slot: int, aggregation: sparse.csr_array, leaves: list[Marginal]
    ) -> "Target":
        blocks = _blocks(forecasts, slot)
        alone = set(range(aggregation.shape[0])).difference(*(block.rows for block in blocks))
        totals = {row: Marginal.of(forecasts, row, slot) for row in sorted(alone)}
        name = partial(forecasts.layout.name, slot=slot)
        return cls(aggregation, leaves, totals, blocks, name, forecasts.has_tables)

    def surprise(self, leaves: Floats) -> tuple[float, Ints]:
        """How far the worst node's log density lies below its peak, and the totals concerned.

        Centred forecasts with one mode each leave every node within a unit or two. More means that
        the particles sit in a valley, and that values too rare to be drawn may outweigh them.
        """
        totals = self.aggregation @ leaves
        found = [
            (own.peak - own.log_density(totals[row]).mean(), np.array([row]))
            for row, own in self.totals.items()
        ]
        found += [
            (-own.log_density(totals[own.rows]).mean() - len(own.rows), own.rows)
            for own in self.blocks
        ]
        drops = [
            own.peak - own.log_density(x).mean() for own, x in zip(self.leaves, leaves, strict=True)
        ]
        found.append((max(drops), self.aggregation[:, [np.argmax(drops)]].nonzero()[0][::-1]))
        return max(found, key=lambda pair: pair[0])

    def under(self, row: int) -> Ints:
        links = self.aggregation
        return links.indices[links.indptr[row] : links.indptr[row + 1]]


def _blocks(forecasts: Forecasts, slot: int) -> list[CorrelatedTotals]:
    if forecasts.correlation is None:
        return []
    top = forecasts.hierarchy.n_uppers
    check_limit(top, MAX_CORRELATED, "correlated totals", "use gaussian or project")
    mean, variance = forecasts.moments[:, :top, slot]
    factor = forecasts.correlation.factor[:top] * (variance > 0)[:, None]
    correlation = factor @ factor.T
    np.fill_diagonal(correlation, 1)
    count, labels = sparse.csgraph.connected_components(abs(correlation) > 1e-10)
    groups = [np.flatnonzero(labels == label) for label in range(count)]
    return [
        CorrelatedTotals.of(
            rows, mean[rows], np.sqrt(variance[rows]), correlation[np.ix_(rows, rows)]
        )
        for rows in groups
        if len(rows) > 1
    ]

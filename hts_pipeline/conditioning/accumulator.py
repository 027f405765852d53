"""A method's options (`Request`), and the arrays that it fills with results (`Accumulator`)."""

from dataclasses import dataclass
from math import prod

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.categorical import narrowest_int
from hts_pipeline.conditioning.errors import check_limit
from hts_pipeline.conditioning.forecasts import Layout
from hts_pipeline.conditioning.ragged import frequencies, ranges, runs

MAX_DRAW_BYTES = 4 << 30
MAX_QUANTILES = 200_000_000
MAX_PMF_VALUES = 100_000_000
_NEGLIGIBLE = 1e-20


@dataclass(frozen=True)
class Request:
    draws: int
    wanted: int
    """The particles asked for."""
    levels: Floats
    random: np.random.Generator
    dof: float | None = None
    residuals: Floats | None = None
    nonnegative: bool = False

    @property
    def particles(self) -> int:
        return max(self.wanted, self.draws)


class Accumulator:
    """The moments, quantiles, pmfs and draws of every node, filled in a few times at once."""

    def __init__(self, layout: Layout, request: Request, counts: bool) -> None:
        self.layout, self.request = layout, request
        self.mean, self.variance = np.empty(layout.shape), np.empty(layout.shape)
        quantiles = self.mean.size * len(request.levels)
        check_limit(quantiles, MAX_QUANTILES, "quantiles", "ask for fewer")
        self.quantiles = np.empty((*layout.shape, len(request.levels)))
        self.ess = np.full(layout.slots, np.inf)
        self.notes: list[str] = []
        self.surprise, self.surprising = 0.0, ""
        """The worst `Target.surprise` of any slot, and where it is."""
        self.pmfs: list[tuple[Ints, Ints, Floats]] = []
        """Cells, values and probabilities. A cell's values are together and ascend."""
        self._pmf_values = 0
        shape = (*layout.shape, request.draws)
        self.draws: np.ndarray = np.empty(
            shape, checked_dtype(shape, np.int16 if counts else float)
        )

    def make_room(self, largest: float) -> None:
        """Widen the draws' type, if it could not hold this count."""
        if self.draws.dtype.kind == "i" and largest > np.iinfo(self.draws.dtype).max:
            self.draws = self.draws.astype(
                checked_dtype(self.draws.shape, narrowest_int(int(largest)))
            )

    def add_places(self, row: int | None, where: tuple, low: int, places: np.ndarray) -> None:
        """Draws of one node, counted from `low`."""
        self.draws[row, *where] = np.add(places, low, dtype=self.draws.dtype) if low else places

    def add_windows(self, slots: Ints, windows: list[tuple[int, int, Floats]]) -> None:
        """Pmfs as a node's row, its least value and (slots, values) probabilities from there on."""
        rows, lows, masses = zip(*windows, strict=True)
        widths = np.array([mass.shape[1] for mass in masses])
        mass = np.concatenate(masses, axis=1)
        slot, place = np.nonzero(mass > _NEGLIGIBLE)
        cells = np.repeat(rows, widths)[place] * self.layout.slots + slots[slot]
        self._add_pmfs(cells, ranges(np.array(lows), widths)[place], mass[slot, place])

    def add_particles(self, slot: int, particles: np.ndarray, is_count: np.ndarray) -> None:
        """Equally likely values, in random order, of the first len(particles) nodes."""
        pmfs = []
        for row, values in enumerate(particles):
            if is_count[row]:
                distinct, counts = frequencies(values.astype(np.int64, copy=False))
                cells = np.full(len(counts), row * self.layout.slots + slot)
                pmfs.append((cells, distinct, counts / len(values)))
                self.make_room(distinct[-1])
            else:
                self.mean[row, slot], self.variance[row, slot] = values.mean(), values.var()
                self.quantiles[row, slot] = np.quantile(values, self.request.levels)
        if pmfs:
            self._add_pmfs(*map(np.concatenate, zip(*pmfs, strict=True)))
        kept = min(self.request.draws, particles.shape[1])
        self.draws[: len(particles), slot, :kept] = particles[:, :kept]

    def _add_pmfs(self, cells: Ints, values: Ints, mass: Floats) -> None:
        self._pmf_values += len(cells)
        check_limit(self._pmf_values, MAX_PMF_VALUES, "values in pmfs", "condition fewer times")
        self.pmfs.append((cells, values, mass))
        starts, lengths = runs(cells)
        where = np.divmod(cells[starts], self.layout.slots)
        above = values - values[starts].repeat(lengths)
        mean = np.add.reduceat(mass * above, starts)
        self.mean[where] = values[starts] + mean
        self.variance[where] = np.add.reduceat(mass * (above - mean.repeat(lengths)) ** 2, starts)
        running = mass.cumsum()
        reached = (running[starts] - mass[starts])[:, None] + self.request.levels * (1 - 1e-9)
        places = np.clip(running.searchsorted(reached).T, starts, starts + lengths - 1)
        self.quantiles[where] = values[places.T]


def checked_dtype(shape: tuple[int, ...], kind: type, remedy: str = "ask for fewer") -> type:
    """The type, unless draws of that type and shape are over the limit."""
    check_limit(prod(shape) * np.dtype(kind).itemsize, MAX_DRAW_BYTES, "bytes of draws", remedy)
    return kind

"""The base distribution of every node in every slot, which is a horizon or a day."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.conditioning.errors import check_limit
from hts_pipeline.conditioning.families import Family, Gaussians, Histograms
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.grids import when
from hts_pipeline.reconciliation import Covariance

MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Layout:
    """Arrays are (nodes, slots, ...), and a cell is node × slots + slot."""

    hierarchy: Hierarchy
    stamps: pl.DataFrame
    """What each slot is called. It has no columns if there is one slot without a name."""

    def __post_init__(self) -> None:
        cells = self.hierarchy.n_nodes * self.slots
        check_limit(cells, MAX_CELLS, "distributions", "condition fewer times at once")

    @property
    def slots(self) -> int:
        return max(self.stamps.height, 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.hierarchy.n_nodes, self.slots

    def name(self, rows: Iterable[int], slot: int) -> str:
        return self.hierarchy.name(rows) + when(self.stamps, int(slot))

    def name_cells(self, cells: Ints) -> str:
        """Those of the cells that share the first one's slot."""
        rows, slots = np.divmod(cells, self.slots)
        return self.name(np.unique(rows[slots == slots[0]]), slots[0])

    def refuse(self, cells: Ints, problem: str) -> None:
        if cells.size:
            raise InputError(f"{problem}: {self.name_cells(cells)}")


@dataclass(frozen=True, eq=False)
class Forecasts:
    layout: Layout
    parts: tuple[tuple[Ints, Family], ...]
    """Each family, after the cells of its members."""
    samples: dict[int, Floats] = field(default_factory=dict)
    """The cells that were given as samples."""
    correlation: Covariance | None = None
    """Between the nodes, in every slot."""

    @property
    def hierarchy(self) -> Hierarchy:
        return self.layout.hierarchy

    @cached_property
    def is_count(self) -> Bools:
        return self._gather(lambda _, family: family.is_count)

    @cached_property
    def sums_counts(self) -> Bools:
        """(nodes, slots): where all of a node's leaves are counts."""
        return self.hierarchy.summing @ ~self.is_count[self.hierarchy.n_uppers :] == 0

    @cached_property
    def has_count_leaves(self) -> bool:
        return bool(self.is_count[self.hierarchy.n_uppers :].all())

    @cached_property
    def has_tables(self) -> bool:
        """Only pmfs and samples can have holes, or modes far apart."""
        return any(isinstance(family, Histograms) for _, family in self.parts)

    @cached_property
    def is_normal(self) -> Bools:
        return self._gather(lambda cells, f: np.full(len(cells), isinstance(f, Gaussians)))

    @cached_property
    def moments(self) -> Floats:
        """(2, nodes, slots): means and variances."""
        return self.cumulants(np.zeros(self.layout.shape))[1:]

    @cached_property
    def peaks(self) -> Floats:
        return self._gather(lambda _, family: family.peak())

    def covariance(self, slot: int) -> Covariance:
        variances = self.moments[1, :, slot]
        if self.correlation is None:
            return Covariance.independent(variances)
        factor = np.sqrt(variances)[:, None] * self.correlation.factor
        return Covariance(variances * self.correlation.diagonal, factor)

    def cumulants(self, tilt: Floats) -> Floats:
        return self._gather(lambda cells, family: family.cumulants(tilt.ravel()[cells]))

    def tilted(self, tilt: Floats) -> "Forecasts":
        parts = tuple((cells, family.tilted(tilt.ravel()[cells])) for cells, family in self.parts)
        return replace(self, parts=parts)

    def support(self) -> Floats:
        return self._gather(lambda _, family: family.support())

    def window(self, depth: float) -> Floats:
        if depth not in self._windows:
            self._windows[depth] = self._gather(lambda _, family: family.window(depth))
        return self._windows[depth]

    def log_density(self, cells: Ints, x: Floats) -> Floats:
        """Of each x under the distribution of its cell."""
        part, member = self._places.reshape(2, -1)[:, cells]
        logs = np.empty(len(x))
        for number, (_, family) in enumerate(self.parts):
            own = part == number if len(self.parts) > 1 else slice(None)
            logs[own] = family.log_density(member[own], x[own])
        return logs

    def member(self, row: int, slot: int) -> tuple[Family, int]:
        part, member = self._places[:, row, slot]
        return self.parts[part][1], int(member)

    def take(self, rows: Ints, slot: int) -> list[tuple[Ints, Family]]:
        """The families of these nodes in one slot, each after its members' places in `rows`."""
        part, member = self._places[:, rows, slot]
        places = {number: np.flatnonzero(part == number) for number in np.unique(part)}
        return [(own, self.parts[number][1].take(member[own])) for number, own in places.items()]

    def _gather(self, ask: Callable[[Ints, Family], np.ndarray]) -> np.ndarray:
        answers = np.concatenate([ask(*part) for part in self.parts], axis=-1)
        return answers.take(self._order, axis=-1).reshape(*answers.shape[:-1], *self.layout.shape)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(np.concatenate([cells for cells, _ in self.parts]), kind="stable")

    @cached_property
    def _places(self) -> Ints:
        """(2, nodes, slots): each cell's part, and its member of that part."""
        numbers = count()
        return self._gather(
            lambda cells, _: np.stack([np.full(len(cells), next(numbers)), np.arange(len(cells))])
        )

    @cached_property
    def _windows(self) -> dict[float, Floats]:
        return {}

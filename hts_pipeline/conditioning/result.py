"""Conditioned distributions, as arrays and as tables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.accumulator import MAX_PMF_VALUES
from hts_pipeline.conditioning.draws import CountDraws
from hts_pipeline.conditioning.errors import check_limit
from hts_pipeline.conditioning.forecasts import Layout
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.tables import Frame

MAX_TABLE_ROWS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Conditioned:
    """What `condition` returns.

    Arrays are (nodes, slots, ...): a row for each of `ids`, and a slot for each time.

    Attributes:
        method: The name of the method that was used.
        mean: (nodes, slots).
        variance: (nodes, slots).
        levels: The levels of the quantiles.
        notes: Warnings, such as of forecasts that disagree.

    Examples:
        >>> base = {"T": hts.Poisson(9), "A": hts.Poisson(2), "B": hts.Poisson(4)}
        >>> result = hts.condition(base, {"T": ["A", "B"]}, draws=100)
        >>> total, a, b = result.draws[:, 0]
        >>> result.method, bool((total == a + b).all())
        ('convolution', True)
    """

    method: str
    layout: Layout
    mean: Floats
    variance: Floats
    levels: Floats
    quantiles: Floats
    """(nodes, slots, levels)."""
    compact_draws: np.ndarray
    """`draws` as stored: counts take the narrowest type that holds them, and so can overflow."""
    ess: Floats
    """(slots,): the effective sample size behind the summaries; infinite if they are exact."""
    notes: tuple[str, ...]
    _pmfs: list[tuple[Ints, Ints, Floats]] = field(default_factory=list)
    _id_column: str = "unique_id"
    _as_given: Callable[[pl.DataFrame], Frame] = lambda table: table

    def __repr__(self) -> str:
        size = f"nodes={len(self.ids)}, slots={len(self.ess)}"
        return f"Conditioned(method={self.method!r}, {size}, notes={self.notes})"

    @property
    def ids(self) -> tuple[str, ...]:
        return self.layout.hierarchy.ids

    @property
    def draws(self) -> np.ndarray | CountDraws:
        """(nodes, slots, draws), as float64 or, for counts, int64. Each draw adds up."""
        stored = self.compact_draws
        return stored if stored.dtype.kind == "f" else CountDraws(stored)

    def summary(self) -> Frame:
        """The id, any time, `mean`, `sd`, the quantiles and `ess`, which is empty if exact."""
        columns = {"mean": self.mean, "sd": np.sqrt(self.variance)}
        columns |= {f"q{100 * q:02.12g}": self.quantiles[..., n] for n, q in enumerate(self.levels)}
        columns["ess"] = np.tile(
            np.where(np.isinf(self.ess), np.nan, self.ess.round()), len(self.ids)
        )
        return self._table(np.arange(self.mean.size), columns)

    def pmfs(self) -> Frame:
        """The id, any time, `value` and `probability`, for every node that is a count."""
        cells, values, mass = self._sorted_pmfs
        return self._table(cells, {"value": values, "probability": mass})

    def pmf(self, node: str | int, slot: int = 0) -> Floats:
        """The probabilities of 0, 1, 2 and so on."""
        cells, values, mass = self._sorted_pmfs
        slots = self.layout.slots
        cell = self.layout.hierarchy.rows([str(node)])[0] * slots + range(slots)[slot]
        own = slice(*cells.searchsorted([cell, cell + 1]))
        if own.start == own.stop:
            raise InputError(f"{node!r} is not a count, so it has no pmf")
        check_limit(values[own][-1], MAX_PMF_VALUES, "values in a pmf", "use pmfs()")
        return np.bincount(values[own], mass[own]).astype(np.float64)

    def samples(self) -> Frame:
        """The draws as a long table: the id, any time, `sample` and `value`."""
        check_limit(self.compact_draws.size, MAX_TABLE_ROWS, "rows of draws", "ask for fewer")
        cells, numbers = np.divmod(np.arange(self.draws.size), max(self.draws.shape[-1], 1))
        return self._table(cells, {"sample": numbers, "value": self.draws[...]})

    @cached_property
    def _sorted_pmfs(self) -> tuple[Ints, Ints, Floats]:
        if not self._pmfs:
            raise InputError(f"Only counts have pmfs, and this result of {self.method} has none")
        cells, values, mass = map(np.concatenate, zip(*self._pmfs, strict=True))
        order = cells.argsort(kind="stable")
        return cells[order], values[order], mass[order]

    def _table(self, cells: Ints, columns: dict[str, np.ndarray]) -> Frame:
        rows, slots = np.divmod(cells, self.layout.slots)
        labels = [pl.Series(self._id_column, self.ids, pl.String).gather(rows)]
        labels += [stamp.gather(slots) for stamp in self.layout.stamps]
        numbers = [pl.Series(name, own.ravel(), nan_to_null=True) for name, own in columns.items()]
        return self._as_given(pl.DataFrame(labels + numbers))

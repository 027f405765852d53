"""Time grains as hierarchies: fixed factors, the calendar, and either crossed with series."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.calendar import Grain, parse_grains
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.structure import Hierarchy, check_size


@dataclass(frozen=True, eq=False)
class Periods:
    """The periods of several grains over consecutive steps of the finest, which are the leaves."""

    hierarchy: Hierarchy
    """Its levels are the grains, coarsest first, each in time order."""
    starts: Mapping[str, pl.Series]
    """When each period of each grain begins."""

    @property
    def grains(self) -> tuple[str, ...]:
        return tuple(self.starts)

    def aggregate(self, steps: ArrayLike) -> dict[str, Floats]:
        """(series, periods) at each grain from (series, steps). A gap leaves its periods NaN."""
        totals = (self.hierarchy.summing @ np.asarray(steps, dtype=np.float64).T).T
        return {grain: totals[..., rows] for grain, rows in self.hierarchy.levels.items()}


def from_factors(steps: int, factors: Mapping[str, int] | Sequence[int]) -> Periods:
    """Periods of fixed lengths, from the first step on.

    Args:
        steps: How many steps of the finest grain there are.
        factors: Each grain's number of steps. They need not divide one another. Grains given as
            bare numbers are named by them.

    Returns:
        The periods, without any that would end after the last step.

    Examples:
        >>> hts.from_factors(48, {"hour": 1, "day": 24}).hierarchy.sizes[:3].tolist()
        [24, 24, 1]
    """
    lengths = dict(factors) if isinstance(factors, Mapping) else {str(k): k for k in factors}
    if 1 not in lengths.values():
        lengths["1"] = 1
    if steps < 1 or min(lengths.values()) < 1 or len(set(lengths.values())) < len(lengths):
        raise InputError(f"Factors must be distinct and, like the steps, positive: {factors}")
    check_size(steps, steps * len(lengths))
    edges = {
        grain: np.arange(0, steps + 1, length)
        for grain, length in sorted(lengths.items(), key=lambda item: -item[1])
    }
    return _periods(edges, {grain: pl.Series(cuts[:-1]) for grain, cuts in edges.items()})


def from_calendar(
    times: Any,
    grains: Sequence[str],
    *,
    week_start: str | None = None,
    keep_started: bool | Collection[str] = False,
    until: Any = None,
) -> Periods:
    """Periods of the calendar.

    Weeks and months may cross, and a day with a clock change has 23 or 25 hours.

    Args:
        times: Consecutive steps of the finest grain.
        grains: Of hour, day, week, month, quarter and year, or lengths such as 15m, 6h and 6mo.
        week_start: The day on which weeks begin, if not Monday.
        keep_started: Whether to keep a period that began before the first step, or the grains for
            which to. It then stands for its remaining steps, and the caller takes the elapsed part
            off its forecast.
        until: The step after the last. With it, steps may skip, as workdays do.

    Returns:
        The periods, without any that would end after the last step.

    Examples:
        >>> days = pl.date_range(date(2025, 1, 1), date(2025, 2, 28), eager=True)
        >>> hts.from_calendar(days, ["day", "month"]).hierarchy.sizes[:3].tolist()
        [31, 28, 1]
    """
    *coarser, finest = ordered = parse_grains(grains, week_start)
    stamps = pl.Series(times)
    if stamps.is_empty() or stamps.has_nulls():
        raise InputError("The times are empty, or have a missing one")
    check_size(len(stamps), len(stamps) * len(ordered))
    steps = finest.floor(stamps)
    if until is None:
        ends = finest.next(steps)
        boundaries = pl.concat([steps, ends[-1:]])
        broken = boundaries[1:] != ends
    else:
        boundaries = pl.concat([steps, finest.floor(pl.Series([until]).cast(steps.dtype))])
        broken = boundaries[1:] <= steps
    if broken.any():
        after = first_few(steps.filter(broken))
        raise InputError(f"The times are not consecutive at the grain {finest.name}, after {after}")
    edges, starts = {}, {}
    for grain in coarser:
        keep = keep_started if isinstance(keep_started, bool) else grain.name in keep_started
        edges[grain.name], starts[grain.name] = _cuts(grain, finest, boundaries, keep)
    edges[finest.name], starts[finest.name] = np.arange(len(boundaries)), steps
    return _periods(edges, starts)


def _cuts(
    grain: Grain, finest: Grain, boundaries: pl.Series, keep_started: bool
) -> tuple[Ints, pl.Series]:
    floors = grain.floor(boundaries)
    finest.check_fits(grain, floors)
    cuts = floors.is_first_distinct().arg_true().to_numpy().astype(np.int64)
    if not keep_started and (floors[:1] != boundaries[:1]).item():
        cuts = cuts[1:]
    return cuts, floors.gather(cuts[:-1])


def _periods(edges: Mapping[str, Ints], starts: Mapping[str, pl.Series]) -> Periods:
    """From the steps at which each grain's periods begin, and at which its last one ends."""
    steps = len(list(edges.values())[-1]) - 1
    ids: list[str] = []
    levels, blocks = {}, []
    for grain, cuts in edges.items():
        cuts = cuts if cuts.size else np.zeros(1, np.int64)
        covered = np.arange(cuts[0], cuts[-1])
        layout = (np.ones(len(covered)), covered, cuts - cuts[0])
        blocks.append(sparse.csr_array(layout, shape=(len(cuts) - 1, steps)))
        levels[grain] = len(ids) + np.arange(len(cuts) - 1)
        ids += [f"{grain} {start}" for start in starts[grain]]
    aggregation = sparse.vstack(blocks, format="csr")[:-steps]
    return Periods(Hierarchy(tuple(ids), aggregation, levels), starts)


@dataclass(frozen=True, eq=False)
class CrossTemporal:
    """Every series at every period. Values travel as one (series, periods, ...) array a grain.

    Attributes:
        series: The hierarchy of the series.
        periods: From `from_calendar` or `from_factors`.

    Examples:
        >>> shops = hts.from_edges({"T": ["A", "B"]})
        >>> joint = hts.CrossTemporal(shops, hts.from_factors(7, {"day": 1, "week": 7})).hierarchy
        >>> joint.n_nodes, joint.n_leaves
        (24, 14)
    """

    series: Hierarchy
    periods: Periods

    @cached_property
    def rows(self) -> Ints:
        """(series, periods): the row of each pair in `hierarchy`."""
        series, periods = self.series, self.periods.hierarchy
        nodes = series.n_nodes * periods.n_nodes
        check_size(nodes, series.summing.nnz * periods.summing.nnz)
        is_leaf = np.zeros((series.n_nodes, periods.n_nodes), bool)
        is_leaf[series.n_uppers :, periods.n_uppers :] = True
        rows = np.empty(nodes, np.int64)
        rows[np.argsort(is_leaf.ravel(), kind="stable")] = np.arange(nodes)
        return rows.reshape(is_leaf.shape)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The joint structure, whose leaves are the leaf series at the finest grain."""
        series, periods = self.series, self.periods.hierarchy
        order = np.argsort(self.rows.ravel())
        summing = sparse.kron(series.summing, periods.summing, format="csr")
        ids = np.array([f"{name}, {period}" for name in series.ids for period in periods.ids], "O")
        levels = {grain: self.rows[:, own].ravel() for grain, own in periods.levels.items()}
        return Hierarchy(tuple(ids[order]), summing[order[: -summing.shape[1]]], levels)

    def stack(self, by_grain: Mapping[str, ArrayLike], what: str = "values") -> Floats:
        """(nodes, ...) from an array for each grain."""
        levels = self.periods.hierarchy.levels
        if lacking := [
            grain for grain, own in levels.items() if own.size and grain not in by_grain
        ]:
            raise InputError(f"No {what} for the grain {first_few(lacking)}")
        extra = np.shape(by_grain[self.periods.grains[-1]])[2:]
        stacked = np.empty((self.rows.size, *extra))
        for grain, own in levels.items():
            if own.size:
                values, shape = np.asarray(by_grain[grain]), (len(self.rows), len(own), *extra)
                if values.shape != shape:
                    raise InputError(
                        f"The {what} by {grain} have shape {values.shape}, not {shape}"
                    )
                stacked[self.rows[:, own]] = values
        return stacked

    def split(self, stacked: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `stack`."""
        levels = self.periods.hierarchy.levels
        return {grain: stacked[self.rows[:, own]] for grain, own in levels.items()}

"""Split totals down a hierarchy, by the shares of history or of forecasts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.calendar import seasons
from hts_pipeline.hierarchy.grids import NIXTLA, Columns, Grid, long_table, on_one_clock
from hts_pipeline.hierarchy.inputs import as_hierarchy
from hts_pipeline.hierarchy.tables import Frame, like, to_polars
from hts_pipeline.reconciliation.column_roles import Roles, column_roles
from hts_pipeline.reconciliation.past import (
    StampedValues,
    actual_column,
    check_window,
    checked_history,
    folds,
    known_slots,
    matching_column,
    times_of,
)
from hts_pipeline.reconciliation.rounding import nearest_units, round_parts, round_tree
from hts_pipeline.reconciliation.shares import Groups, historical_shares
from hts_pipeline.reconciliation.single_level import split_by_forecasts


def allocate(
    totals: Frame,
    hierarchy: Any,
    *,
    history: Frame | None = None,
    forecasts: Frame | None = None,
    by: str | Sequence[str] = (),
    proportions: str = "prop_avg",
    window: int | None = None,
    whole: bool = False,
    columns: Columns = NIXTLA,
    notify: Callable[[str], None] = lambda message: None,
) -> Frame:
    """The totals, and every node that they make up or that makes them up.

    Args:
        totals: Values for the top, which may then lack ids, or for any nodes that do not overlap.
        hierarchy: A `Hierarchy`, or a frame or list of (parent, child) edges.
        history: The leaves' actual values, whose shares are used.
        forecasts: Or the leaves' forecasts at the totals' times. In a tree, forecasts of the
            nodes between are followed too, level by level.
        by: Take shares from the same `month`, `quarter`, `week`, `weekday`, `day` of the month
            or `hour` only.
        proportions: `prop_avg` takes shares of the sums; `avg_prop` averages each time's shares.
        window: Use only this many of the latest times of history.
        whole: Round to whole units that keep each total.
        columns: The names of the tables' columns.
        notify: Is told which columns were copied to the parts instead of being split.

    Returns:
        A row for each of those nodes and each time, in the same kind of frame.

    Examples:
        >>> budget = pl.DataFrame({"ds": [2], "plan": [100]})
        >>> sales = pl.DataFrame({"unique_id": ["A", "B"], "ds": 1, "y": [6, 2]})
        >>> hts.allocate(budget, {"T": ["A", "B"]}, history=sales)["plan"].to_list()
        [100.0, 75.0, 25.0]
    """
    shares = ShareRule.checked(history, forecasts, by, proportions, window)
    structure = as_hierarchy(hierarchy, columns.id)
    if not structure.is_summed:
        raise InputError("Allocation needs totals that are plain sums of leaves")
    grid = Grid.of(_with_top(totals, structure, columns.id), structure, "totals", columns)
    what, frame = ("history", history) if forecasts is None else ("forecasts", forecasts)
    source = Grid.of(frame, structure, what, columns)
    # Slots in which the same nodes have totals are split together.
    _, pattern_of = np.unique(grid.present[np.unique(grid.rows)], axis=1, return_inverse=True)
    keep = np.zeros(grid.present.shape, bool)
    roles = column_roles(grid)
    roles.report(notify)
    results = {}
    for name, model, given in amounts(grid, roles):
        results[name] = values = np.zeros(given.shape, np.int64 if whole else np.float64)
        for pattern in range(pattern_of.max() + 1):
            slots = np.flatnonzero(pattern_of.ravel() == pattern)
            split = _Split(grid, slots, given, whole)
            if forecasts is None:
                parts = split.by_history(source, model, shares)
            else:
                parts = split.by_forecasts(source, model)
            values[:, slots] = split.nodes(parts)
            keep[:, slots] = split.covered[:, None]
    result = long_table(structure, grid.stamps, results, keep, columns.id)
    result = result.with_columns(
        as_given(grid, name, _inherited(structure, grid.values(name))[keep])
        for name in roles.attributes
    )
    return like(totals, in_order_of(grid, result))


@dataclass(frozen=True)
class ShareRule:
    """How shares are taken from history."""

    by: tuple[str, ...]
    average: bool
    window: int | None

    @classmethod
    def checked(
        cls,
        history: Frame | None,
        forecasts: Frame | None,
        by: str | Sequence[str],
        proportions: str,
        window: int | None,
    ) -> "ShareRule":
        if (history is None) == (forecasts is None):
            raise InputError("Shares come from either history or forecasts: give one of them")
        if forecasts is not None and (by or window is not None):
            raise InputError("Seasons and windows apply to shares of history, not of forecasts")
        if proportions not in ("avg_prop", "prop_avg"):
            raise InputError(f"Unknown proportions {proportions!r}; use avg_prop or prop_avg")
        check_window(window)
        return cls((by,) if isinstance(by, str) else tuple(by), proportions == "avg_prop", window)

    def seasons(self, grid: Grid) -> Ints:
        return seasons(times_of(grid), self.by) if self.by else np.zeros(grid.width, np.int64)


def amounts(totals: Grid, roles: Roles) -> Iterator[tuple[str, str, Floats]]:
    """Each column to split, the column whose shares it follows, and its (nodes, slots).

    An interval follows its forecast, so that its ends cannot cross. Actual values beside the
    forecasts are left out: their shares would pass for what happened.
    """
    for model, quantiles in roles.quantiles.items():
        for name in (model, *quantiles):
            given = totals.values(name)
            totals.refuse(np.isnan(given) & totals.present, f"Empty {name} in the totals")
            yield name, model, given


def as_given(totals: Grid, name: str, values: Floats) -> pl.Series:
    """Values copied from a column of the totals, in that column's type."""
    return pl.Series(name, values, nan_to_null=True).cast(totals.table.schema[name])


def _inherited(hierarchy: Hierarchy, given: Floats) -> Floats:
    """(nodes, slots): the value of the total over each node, or the one that its parts share."""
    summing = hierarchy.summing.tocsr()
    leaves = summing.T @ np.nan_to_num(given)
    leaves[summing.T @ ~np.isnan(given) == 0] = np.nan
    members, firsts = leaves[summing.indices], summing.indptr[:-1]
    lowest = np.minimum.reduceat(members, firsts)
    return np.where(lowest == np.maximum.reduceat(members, firsts), lowest, np.nan)


def in_order_of(grid: Grid, result: pl.DataFrame) -> pl.DataFrame:
    """The result's columns in the order of the table that was given, with the id first."""
    names = dict.fromkeys([grid.columns.id, *grid.table.columns])
    return result.select([result[name] for name in names if name in result])


class _Split:
    """The totals at some slots, in all of which the same nodes have one."""

    def __init__(self, grid: Grid, slots: Ints, given: Floats, whole: bool) -> None:
        self.grid, self.slots, self.whole = grid, slots, whole
        self.hierarchy = hierarchy = grid.hierarchy
        self.kept = np.flatnonzero(grid.present[:, slots[0]])
        totals = given[np.ix_(self.kept, slots)]
        self.totals = nearest_units(totals).astype(np.float64) if whole else totals
        owners = hierarchy.summing[self.kept].tocsc()
        counts = np.diff(owners.indptr)
        if counts.max() > 1:
            clash = hierarchy.name(self.kept[owners[:, [counts.argmax()]].indices])
            raise InputError(f"The totals of {clash} overlap; to keep both, reconcile with pins")
        self.inside = np.flatnonzero(counts)
        self.groups = Groups(owners.indices, len(self.kept))
        self.covered = hierarchy.summing @ counts == hierarchy.sizes

    def by_history(self, history: Grid, name: str, rule: ShareRule) -> Floats:
        grid, rows = self.grid, self.hierarchy.n_uppers + self.inside
        parts = checked_history(history, actual_column(history, name, grid.value_names), rows)[rows]
        wanted, seen = rule.seasons(grid), rule.seasons(history)
        shares = np.empty((len(rows), grid.width))
        cutoffs, fold_slots = folds(grid)
        for fold, slots in zip(fold_slots, known_slots(history, cutoffs, rule.window), strict=True):
            known = np.arange(history.width)[slots]
            targets = np.intersect1d(np.arange(grid.width)[fold], self.slots)
            for season in np.unique(wanted[targets]):
                past = parts[:, known[seen[known] == season]]
                own = targets[wanted[targets] == season]
                if np.isnan(past).all():
                    when = "" if grid.times is None else f" for {grid.times[int(own[0])]}"
                    raise TooLittleEvidenceError(f"No history to take the shares{when} from")
                shares[:, own] = historical_shares(self.groups, past, rule.average)
        return shares[:, self.slots] * self.totals[self.groups.of]

    def by_forecasts(self, forecasts: Grid, name: str) -> Floats:
        hierarchy, grid, rows = self.hierarchy, self.grid, self.hierarchy.n_uppers + self.inside
        values = forecasts.values(matching_column(forecasts, name, grid.value_names))
        base = _at_slots(StampedValues(forecasts, values), grid)
        has_time = _at_slots(StampedValues(forecasts, np.ones((1, forecasts.width))), grid)
        if forecasts.times is not None and np.isnan(has_time[:, self.slots]).all():
            raise InputError(
                f"The forecasts have none of the totals' times: they run from "
                f"{forecasts.times.min()!s} to {forecasts.times.max()!s}. For totals of other "
                "periods, take the shares from a history instead, as with --history FILE --by month"
            )
        needed = np.zeros(base.shape, bool)
        needed[np.ix_(rows, self.slots)] = True
        grid.refuse(needed & np.isnan(base), "Missing from the forecasts")
        base = base[:, self.slots]
        if hierarchy.parents is None:
            return self.groups.shares(base[rows]) * self.totals[self.groups.of]
        for children in reversed(hierarchy.generations[1:]):
            siblings = Groups(hierarchy.parents[children], hierarchy.n_uppers)
            above = np.unique(siblings.of)
            sums = siblings.sums(np.nan_to_num(base[children]))[above]
            base[above] = np.where(np.isnan(base[above]), sums, base[above])
        base[self.kept] = self.totals
        return split_by_forecasts(hierarchy, self.kept, base)[self.inside]

    def nodes(self, parts: Floats) -> np.ndarray:
        hierarchy, is_tree = self.hierarchy, self.hierarchy.parents is not None
        if self.whole and not is_tree:
            order = np.argsort(np.array(hierarchy.leaves, dtype=object)[self.inside])
            groups = Groups(self.groups.of[order], self.groups.count)
            parts[order] = round_parts(groups, parts[order], self.totals.astype(np.int64))
        leaves = np.zeros((hierarchy.n_leaves, parts.shape[1]))
        leaves[self.inside] = parts
        values = hierarchy.aggregate(leaves)
        values[self.kept] = self.totals
        return round_tree(hierarchy, values) if self.whole and is_tree else values


def _at_slots(record: StampedValues, target: Grid) -> Floats:
    """A record's values at the cutoffs and times of another table, NaN where it has none."""
    source = record.grid
    if extra := [name for name in source.stamps.columns if name not in target.stamps]:
        raise InputError(f"The {source.what} have a column {extra[0]!r} and the totals do not")
    clocks = [on_one_clock(stamp, target.stamps[stamp.name]) for stamp in source.stamps]
    if not clocks:
        return np.repeat(record.values, target.width, axis=1)
    own, wanted = (list(zip(*side, strict=True)) for side in zip(*clocks, strict=True))
    slot_of = {stamp: slot for slot, stamp in enumerate(own)}
    slots = np.array([slot_of.get(stamp, -1) for stamp in wanted])
    return np.where(slots >= 0, record.values[:, slots], np.nan)


def _with_top(totals: Frame, hierarchy: Hierarchy, id_col: str) -> pl.DataFrame:
    table = to_polars(totals, "totals")
    keys = hierarchy.keys
    if id_col in table.columns or (keys is not None and set(keys.columns) <= set(table.columns)):
        return table
    tops = np.flatnonzero(hierarchy.sizes == hierarchy.n_leaves)
    if not tops.size:
        raise InputError(f"The totals need a column {id_col!r}: the hierarchy has no single top")
    return table.with_columns(pl.lit(hierarchy.ids[tops[0]]).alias(id_col))

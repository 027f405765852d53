"""A person's changes to a coherent forecast, at any nodes and steps.

Factors apply first, then additions, then set values, so the order of the changes does not matter.
Each moves the leaves under its node in proportion to their size, and the totals follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose

import numpy as np

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.bounds import Bounds, ContradictionError, move_within

KINDS = ("add", "scale", "set", "add_sum", "set_sum")
_TOLERANCE, _MOST_NAMED = 1e-10, 5


@dataclass(frozen=True)
class Change:
    """One of `KINDS` at a node's `row`, for each of `steps` or, with `_sum`, for their sum."""

    row: int
    steps: slice
    kind: str
    amount: float
    label: str
    """What messages call it."""


@dataclass(frozen=True)
class ChangedForecast:
    """A forecast that honours some changes.

    Attributes:
        forecast: (nodes, steps).
        is_touched: (nodes, steps): where anything under a node has moved.
        notes: On changes that fell short.
        before, spread: (leaves, steps): their untouched forecast, and the factor on its errors.
    """

    hierarchy: Hierarchy
    forecast: Floats
    is_touched: Bools
    notes: list[str]
    before: Floats
    spread: Floats
    floors: Floats

    def paths(self, paths: Floats) -> Floats:
        """Carry the untouched forecast's sample paths along.

        A leaf's paths keep their distance from its forecast, times any factor. Where that would
        cross its floor, they close in on the forecast, since a cut would lift their mean.

        Args:
            paths: Coherent (nodes, steps, paths).

        Returns:
            Coherent paths of the same shape, around the changed forecast.
        """
        top = self.hierarchy.n_uppers
        leaves, after = paths[top:].copy(), self.forecast[top:]
        cells = np.nonzero(self.is_touched[top:])
        errors, floors = leaves[cells] - self.before[cells][:, None], self.floors[cells[0]]
        room, depth = after[cells] - floors, -errors.min(axis=1)
        most = np.divide(room, depth, out=np.full_like(room, np.inf), where=depth > 0)
        spread = np.where(room > 0, np.minimum(self.spread[cells], most), 0)
        moved = after[cells][:, None] + spread[:, None] * errors
        leaves[cells] = np.maximum(moved, floors[:, None])
        return self.hierarchy.aggregate(leaves)


def apply_changes(
    hierarchy: Hierarchy,
    forecast: Floats,
    changes: Sequence[Change],
    floors: Floats,
    times: Sequence[object],
    ended: Bools | None = None,
    remainders: Bools | None = None,
) -> ChangedForecast:
    """Make a coherent forecast honour the changes.

    A change moves its node's ancestors and is shared among its descendants, but for those that are
    set. Siblings stay unless a total above is set: then those without a change make up the rest.

    Args:
        hierarchy: Its totals are plain sums, in a tree or in crossed groups.
        forecast: Coherent (nodes, steps).
        changes: Any number, overlapping or not.
        floors: (leaves,): zero or minus infinity.
        times: What messages call each step.
        ended: (leaves,) or (leaves, steps): those that take no share, and move only if named.
        remainders: (leaves,): what other leaves leave over of a total that is never negative.
            Whichever its sign, a remainder grows and shrinks with them, and stops at zero.

    Returns:
        The changed forecast, notes on changes that fell short, and a way to move its paths.

    Raises:
        ContradictionError: The changes that it names cannot all hold.
    """
    before = forecast[hierarchy.n_uppers :]
    closed, left = (np.zeros(len(before), bool) if x is None else x for x in (ended, remainders))
    closed = np.broadcast_to(closed.reshape(len(before), -1), before.shape)
    work = _ChangeSolver(hierarchy, before, changes, floors, times, closed, left)
    work.scale_and_add()
    work.set()
    is_touched = hierarchy.aggregate((work.leaves != before) | (work.spread != 1)) > 0
    after = np.where(is_touched, hierarchy.aggregate(work.leaves), forecast)
    return ChangedForecast(hierarchy, after, is_touched, work.notes, before, work.spread, floors)


class _ChangeSolver:
    """Arrays over nodes have a row for each node that has a change, in `_rows`."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        leaves: Floats,
        changes: Sequence[Change],
        floors: Floats,
        times: Sequence[object],
        ended: Bools,
        remainders: Bools,
    ) -> None:
        self.leaves, self.spread, self.notes = leaves.copy(), np.ones_like(leaves), list[str]()
        self._hierarchy, self._times, self._has_floor = hierarchy, times, (floors == 0) | remainders
        self._is_deficit = remainders[:, None] & (leaves < 0)
        self._least = np.where(self._has_floor[:, None] & ~self._is_deficit, 0, -np.inf)
        self._most = np.where(self._is_deficit, 0, np.inf)
        self._rows, nodes = np.unique(np.array([c.row for c in changes], int), return_inverse=True)
        self._changes = list(zip(nodes.tolist(), changes, strict=True))
        self._summing, self._ended = hierarchy.summing[self._rows], ended
        self._overlaps, self._sizes = self._summing @ self._summing.T, hierarchy.sizes[self._rows]
        shape = len(self._rows), leaves.shape[1]
        self._targets, self._is_moved = np.full(shape, np.nan), np.zeros(shape, bool)
        for node, change in self._changes:
            self._check(node, change)
            if change.kind == "set":
                self._set_target(node, change.steps, change.amount)
            elif change.kind != "set_sum":
                self._is_moved[node, change.steps] = True

    def scale_and_add(self) -> None:
        is_set, added, idle = ~np.isnan(self._targets), np.zeros_like(self.leaves), []
        for node, change in sorted(self._changes, key=lambda item: item[1].kind != "scale"):
            if change.kind.startswith("set"):
                continue
            cells = self._under(node), change.steps
            free = self._free(node, self._inside(node), is_set)[:, change.steps]
            if not free.any(axis=0).all():
                idle.append(change)
            if change.kind == "scale":
                for values in (self.leaves, self.spread):
                    values[cells] *= np.where(free, change.amount, 1)
            else:
                axis = None if change.kind == "add_sum" else 0
                added[cells] += change.amount * self._shares(cells, free, axis)
        is_cut = (added < 0) & (self.leaves + added < self._least + _TOLERANCE * added)
        self.leaves = np.clip(self.leaves + added, self._least, self._most)
        cut = [
            change
            for node, change in self._changes
            if change.amount < 0 and is_cut[self._under(node), change.steps].any()
        ]
        for some, note in (
            (idle, "No effect where the value is set, or its series have ended"),
            (cut, "Cut short where the forecast reaches zero"),
        ):
            self.notes += [f"{note}: {_labels(some)}."] if some else []

    def set(self) -> None:
        """Apply the set values, innermost nodes first, so that a total sees the changes below."""
        sums = [item for item in self._changes if item[1].kind == "set_sum"]
        sums.sort(key=lambda item: len(self._times[item[1].steps]))
        waiting = ~np.isnan(self._targets).all(axis=1)
        waiting[[node for node, _ in sums]] = True
        pins = np.full_like(self._targets, np.nan)
        while waiting.any():
            nodes = [
                n for n in np.flatnonzero(waiting).tolist() if not waiting[self._below(n)].any()
            ]
            waiting[nodes] = False
            has_change = self._is_moved | ~np.isnan(pins)
            for node, change in sums:
                if node in nodes:
                    self._share_over_steps(node, change, has_change)
            values, wanted = self._summing @ self.leaves, self.leaves.copy()
            for node in nodes:
                below, is_set = self._below(node), ~np.isnan(self._targets[node])
                is_held = self._is_moved[below] & is_set & np.isnan(pins[below])
                pins[below] = np.where(is_held, values[below], pins[below])
                pins[node, is_set] = self._targets[node, is_set]
                under, free = self._under(node), self._free(node, below, has_change)
                gap = np.nan_to_num(self._targets[node] - values[node])
                wanted[under] += gap * self._shares((under, slice(None)), free, 0)
                # A node that is set to zero must come out exactly zero.
                is_closed = (self._targets[node] == 0) & self._has_floor[under].all()
                wanted[under] *= ~(is_closed & free)
                self.spread[under] *= ~is_closed
            self.leaves = self._meet_pins(pins, wanted.clip(self._least, self._most))

    def _meet_pins(self, pins: Floats, wanted: Floats) -> Floats:
        """The leaves that meet the pins: `wanted`, or a bounded projection where that misses one.

        Proportional shares miss only where groups cross or a floor binds.
        """
        sizes = self._summing @ (abs(wanted) + abs(self.leaves))
        missed = abs(self._summing @ wanted - pins) > _TOLERANCE * sizes
        hierarchy, top = self._hierarchy, self._hierarchy.n_uppers
        for step in np.flatnonzero(missed.any(axis=0)).tolist():
            start, pinned = self.leaves[:, [step]], np.flatnonzero(~np.isnan(pins[:, step]))
            lower, upper = (np.full((hierarchy.n_nodes, 1), x) for x in (-np.inf, np.inf))
            ended, is_deficit = self._ended[:, [step]], self._is_deficit[:, [step]]
            lower[top:] = np.where(ended | is_deficit, start, self._least[:, [step]])
            upper[top:] = np.where(ended, start, self._most[:, [step]])
            lower[self._rows[pinned], 0] = upper[self._rows[pinned], 0] = pins[pinned, step]
            try:
                wanted[:, [step]] = move_within(hierarchy, start, Bounds(lower, upper))
            except InputError:
                near = self._overlaps[np.flatnonzero(missed[:, step])].indices
                raise self._contradiction(np.intersect1d(near, pinned), step) from None
        return wanted.clip(self._least, self._most)

    def _share_over_steps(self, node: int, change: Change, has_change: Bools) -> None:
        """Turn a set sum into a set value for each step."""
        inside, steps = self._inside(node), change.steps
        cells = self._under(node), steps
        leaves, targets = self.leaves[cells], self._targets[node, steps]
        free = self._free(node, inside, has_change)[:, steps] & np.isnan(targets)
        values = np.where(np.isnan(targets), leaves.sum(axis=0), targets)
        gap, slack = change.amount - values.sum(), _TOLERANCE * abs(values).sum()
        room = (leaves - self._least[cells])[free].sum()
        if gap < -room - slack or (gap > slack and not free.any()):
            raise self._contradiction(inside, steps)
        values += gap * self._shares(cells, free, None).sum(axis=0)
        self._targets[node, steps] = values * (abs(values) > slack)

    def _check(self, node: int, change: Change) -> None:
        if not np.isfinite(change.amount) or (change.kind == "scale" and change.amount < 0):
            raise InputError(f"The amount must be finite, and a factor at least 0: {change.label}.")
        is_below_zero = change.kind.startswith("set") and change.amount < 0
        if is_below_zero and self._has_floor[self._under(node)].all():
            raise ContradictionError(f"This series is never negative: {change.label}.")

    def _set_target(self, node: int, steps: slice, amount: float) -> None:
        for step in range(len(self._times))[steps]:
            earlier, self._targets[node, step] = self._targets[node, step], amount
            if not np.isnan(earlier) and not isclose(earlier, amount):
                raise self._contradiction(np.array([node]), step)

    def _contradiction(self, nodes: Ints, steps: int | slice) -> ContradictionError:
        span = range(len(self._times))
        at = span[steps] if isinstance(steps, slice) else span[steps : steps + 1]
        named = [c for node, c in self._changes if node in nodes and set(span[c.steps]) & set(at)]
        when = " to ".join(str(self._times[step]) for step in sorted({at[0], at[-1]}))
        if len(named) == 1:
            return ContradictionError(f"No series can take this up at {when}: {_labels(named)}.")
        return ContradictionError(f"These contradict each other at {when}: {_labels(named)}.")

    def _under(self, node: int) -> Ints:
        return self._summing.indices[slice(*self._summing.indptr[node : node + 2])]

    def _inside(self, node: int) -> Ints:
        """The nodes with no leaf outside this one, itself included."""
        own = slice(*self._overlaps.indptr[node : node + 2])
        others = self._overlaps.indices[own]
        return others[self._overlaps.data[own] == self._sizes[others]]

    def _below(self, node: int) -> Ints:
        inside = self._inside(node)
        return inside[self._sizes[inside] < self._sizes[node]]

    def _free(self, node: int, others: Ints, is_held: Bools) -> Bools:
        """(its leaves, steps): those that take a share, since none of the `others` holds them."""
        under = self._under(node)
        is_named = self._rows[node] >= self._hierarchy.n_uppers
        free = ~self._ended[under] | is_named
        if (held := others[is_held[others].any(axis=1)]).size:
            free &= self._summing[held][:, under].T @ is_held[held] == 0
        return free

    def _shares(self, cells: tuple[Ints, slice], free: Bools, axis: int | None) -> Floats:
        """In proportion to size among the free cells, or equal where those come to nothing."""
        values, is_deficit = self.leaves[cells], self._is_deficit[cells]
        sizes = np.where(is_deficit, values, abs(values)) * free
        sizes = np.where(sizes.sum(axis=axis, keepdims=True) > 0, sizes, free & ~is_deficit)
        sums = sizes.sum(axis=axis, keepdims=True)
        return np.divide(sizes, sums, out=np.zeros_like(sizes), where=sums > 0)


def _labels(changes: Sequence[Change]) -> str:
    labels = list(dict.fromkeys(change.label for change in changes))
    more = len(labels) - _MOST_NAMED
    return "; ".join(labels[:_MOST_NAMED]) + (f"; and {more:,} more" if more > 0 else "")

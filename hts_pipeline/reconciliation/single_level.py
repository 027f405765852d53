"""Bottom-up, top-down and middle-out: keep one level's forecasts and derive the rest."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.reconciliation.bounds import Bounds, ContradictionError, move_within
from hts_pipeline.reconciliation.method import Evidence, Requirement
from hts_pipeline.reconciliation.shares import Groups, historical_shares

Proportions = Literal["forecast", "avg_prop", "prop_avg"]


@dataclass(frozen=True)
class BottomUp:
    """Sum the leaves' forecasts."""

    needs: frozenset[Requirement] = frozenset({Requirement.SUMS})

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "_Summed":
        return _Summed(hierarchy)


@dataclass(frozen=True)
class TopDown:
    """Split the forecasts of the top, or with `middle` those of a middle level, down a tree.

    The shares are those of the forecasts, the average of historical proportions, or the proportions
    of historical averages (Gross and Sohl, 1990).
    """

    proportions: Proportions
    middle: bool = False
    level: str | int | None = None

    @property
    def needs(self) -> frozenset[Requirement]:
        history = () if self.proportions == "forecast" else (Requirement.HISTORY,)
        return frozenset({Requirement.TREE, *history})

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "_Split":
        kept = _middle(hierarchy, self.level) if self.middle else hierarchy.generations[0]
        if self.proportions == "forecast":
            return _Split(hierarchy, kept, None)
        assert evidence.history is not None
        history = evidence.history[hierarchy.n_uppers :]
        if np.isnan(history).all():
            raise TooLittleEvidenceError("There is no history to take shares from")
        groups = _leaf_groups(hierarchy, kept)
        shares = historical_shares(groups, history, average=self.proportions == "avg_prop")
        return _Split(hierarchy, kept, (groups, shares))


@dataclass(frozen=True)
class _Summed:
    hierarchy: Hierarchy

    def leaves(self, base: Floats, bounds: Bounds | None) -> Floats:
        leaves = base[self.hierarchy.n_uppers :]
        return leaves if bounds is None else move_within(self.hierarchy, leaves, bounds)


@dataclass(frozen=True)
class _Split:
    hierarchy: Hierarchy
    kept: Ints
    fixed_shares: tuple[Groups, Floats] | None

    def leaves(self, base: Floats, bounds: Bounds | None) -> Floats:
        if bounds is None:
            return self._split(base, nonnegative=False)
        base = np.maximum(base, 0) if bounds.nonnegative else base.copy()
        kept = self.kept
        base[kept] = np.clip(base[kept], bounds.lower[kept], bounds.upper[kept])
        leaves = self._split(base, bounds.nonnegative)
        values = self.hierarchy.aggregate(leaves)
        if ((values >= bounds.lower) & (values <= bounds.upper)).all():
            return leaves
        # The kept level gives way only in the columns where the bounds leave no choice.
        for column in range(base.shape[1]):
            one = slice(column, column + 1)
            own = replace(bounds, lower=bounds.lower[:, one], upper=bounds.upper[:, one])
            held = replace(own, lower=own.lower.copy(), upper=own.upper.copy())
            held.lower[kept] = held.upper[kept] = base[kept, one]
            try:
                leaves[:, one] = move_within(self.hierarchy, leaves[:, one], held)
            except ContradictionError:
                leaves[:, one] = move_within(self.hierarchy, leaves[:, one], own)
        return leaves

    def _split(self, base: Floats, nonnegative: bool) -> Floats:
        if self.fixed_shares is None:
            return split_by_forecasts(self.hierarchy, self.kept, base)
        groups, shares = self.fixed_shares
        if nonnegative:
            shares = groups.shares(np.maximum(shares, 0))
        return shares * base[self.kept[groups.of]]


def split_by_forecasts(hierarchy: Hierarchy, kept: Ints, base: Floats) -> Floats:
    """Leaves from passing the kept nodes' values down a tree, in proportion to `base`."""
    parents = hierarchy.parents
    assert parents is not None
    values = base.copy()
    settled = np.zeros(hierarchy.n_nodes, bool)
    settled[kept] = True
    for generation in hierarchy.generations[1:]:
        rows = generation[settled[parents[generation]]]
        if rows.size:
            siblings = Groups(parents[rows], hierarchy.n_uppers)
            values[rows] = siblings.shares(base[rows]) * values[parents[rows]]
            settled[rows] = True
    return values[hierarchy.n_uppers :]


def _leaf_groups(hierarchy: Hierarchy, kept: Ints) -> Groups:
    """Which of the kept nodes each leaf is under."""
    assert hierarchy.parents is not None
    owners = np.full(hierarchy.n_nodes, -1)
    owners[kept] = np.arange(len(kept))
    for rows in hierarchy.generations[1:]:
        owners[rows] = np.maximum(owners[rows], owners[hierarchy.parents[rows]])
    return Groups(owners[hierarchy.n_uppers :], len(kept))


def _middle(hierarchy: Hierarchy, level: str | int | None) -> Ints:
    """The nodes of a level, given by name, by depth or by one of them; and any leaves they miss."""
    by_depth = {str(depth): rows for depth, rows in enumerate(hierarchy.generations)}
    levels = by_depth if "0" in hierarchy.levels else hierarchy.levels
    choices = f"the levels are {first_few(levels)}, from the top down"
    if level is None and len(levels) != 3:
        raise InputError(f"Middle-out needs a middle level; {choices}")
    label = list(levels)[1] if level is None else str(level)
    rows = {**by_depth, **levels}.get(label)
    if rows is None and label in hierarchy.ids:
        rows = next(rows for rows in by_depth.values() if hierarchy.ids.index(label) in rows)
    if rows is None:
        raise InputError(f"Unknown middle level {label!r}; {choices}")
    cover = np.bincount(hierarchy.summing[rows].indices, minlength=hierarchy.n_leaves)
    if cover.max() > 1:
        raise InputError(f"The nodes of level {label!r} overlap")
    return np.concatenate([rows, hierarchy.n_uppers + np.flatnonzero(cover == 0)])

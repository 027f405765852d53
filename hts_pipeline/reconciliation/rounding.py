"""Whole units that still add up."""

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.shares import Groups

# Values that agree to this many decimals are equal; the rest is rounding error.
_DECIMALS = 7


def round_tree(hierarchy: Hierarchy, values: Floats) -> Ints:
    """Coherent (nodes, columns) in whole units, each within one unit of its value.

    Each top goes to the nearest unit, and every node hands its units down by largest remainder.
    A whole value never moves. Ties go to the first id in sorted order.
    """
    parents = hierarchy.parents
    if parents is None:
        raise InputError(
            "Rounding needs a strict tree: where groups cross, no rounding may keep every total"
        )
    alphabetical = np.argsort(np.argsort(np.array(hierarchy.ids, dtype=object)))
    tops, *generations = hierarchy.generations
    whole = np.empty(values.shape, np.int64)
    whole[tops] = nearest_units(values[tops])
    for rows in generations:
        rows = rows[np.argsort(alphabetical[rows])]
        whole[rows] = round_parts(Groups(parents[rows], hierarchy.n_uppers), values[rows], whole)
    return whole


def nearest_units(values: Floats) -> Ints:
    if abs(values).max(initial=0) >= 2**53:
        raise InputError("Values of 2^53 or more cannot be rounded to whole units")
    return np.floor(values.round(_DECIMALS) + 0.5).astype(np.int64)


def round_parts(groups: Groups, parts: Floats, totals: Ints) -> Ints:
    """(rows, columns) in whole units that sum to each group's total. Ties go to the first row."""
    floors = np.floor(parts + 10.0**-_DECIMALS)
    spare = (totals[: groups.count] - groups.sums(floors))[groups.of]
    member = np.broadcast_to(groups.of[:, None], parts.shape)
    order = np.lexsort(((floors - parts).round(_DECIMALS), member), axis=0)
    place = np.argsort(order, axis=0) - np.searchsorted(np.sort(groups.of), groups.of)[:, None]
    return floors.astype(np.int64) + (place < spare)

"""Non-negativity, bounds and pins, solved exactly by block principal pivoting.

Each step holds a guessed set of series at their bounds and projects the rest. A series joins the
set when it crosses a bound, and leaves when its bound pulls instead of pushing (Júdice and Pires,
1994). The search ends at the optimum, when neither happens. The bounds are stiff springs, so
that redundant ones are harmless, and the method of multipliers then makes them exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.many_bounds import settle_together
from hts_pipeline.reconciliation.projection import Projection
from hts_pipeline.reconciliation.soft_constraints import Hold, SoftConstraints

# Relative to each node's variance. The later ones serve when the first makes no headway.
_SOFTNESS = (1e-8, 1e-10, 1e-12)
# Relative misses of a bound: up to the first it is met, and past the second it cannot be.
_SLACK = 1e-13
_CONTRADICTION = 1e-10
# Block pivots allowed without progress, before pivoting one node at a time.
_PATIENCE = 5
_MAX_PIVOTS = 2000
_REFINEMENT_STEPS = 6
_TINY = 1e-300
# Above this, bounds on leaves alone go to `many_bounds` first.
_MANY_NODES = 1_000


class ContradictionError(InputError):
    """No values that add up satisfy the pins and bounds."""


@dataclass(frozen=True)
class Bounds:
    """Limits of shape (nodes, columns), infinite where there is none. A pin has both the same."""

    lower: Floats
    upper: Floats
    nonnegative: bool = False


def project_within(
    hierarchy: Hierarchy, projection: Projection, base: Floats, bounds: Bounds
) -> Floats:
    """The nearest (nodes, columns) that add up and stay within the bounds."""
    values = hierarchy.aggregate(projection(base)[hierarchy.n_uppers :])
    outside = (values < bounds.lower) | (values > bounds.upper)
    if (
        outside.any()
        and hierarchy.n_nodes > _MANY_NODES
        and not _binds_uppers(hierarchy, bounds.lower, bounds.upper)
    ):
        values, settled = settle_together(projection, values, bounds.lower, bounds.upper)
        outside[:, settled] = False
    if outside.any():
        constraints = SoftConstraints(projection, sparse.eye_array(hierarchy.n_nodes, format="csr"))
        constraints.expect(np.flatnonzero(outside.any(axis=1)))
        for column in np.flatnonzero(outside.any(axis=0)).tolist():
            values[:, column] = _search(hierarchy, constraints, values[:, column], bounds, column)
    return values


def move_within(hierarchy: Hierarchy, leaves: Floats, bounds: Bounds) -> Floats:
    """The nearest leaves that satisfy the bounds, each moving in proportion to its size."""
    top = hierarchy.n_uppers
    if not _binds_uppers(hierarchy, bounds.lower, bounds.upper):
        return np.clip(leaves, bounds.lower[top:], bounds.upper[top:])
    values = hierarchy.aggregate(leaves)
    unconstrained = sparse.csr_array((0, hierarchy.n_leaves))
    outside = (values < bounds.lower) | (values > bounds.upper)
    for column in np.flatnonzero(outside.any(axis=0)).tolist():
        sizes = abs(leaves[:, column])
        weights = Covariance.independent(np.maximum(sizes, 1e-8 * (sizes.max() or 1.0)))
        constraints = SoftConstraints(Projection(unconstrained, weights), hierarchy.summing)
        values[:, column] = _search(hierarchy, constraints, values[:, column], bounds, column)
    return values[top:]


def _binds_uppers(hierarchy: Hierarchy, lower: Floats, upper: Floats) -> bool:
    top = hierarchy.n_uppers
    return bool(np.isfinite(lower[:top]).any() or np.isfinite(upper[:top]).any())


def _search(
    hierarchy: Hierarchy, constraints: SoftConstraints, start: Floats, bounds: Bounds, column: int
) -> Floats:
    lower, upper = bounds.lower[:, column], bounds.upper[:, column]
    pinned = lower == upper
    side = np.where(pinned | (start < lower), 1, np.where(start > upper, -1, 0))
    forces = np.zeros(len(start))
    hold, worst = None, np.inf
    # Bounds on leaves alone are never redundant, so they can be rigid from the start.
    softness, *stiffer = _SOFTNESS if _binds_uppers(hierarchy, lower, upper) else (0.0,)
    while True:
        # Shifting each bound by its spring's last stretch takes the stretch out of the result.
        springs = softness * constraints.variances
        shift = springs * forces
        low = lower + np.where(pinned, shift, np.maximum(shift, 0)) - start
        high = upper + np.where(pinned, shift, np.minimum(shift, 0)) - start
        move, forces, hold, wrong = _pivot(constraints, hold, springs, low, high, side, abs(start))
        if wrong.size and softness in (0, _SOFTNESS[0]):
            raise InputError(f"The bounds of {hierarchy.name(wrong)} could not be settled")
        move = hierarchy.summing @ move[hierarchy.n_uppers :]
        values, misses = _settled(start, move, side, lower, upper)
        if misses.max() <= _SLACK:
            return values
        if misses.max() > worst / 4 or wrong.size:
            if wrong.size or not stiffer or misses.max() <= _CONTRADICTION:
                break
            (softness, *stiffer), hold = stiffer, None
        worst = misses.max()

    # Large forces that nearly cancel leave a rounding error, which small steps remove.
    rows = np.flatnonzero(side)
    hold = hold or constraints(rows, springs[rows])
    for _ in range(_REFINEMENT_STEPS):
        step, _ = hold((values - start - move)[rows])
        move += hierarchy.summing @ step[hierarchy.n_uppers :]
    values, left = _settled(start, move, side, lower, upper)
    if left.max() > _CONTRADICTION:
        offenders = hierarchy.name(np.flatnonzero(misses > 1e-3 * misses.max()))
        raise ContradictionError(
            f"The pins and bounds of {offenders} cannot all hold in values that add up"
        )
    return values


def _settled(
    start: Floats, move: Floats, side: Ints, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """The moved values put exactly within their bounds, and how far that is, relative to size."""
    moved = start + move
    values = np.where(side > 0, lower, np.where(side < 0, upper, np.clip(moved, lower, upper)))
    return values, abs(moved - values) / (abs(start) + abs(move).max() + _TINY)


def _pivot(
    constraints: SoftConstraints,
    hold: Hold | None,
    springs: Floats,
    low: Floats,
    high: Floats,
    side: Ints,
    sizes: Floats,
) -> tuple[Floats, Floats, Hold | None, Ints]:
    """The best move under soft bounds, its forces and hold, and any nodes left unsettled.

    `side` is 1 for nodes held from below and -1 from above. It is updated in place.
    """
    pinned = low == high
    fewest, patience = len(side) + 1, _PATIENCE
    for _ in range(_MAX_PIVOTS):
        rows = np.flatnonzero(side)
        hold = hold or constraints(rows, springs[rows])
        forces = np.zeros(len(side))
        move, forces[rows] = hold(np.where(side > 0, low, high)[rows])
        slack = _SLACK * (sizes + abs(forces * constraints.variances).max())
        wanted = (move < low - slack).astype(np.int64) - (move > high + slack)
        wanted[rows] = side[rows] * (pinned[rows] | (forces[rows] * side[rows] >= 0))
        wrong = np.flatnonzero(wanted != side)
        if not wrong.size:
            break
        if len(wrong) < fewest:
            fewest, patience = len(wrong), _PATIENCE
        elif patience:
            patience -= 1
        else:
            wrong = wrong[-1:]  # One at a time cannot cycle (Murty, 1974).
        side[wrong], hold = wanted[wrong], None
    return move, forces, hold, wrong

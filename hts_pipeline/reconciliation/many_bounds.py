"""Bounds on the leaves of a large structure, settled for all columns on one factorisation.

It pivots as `bounds` does, but finds the forces on the held leaves by conjugate gradients. A step
then costs about one projection, however many leaves are held.
"""

from collections.abc import Callable

import numpy as np

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.reconciliation.projection import Projection

_MAX_PIVOTS = 15
_MAX_STEPS = 150
_SLACK = 1e-13
# The share of its misses that a column keeps: while the held leaves change, and once they stay.
_ROUGH, _FINE = 1e-2, 1e-7


def settle_together(
    projection: Projection, start: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Bools]:
    """The optimum nearest the coherent (nodes, columns) `start`, and the columns that reached it.

    The others, such as columns in which nearly every leaf is held, come back unchanged.
    """
    variances = projection.covariance.variances[:, None]
    result, settled = start.copy(), np.zeros(start.shape[1], bool)
    live = np.arange(start.shape[1])
    values: Floats = start
    forces: Floats = np.zeros(start.shape)
    side: np.ndarray = np.zeros(start.shape, np.int8)
    stalled = np.zeros(len(live), bool)
    for _ in range(_MAX_PIVOTS):
        origin, low, high = start[:, live], lower[:, live], upper[:, live]
        slack = _SLACK * (abs(origin) + abs(values - origin).max(axis=0))
        crossing = (values < low - slack).astype(np.int8) - (values > high + slack)
        wanted = np.where(side != 0, side * ((forces * side >= 0) | (low == high)), crossing)
        held_at = np.where(wanted > 0, low, np.where(wanted < 0, high, values))
        stays = (wanted == side).all(axis=0)
        done = stays & (abs(held_at - values) <= slack).all(axis=0)
        result[:, live[done]] = np.clip(held_at[:, done], low[:, done], high[:, done])
        settled[live[done]] = True
        if not (going := ~done & ~stalled).any():
            break
        live, side = live[going], wanted[:, going]
        forces, values = forces[:, going], values[:, going]
        rows = np.flatnonzero(side.any(axis=1) | forces.any(axis=1))
        times, held = projection.among(rows), side[rows] != 0
        change = np.where(held, 0, -forces[rows])
        misses = held_at[rows][:, going] - values[rows] - times(change)
        share = np.where(stays[going], _FINE, _ROUGH)
        step, stalled = _conjugate_gradients(times, misses, held / variances[rows], share)
        pushes = np.zeros(values.shape)
        pushes[rows] = change + step
        forces += pushes
        values = values + projection.with_multipliers(projection.covariance @ pushes, 0.0, 1.0)[0]
    return result, settled


def _conjugate_gradients(
    times: Callable[[Floats], Floats], misses: Floats, scales: Floats, share: Floats
) -> tuple[Floats, Bools]:
    """Each column's solution over the rows where its `scales` are not zero, and if it stalled."""
    solution, direction = np.zeros(misses.shape), scales * misses
    left = (direction * misses).sum(axis=0)
    enough = share**2 * left
    for _ in range(_MAX_STEPS):
        if not (going := left > enough).any():
            break
        response = times(direction)
        curvature = (direction * response).sum(axis=0)
        going &= curvature > 0
        length = np.divide(left, curvature, out=np.zeros_like(left), where=going)
        solution += length * direction
        misses = misses - length * response
        before, left = left, (scales * misses**2).sum(axis=0) * going
        kept = np.divide(left, before, out=np.zeros_like(left), where=going)
        direction = scales * misses + kept * direction
    return solution, left > enough

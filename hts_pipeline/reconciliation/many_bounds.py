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
    live, values = np.arange(start.shape[1]), start.copy()
    forces, side = np.zeros(start.shape), np.zeros(start.shape, np.int8)
    stalled, reach = np.zeros(len(live), bool), np.zeros(len(live))
    for _ in range(_MAX_PIVOTS):
        # Most leaves never come near a bound, and need no further look.
        rows = np.flatnonzero(((values < lower) | (values > upper) | (side != 0)).any(axis=1))
        now, force, was = values[rows], forces[rows], side[rows]
        low, high = lower[rows], upper[rows]
        slack = _SLACK * (abs(start[rows]) + reach)
        crossing = (now < low - slack).astype(np.int8) - (now > high + slack)
        wanted = np.where(was != 0, was * ((force * was >= 0) | (low == high)), crossing)
        held_at = np.where(wanted > 0, low, np.where(wanted < 0, high, now))
        stays = (wanted == was).all(axis=0)
        if (done := stays & (abs(held_at - now) <= slack).all(axis=0)).any():
            result[:, live[done]], settled[live[done]] = values[:, done], True
            result[np.ix_(rows, live[done])] = np.clip(held_at, low, high)[:, done]
        if not (going := ~done & ~stalled).any():
            break
        side[rows], gaps = wanted, (held_at - now)[:, going]
        if not going.all():
            live, reach, start, values, forces, side, lower, upper = (
                x.compress(going, axis=-1)
                for x in (live, reach, start, values, forces, side, lower, upper)
            )
        times, held = projection.among(rows), side[rows] != 0
        change = np.where(held, 0, -forces[rows])
        share = np.where(stays[going], _FINE, _ROUGH)
        step, stalled = _conjugate_gradients(
            times, gaps - times(change), held / variances[rows], share
        )
        pushes = np.zeros(values.shape)
        pushes[rows] = change + step
        forces[rows] += change + step
        move, _ = projection.with_multipliers(projection.covariance @ pushes, 0.0, 1.0)
        values += move
        reach += abs(move).max(axis=0)
    return result, settled


def _conjugate_gradients(
    times: Callable[[Floats], Floats], misses: Floats, scales: Floats, share: Floats
) -> tuple[Floats, Bools]:
    """Each column's solution over the rows where its `scales` are not zero, and if it stalled."""
    solution, direction = np.zeros(misses.shape), scales * misses
    left = _dots(direction, misses)
    enough = share**2 * left
    for _ in range(_MAX_STEPS):
        if not (going := left > enough).any():
            break
        response = times(direction)
        curvature = _dots(direction, response)
        going &= curvature > 0
        length = np.divide(left, curvature, out=np.zeros_like(left), where=going)
        solution += length * direction
        misses = misses - length * response
        scaled = scales * misses
        before, left = left, _dots(scaled, misses) * going
        kept = np.divide(left, before, out=np.zeros_like(left), where=going)
        direction = scaled + kept * direction
    return solution, left > enough


def _dots(first: Floats, second: Floats) -> Floats:
    """Of each pair of columns."""
    return np.einsum("ij,ij->j", first, second)

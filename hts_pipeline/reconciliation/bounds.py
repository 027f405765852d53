"""Non-negativity, bounds and pins, solved exactly by block principal pivoting.

Each step holds a guessed set of series at their bounds and projects the rest. A series joins the
set when it crosses a bound, and leaves when its bound pulls instead of pushing (Júdice and Pires,
1994). The search ends at the optimum, when neither happens.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.projection import Projection

# Up to these sizes, updating one factorisation beats making a new one at each step.
_UPDATE_ROWS = 400
_UPDATE_CELLS = 1_000_000
_RIDGE = 1e-13
_SLACK = 1e-12
_CONTRADICTION = 1e-9
_PATIENCE = 5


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
    values = projection(base)
    outside = np.flatnonzero(((values < bounds.lower) | (values > bounds.upper)).any(axis=0))
    if outside.size:
        holder = _Holder(projection, sparse.eye_array(hierarchy.n_nodes, format="csr"))
        for column in outside:
            values[:, column] = _search(hierarchy, holder, values[:, column], bounds, column)
    return values


def move_within(hierarchy: Hierarchy, leaves: Floats, bounds: Bounds) -> Floats:
    """The nearest leaves that satisfy the bounds, each moving in proportion to its size."""
    top = hierarchy.n_uppers
    if not (np.isfinite(bounds.lower[:top]).any() or np.isfinite(bounds.upper[:top]).any()):
        return np.clip(leaves, bounds.lower[top:], bounds.upper[top:])
    values = hierarchy.aggregate(leaves)
    unconstrained = sparse.csr_array((0, hierarchy.n_leaves))
    for column in np.flatnonzero(((values < bounds.lower) | (values > bounds.upper)).any(axis=0)):
        sizes = abs(leaves[:, column])
        weights = Covariance.independent(np.maximum(sizes, 1e-9 * (sizes.max() or 1.0)))
        holder = _Holder(Projection(unconstrained, weights), hierarchy.summing)
        values[:, column] = _search(hierarchy, holder, values[:, column], bounds, column)
    return values[top:]


class _Holder:
    """Moves coherent values as little as possible so that some nodes change by given amounts.

    `readout` maps the projection's variables to the nodes.
    """

    def __init__(self, projection: Projection, readout: sparse.csr_array) -> None:
        self._projection = projection
        self._readout = readout
        nodes = readout.shape[0]
        self._capacity = min(nodes, _UPDATE_ROWS, _UPDATE_CELLS // nodes)
        self._slots = np.full(nodes, -1)
        self._responses = np.empty((self._capacity, nodes))
        self._used = 0
        self.variances = abs(readout) @ projection.covariance.variances

    def __call__(self, rows: Ints, changes: Floats) -> tuple[Floats, Floats]:
        """The move of every node, and the force on each of `rows`."""
        if not rows.size:
            return np.zeros(len(self._slots)), changes
        move = self._updated if len(rows) <= self._capacity else self._refactored
        return move(rows, changes)

    def _updated(self, rows: Ints, changes: Floats) -> tuple[Floats, Floats]:
        new = rows[self._slots[rows] < 0]
        if self._used + len(new) > self._capacity:
            self._slots[:], self._used, new = -1, 0, rows
        if new.size:
            pushes = self._projection.covariance @ self._readout[new].toarray().T
            self._slots[new] = self._used + np.arange(len(new))
            self._responses[self._slots[new]] = (self._readout @ self._projection(pushes)).T
            self._used += len(new)
        responses = self._responses[self._slots[rows]]
        system = responses[:, rows].T
        solve: Callable[[Floats], Floats] = lambda gap: np.linalg.solve(  # noqa: E731
            system + np.diag(_RIDGE * self.variances[rows]), gap
        )
        forces = solve(changes)
        for _ in range(6):
            gap = changes - system @ forces
            if abs(gap).max() <= 1e-14 * abs(changes).max():
                break
            forces += solve(gap)
        return forces @ responses, forces

    def _refactored(self, rows: Ints, changes: Floats) -> tuple[Floats, Floats]:
        own = sparse.csr_array(self._projection.constraints)
        stacked = sparse.vstack([own, self._readout[rows]])
        target = np.concatenate([np.zeros(own.shape[0]), changes])[:, None]
        projection = Projection(stacked, self._projection.covariance)
        move, forces = projection.with_multipliers(np.zeros((own.shape[1], 1)), target)
        return self._readout @ move[:, 0], forces[own.shape[0] :, 0]


def _search(
    hierarchy: Hierarchy, hold: _Holder, start: Floats, bounds: Bounds, column: int
) -> Floats:
    lower, upper = bounds.lower[:, column], bounds.upper[:, column]
    pinned = lower == upper
    side = np.where(pinned | (start < lower), 1, np.where(start > upper, -1, 0))
    fewest, patience = len(start) + 1, _PATIENCE
    for _ in range(1000 + 10 * len(start)):
        rows = np.flatnonzero(side)
        targets = np.where(side[rows] > 0, lower[rows], upper[rows])
        move, forces = hold(rows, targets - start[rows])
        values = start + move
        scale = abs(start) + abs(move).max()
        wanted = (values < lower - _SLACK * scale).astype(int) - (values > upper + _SLACK * scale)
        wanted[rows] = side[rows] * (pinned[rows] | (forces * side[rows] >= 0))
        wrong = np.flatnonzero(wanted != side)
        if not wrong.size:
            missed = abs(values[rows] - targets) > _CONTRADICTION * scale[rows]
            if missed.any():
                raise ContradictionError(
                    f"The pins and bounds of {hierarchy.name(rows[missed])} cannot all hold "
                    "in values that add up"
                )
            values[rows] = targets
            return np.clip(values, lower, upper)
        if len(wrong) < fewest:
            fewest, patience = len(wrong), _PATIENCE
        elif patience:
            patience -= 1
        else:
            wrong = wrong[-1:]  # One at a time cannot cycle (Murty, 1974).
        side[wrong] = wanted[wrong]
    raise InputError(f"The bounds of {hierarchy.name(wrong)} could not be settled")

"""The least move of coherent values that changes some nodes by given amounts."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.reconciliation.projection import Projection

# Up to these sizes, building on one factorisation beats making a new one for each set of nodes.
_UPDATE_ROWS = 400
_UPDATE_CELLS = 1_000_000
# Far from a push the response fades, and refining its last digits there would double the work.
_FAINT = 0.1

Hold = Callable[[Floats], tuple[Floats, Floats]]
"""From the changes wanted of the held nodes, the move of every node and the force on each held."""


class SoftConstraints:
    """Holds nodes by springs: each falls short of its change by its softness times its force.

    `readout` maps the projection's variables to the nodes.
    """

    def __init__(self, projection: Projection, readout: sparse.csr_array) -> None:
        self._projection = projection
        self._readout = readout
        self._transposed = readout.T
        nodes = readout.shape[0]
        self._capacity = min(nodes, _UPDATE_ROWS, _UPDATE_CELLS // nodes)
        self._slots = np.full(nodes, -1)
        self._responses = np.empty((self._capacity, nodes))
        self._used = 0
        self.variances = abs(readout) @ projection.covariance.variances

    def __call__(self, rows: Ints, softness: Floats) -> Hold:
        if not rows.size:
            return lambda changes: (np.zeros(len(self._slots)), changes)
        route = self._updated if len(rows) <= self._capacity else self._refactored
        return route(rows, softness)

    def expect(self, rows: Ints) -> None:
        """Work out these nodes' responses together, if there is room to keep them."""
        new = rows[self._slots[rows] < 0]
        if not new.size or len(rows) > self._capacity:
            return
        if self._used + len(new) > self._capacity:
            self._slots[:], self._used, new = -1, 0, rows
        units = np.zeros((len(self._slots), len(new)))
        units[new, np.arange(len(new))] = 1
        pushes = self._projection.covariance @ (self._transposed @ units)
        self._slots[new] = self._used + np.arange(len(new))
        responses, _ = self._projection.with_multipliers(pushes, 0.0, _FAINT)
        self._responses[self._slots[new]] = (self._readout @ responses).T
        self._used += len(new)

    def _updated(self, rows: Ints, softness: Floats) -> Hold:
        """Through each node's response to a unit force, which later columns reuse."""
        self.expect(rows)
        responses = self._responses[self._slots[rows]]
        factors, pivots, _ = lapack.dgetrf(responses[:, rows].T + np.diag(softness))

        def hold(changes: Floats) -> tuple[Floats, Floats]:
            forces, _ = lapack.dgetrs(factors, pivots, changes)
            return forces @ responses, forces

        return hold

    def _refactored(self, rows: Ints, softness: Floats) -> Hold:
        """Through one more constraint for each node."""
        own = sparse.csr_array(self._projection.constraints)
        none, origin = np.zeros(own.shape[0]), np.zeros((own.shape[1], 1))
        projection = Projection(
            sparse.vstack([own, self._readout[rows]]),
            self._projection.covariance,
            np.concatenate([none, softness]),
        )

        def hold(changes: Floats) -> tuple[Floats, Floats]:
            target = np.concatenate([none, changes])[:, None]
            move, forces = projection.with_multipliers(origin, target)
            return self._readout @ move[:, 0], forces[len(none) :, 0]

        return hold

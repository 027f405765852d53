"""The nearest values that satisfy linear constraints, solved in the space of the constraints."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.structure import Hierarchy, Matrix
from hts_pipeline.reconciliation.covariance import Covariance

MAX_FACTOR_ENTRIES = 100_000_000
_DENSE_CONSTRAINTS = 300  # Up to this many, the system is solved as a dense one.
# Added to the system's diagonal, relative to it, so that redundant constraints can be factored.
# Repeating the step removes its effect.
_RIDGE = 1e-13
_SETTLED = 1e-13  # Iterative refinement stops at this relative gap.
_TINY = 1e-300
_MAX_STEPS = 8
_BLOCK_CELLS, _BLOCK_CONSTRAINTS = 4_000_000, 64


class Projection:
    """y - W C' (C W C')⁻¹ (C y - target), for constraints C and a covariance W.

    This is the nearest point in the metric of W⁻¹, and the mean of N(y, W) given C y = target.
    A constraint with some `softness` is an observation with that variance.
    """

    def __init__(
        self, constraints: Matrix, covariance: Covariance, softness: Floats | float = 0.0
    ) -> None:
        self._softness = np.reshape(softness, (-1, 1))
        self.constraints = constraints
        self.covariance = covariance
        self._transposed = constraints.T
        self._magnitudes = abs(constraints)
        self._loadings = constraints @ covariance.factor
        self.solve = _factorise(constraints, covariance.diagonal, self._loadings, softness)
        """Multiplies (constraints, columns) by (C W C')⁻¹."""
        count, rank = self._loadings.shape
        is_short = count < rank and isinstance(covariance.factor, np.ndarray)
        self._gain = covariance.factor @ self._loadings.T if is_short else None

    def __call__(self, values: Floats, target: Floats | float = 0.0) -> Floats:
        """Project each column of (nodes, columns)."""
        return self.with_multipliers(values, target)[0]

    def with_multipliers(
        self, values: Floats, target: Floats | float, floor: float = 0.0
    ) -> tuple[Floats, Floats]:
        """The projection, and the m for which it equals values + W C' m.

        Each constraint is met to within rounding of its own terms, or of `floor` times the column's
        largest value.
        """
        gap = target - self.constraints @ values
        multipliers = np.zeros_like(gap)
        sizes, worst = abs(values), np.inf
        for _ in range(_MAX_STEPS):
            step = self.solve(gap)
            values = values + self._shift(step)
            multipliers += step
            gap = target - self.constraints @ values - self._softness * multipliers
            moved = abs(values)
            least = np.abs(target) + _TINY + (floor * moved.max(axis=0) if floor else 0)
            moved += sizes
            rounding = self._magnitudes @ moved + least
            before, worst = worst, (abs(gap) / rounding).max(initial=0)
            if worst <= _SETTLED or worst > before / 2:
                break
        return values, multipliers

    def variances(self) -> Floats:
        """The diagonal of the projected covariance, W - W C' (C W C')⁻¹ C W."""
        diagonal, factor = self.covariance.diagonal, self.covariance.factor
        constraints, transposed = map(sparse.csr_array, (self.constraints, self._transposed))
        count, own = constraints.shape[0], np.zeros(len(diagonal))
        # The diagonal of C' (C W C')⁻¹ C. A few constraints at a time touch only a few nodes.
        width = int(np.clip(_BLOCK_CELLS // len(diagonal), 1, _BLOCK_CONSTRAINTS))
        for first in range(0, count, width):
            units = np.eye(count, min(width, count - first), -first)
            rows = np.unique(constraints[first : first + width].indices)
            touched = transposed[rows]
            own[rows] += np.vecdot(touched @ units, touched @ self.solve(units))
        lost = diagonal * (diagonal * own)
        if factor.shape[1]:
            pulls = self.solve(self._loadings)
            shared = 2 * diagonal[:, None] * (transposed @ pulls) + factor @ (
                self._loadings.T @ pulls
            )
            lost += (shared * factor).sum(axis=1)
        return np.maximum(self.covariance.variances - lost, 0)

    def among(self, rows: Ints) -> Callable[[Floats], Floats]:
        """Multiplies (rows, columns) by those rows and columns of the projected covariance."""
        diagonal, factor = self.covariance.diagonal[rows, None], self.covariance.factor[rows]
        transposed = sparse.csr_array(self._transposed)[rows]
        constraints, loadings = transposed.T, self._loadings

        def times(columns: Floats) -> Floats:
            if not factor.shape[1]:
                pulls = self.solve(constraints @ (diagonal * columns))
                return diagonal * (columns - transposed @ pulls)
            shared = factor.T @ columns
            pulls = self.solve(constraints @ (diagonal * columns) + loadings @ shared)
            own = diagonal * (columns - transposed @ pulls)
            return own + factor @ (shared - loadings.T @ pulls)

        return times

    def _shift(self, multipliers: Floats) -> Floats:
        shift = self._transposed @ multipliers
        shift *= self.covariance.diagonal[:, None]
        if self._gain is not None:
            shift += self._gain @ multipliers
        elif self._loadings.size:
            shift += self.covariance.factor @ (self._loadings.T @ multipliers)
        return shift


def _factorise(
    constraints: Matrix, diagonal: Floats, loadings: Matrix, softness: Floats | float
) -> Callable[[Floats], Floats]:
    """A solver for C D C' + G G', where G is `loadings`."""
    count, rank = loadings.shape
    if not count:
        return np.copy
    if isinstance(constraints, np.ndarray):
        return _cholesky((constraints * diagonal) @ constraints.T + loadings @ loadings.T, softness)
    weighted = constraints.copy()
    weighted.data *= diagonal[weighted.indices]
    system = weighted @ constraints.T
    if not isinstance(loadings, np.ndarray):
        system, loadings, rank = system + loadings @ loadings.T, np.empty((count, 0)), 0
    if count <= max(rank, _DENSE_CONSTRAINTS):
        return _cholesky(system.toarray() + loadings @ loadings.T, softness)
    solve = _sparse_solver(system, softness)
    if not rank:
        return solve
    # Woodbury's identity adds the low-rank part.
    solved = solve(loadings)
    solve_core = _cholesky(loadings.T @ solved, 1.0)
    return lambda gap: solve(gap) - solved @ solve_core(solved.T @ gap)


def _cholesky(system: Floats, extra: Floats | float) -> Callable[[Floats], Floats]:
    diagonal = system.diagonal().copy()
    for ridge in (0, _RIDGE, 1e3 * _RIDGE):
        np.fill_diagonal(system, diagonal * (1 + ridge) + extra)
        factor, failed = lapack.dpotrf(system.T, lower=True)
        if not failed:
            return lambda gap: lapack.dpotrs(factor, gap, lower=True)[0]
    raise InputError("The covariance leaves some totals no way to move")


def _sparse_solver(system: sparse.csr_array, extra: Floats | float) -> Callable[[Floats], Floats]:
    order = _elimination_order(system)
    back = np.argsort(order)
    system.setdiag(system.diagonal() * (1 + _RIDGE) + extra)
    system = system[order][:, order].tocsc()
    factors = sparse.linalg.splu(
        system, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return lambda gap: factors.solve(gap[order])[back]


def _elimination_order(system: sparse.csr_array) -> Ints:
    """Taking the constraints with the fewest neighbours first leaves a tree with no fill-in."""
    return np.argsort(np.diff(system.indptr), kind="stable")


def nested_constraints(hierarchy: Hierarchy) -> Matrix:
    """Each total as the sum of its parts in a finer level, if one fits, instead of its leaves.

    These allow the same values as `hierarchy.constraints`, with far fewer terms.
    """
    top, aggregation = hierarchy.n_uppers, hierarchy.aggregation
    if top <= _DENSE_CONSTRAINTS or not hierarchy.is_summed:
        return hierarchy.constraints
    # For each level that holds every leaf once, finest first: its totals, and each leaf's total.
    partitions: list[tuple[Ints, Ints]] = []
    links: list[tuple[Ints, Ints]] = []
    is_left = np.arange(hierarchy.n_nodes) < top
    for rows in sorted(hierarchy.levels.values(), key=len, reverse=True):
        if not is_left[rows].all() or hierarchy.sizes[rows].sum() != hierarchy.n_leaves:
            continue
        owners = np.full(hierarchy.n_leaves, -1)
        owners[aggregation[rows].indices] = rows.repeat(hierarchy.sizes[rows])
        if owners.min() < 0:
            continue
        for parts, finer in reversed(partitions):
            parents = np.empty(top, np.int64)
            parents[finer] = owners
            if np.array_equal(parents[finer], owners):
                links.append((parents[parts], parts))
                break
        else:
            links.append((owners, np.arange(top, hierarchy.n_nodes)))
        partitions.append((rows, owners))
        is_left[rows] = False
    others = np.flatnonzero(is_left)
    links.append((others.repeat(hierarchy.sizes[others]), top + aggregation[others].indices))
    totals, parts = map(np.concatenate, zip(*links, strict=True))
    sums = sparse.csr_array((np.ones(len(totals)), (totals, parts)), (top, hierarchy.n_nodes))
    return sparse.eye_array(*sums.shape, format="csr") - sums


def check_factor_size(hierarchy: Hierarchy) -> None:
    """Refuse groups that cross so much that the factor would be too large, without making it."""
    if hierarchy.n_uppers**2 / 2 <= MAX_FACTOR_ENTRIES or hierarchy.parents is not None:
        return
    overlaps = hierarchy.magnitudes @ hierarchy.magnitudes.T
    order = _elimination_order(overlaps)
    later = sparse.triu(overlaps[order][:, order], k=1, format="csr").sorted_indices()
    # Eliminating a constraint links all its later neighbours, and the first of them inherits those.
    inherited: defaultdict[int, list[Ints]] = defaultdict(list)
    entries = 0
    for row, (first, last) in enumerate(pairwise(later.indptr.tolist())):
        linked = later.indices[first:last]
        if row in inherited:
            linked = np.concatenate([linked, *inherited.pop(row)])
            linked.sort()
            linked = linked[np.append(True, linked[1:] != linked[:-1])]
        entries += len(linked)
        if entries + len(linked) ** 2 / 2 > MAX_FACTOR_ENTRIES:
            raise InputError(
                f"These {hierarchy.n_uppers:,} totals cross too much to solve within the limit of "
                f"{MAX_FACTOR_ENTRIES:,} entries; drop some of the finest groupings"
            )
        if linked.size > 1:
            inherited[linked[0]].append(linked[1:])

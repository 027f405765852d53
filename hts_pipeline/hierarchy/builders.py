"""Hierarchies from edges, a summing matrix or linear constraints."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from hts_pipeline.arrays import Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.structure import Hierarchy, check_size
from hts_pipeline.hierarchy.tables import as_text, is_frame, to_polars

MAX_DEPTH = 100
MAX_CONSTRAINT_CELLS = 25_000_000


def from_edges(edges: Any, level_names: Sequence[str] = ()) -> Hierarchy:
    """A tree, a ragged tree or crossed groups, from (parent, child) pairs.

    A node is the sum of the distinct leaves under it. Its level is its longest distance from a top.

    Args:
        edges: Pairs, {parent: children}, or a frame of `parent` and `child`, in which a top may be
            listed with no parent.
        level_names: From the top down. By default "0", "1" and so on.

    Returns:
        The structure. Its uppers are ordered by level, and otherwise nodes keep the order in which
        they first appear.

    Examples:
        >>> tree = hts.from_edges([("T", "A"), ("T", "B"), ("B", "B1"), ("B", "B2")])
        >>> tree.uppers, tree.leaves
        (('T', 'B'), ('A', 'B1', 'B2'))
    """
    codes: dict[str, int] = {}
    ends = []
    for number, edge in enumerate(_pairs(edges), start=1):
        if isinstance(edge, str) or len(edge) != 2:
            raise InputError(f"Edge {number} is not a parent and a child: {edge!r}")
        parent, child = edge
        if parent is None or child is None:
            raise InputError(f"Edge {number} lacks a parent or a child: {parent!r}, {child!r}")
        ends.append(codes.setdefault(str(parent), len(codes)))
        ends.append(codes.setdefault(str(child), len(codes)))
    if not ends:
        raise InputError("The hierarchy has no edges")
    check_size(len(codes), len(ends) // 2)
    names = np.array(list(codes), dtype=object)
    pairs = np.array(ends).reshape(-1, 2).T
    children = sparse.csr_array((np.ones(pairs.shape[1], bool), pairs), shape=(len(codes),) * 2)

    depths = _depths(children, names)
    is_leaf = np.diff(children.indptr) == 0
    order = np.argsort(np.where(is_leaf, MAX_DEPTH + 1, depths), kind="stable")
    n_uppers = int((~is_leaf).sum())
    step = children[order[:n_uppers]][:, order]
    to_uppers, reach = step[:, :n_uppers], step[:, n_uppers:]
    under = reach
    while reach.nnz:
        check_size(len(codes), under.nnz + int(np.diff(reach.indptr)[to_uppers.indices].sum()))
        reach = to_uppers @ reach
        under = under + reach

    labels = level_names or [str(depth) for depth in range(depths.max() + 1)]
    if len(labels) != depths.max() + 1:
        raise InputError(f"The hierarchy has {depths.max() + 1} levels, not {len(labels)}")
    levels = {label: np.flatnonzero(depths[order] == depth) for depth, label in enumerate(labels)}
    return Hierarchy(tuple(names[order]), under.astype(np.float64).sorted_indices(), levels)


def from_summing_matrix(
    matrix: Any,
    ids: Sequence[Any],
    leaves: Sequence[Any] | None = None,
    levels: Mapping[str, Iterable[Any]] | None = None,
) -> Hierarchy:
    """A structure from the matrix that sums its leaves.

    Args:
        matrix: Dense or sparse, with a row for each id and a column for each leaf. The leaves' own
            rows may stand anywhere, or be left out.
        ids: The rows' names.
        leaves: The columns' names. By default they are the last ids.
        levels: The ids of each level, by its name.

    Returns:
        The structure, with the uppers first.

    Examples:
        >>> tree = hts.from_summing_matrix([[1, 1], [1, 0], [0, 1]], ["T", "A", "B"])
        >>> tree.aggregate([4, 3]).tolist()
        [7.0, 4.0, 3.0]
    """
    summing, names = _checked(matrix, ids, axis=0)
    n_leaves = summing.shape[1]
    leaf_names = names[-n_leaves:] if leaves is None else _distinct(leaves)
    if len(leaf_names) != n_leaves:
        raise InputError(f"The summing matrix has {n_leaves} columns for {len(leaf_names)} leaves")
    column_of = {name: column for column, name in enumerate(leaf_names)}
    columns = np.array([column_of.get(name, -1) for name in names])
    own, uppers = np.flatnonzero(columns >= 0), np.flatnonzero(columns < 0)
    unit = sparse.eye_array(n_leaves, format="csr")[columns[own]]
    if (wrong := own[np.unique((summing[own] != unit).nonzero()[0])]).size:
        offenders = first_few(names[row] for row in wrong)
        raise InputError(f"A leaf's row must hold a single 1, in its own column: {offenders}")
    if (empty := uppers[np.diff(summing.indptr)[uppers] == 0]).size:
        raise InputError(f"No leaves under {first_few(names[row] for row in empty)}")

    named: dict[str, Ints] = {}
    hierarchy = Hierarchy((*(names[row] for row in uppers), *leaf_names), summing[uppers], named)
    if levels is not None:
        named.update({name: hierarchy.rows(map(str, nodes)) for name, nodes in levels.items()})
    elif hierarchy.parents is not None:
        named.update({str(depth): rows for depth, rows in enumerate(hierarchy.generations)})
    else:
        named.update(_two_levels(len(uppers), hierarchy.n_nodes, "uppers", "leaves"))
    return hierarchy


def from_constraints(matrix: Any, ids: Sequence[Any]) -> Hierarchy:
    """A structure from any linear constraints, `matrix @ values = 0`.

    Args:
        matrix: A row for each constraint. Redundant ones are dropped.
        ids: The columns' names.

    Returns:
        A structure in which some series have become the leaves, and fix the others.

    Examples:
        >>> accounts = hts.from_constraints([[1, -1, 1]], ["profit", "income", "costs"])
        >>> accounts.n_uppers, accounts.n_leaves
        (1, 2)
    """
    given, names = _checked(matrix, ids, axis=1)
    if (cells := given.shape[0] * given.shape[1]) > MAX_CONSTRAINT_CELLS:
        raise InputError(f"{cells:,} constraint cells; the limit is {MAX_CONSTRAINT_CELLS:,}")
    dense = given.toarray()
    dense = dense[dense.any(axis=1)]
    if not dense.size:
        raise InputError("Every constraint is empty")
    dense /= abs(dense).max(axis=1, keepdims=True)
    triangle, pivots = linalg.qr(dense, mode="r", pivoting=True)
    rank = int((abs(np.diag(triangle)) > 1e-11 * abs(triangle[0, 0])).sum())
    if rank == len(names):
        raise InputError("Only zeros satisfy these constraints")
    weights = -linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    weights = np.where(abs(weights - weights.round()) < 1e-13, weights.round(), weights)
    return Hierarchy(
        tuple(names[column] for column in pivots),
        sparse.csr_array(weights),
        _two_levels(rank, len(names), "constrained", "free"),
    )


def _pairs(edges: Any) -> Iterable[Any]:
    if isinstance(edges, Mapping):
        if single := [name for name, own in edges.items() if isinstance(own, str | int)]:
            raise InputError(f"Give each parent a list of children, unlike {first_few(single)}")
        return ((parent, child) for parent in edges for child in edges[parent])
    if not is_frame(edges):
        return edges
    table = to_polars(edges, "hierarchy", ["parent", "child"])
    pairs = list(zip(as_text(table["parent"]), as_text(table["child"]), strict=True))
    parents = {parent for parent, _ in pairs}
    return (pair for pair in pairs if pair[0] is not None or pair[1] not in parents)


def _depths(children: sparse.csr_array, names: np.ndarray) -> Ints:
    waiting = np.bincount(children.indices, minlength=len(names))
    depths = np.full(len(names), -1)
    for depth in range(MAX_DEPTH + 1):
        ready = np.flatnonzero((waiting == 0) & (depths < 0))
        if not ready.size:
            break
        depths[ready] = depth
        waiting -= np.bincount(children[ready].indices, minlength=len(names))
    if (depths >= 0).all():
        return depths
    _, component = sparse.csgraph.connected_components(children, connection="strong")
    in_cycle = (np.bincount(component)[component] > 1) | children.diagonal()
    if in_cycle.any():
        raise InputError(f"The hierarchy has a cycle through {first_few(names[in_cycle])}")
    raise InputError(f"The hierarchy is more than {MAX_DEPTH} levels deep")


def _checked(matrix: Any, ids: Sequence[Any], axis: int) -> tuple[sparse.csr_array, list[str]]:
    result = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    names = _distinct(ids)
    if result.ndim != 2 or result.shape[axis] != len(names) or 0 in result.shape:
        raise InputError(f"A matrix of shape {result.shape} does not fit {len(names)} ids")
    if not np.isfinite(result.data).all():
        raise InputError("The matrix has missing or infinite entries")
    result.sum_duplicates()
    result.eliminate_zeros()
    check_size(len(names), result.nnz)
    return result, names


def _distinct(ids: Iterable[Any]) -> list[str]:
    names = [str(name) for name in ids]
    if len(set(names)) < len(names):
        repeated = (name for name, count in Counter(names).items() if count > 1)
        raise InputError(f"Repeated ids: {first_few(repeated)}")
    return names


def _two_levels(n_uppers: int, n_nodes: int, upper: str, leaf: str) -> dict[str, Ints]:
    return {upper: np.arange(n_uppers), leaf: np.arange(n_uppers, n_nodes)}

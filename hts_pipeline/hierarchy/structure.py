"""The one structure that every method works on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.naming import first_few

MAX_NODES = 20_000_000
MAX_LINKS = 200_000_000
# Below this many cells a dense matrix multiplies faster than a sparse one.
_DENSE_CELLS = 20_000

Matrix: TypeAlias = sparse.csr_array | Floats


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Series of which some, the uppers, are sums of the others, the leaves.

    Every array over the nodes has one row per id: the uppers first, then the leaves. Make one with
    `from_edges`, `from_keys`, `from_summing_matrix` or `from_constraints`.

    Examples:
        >>> tree = hts.from_edges({"T": ["A", "B"]})
        >>> tree.ids, tree.aggregate([4, 3]).tolist()
        (('T', 'A', 'B'), [7.0, 4.0, 3.0])
    """

    ids: tuple[str, ...] = field(repr=False)
    aggregation: sparse.csr_array
    """(uppers, leaves): uppers = aggregation @ leaves."""
    levels: Mapping[str, Ints] = field(repr=False)
    """The rows of each level, from the top down."""
    keys: pl.DataFrame | None = field(default=None, repr=False)
    """If built from key columns, each node's keys: null in a column that it sums over."""

    @classmethod
    def flat(cls, ids: Iterable[str]) -> "Hierarchy":
        """Series without totals, such as one series to reconcile across time grains."""
        names = tuple(ids)
        return cls(names, sparse.csr_array((0, len(names))), {"series": np.arange(len(names))})

    @property
    def n_nodes(self) -> int:
        return len(self.ids)

    @property
    def n_uppers(self) -> int:
        return self.aggregation.shape[0]

    @property
    def n_leaves(self) -> int:
        return self.aggregation.shape[1]

    @property
    def uppers(self) -> tuple[str, ...]:
        return self.ids[: self.n_uppers]

    @property
    def leaves(self) -> tuple[str, ...]:
        return self.ids[self.n_uppers :]

    def rows(self, ids: Iterable[str]) -> Ints:
        """The row of each id."""
        ids = list(ids)
        if unknown := [name for name in ids if name not in self._row_of]:
            raise InputError(f"Not in the hierarchy: {first_few(unknown)}")
        return np.array([self._row_of[name] for name in ids], dtype=np.int64)

    def name(self, rows: Iterable[int]) -> str:
        """The first few of these nodes, for a message."""
        return first_few(self.ids[row] for row in rows)

    def aggregate(self, leaves: ArrayLike) -> Floats:
        """(nodes, ...) from (leaves, ...).

        A missing leaf stays NaN and adds nothing; an upper is NaN when all its leaves are.
        """
        values = np.asarray(leaves, dtype=np.float64)
        if values.shape[:1] != (self.n_leaves,):
            raise InputError(f"Expected a row for each of {self.n_leaves} leaves: {values.shape}")
        flat = values.reshape(self.n_leaves, -1)
        uppers = self.aggregation @ flat
        if np.isnan(uppers).any():
            known = ~np.isnan(flat)
            uppers = self.aggregation @ np.where(known, flat, 0.0)
            uppers[self.magnitudes @ known == 0] = np.nan
        return np.concatenate([uppers, flat]).reshape(self.n_nodes, *values.shape[1:])

    def select(self, rows: Ints) -> "Hierarchy":
        """Those nodes alone, in rising order. Each total keeps the leaves that are among them."""
        if len(rows) == self.n_nodes:
            return self
        uppers, leaves = rows[rows < self.n_uppers], rows[rows >= self.n_uppers] - self.n_uppers
        levels = {name: np.flatnonzero(np.isin(rows, own)) for name, own in self.levels.items()}
        return Hierarchy(
            tuple(self.ids[row] for row in rows),
            self.aggregation[uppers][:, leaves],
            levels,
            None if self.keys is None else self.keys[rows],
        )

    def gaps(self, values: Floats) -> Floats:
        """(uppers, ...): each upper minus the sum of its leaves."""
        return values[: self.n_uppers] - self.aggregate(values[self.n_uppers :])[: self.n_uppers]

    @cached_property
    def summing(self) -> sparse.csr_array:
        """(nodes, leaves): nodes = summing @ leaves."""
        return sparse.vstack([self.aggregation, sparse.eye_array(self.n_leaves, format="csr")])

    @cached_property
    def magnitudes(self) -> sparse.csr_array:
        """The aggregation without its signs."""
        return self.aggregation if self.is_summed else abs(self.aggregation)

    @cached_property
    def constraints(self) -> Matrix:
        """(uppers, nodes): values add up when constraints @ values is zero."""
        matrix = sparse.hstack([sparse.eye_array(self.n_uppers, format="csr"), -self.aggregation])
        return matrix.toarray() if self.n_uppers * self.n_nodes <= _DENSE_CELLS else matrix

    @cached_property
    def is_summed(self) -> bool:
        """Whether every upper is a plain sum, which general linear constraints need not be."""
        return bool(np.all(self.aggregation.data == 1) and self.sizes.all())

    @cached_property
    def sizes(self) -> Ints:
        """The number of leaves in each node."""
        return np.concatenate([np.diff(self.aggregation.indptr), np.ones(self.n_leaves, np.int64)])

    @cached_property
    def parents(self) -> Ints | None:
        """Each node's parent, -1 for a top; None unless the nodes form one or more strict trees."""
        if not self.is_summed:
            return None
        # In a tree the nodes above a leaf, largest first, form a chain of parents and children.
        by_size = np.argsort(-self.sizes, kind="stable")
        chains = self.summing[by_size].tocsc()
        below = by_size[chains.indices]
        above = np.roll(below, 1)
        above[chains.indptr[:-1]] = -1
        parents = np.empty(self.n_nodes, np.int64)
        parents[below] = above
        return parents if np.array_equal(parents[below], above) else None

    @cached_property
    def generations(self) -> tuple[Ints, ...]:
        """The rows of a tree by depth: the tops, their children, and so on."""
        parents = self.parents
        if parents is None:
            raise InputError("This structure is not a strict tree")
        generations = []
        current = parents < 0
        while current.any():
            generations.append(np.flatnonzero(current))
            current = current[parents] & (parents >= 0)
        return tuple(generations)

    @cached_property
    def twins(self) -> Ints:
        """For each node, the last row with the same leaves, such as its only child; or its own."""
        # Equal rows get equal sums of random integers; unequal ones collide once in 2**64.
        marks = np.random.default_rng(0).integers(2**64, size=self.n_leaves, dtype=np.uint64)
        summing = self.summing
        weights = summing.data.view(np.uint64)
        terms = marks[summing.indices] * (weights ^ (weights >> np.uint64(32)) | np.uint64(1))
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        signatures = np.diff(running[summing.indptr])[::-1]
        _, first, group = np.unique(signatures, return_index=True, return_inverse=True)
        return (self.n_nodes - 1 - first[group])[::-1]

    @cached_property
    def id_type(self) -> pl.Enum:
        """The Polars type that stores each id as its row."""
        return pl.Enum(pl.Series(self.ids, dtype=pl.String))

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return dict(zip(self.ids, range(self.n_nodes), strict=True))


def check_size(nodes: int, links: int) -> None:
    """Refuse a structure that is too large, before it is built."""
    if nodes > MAX_NODES or links > MAX_LINKS:
        raise InputError(
            f"The structure has {nodes:,} nodes and {links:,} links from totals to leaves; "
            f"the limits are {MAX_NODES:,} and {MAX_LINKS:,}"
        )

"""Who is related to whom, and regressions in which relatives share their evidence."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import AnyFloats, Ints
from hts_pipeline.hierarchy import Hierarchy

_MOST_ANCESTORS = 7


@dataclass(frozen=True)
class Family:
    """Attributes:
    level: (series,): the number of each one's level.
    ancestors: (series, upper levels): its total at each, or else the top, or else itself.
    parents: (series, 2): its two smallest totals.
    """

    level: Ints
    ancestors: Ints
    parents: Ints

    @classmethod
    def of(cls, hierarchy: Hierarchy) -> "Family":
        """The relations among the nodes of `hierarchy`, whose levels may cross."""
        summing, sizes, own = hierarchy.summing, hierarchy.sizes, np.arange(hierarchy.n_nodes)
        top = np.where(sizes[0] == hierarchy.n_leaves, 0, own)
        levels = [rows for rows in hierarchy.levels.values() if rows.size]
        level, columns = np.zeros_like(own), []
        for number, rows in enumerate(levels):
            level[rows] = number
        # Of many levels, the lowest say too little to be worth their cost.
        for rows in levels[:-1][:_MOST_ANCESTORS]:
            above = np.full(hierarchy.n_leaves, -1)
            above[summing[rows].indices] = np.repeat(rows, sizes[rows])
            low, high = (
                pick.reduceat(above[summing.indices], summing.indptr[:-1])
                for pick in (np.minimum, np.maximum)
            )
            columns.append(np.where((low == high) & (low >= 0) & (sizes[low] > sizes), low, top))
        ancestors = np.column_stack(columns or [top])
        padded = np.column_stack([ancestors, top])
        nearest = sizes[padded].argsort(axis=1, kind="stable")[:, :2]
        return cls(level, ancestors, np.take_along_axis(padded, nearest, axis=1))

    def around(self, rows: Ints) -> tuple[Ints, Ints, "Family"]:
        """These rows with their ancestors, their own places among those, and the family of all."""
        kept = np.union1d(rows, self.ancestors[rows])
        kept = np.union1d(kept, np.hstack([self.ancestors[kept], self.parents[kept]]))
        ancestors, parents = (kept.searchsorted(x[kept]) for x in (self.ancestors, self.parents))
        return kept, kept.searchsorted(rows), Family(self.level[kept], ancestors, parents)

    def regress(
        self, grams: AnyFloats, moments: AnyFloats, prior: AnyFloats, spread: AnyFloats
    ) -> AnyFloats:
        """(series, terms) weights: a level's, amended by each group of siblings and each series.

        Args:
            grams: (series, terms, terms): the terms' products, over the variance of the noise.
            moments: (series, terms): their products with the target, over the same.
            prior: (terms,): the weights if there is no evidence.
            spread: (2,): how far a level may be from the prior, and a group from its level.
        """
        count, terms = moments.shape
        weights, own = np.tile(prior, (count, 1)), np.arange(count)
        siblings = [self.level * count + column for column in self.ancestors.T[1:]]
        for labels in (self.level, *siblings, own):
            names, groups = np.unique(labels, return_inverse=True)
            # A total that all of a level have in common would only repeat the level's step.
            is_group = np.bincount(groups)[groups] < np.bincount(self.level)[self.level]
            counted = np.ones(count) if labels is self.level else 1.0 * is_group
            members = sparse.csr_array((counted, (groups, own)), (len(names), count))
            gram = (members @ grams.reshape(count, -1)).reshape(-1, terms, terms)
            left = members @ (moments - (grams @ weights[..., None])[..., 0])
            ridge = np.eye(terms) / spread[int(labels is not self.level)] ** 2
            weights += np.linalg.solve(gram + ridge, left[..., None])[groups, :, 0]
        return weights


def evidence(terms: AnyFloats, target: AnyFloats) -> tuple[AnyFloats, AnyFloats]:
    """`Family.regress`'s grams and moments, from (series, terms, steps) and (series, steps).

    Steps whose target is NaN are left out.
    """
    known = np.isfinite(target)
    terms, target = terms * known[:, None], np.where(known, target, 0)
    grams, moments = terms @ terms.mT, terms @ target[..., None]
    grams, moments, count = grams.astype(float), moments.astype(float), known.sum(axis=1)
    size = terms.shape[1]
    ridge = (1e-4 * np.trace(grams, axis1=1, axis2=2) / size + 1e-9)[:, None, None] * np.eye(size)
    total = np.square(target, dtype=float).sum(axis=1)
    left = total - (moments * np.linalg.solve(grams + ridge, moments)).sum(axis=(1, 2))
    # As many steps as there are terms fit perfectly by chance, and show nothing of the noise.
    noise = (np.maximum(left, 0) + total / np.maximum(count, 1)) / np.maximum(count - size, 1)
    noise = noise[:, None, None] + 1e-6
    return grams / noise, (moments / noise)[..., 0]

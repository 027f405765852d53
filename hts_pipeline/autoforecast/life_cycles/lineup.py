"""A forecast with the new series in it, and with every series at zero while it is not on sale."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.autoforecast.life_cycles.matching import (
    as_table,
    key_names,
    leaf_keys,
    recent_size,
)
from hts_pipeline.forecasting.life_cycle import Keys, LifeCycle
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.hierarchy import Hierarchy, from_keys
from hts_pipeline.hierarchy.keys import TOTAL

# Standard deviations of a logarithm: between siblings, until a few of them say otherwise; of a
# launch against a settled series; and of a new series against the one that it is said to be like.
_USUAL_SPREAD, _SIBLINGS_ASSUMED = 0.7, 2
_LAUNCH_DOUBT, _LIKE_DOUBT = 0.25, 0.5


class _Donors(NamedTuple):
    """The known leaves that a new one may turn out like, each one's factor, and the doubt left."""

    leaves: Ints
    factors: Floats
    doubt: float


@dataclass(frozen=True)
class Lineup:
    """The `known` series, of whose leaves some are still `running`, under their `cycles`."""

    known: Panel
    running: Bools
    cycles: Sequence[LifeCycle]

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """With the new series and their totals."""
        known = self.known.hierarchy
        if not (new := [cycle.keys for cycle in self.cycles if cycle.keys not in self._known_row]):
            return known
        levels = [level.split("/") for level in known.levels if level != TOTAL]
        names = key_names(known)
        return from_keys(as_table(names, [*self._known_row, *new]), [names, *levels])

    @cached_property
    def origins(self) -> Ints:
        """For each leaf, the known one whose past stands for its own in checks and floors."""
        rows = np.zeros(self.hierarchy.n_leaves, np.int64)
        rows[self.places] = np.arange(len(self.places))
        for row, donors in self._donors.items():
            rows[row] = donors.leaves[self._sizes[donors.leaves].argmax()]
        return rows

    @cached_property
    def panel(self) -> Panel:
        """The past of `hierarchy`, by `origins`."""
        if not self._donors:
            return self.known
        known, rows = self.known, self.known.hierarchy.n_uppers + self.origins
        panel = Panel.from_leaves(
            self.hierarchy, known.frequency, known.values[rows], known.trust[rows] < 1
        )
        return replace(panel, start=known.start)

    def on_sale(self, horizon: int) -> Bools:
        """(leaves, `horizon`): whether each coming step is within each series' dates."""
        steps = self.known.stop + np.arange(horizon)
        within = np.ones((self.hierarchy.n_leaves, horizon), bool)
        for keys, launch, end, *_ in self.cycles:
            last = steps[-1] if end is None else end
            within[self._row[keys]] = (steps >= (launch or 0)) & (steps <= last)
        return within

    def apply(
        self, point: Floats, paths: Floats, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The forecast and paths of `hierarchy`, from the `point` and `paths` of the known series.

        Each path of a new series is that path of one of its donors, at a size that is in doubt.
        """
        if not self.cycles:
            return point, paths
        top, count = self.known.hierarchy.n_uppers, paths.shape[2]
        means, draws = point[top + self.origins], paths[top + self.origins]
        scores = ndtri((np.arange(count) + 0.5) / count)
        for row, (leaves, factors, doubt) in self._donors.items():
            means[row] = factors @ point[top + leaves] / len(leaves)
            # Spread evenly over the donors by size, so that few paths stand for them all.
            order = np.argsort(self._sizes[leaves], kind="stable")
            picks = order[((random.permutation(count) + 0.5) * len(leaves) / count).astype(int)]
            lent = paths[top + leaves[picks], :, np.arange(count)].T
            sizes = np.exp(doubt * random.permutation(scores))
            draws[row] = lent * factors[picks] * sizes / sizes.mean()
            if (lent % 1 == 0).all():
                draws[row] = np.floor(draws[row] + random.random(lent.shape))
        idle = ~self.on_sale(point.shape[1])
        means[idle], draws[idle] = 0, 0
        return self.hierarchy.aggregate(means), self.hierarchy.aggregate(draws)

    def notes(self, horizon: int) -> list[str]:
        """What the life cycles do to a forecast over the `horizon`, naming the first few series."""
        top, rows = self.hierarchy.n_uppers, defaultdict(list)
        is_idle = self.on_sale(horizon).sum(axis=1) < horizon
        for cycle in self.cycles:
            row = self._row[cycle.keys]
            if cycle.is_new:
                source = "a like series" if cycle.like or cycle.size else "its siblings"
                rows[f"new, and forecast from {source}"].append(top + row)
            if is_idle[row]:
                rows["zero before its launch or after its end"].append(top + row)
        return [f"{what}: {self.hierarchy.name(sorted(own))}" for what, own in rows.items()]

    @cached_property
    def is_new(self) -> Bools:
        """(leaves,): whether each is forecast from others."""
        return np.isin(np.arange(self.hierarchy.n_leaves), list(self._donors))

    @cached_property
    def _known_row(self) -> dict[Keys, int]:
        return {keys: row for row, keys in enumerate(leaf_keys(self.known.hierarchy))}

    @cached_property
    def _row(self) -> dict[Keys, int]:
        return {keys: row for row, keys in enumerate(leaf_keys(self.hierarchy))}

    @cached_property
    def places(self) -> Ints:
        """Each known leaf's place among all the leaves."""
        return np.array([self._row[keys] for keys in self._known_row])

    @cached_property
    def _sizes(self) -> Floats:
        return recent_size(self.known.values[self.known.hierarchy.n_uppers :], self.known.frequency)

    @cached_property
    def _donors(self) -> dict[int, _Donors]:
        found = {}
        for cycle in (cycle for cycle in self.cycles if cycle.is_new):
            row = self._row[cycle.keys]
            if cycle.like:
                leaves, doubt = np.array([self._known_row[k] for k in cycle.like]), _LIKE_DOUBT
            else:
                leaves, doubt = self._siblings(row)
            factors = np.full(len(leaves), cycle.scale)
            if cycle.size is not None and (usual := self._sizes[leaves].mean()):
                # The siblings lend only their shape, and a small one's is mostly noise.
                leaves = leaves[self._sizes[leaves] >= usual * (1 - 1e-9)]
                factors, doubt = cycle.scale * cycle.size / self._sizes[leaves], _LIKE_DOUBT
            found[row] = _Donors(leaves, factors, doubt)
        return found

    def _siblings(self, row: int) -> tuple[Ints, float]:
        """The running series under the leaf's nearest total, and how far it may be from them all.

        Where levels cross there are several such totals, and the one of most even sizes counts.
        """
        above = self.hierarchy.summing[:, [row]].nonzero()[0]
        under = (self._lenders[self.hierarchy.summing[[node]].indices] for node in above)
        groups = [frozenset(lenders[lenders >= 0].tolist()) for lenders in under]
        groups = [group for group in groups if group] or [frozenset(self._known_row.values())]
        nearest = [np.sort([*group]) for group in groups if not any(g < group for g in groups)]

        def variances(leaves: Ints) -> tuple[float, float]:
            """Of a new series' log size, and of theirs."""
            sizes, count = self._sizes[leaves], len(leaves)
            seen = float(np.log(sizes + 0.05 * sizes.mean()).var()) if sizes.any() else 0.0
            pooled = count * seen + _SIBLINGS_ASSUMED * _USUAL_SPREAD**2
            return pooled / (count - 1 + _SIBLINGS_ASSUMED) * (1 + 1 / count), seen

        leaves = min(nearest, key=variances)
        expected, seen = variances(leaves)
        return leaves, float(np.sqrt(max(expected - seen, 0) + _LAUNCH_DOUBT**2))

    @cached_property
    def _lenders(self) -> Ints:
        """For each leaf, its place among the known ones if it is selling, and otherwise -1."""
        values = self.known.values[self.known.hierarchy.n_uppers :]
        selling, lenders = self.running & (abs(values) > 0).any(axis=1), np.full(len(self._row), -1)
        lenders[self.places[selling]] = np.flatnonzero(selling)
        for keys, _, end, is_new, *_ in self.cycles:
            if is_new or (end is not None and end < self.known.stop):
                lenders[self._row[keys]] = -1
        return lenders

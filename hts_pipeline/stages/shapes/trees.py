"""The hierarchy of the series that exist at an origin."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.panel import Series
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.hierarchy import Hierarchy, from_edges
from hts_pipeline.stages.run import Run


@dataclass(frozen=True)
class Tree:
    """`nodes` gives, in the hierarchy's order, each member's row in the run's arrays."""

    hierarchy: Hierarchy
    nodes: Ints


def tree_of(run: Run, forecast: Floats) -> Tree:
    """The tree of the nodes that have a (nodes, horizon) forecast."""
    return _tree(run.series, tuple(np.flatnonzero(~np.isnan(forecast[:, 0]))))


@lru_cache(maxsize=16)
def _tree(series: tuple[Series, ...], members: tuple[int, ...]) -> Tree:
    node_of = {series[node].id: node for node in members}
    edges = [(parent, series[node].id) for node in members if (parent := series[node].parent)]
    hierarchy = from_edges(edges, level_names=LEVELS)
    return Tree(hierarchy, np.array([node_of[series_id] for series_id in hierarchy.ids]))

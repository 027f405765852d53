"""How a panel's series are named and linked, and which of them a page has room for."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.lineage import series_levels, series_names, series_parents
from hts_pipeline.report.content import Series


def describe_series(panel: Panel, titles: Sequence[str]) -> list[Series]:
    """Series that have titles go by their ids, and the others by their keys."""
    hierarchy, count = panel.hierarchy, panel.hierarchy.n_nodes
    names = hierarchy.ids if titles else _distinct_names(hierarchy)
    clocks = panel.time_zones or [panel.frequency.time_zone or ""] * count
    links = series_levels(hierarchy), series_parents(hierarchy)
    return list(map(Series, names, titles or [""] * count, *links, clocks))


def _distinct_names(hierarchy: Hierarchy) -> list[str]:
    """Where names clash, as an origin's and a destination's do, those keys are named too."""
    names = series_names(hierarchy)
    counts = Counter(names)
    if hierarchy.keys is None or len(counts) == len(names):
        return names
    clashing = hierarchy.keys.filter([counts[name] > 1 for name in names])
    prefixes = [f"{key.name}: " * key.is_not_null().any() for key in clashing]
    labelled = (zip(prefixes, key, strict=True) for key in hierarchy.keys.rows())
    return [" / ".join(a + b for a, b in key if b is not None) or "Total" for key in labelled]


def pick_series(hierarchy: Hierarchy, sizes: Floats, most: int) -> list[int]:
    """Each level's largest rows in turn, with the totals above them. None whose size is NaN."""
    parents = series_parents(hierarchy)

    def lineage(row: int) -> set[int]:
        return {row}.union(*map(lineage, parents[row][:1]))

    turns = []
    for depth, rows in enumerate(hierarchy.levels.values()):
        largest = rows[np.argsort(-sizes[rows], kind="stable")[: max(most, 1)]].tolist()
        turns += [(turn, -depth, row) for turn, row in enumerate(largest) if sizes[row] >= 0]
    chosen: set[int] = set()
    for *_, row in sorted(turns):
        if not chosen or len(chosen | lineage(row)) <= most:
            chosen |= lineage(row)
    return sorted(chosen)

"""Which of a hierarchy's series a report has room for, and how they are named and linked."""

from functools import cache

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.keys import TOTAL
from hts_pipeline.report.content import Series


def series_name(hierarchy: Hierarchy, row: int) -> str:
    key = () if hierarchy.keys is None else hierarchy.keys.row(row)
    return " / ".join(label for label in key if label is not None) or "Total"


def pick_series(hierarchy: Hierarchy, sizes: Floats, most: int) -> tuple[Ints, list[Series]]:
    """Each level's largest series in turn, with the totals above them, while there is room."""
    if hierarchy.keys is None:
        return np.zeros(1, np.int64), [Series(series_name(hierarchy, 0), "", TOTAL, [])]
    keys = hierarchy.keys.rows()
    row_of = {key: row for row, key in enumerate(keys)}

    @cache
    def parents(row: int) -> list[int]:
        key = keys[row]
        given = (column for column in reversed(range(len(key))) if key[column] is not None)
        above = (row_of.get((*key[:column], None, *key[column + 1 :])) for column in given)
        return [parent for parent in above if parent is not None]

    def lineage(row: int) -> set[int]:
        return {row}.union(*map(lineage, parents(row)[:1]))

    level_of: dict[int, str] = {}
    turns = []
    for depth, (level, rows) in enumerate(hierarchy.levels.items()):
        level_of = dict.fromkeys(rows.tolist(), level) | level_of
        largest = rows[np.argsort(-sizes[rows], kind="stable")[:most]]
        turns += [(turn, -depth, row) for turn, row in enumerate(largest.tolist())]
    chosen: set[int] = set()
    for *_, row in sorted(turns):
        if not chosen or len(chosen | lineage(row)) <= most:
            chosen |= lineage(row)
    position = {row: place for place, row in enumerate(sorted(chosen))}
    return np.array(list(position)), [
        Series(
            series_name(hierarchy, row),
            "",
            level_of[row],
            [position[parent] for parent in parents(row) if parent in position],
        )
        for row in position
    ]

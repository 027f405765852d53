"""How the series of a hierarchy of key columns are named and linked, for people to read."""

from hts_pipeline.hierarchy.structure import Hierarchy


def series_names(hierarchy: Hierarchy) -> list[str]:
    keys = [()] if hierarchy.keys is None else hierarchy.keys.rows()
    return [" / ".join(label for label in key if label is not None) or "Total" for key in keys]


def series_levels(hierarchy: Hierarchy) -> list[str]:
    """A branch that ends early counts at its highest level."""
    levels = {row: name for name, rows in reversed(list(hierarchy.levels.items())) for row in rows}
    return [levels[row] for row in range(hierarchy.n_nodes)]


def series_parents(hierarchy: Hierarchy) -> list[list[int]]:
    """The rows of the totals just above each series. Crossed groups give several."""
    if hierarchy.keys is None:
        return [[] if row < 0 else [int(row)] for row in hierarchy.parents]  # type: ignore[union-attr]
    keys = hierarchy.keys.rows()
    row_of = {key: row for row, key in enumerate(keys)}

    def parents(key: tuple[str | None, ...]) -> list[int]:
        given = (column for column in reversed(range(len(key))) if key[column] is not None)
        above = ((*key[:column], None, *key[column + 1 :]) for column in given)
        return [row_of[total] for total in above if total in row_of]

    return list(map(parents, keys))

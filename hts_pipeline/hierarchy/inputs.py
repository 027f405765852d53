"""A hierarchy from whichever form a caller has it in."""

from collections.abc import Mapping
from typing import Any

from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.builders import from_edges, from_summing_matrix
from hts_pipeline.hierarchy.structure import Hierarchy
from hts_pipeline.hierarchy.tables import Frame, as_text, is_frame, to_polars


def as_hierarchy(given: Any, id_col: str = "unique_id") -> Hierarchy:
    """From a `Hierarchy`, (parent, child) pairs, {parent: children}, or a frame.

    A frame holds edges as `parent` and `child`, where a top may be listed with no parent; or a
    summing matrix, with the ids in `id_col` and a column for each leaf.
    """
    if isinstance(given, Hierarchy):
        return given
    if isinstance(given, str):
        raise InputError("Build a hierarchy from key columns with from_keys(data, levels)")
    if given is None:
        raise InputError("There is no hierarchy: give edges, a summing matrix or a Hierarchy")
    if isinstance(given, Mapping):
        return from_edges((parent, child) for parent in given for child in given[parent])
    if not is_frame(given):
        return from_edges(given)
    table = to_polars(given, "hierarchy")
    if id_col in table.columns and "parent" not in table.columns:
        matrix = table.drop(id_col)
        if not all(dtype.is_numeric() for dtype in matrix.dtypes):
            raise InputError("A summing matrix must hold only numbers beside its ids")
        return from_summing_matrix(matrix.to_numpy(), list(as_text(table[id_col])), matrix.columns)
    edges = to_polars(table, "hierarchy", ["parent", "child"])
    pairs = list(zip(as_text(edges["parent"]), as_text(edges["child"]), strict=True))
    parents = {parent for parent, _ in pairs}
    return from_edges(pair for pair in pairs if pair[0] is not None or pair[1] not in parents)


def series_of(frame: Frame, what: str, id_col: str) -> Hierarchy:
    """The ids of a table, as series without totals."""
    ids = as_text(to_polars(frame, what, [id_col])[id_col].unique(maintain_order=True))
    return Hierarchy.flat(ids.drop_nulls())

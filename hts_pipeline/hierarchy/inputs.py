"""A hierarchy from whichever form a caller has it in."""

from typing import Any

from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.builders import from_edges, from_summing_matrix
from hts_pipeline.hierarchy.structure import Hierarchy
from hts_pipeline.hierarchy.tables import Frame, as_text, is_frame, to_polars


def as_hierarchy(given: Any, id_col: str = "unique_id") -> Hierarchy:
    """From a `Hierarchy`, edges in any form that `from_edges` takes, or a summing matrix.

    The matrix is a frame with the ids in `id_col` and a column for each leaf.
    """
    if isinstance(given, Hierarchy):
        return given
    if isinstance(given, str):
        raise InputError("Build a hierarchy from key columns with from_keys(data, levels)")
    if given is None:
        raise InputError("There is no hierarchy: give edges, a summing matrix or a Hierarchy")
    if not is_frame(given):
        return from_edges(given)
    table = to_polars(given, "hierarchy")
    if id_col in table.columns and "parent" not in table.columns:
        matrix = table.drop(id_col)
        if not all(dtype.is_numeric() for dtype in matrix.dtypes):
            raise InputError("A summing matrix must hold only numbers beside its ids")
        return from_summing_matrix(matrix.to_numpy(), list(as_text(table[id_col])), matrix.columns)
    return from_edges(table)


def series_of(frame: Frame, what: str, id_col: str) -> Hierarchy:
    """The ids of a table, as series without totals."""
    ids = as_text(to_polars(frame, what, [id_col])[id_col].unique(maintain_order=True))
    return Hierarchy.flat(ids.drop_nulls())

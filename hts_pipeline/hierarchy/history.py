"""Aggregate a history to every node, and find where one does not add up."""

from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.grids import NIXTLA, Columns, Grid, long_table
from hts_pipeline.hierarchy.inputs import as_hierarchy
from hts_pipeline.hierarchy.structure import Hierarchy
from hts_pipeline.hierarchy.tables import Frame, like

TOLERANCE = 1e-6


def aggregate(history: Frame, hierarchy: Any, *, columns: Columns = NIXTLA) -> Frame:
    """Every node's history from the leaves', with all numeric columns summed.

    Rows are matched by id, or by the key columns of a hierarchy built from them. A leaf with no
    row at a time adds nothing and gets no row. Totals that are given must equal their sums.

    Args:
        history: The leaves' ids or keys, the time, and values.
        hierarchy: A `Hierarchy`, or a frame or list of (parent, child) edges.
        columns: The names of the tables' columns.

    Returns:
        A row for each node and time, in the same kind of frame.

    Examples:
        >>> sales = pl.DataFrame({"unique_id": ["A", "B"], "ds": 1, "y": [4, 3]})
        >>> hts.aggregate(sales, {"T": ["A", "B"]})["unique_id", "y"].rows()
        [('T', 7.0), ('A', 4.0), ('B', 3.0)]
    """
    structure = as_hierarchy(hierarchy, columns.id)
    grid = Grid.of(history, structure, "history", columns)
    top = structure.n_uppers
    totals = {}
    for name in grid.value_names:
        values = actual_values(grid, name)
        if grid.rows.min() < top and (wrong := incoherent_rows(structure, values)).size:
            raise InputError(f"In the history, {name} does not add up at {structure.name(wrong)}")
        totals[name] = structure.aggregate(values[top:])
    keep = reduce(np.logical_or, (~np.isnan(values) for values in totals.values()))
    result = long_table(structure, grid.stamps, totals, keep, columns.id)
    return like(history, result if len(totals) == 1 else result.fill_nan(None))


def incoherent(
    history: Frame, hierarchy: Any, *, tolerance: float = TOLERANCE, columns: Columns = NIXTLA
) -> Frame:
    """The totals that differ from the sums of their leaves.

    Args:
        history: The id, the time and values, for totals and leaves.
        hierarchy: A `Hierarchy`, or a frame or list of (parent, child) edges.
        tolerance: The share of its size by which a total may differ.
        columns: The names of the tables' columns.

    Returns:
        One row for each such node and value column: how many `times`, and the `largest_gap`.

    Examples:
        >>> sales = pl.DataFrame({"unique_id": ["T", "A", "B"], "ds": 1, "y": [9, 4, 3]})
        >>> hts.incoherent(sales, {"T": ["A", "B"]}).rows()
        [('T', 'y', 1, 2.0)]
    """
    structure = as_hierarchy(hierarchy, columns.id)
    grid = Grid.of(history, structure, "history", columns)
    found = []
    for name in grid.value_names:
        gaps = _gaps(structure, grid.values(name), tolerance)
        for row in np.flatnonzero(gaps.any(axis=1)):
            worst = gaps[row, abs(gaps[row]).argmax()]
            found.append((structure.ids[row], name, np.count_nonzero(gaps[row]), worst))
    schema = {columns.id: str, "column": str, "times": int, "largest_gap": float}
    return like(history, pl.DataFrame(found, schema=schema, orient="row"))


def incoherent_rows(hierarchy: Hierarchy, values: Floats) -> Ints:
    return np.flatnonzero(_gaps(hierarchy, values, TOLERANCE).any(axis=1))


def actual_values(grid: Grid, name: str, needed: Ints | None = None) -> Floats:
    """A history's (nodes, slots). Every leaf, or every `needed` row, appears with no empty value.

    Empty values before a leaf's first or after its last are allowed: it did not exist then.
    """
    hierarchy, top = grid.hierarchy, grid.hierarchy.n_uppers
    needed = np.arange(top, hierarchy.n_nodes) if needed is None else needed
    if (absent := needed[~grid.present[needed].any(axis=1)]).size:
        raise InputError(f"No {grid.what} for {hierarchy.name(absent)}")
    values = grid.values(name)
    empty = np.isnan(values)
    if (holes := empty & grid.present).any():
        holes[:top] = False
        holes &= ~np.logical_and.accumulate(empty, axis=1)
        holes &= ~np.logical_and.accumulate(empty[:, ::-1], axis=1)[:, ::-1]
        grid.refuse(holes, f"Empty {name} in the {grid.what}")
    return values


def _gaps(hierarchy: Hierarchy, values: Floats, tolerance: float) -> Floats:
    """(uppers, times): each total minus its leaves, or zero where that is small or unknown."""
    gaps = hierarchy.gaps(values)
    sizes = hierarchy.magnitudes @ np.nan_to_num(abs(values[hierarchy.n_uppers :]))
    return np.where(abs(gaps) > tolerance * sizes, gaps, 0.0)

"""Bounds and covariances given by id."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.grids import Columns, Grid
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.tables import Frame, is_frame, to_polars
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.past import StampedValues, at_times
from hts_pipeline.reconciliation.reconciler import checked_covariance

BoundsById = Mapping[str, tuple[float | None, float | None]]
_SIDES = ("lower", "upper")


def read_bounds(bounds: BoundsById | Frame, forecasts: Grid) -> list[Floats]:
    """The lower and upper bound of each of the forecasts' (nodes, slots), NaN for none.

    A frame has the id, `lower` or `upper` or both, and the time if they change with it.
    """
    columns, shape = forecasts.columns, forecasts.present.shape
    if isinstance(bounds, Mapping):
        if not bounds:
            return [np.full(shape, np.nan)] * 2
        if odd := [name for name, pair in bounds.items() if np.asarray(pair).shape != (2,)]:
            raise InputError(f"Give the bounds of {first_few(odd)} as (lower, upper)")
        schema = {columns.id: pl.String} | dict.fromkeys(_SIDES, pl.Float64)
        rows = [(str(name), *pair) for name, pair in bounds.items()]
        bounds = pl.DataFrame(rows, schema=schema, orient="row")
    grid = Grid.of(bounds, forecasts.hierarchy, "bounds", columns)
    if not set(_SIDES) & set(grid.table.columns):
        raise InputError("The bounds need a column lower or upper")
    if grid.cutoffs is not None:
        raise InputError(f"The bounds hold for every fold, so they take no {columns.cutoff}")
    sides = []
    for side in _SIDES:
        values = np.full((1, 1), np.nan)
        if side in grid.table.columns:
            values = grid.values(side, infinite=True)
            if grid.times is not None:
                if forecasts.times is None:
                    raise InputError("The bounds have times and the forecasts do not")
                values = at_times(StampedValues(grid, values), forecasts.times)
        sides.append(np.broadcast_to(values, shape))
    return sides


def covariance_table(given: Any, id_col: str) -> pl.DataFrame:
    if not is_frame(given):
        raise InputError("The covariance must be a frame, so that it is matched by id")
    if not isinstance(given, pl.DataFrame | pl.LazyFrame) and id_col not in given.columns:
        given = given.rename_axis(id_col)  # pandas' own cov() keeps the ids in the index.
    return to_polars(given, "covariance", [id_col])


def read_covariance(given: Any, hierarchy: Hierarchy, columns: Columns) -> Covariance:
    """From a frame with the id and either a `variance` column or a column for each id."""
    if isinstance(given, Covariance):
        return checked_covariance(hierarchy, given)
    table = covariance_table(given, columns.id)
    if table.width == 2 and "variance" in table.columns:
        grid = Grid.of(table, hierarchy, "covariance", columns)
        return Covariance.independent(grid.complete("variance")[:, 0])
    grid = Grid.of(table.select(columns.id), hierarchy, "covariance", columns)
    grid.refuse(~grid.present, "Missing from the covariance")
    matrix = to_polars(table, "covariance", hierarchy.ids)[np.argsort(grid.rows)]
    return Covariance.from_matrix(matrix[list(hierarchy.ids)].cast(pl.Float64).to_numpy())

"""Distributions, covariances and residuals from long tables, matched by id and date."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.building import Builder
from hts_pipeline.conditioning.dependence import Dependence, part_of
from hts_pipeline.conditioning.forecasts import Forecasts, Layout
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.grids import Columns, Grid, as_times, on_one_clock
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.tables import Frame, as_text, is_frame, to_polars
from hts_pipeline.reconciliation.options import read_covariance

NUMBERS = ("mean", "sd", "size", "value", "probability", "sample")
_KIND = "distribution"
_NEEDS = {
    "normal": ["mean"],
    "poisson": ["mean"],
    "nbinom": ["mean", "size"],
    "pmf": ["value", "probability"],
    "samples": ["value"],
}
_SPELLINGS = {"gaussian": "normal", "negativebinomial": "nbinom", "sample": "samples"}
_SHORT_NAMES = {"k": "value", "p": "probability", "prob": "probability", "draw": "sample"}


def from_frames(
    frames: Sequence[Frame], hierarchy: Hierarchy, columns: Columns, continuous: bool
) -> Forecasts:
    keys = [] if hierarchy.keys is None else hierarchy.keys.columns
    labels = [columns.id, *keys, columns.cutoff, columns.time]
    tables = [_standard(frame, labels, columns) for frame in frames]
    for name in (columns.cutoff, columns.time):
        if len(times := [table[name] for table in tables if name in table.columns]) > 1:
            on_one_clock(*times)
    table = pl.concat(tables, how="diagonal_relaxed")
    labels = [name for name in labels if name in table.columns]
    # A pmf or a set of samples is one distribution, at its first row.
    number = pl.col(" row")
    first = number.first().over(*labels, _KIND)
    is_long = pl.col(_KIND).is_in(["pmf", "samples"])
    head = pl.when(is_long).then(first).otherwise(number)
    heads = table.with_row_index(" row").select(head).to_series().to_numpy()
    is_head = heads == np.arange(table.height)
    grid = Grid.of(table.select(labels).filter(is_head), hierarchy, "distributions", columns)
    cells = (grid.rows * grid.width + grid.slots)[is_head.cumsum()[heads] - 1]
    builder = Builder(Layout(hierarchy, grid.stamps))
    absent = [pl.lit(None, pl.Float64).alias(name) for name in NUMBERS if name not in table.columns]
    table = table.select(_KIND, *(name for name in NUMBERS if name in table.columns), *absent)
    for (kind,), own in table.with_columns(cell=cells).partition_by(_KIND, as_dict=True).items():
        _add(builder, str(kind), own, continuous)
    return builder.finish()


def covariance_of(frame: Frame, hierarchy: Hierarchy, columns: Columns) -> Dependence:
    """The nodes that the table lists, and their covariance."""
    if is_frame(frame) and hasattr(frame, "iloc") and columns.id not in frame.columns:
        frame = frame.rename_axis(columns.id)
    table = to_polars(frame, "covariance", [columns.id])
    rows = np.sort(Grid.of(table.select(columns.id), hierarchy, "covariance", columns).rows)
    _check_covers(hierarchy, rows, "covariance")
    return Dependence(rows, read_covariance(table, part_of(hierarchy, rows), columns))


def residuals_of(frame: Frame, hierarchy: Hierarchy, columns: Columns) -> tuple[Ints, Floats]:
    """The nodes that have residuals, and (nodes, times) with NaN where there is none."""
    grid = Grid.of(frame, hierarchy, "residuals", columns)
    rows = np.flatnonzero(grid.present.any(axis=1))
    names = grid.value_names
    models = [name for name in names if name != columns.actual] or names
    if len(models) > 1:
        raise InputError(f"The residuals must be of one model, not of {first_few(models)}")
    values = grid.values(models[0])
    return rows, grid.values(columns.actual) - values if len(names) > 1 else values


def _check_covers(hierarchy: Hierarchy, rows: Ints, what: str) -> None:
    top = hierarchy.n_uppers
    needed = np.arange(top if rows[-1] < top else hierarchy.n_nodes)
    if (lacking := np.setdiff1d(needed, rows)).size:
        raise InputError(f"Missing from the {what}: {hierarchy.name(lacking)}")


def _standard(frame: Frame, labels: list[str], columns: Columns) -> pl.DataFrame:
    """The labels, the kind of each row, and the columns that the kinds read."""
    table = to_polars(frame, "distributions")
    if table.is_empty():
        raise InputError("No rows in the distributions")
    for name in table.columns:
        if (full := _SHORT_NAMES.get(name.lower())) and full not in table and name not in labels:
            table = table.rename({name: full})
    if _KIND in table.columns:
        kind = pl.col(_KIND).cast(pl.String).str.to_lowercase().str.replace_all(r"[\s_-]", "")
        kind = kind.replace(_SPELLINGS).fill_null("")
    elif "value" not in table.columns:
        raise InputError(
            f"The distributions need a column {_KIND!r} for parameters, or 'value' for pmfs and "
            f"samples; found {first_few(table.columns)}"
        )
    elif "probability" in table.columns:
        kind = pl.lit("pmf")
    elif others := [n for n in table.columns if n not in (*labels, "value", "sample")]:
        raise InputError(
            f"Cannot tell a pmf from samples beside {first_few(others)}: a pmf has a column "
            "'probability', and samples have only 'value' and any 'sample'"
        )
    else:
        kind = pl.lit("samples")
    table = table.with_columns(kind.alias(_KIND))
    for name in table[_KIND].unique(maintain_order=True):
        if name not in _NEEDS:
            raise InputError(f"Unknown distribution {name[:60]!r}; use {', '.join(_NEEDS)}")
        to_polars(table, f"{name} distributions", _NEEDS[name])
    kept = []
    for column in table:
        if column.name in (columns.time, columns.cutoff):
            kept.append(as_times(column))
        elif column.name in (*labels, _KIND):
            kept.append(as_text(column))
        elif column.name in NUMBERS:
            if not column.dtype.is_numeric() and column.null_count() < len(column):
                raise InputError(f"The column {column.name!r} of the distributions is not numbers")
            kept.append(column.cast(pl.Float64))
    if not set(labels[:-2]) & set(table.columns):
        to_polars(table, "distributions", [columns.id])
    return pl.DataFrame(kept)


def _add(builder: Builder, kind: str, table: pl.DataFrame, continuous: bool) -> None:
    if kind == "samples":
        table = table.sort("sample", maintain_order=True)
    cells, mean, sd, size, value, probability = (
        table[name].to_numpy() for name in ("cell", *NUMBERS[:-1])
    )
    if kind == "normal":
        builder.normal(cells, mean, sd)
    elif kind == "poisson":
        builder.poisson(cells, mean)
    elif kind == "nbinom":
        builder.nbinom(cells, mean, size)
    elif kind == "pmf":
        builder.pmf(cells, value, probability)
    else:
        builder.samples(cells, value, continuous)

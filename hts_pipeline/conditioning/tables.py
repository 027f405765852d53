"""Distributions, covariances and residuals from long tables, matched by id and date."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning import ragged
from hts_pipeline.conditioning.builder import DistributionBuilder
from hts_pipeline.conditioning.dependence import Dependence, part_of
from hts_pipeline.conditioning.forecasts import Forecasts, Layout
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.grids import Columns, Grid, as_times, on_one_clock
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.tables import Frame, as_text, runs, to_polars
from hts_pipeline.reconciliation.frame_inputs import covariance_table, read_covariance
from hts_pipeline.reconciliation.past import reaches_into

NUMBERS = ("mean", "sd", "size", "value", "probability", "sample")
_KIND = "distribution"
_NEEDS = {
    "normal": ["mean"],
    "poisson": ["mean"],
    "nbinom": ["mean"],
    "pmf": ["value", "probability"],
    "samples": ["value"],
}
_SPELLINGS = {"gaussian": "normal", "negativebinomial": "nbinom", "sample": "samples"}
SHORT_NAMES = {"k": "value", "p": "probability", "prob": "probability", "draw": "sample"}


def from_frames(
    frames: Sequence[Frame], hierarchy: Hierarchy, columns: Columns, continuous: bool
) -> Forecasts:
    keys = [] if hierarchy.keys is None else hierarchy.keys.columns
    labels = [columns.id, *keys, columns.cutoff, columns.time]
    pieces = [piece for frame in frames for piece in _by_kind(frame, labels)]
    # A pmf or a set of samples is one distribution, however many rows it has.
    heads, owners = zip(*(_heads(*piece, labels, columns) for piece in pieces), strict=True)
    for name in (columns.cutoff, columns.time):
        if len(times := [table[name] for table in heads if name in table.columns]) > 1:
            on_one_clock(*times)
    grid = Grid.of(pl.concat(heads, how="diagonal_relaxed"), hierarchy, "distributions", columns)
    cells = np.split(grid.rows * grid.width + grid.slots, np.cumsum([len(own) for own in heads]))
    builder = DistributionBuilder(Layout(hierarchy, grid.stamps), continuous)
    for (kind, table), own, owner in zip(pieces, cells, owners, strict=False):
        _add(builder, kind, table, own[owner])
    return builder.finish()


def covariance_of(frame: Frame, hierarchy: Hierarchy, columns: Columns) -> Dependence:
    """The nodes that the table lists, and their covariance."""
    table = covariance_table(frame, columns.id)
    rows = np.sort(Grid.of(table.select(columns.id), hierarchy, "covariance", columns).rows)
    needed = np.arange(hierarchy.n_uppers if rows[-1] < hierarchy.n_uppers else hierarchy.n_nodes)
    if (lacking := np.setdiff1d(needed, rows)).size:
        raise InputError(f"Missing from the covariance: {hierarchy.name(lacking)}")
    return Dependence(rows, read_covariance(table, part_of(hierarchy, rows), columns))


def residuals_of(
    frame: Frame, forecasts: Forecasts, columns: Columns
) -> tuple[Ints, Floats, list[str]]:
    """The nodes that have residuals, (nodes, times) with NaN where there is none, and notes."""
    stamps = forecasts.layout.stamps
    if columns.cutoff in stamps.columns:
        raise InputError("Condition one cutoff at a time, each with the residuals known at it")
    grid = Grid.of(frame, forecasts.hierarchy, "residuals", columns)
    notes = []
    if reaches_into(grid, replace(grid, stamps=stamps)):
        notes.append("The residuals reach into the times forecast, which would flatter a backtest")
    rows = np.flatnonzero(grid.present.any(axis=1))
    names = grid.value_names
    models = [name for name in names if name != columns.actual] or names
    if len(models) > 1:
        raise InputError(f"The residuals must be of one model, not of {first_few(models)}")
    values = grid.values(models[0])
    return rows, grid.values(columns.actual) - values if len(names) > 1 else values, notes


def _by_kind(frame: Frame, labels: list[str]) -> list[tuple[str, pl.DataFrame]]:
    table = to_polars(frame, "distributions")
    if table.is_empty():
        raise InputError("No rows in the distributions")
    if not set(labels[:-2]) & set(table.columns):
        to_polars(table, "distributions", labels[:1])
    for name in table.columns:
        if (full := SHORT_NAMES.get(name.lower())) and full not in table and name not in labels:
            table = table.rename({name: full})
    if _KIND in table.columns:
        kind = pl.col(_KIND).cast(pl.String).str.to_lowercase().str.replace_all(r"[\s_-]", "")
        table = table.with_columns(kind.replace(_SPELLINGS).fill_null(""))
        return [(own[_KIND][0], own) for own in table.partition_by(_KIND)]
    if "value" not in table.columns:
        raise InputError(
            f"The distributions need a column {_KIND!r} for parameters, or 'value' for pmfs and "
            f"samples; found {first_few(table.columns)}"
        )
    return [("pmf" if "probability" in table.columns else "samples", table)]


def _heads(
    kind: str, table: pl.DataFrame, labels: list[str], columns: Columns
) -> tuple[pl.DataFrame, Ints]:
    """The labels of each distribution, and the distribution of each row."""
    if kind not in _NEEDS:
        raise InputError(f"Unknown distribution {kind[:60]!r}; use {', '.join(_NEEDS)}")
    to_polars(table, f"{kind} distributions", _NEEDS[kind])
    # A misnamed probability or date would otherwise pass, and give other samples than were meant.
    others = [name for name in table.columns if name not in (*labels, _KIND, *NUMBERS)]
    if kind == "samples" and others:
        raise InputError(
            f"Samples cannot have the column {first_few(others)}: a date is {columns.time!r}, a "
            "sample's number is 'sample', and a pmf has 'probability'"
        )
    heads = table.select(name for name in labels if name in table.columns)
    owners = np.arange(table.height)
    if kind in ("pmf", "samples"):
        heads, lengths = runs(heads)
        first = pl.col(" run").first().over(heads.columns)
        firsts = heads.with_row_index(" run").select(first).to_series().to_numpy()
        is_first = firsts == np.arange(heads.height)
        heads, owners = heads.filter(is_first), (is_first.cumsum() - 1)[firsts].repeat(lengths)
    times = (columns.time, columns.cutoff)
    return pl.DataFrame([as_times(c) if c.name in times else as_text(c) for c in heads]), owners


def _add(builder: DistributionBuilder, kind: str, table: pl.DataFrame, cells: Ints) -> None:
    def numbers(name: str) -> Floats:
        if name not in table.columns or table[name].null_count() == table.height:
            return np.full(table.height, np.nan)
        if not table[name].dtype.is_numeric():
            raise InputError(f"The column {name!r} of the distributions does not hold numbers")
        return table[name].cast(pl.Float64).to_numpy()

    if kind == "normal":
        builder.normal(cells, numbers("mean"), numbers("sd"))
    elif kind == "poisson":
        builder.poisson(cells, numbers("mean"))
    elif kind == "nbinom":
        builder.nbinom(cells, numbers("mean"), numbers("size"), numbers("sd"))
    elif kind == "pmf":
        builder.pmf(cells, numbers("value"), numbers("probability"))
    else:
        order = np.lexsort((numbers("sample"), cells) if "sample" in table else (cells,))
        repeated = (np.diff(cells[order]) == 0) & (np.diff(numbers("sample")[order]) == 0)
        builder.layout.refuse(cells[order][1:][repeated], "A sample repeats its number")
        starts, _ = ragged.runs(cells[order])
        given = np.split(numbers("value")[order], starts[1:])
        builder.samples(cells[order[starts]], given)

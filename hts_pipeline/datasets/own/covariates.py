"""A user's covariates: stored for every series from the source, and read back for the models."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.filling import carry_forward
from hts_pipeline.autoforecast.history import notes_on_new_values
from hts_pipeline.datasets.own.source import OwnSource
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.covariates import as_numbers, covariate_of, levels_of
from hts_pipeline.forecasting.panel import Panel, node_covariate
from hts_pipeline.pipeline import arrays
from hts_pipeline.pipeline.keys import changed_days, content_keys, with_input_keys
from hts_pipeline.pipeline.rows import stamps_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import PARTITION_DAY

if TYPE_CHECKING:
    from hts_pipeline.datasets.own.dataset import OwnDataset

logger = logging.getLogger(__name__)


def store_covariates(dataset: "OwnDataset", source: OwnSource, run: Run) -> None:
    """From all the source's rows, since a total's must not depend on what is stored."""
    hierarchy, rows, table = source.hierarchy, source.rows, dataset.tables.covariates
    leaf, step = (
        rows.select(
            pl.col("series_id").cast(pl.Enum(hierarchy.leaves)).to_physical(),
            dataset.partitions.frequency.steps(pl.col("time")),
        )
        .to_numpy()
        .T
    )
    _warn_of_new_values(dataset, source, leaf, step)
    columns, levels = {}, {}
    for name, is_summed in zip(
        dataset.covariates, dataset.request.covariates.values(), strict=True
    ):
        column = rows[name]
        if name in dataset.categories:
            levels[name] = levels_of(column).unique().sort()
            column = levels_of(column).cast(pl.Enum(levels[name])).to_physical()
        given = np.full((hierarchy.n_leaves, step.max() + 1), np.nan)
        given[leaf, step] = column.to_numpy()
        known = np.isfinite(given)
        within = np.maximum.accumulate(known, 1) & np.maximum.accumulate(known[:, ::-1], 1)[:, ::-1]
        given = np.where(within, carry_forward(given), np.nan)
        columns[name] = node_covariate(hierarchy, given, is_summed)
        if name in levels:
            columns[name][: hierarchy.n_uppers] = np.nan
    nodes, steps = np.nonzero(np.isfinite(list(columns.values())).any(axis=0))
    if not nodes.size:
        raise InputError(f"The source has no values of {', '.join(dataset.covariates)}.")
    made = (
        dataset.series_of(hierarchy)
        .select("series_id", *dataset.tables.keys)[nodes]
        .with_columns(
            stamps_of(run, steps),
            *(pl.Series(name, x[nodes, steps], nan_to_null=True) for name, x in columns.items()),
        )
    )
    made = made.with_columns(
        names.gather(made[name].cast(pl.UInt32)) for name, names in levels.items()
    )
    days = dataset.covariates_read(run.history_days)
    made = dataset.partitions.assign(made, "time").filter(
        pl.col(PARTITION_DAY).is_between(days.first, days.last)
    )
    keys = content_keys(made)
    for batch in dataset.partitions.batches(
        changed_days(keys, dataset.store.keys(table)), months=12
    ):
        dataset.store.replace_days(table, with_input_keys(made, keys, batch), batch)


def _warn_of_new_values(
    dataset: "OwnDataset", source: OwnSource, leaves: Ints, steps: Ints
) -> None:
    """Warn of future covariates unlike past ones. `leaves` and `steps` locate each row."""
    hierarchy, rows = source.hierarchy, source.rows
    origin = steps[rows["reported"].is_not_null().to_numpy()].max() + 1
    for name in dataset.described.covariate_names:
        for column in as_numbers(rows[dataset.columns[name]].alias(name)):
            given = np.full((hierarchy.n_leaves, steps.max() + 1), np.nan)
            given[leaves, steps] = column.to_numpy()
            past, ahead = given[:, :origin], given[:, origin : origin + dataset.settings.horizon]
            for note in notes_on_new_values(column.name, past, ahead, hierarchy):
                logger.warning("%s", note)


def with_covariates(dataset: "OwnDataset", run: Run, panel: Panel) -> tuple[Panel, Ints]:
    partitions, horizon = dataset.partitions, dataset.settings.horizon
    days = DayRange(
        *(partitions.day(step // partitions.steps) for step in (panel.start, panel.stop - 1))
    )
    read = dataset.covariates_read(days)
    numbers = arrays.read_columns(run, dataset.tables.covariates, read, dataset.numbers)
    stored: dict[str, Floats] = {}
    for name in dataset.described.covariate_names:
        if name in dataset.described.categories:
            stored |= _level_shares(dataset, run, name, read)
        else:
            stored[name] = numbers[dataset.numbers.index(dataset.columns[name])]
    origins = partitions.origins(days) - panel.start
    lacking = np.zeros((len(panel.values), len(partitions.numbers(read)) * partitions.steps), bool)
    for column, values in stored.items():
        name = covariate_of(column)
        values[~arrays.covariate_allowed(run, name)] = np.nan
        lacking |= np.isnan(values) & arrays.covariate_allowed(run, name)[:, None]
    so_far = lacking.cumsum(axis=1)
    is_missing = so_far[:, origins + horizon - 1] > so_far[:, origins - 1]
    codes = (
        np.where(is_missing, arrays.MISSING, arrays.GIVEN)
        * arrays.covariate_allowed(run, None)[:, None]
    )
    return replace(panel, covariates=stored), codes


def _level_shares(dataset: "OwnDataset", run: Run, name: str, days: DayRange) -> dict[str, Floats]:
    """(series, steps) for each level: the share of the series' leaves that are at it.

    Leaves without a history yet count too, so a share does not depend on later days.
    """
    partitions, blank = dataset.partitions, arrays.nan_array(run, days, dataset.partitions.steps)
    blank = blank.reshape(len(blank), -1)
    rows = (
        dataset.store.scan(dataset.tables.covariates, days)
        .drop_nulls(dataset.columns[name])
        .collect()
    )
    if rows.is_empty():
        return {name: blank}
    keys = (pl.col(dataset.columns[key]).alias(key) for key in dataset.described.keys)
    hierarchy, leaves = dataset.request.hierarchy_of(rows.with_columns(keys))
    steps = rows.select(partitions.frequency.steps(pl.col("time"))).to_series().to_numpy()
    steps = steps - partitions.number(days.first) * partitions.steps
    _, ours, theirs = np.intersect1d(run.hierarchy.ids, hierarchy.ids, return_indices=True)
    shares = {}
    for level in as_numbers(rows[dataset.columns[name]].alias(name)):
        given = np.full((hierarchy.n_leaves, blank.shape[1]), np.nan)
        given[leaves, steps] = level.to_numpy()
        shares[level.name] = blank.copy()
        shares[level.name][ours] = node_covariate(hierarchy, given, is_summed=False)[theirs]
    return shares

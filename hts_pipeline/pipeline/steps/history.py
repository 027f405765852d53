"""The raw, cleaned and added-up history, and the list of series.

Besides the days that the run needs, every held day that a revision has outdated is rebuilt.
"""

import logging
from collections.abc import Collection, Set
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline.adjustments.bad_history import BadHistoryMarks
from hts_pipeline.pipeline.arrays import read_columns
from hts_pipeline.pipeline.keys import DayKeys, changed_days, content_keys, digest, with_input_keys
from hts_pipeline.pipeline.revisions import keep_replaced
from hts_pipeline.pipeline.rows import series_of, stamps_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import remember_source
from hts_pipeline.warehouse.table import PARTITION_DAY

logger = logging.getLogger(__name__)

_CELLS_CLEANED, _CELLS_ADDED = 20_000_000, 5_000_000


def read_requested(run: Run, requested: Set[date]) -> pl.DataFrame:
    """The source's rows for the days that a run may revise, unless the run must be refused."""
    dataset, held = run.dataset, run.store.keys(run.tables.raw).keys()
    with dataset.reading():
        dataset.check_inputs(run)
    days = _revisable(run) if requested else _revisable(run) - held
    rows = _read(run, days)
    published = dataset.available_days(rows, days)
    _check_days(run, published if requested else published | held, held)
    return rows


def ingest(run: Run, requested: Set[date]) -> None:
    """The requested days come first, so that a mistake is known before years are downloaded."""
    table, dataset = run.tables.raw, run.dataset
    rows, held = read_requested(run, requested), run.store.keys(table)
    history = _read(run, set(run.partitions.days(run.raw_days)) - _revisable(run) - held.keys())
    for fault in sorted(dataset.bad_cells):
        logger.warning("%s What is stored is kept.", fault)
    remember_source(dataset.home, run.settings.source, dataset.is_simulated)
    if not rows.is_empty():
        # A revision can change a value, but a source that lacks one does not delete it.
        stored = run.store.scan(table, DayRange.spanning(rows[PARTITION_DAY].unique()))
        same_days = stored.select(rows.columns).collect().join(rows, on=PARTITION_DAY, how="semi")
        rows = _without_new_blanks(run, rows, same_days)
        rows = rows.vstack(same_days.join(rows, on=table.key, how="anti"))
    rows = history.vstack(rows)
    keys = content_keys(rows)
    for batch in run.partitions.batches(changed_days(keys, held), months=12):
        run.store.replace_days(table, with_input_keys(rows, keys, batch), batch)


def clean(run: Run, requested: Set[date]) -> None:
    dataset, tables, partitions = run.dataset, run.tables, run.partitions
    raw, held = run.store.keys(tables.raw), run.store.keys(tables.clean)
    raw_keys, lookback = DayKeys(raw), dataset.lookbacks.cleaning
    marks = BadHistoryMarks(run)
    wanted = {*partitions.days(run.history_days), *held, *requested}
    keys = {
        day: digest(
            day,
            raw_keys.within(partitions.back(day, lookback)),
            dataset.structure,
            *marks.read_by(day),
        )
        for day in dataset.days_to_clean(raw.keys(), wanted)
    }
    due = changed_days(keys, held)
    run.progress.expect(len(due))
    for batch in partitions.batches(due, 36, _partitions_holding(run, _CELLS_CLEANED)):
        days = DayRange.spanning(batch)
        reported = run.store.scan(tables.raw, partitions.back(days, lookback)).collect()
        rows = partitions.assign(marks.clean(reported, days, dataset.clean), tables.names.time)
        run.store.replace_days(tables.clean, with_input_keys(rows, keys, batch), batch)
        run.progress.advance(len(batch))


def list_nodes(run: Run, requested: Set[date]) -> None:
    table = run.tables.nodes
    nodes = run.nodes.select(table.schema.names())
    if not run.store.scan(table).collect().equals(nodes):
        run.store.replace_all(table, nodes)


def add_up(run: Run, requested: Set[date]) -> None:
    tables, partitions, names = run.tables, run.partitions, run.tables.names
    keys, leaves = run.store.keys(tables.clean), slice(run.hierarchy.n_uppers, None)
    due = changed_days(keys, run.store.keys(tables.history))
    for batch in partitions.batches(due, 12, _partitions_holding(run, _CELLS_ADDED)):
        days = DayRange.spanning(batch)
        values, imputed = read_columns(run, tables.clean, days, [names.value, "is_imputed"])
        panel = Panel.from_leaves(
            run.hierarchy, partitions.frequency, values[leaves], imputed[leaves] == 1
        )
        nodes, steps = np.nonzero(~np.isnan(panel.values))
        rows = series_of(run, nodes, with_level=True).with_columns(
            stamps_of(run, steps + partitions.number(days.first) * partitions.steps),
            pl.Series(names.value, panel.values[nodes, steps]),
            imputed_share=1 - panel.trust[nodes, steps],
        )
        rows = with_input_keys(partitions.assign(rows, names.time), keys, batch)
        keep_replaced(run, tables.history, rows, batch)
        run.store.replace_days(tables.history, rows, batch)


def _without_new_blanks(run: Run, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    table, reported = run.tables.raw, run.tables.names.reported
    values = [column.name for column in table.columns if column.dtype.is_float()]
    before = rows.select(table.key).join(stored, on=table.key, how="left", maintain_order="left")
    if (blanked := rows[reported].is_null() & before[reported].is_not_null()).any():
        logger.warning(
            "The source now has blanks for %d stored values, of %s. The stored ones are kept.",
            blanked.sum(),
            run.partitions.describe(set(rows.filter(blanked)[PARTITION_DAY])),
        )
    return rows.with_columns(rows[name].fill_null(before[name]) for name in values)


def _partitions_holding(run: Run, cells: int) -> int:
    """How many partitions hold about so many values."""
    return max(cells // (run.hierarchy.n_nodes * run.partitions.steps), 1)


def _revisable(run: Run) -> set[date]:
    count = run.dataset.lookbacks.revisions
    days = run.raw_days if count is None else run.partitions.back(run.days, count)
    return set(run.partitions.days(days))


def _read(run: Run, days: Collection[date]) -> pl.DataFrame:
    with run.dataset.reading():
        return run.partitions.assign(run.dataset.source.read(days), run.tables.names.time)


def _check_days(run: Run, published: Set[date], held: Collection[date]) -> None:
    dataset, partitions = run.dataset, run.partitions
    wanted, least = partitions.days(run.days), dataset.lookbacks.least
    if absent := [day for day in wanted if day not in published]:
        raise NotPublishedError(
            f"The source {dataset.source.address} has no complete data for "
            f"{partitions.describe(absent)}."
        )
    known = {*published, *held}
    if too_early := set(wanted) - set(dataset.forecastable(wanted, known)):
        onward = [partitions.shift(max(too_early), later) for later in range(least + 1)]
        raise InputError(
            f"A forecast needs {least} {partitions.noun}s of history, which the source lacks for "
            f"{partitions.describe(too_early)}. The first forecastable day is "
            f"{dataset.forecastable(onward, {*known, *onward})[0]}."
        )

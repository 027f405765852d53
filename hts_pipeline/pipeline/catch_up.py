"""Which partitions one tick of the schedule asks for."""

from collections.abc import Collection, Sequence
from datetime import date

import polars as pl

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.freshness import day_due
from hts_pipeline.pipeline.notes import FirstTick
from hts_pipeline.pipeline.record import live_days, provisional_days
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import PARTITION_DAY

# A first tick continues a backfill that ended this recently, and otherwise starts afresh.
_LONGEST_FIRST_GAP = 90 * DAY


def ranges_due(dataset: Dataset) -> list[DayRange]:
    """Every day missed that the source can supply, then its newest, which brings the revisions.

    A hole in the source's record ends a range, so that no run claims a day that it cannot build.
    """
    home, partitions = dataset.home, dataset.partitions
    first_tick = FirstTick.read(home) or FirstTick(day=day_due(dataset))
    first_tick.write(home)
    with dataset.reading():
        newest = dataset.source.newest_day()
    if (owed := _first_day_owed(dataset, newest)) < min(first_tick.day, newest):
        FirstTick(day=owed).write(home)  # It stays owed even if only the newest is forecast now.
    since = min(first_tick.day, owed, newest)
    missed = _unfinished(dataset, DayRange(since, newest)) - {newest}
    # A missed day can be forecast if the source has it, and enough of the days before it.
    backs = range(dataset.lookbacks.recent)
    held = dataset.store.keys(dataset.tables.raw).keys() - missed
    lacking = {partitions.shift(day, -back) for day in missed for back in backs} - held
    with dataset.reading():
        rows = partitions.assign(dataset.source.read(lacking), dataset.tables.names.time)
    found = dataset.available_days(rows, lacking)
    due = {*dataset.forecastable(missed, held | found), *corrected_days(dataset, newest), newest}
    return partitions.ranges(due)


def corrected_days(dataset: Dataset, newest: date) -> set[date]:
    """The provisional days whose data the source has changed since their forecast was issued."""
    tables, partitions, lookbacks = dataset.tables, dataset.partitions, dataset.lookbacks
    recent = partitions.back(newest, lookbacks.revisions or lookbacks.scale)
    if not (days := provisional_days(dataset, recent).keys()):
        return set()
    with dataset.reading():
        rows = partitions.assign(dataset.source.read(days), tables.names.time)
    stored = dataset.store.scan(tables.raw, recent).collect()
    values = [*tables.raw.key, tables.names.reported]
    revised = rows.drop_nulls(values).join(stored, on=values, how="anti")[PARTITION_DAY]
    return {day for day in days if day in revised or not _is_still_provisional(dataset, day)}


def _is_still_provisional(dataset: Dataset, day: date) -> bool:
    """Judged on the stored history, which another day's run may have corrected since."""
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.evaluation.provisional import provisional_reason
    from hts_pipeline.pipeline.arrays import read_panel

    run = Run(dataset, DayRange(day, day))
    return bool(provisional_reason(read_panel(run, DayRange(run.first_day_seen(day), day))))


def next_range(
    ranges: Sequence[DayRange], done: Collection[DayRange], failed: Collection[DayRange]
) -> DayRange | None:
    """The next range to run, or None. The newest goes first, and a failure blocks no other.

    If the newest range fails, its last day is tried alone.
    """
    *older, last = ranges
    alone = [DayRange(last.last, last.last)] if last in failed else []
    return next((one for one in (last, *alone, *older) if one not in (*done, *failed)), None)


def _first_day_owed(dataset: Dataset, newest: date) -> date:
    if live := live_days(dataset):
        return min(live)
    last_scored = dataset.store.newest_day(dataset.tables.metrics, newest)
    return last_scored if last_scored and newest - last_scored <= _LONGEST_FIRST_GAP else newest


def _unfinished(dataset: Dataset, days: DayRange) -> set[date]:
    """Days without a forecast, or without scores although they could have some."""
    store, tables, partitions = dataset.store, dataset.tables, dataset.partitions
    issued = store.keys(tables.published, partitions.back(days, 1)).keys()
    unscored = set(partitions.days(days)) - store.keys(tables.metrics, days).keys()
    if unscored := {day for day in unscored if partitions.shift(day, -1) in issued}:
        cleaned = store.scan(tables.clean, DayRange.spanning(unscored))
        blank = cleaned.group_by(PARTITION_DAY).agg(pl.col("is_imputed").all()).filter("is_imputed")
        unscored -= set(blank.collect()[PARTITION_DAY])
    return unscored | (set(partitions.days(days)) - issued)

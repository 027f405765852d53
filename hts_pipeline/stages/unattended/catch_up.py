"""Which days one tick of the schedule asks for."""

from datetime import date

import polars as pl

from hts_pipeline.days import DAY, DayRange, ranges_of
from hts_pipeline.home import Home
from hts_pipeline.settings import Settings
from hts_pipeline.sources.publication import day_of_row
from hts_pipeline.sources.registry import open_source
from hts_pipeline.stages.calendar import RECENT_DAYS, forecastable
from hts_pipeline.stages.integrity.record import live_days
from hts_pipeline.stages.unattended.freshness import day_due
from hts_pipeline.stages.unattended.notes import FirstTick
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import (
    DEMAND_CLEAN,
    DEMAND_RAW,
    FORECAST_METRICS,
    PUBLISHED_FORECASTS,
)

# A first tick continues a backfill that ended this recently, and otherwise starts afresh.
_LONGEST_FIRST_GAP = 90 * DAY


def ranges_due(home: Home, settings: Settings) -> list[DayRange]:
    """Every day missed that the source can supply, then its newest, which brings the revisions.

    A hole in the source's record ends a range, so that no run claims a day that it cannot build.
    """
    first_tick = FirstTick.read(home) or FirstTick(day=day_due())
    first_tick.write(home)
    source, store = (
        open_source(settings.source, home.downloads, settings.api_url),
        Store(home.tables),
    )
    newest = source.newest_day()
    since = min(first_tick.day, _first_day_owed(store, newest), newest)
    missed = _unfinished(store, DayRange(since, newest)) - {newest}
    # A missed day can be forecast if the source has it, and enough of the days before it.
    recent = {day - back * DAY for day in missed for back in range(RECENT_DAYS)}
    held = store.keys(DEMAND_RAW).keys() - missed
    found = set(source.read(recent - held).select(day_of_row().unique()).to_series())
    return ranges_of([*forecastable(missed, held | found), newest])


def _first_day_owed(store: Store, newest: date) -> date:
    if live := live_days(store):
        return min(live)
    last_scored = max((day for day in store.keys(FORECAST_METRICS) if day <= newest), default=None)
    return last_scored if last_scored and newest - last_scored <= _LONGEST_FIRST_GAP else newest


def _unfinished(store: Store, days: DayRange) -> set[date]:
    """Days without a forecast, or without scores although they could have some."""
    issued = store.keys(PUBLISHED_FORECASTS, days.with_lookback(1)).keys()
    scored = store.keys(FORECAST_METRICS, days).keys()
    unscored = {day for day in days if day not in scored and day - DAY in issued}
    if unscored:
        cleaned = store.scan(DEMAND_CLEAN, DayRange.spanning(unscored))
        blank = cleaned.group_by(PARTITION_DAY).agg(pl.col("is_imputed").all()).filter("is_imputed")
        unscored -= set(blank.collect()[PARTITION_DAY])
    return unscored | (set(days) - issued)

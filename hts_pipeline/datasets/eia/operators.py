"""`operator_forecasts`: each operator's forecast for its own current day, as an origin saw it."""

import logging
from collections.abc import Collection, Set
from dataclasses import replace
from datetime import date, timedelta
from typing import cast

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.datasets.eia.source import HomeSource
from hts_pipeline.datasets.eia.tables import OPERATOR_FORECASTS, TABLES
from hts_pipeline.days import DAY, HOUR, DayRange, end_of
from hts_pipeline.errors import SourceError
from hts_pipeline.forecasting.panel import GUIDANCE_DAYS, Panel
from hts_pipeline.grid.authorities import STAMP, demand_authorities
from hts_pipeline.pipeline import arrays, record
from hts_pipeline.pipeline.keys import changed_days, content_keys, with_input_keys
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import PARTITION_DAY

# Operators owe EIA their forecast for the day by 07:00 Eastern, which is 12:00 UTC at the latest.
_FILED_BY = timedelta(hours=12)
_LAST_MIDNIGHT = timedelta(hours=8)  # In UTC, on the Pacific coast in winter.
_FORECAST = "operator_forecast_mw"

logger = logging.getLogger(__name__)


def store_operator_forecasts(run: Run, requested: Set[date]) -> None:
    """A day keeps the rows that it first got, unless its forecast is being made again."""
    span = run.history_days.with_lookback(GUIDANCE_DAYS)
    ingested, held = set(run.store.keys(TABLES.raw, span)), run.store.keys(OPERATOR_FORECASTS, span)
    due = (ingested - held.keys()) | (ingested & requested)
    # Live days keep the inputs that they had, even none. An empty table is filled in for all days.
    if held:
        due = record.replaceable_days(run, due)
    if not due:
        return
    stated = _ingested(run, due)
    lacking = {later for day in due for later in _spanned([day])} - ingested
    try:
        stated = pl.concat([stated, *_from_source(run, lacking, max(due))])
    except SourceError as error:
        logger.warning("Going on without the operators' newest forecasts. %s", error)
        # Part of a day must not pass for all that there was.
        due = {day for day in due if lacking.isdisjoint(_spanned([day]))}
    rows = _current_days(run, due, stated)
    keys = content_keys(rows)
    # A source that has lost a day's forecasts does not delete them.
    if stale := changed_days(keys, held):
        if record.reopened_days(run):
            record.keep_superseded_inputs(run, OPERATOR_FORECASTS, stale)
        run.store.replace_days(OPERATOR_FORECASTS, with_input_keys(rows, keys, stale), stale)


def with_operator_forecasts(run: Run, panel: Panel) -> Panel:
    """The panel, with each origin's own rows and the earlier origins' as its guidance."""
    first, last = (run.partitions.day(step // 24) for step in (panel.start, panel.stop - 1))
    hours = DayRange(first, last + GUIDANCE_DAYS * DAY)
    stored = run.store.scan(OPERATOR_FORECASTS, DayRange(first, last).with_lookback(GUIDANCE_DAYS))
    rows = (
        arrays.with_positions(stored, run, hours, "hour_ending")
        .filter(pl.col("_offset") >= 0)
        .select(*arrays.POSITION, _FORECAST, seen=(pl.col(PARTITION_DAY) - first).dt.total_days())
        .collect()
    )
    if rows.is_empty():
        return panel

    def by_origin(column: str) -> np.ndarray:
        hourly = arrays.scatter(arrays.nan_array(run, hours, 24), rows, column).astype(np.float32)
        width = 24 * (1 + GUIDANCE_DAYS)
        return sliding_window_view(hourly.reshape(len(hourly), -1), width, axis=1)[:, ::24]

    seen = by_origin("seen")
    origins = np.arange(seen.shape[1])[:, None]
    is_known = seen <= origins
    # An origin without rows of its own gets no guidance from what is left of the day before's.
    is_known[..., 24:] &= (seen == origins).any(axis=2, keepdims=True)
    return replace(panel, guidance=np.where(is_known, by_origin(_FORECAST), np.nan))


def _spanned(days: Collection[date]) -> DayRange:
    """The partitions that can hold hours of these origins' current days."""
    return DayRange(min(days), max(days) + GUIDANCE_DAYS * DAY)


def _ingested(run: Run, days: Collection[date]) -> pl.DataFrame:
    span = _spanned(days)
    rows = run.store.scan(TABLES.raw, DayRange(span.first, min(span.last, run.days.last)))
    return rows.select("series_id", "hour_ending", _FORECAST).drop_nulls().collect()


def _from_source(run: Run, days: Set[date], newest: date) -> list[pl.DataFrame]:
    """For the partitions that `demand_raw` lacks, above all those that have no demand yet."""
    source, end = cast(HomeSource, run.dataset.source), run.partitions.end
    last_hour = end_of(_current_day(run, newest)) + _LAST_MIDNIGHT
    spans = ((end(s.first - DAY), min(end(s.last), last_hour)) for s in run.partitions.ranges(days))
    return [source.operator_forecasts(after, until) for after, until in spans if after < until]


def _current_day(run: Run, day: date) -> date:
    """The newest local day whose forecasts are filed by a partition's issue time."""
    return (run.dataset.issue_moment(day) - _FILED_BY).date()


def _current_days(run: Run, days: Collection[date], stated: pl.DataFrame) -> pl.DataFrame:
    """For each origin, the rows of its current day, on each operator's clock."""
    origins = pl.DataFrame(
        [(day, run.partitions.end(day), _current_day(run, day)) for day in days],
        {PARTITION_DAY: pl.Date, "origin": STAMP, "local_day": pl.Date},
        orient="row",
    )
    authorities = demand_authorities(run.settings.placements)
    start = pl.col("hour_ending") - HOUR
    dated = pl.concat(
        stated.join(some, on="series_id", how="semi").with_columns(
            local_day=start.dt.convert_time_zone(str(zone)).dt.date()
        )
        for (zone,), some in authorities.group_by("reporting_time_zone")
    )
    columns = [column.name for column in OPERATOR_FORECASTS.visible]
    rows = dated.join(origins, on="local_day").select(*columns, PARTITION_DAY)
    return rows.sort(OPERATOR_FORECASTS.key)

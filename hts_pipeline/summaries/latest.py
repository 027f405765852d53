"""The newest published forecast, on each series' own clock."""

from datetime import date
from difflib import get_close_matches
from zoneinfo import ZoneInfo

import polars as pl

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import PARTITION_DAY, Table
from hts_pipeline.warehouse.tables import (
    HIERARCHY_NODES,
    PUBLISHED_DAILY,
    PUBLISHED_FORECASTS,
    QUANTILES,
)


def newest_origin_day(store: Store, until: date | None = None) -> date:
    days = store.scan(PUBLISHED_FORECASTS).select(PARTITION_DAY)
    if until is not None:
        days = days.filter(pl.col(PARTITION_DAY) <= until)
    if newest := days.max().collect().item():
        return newest
    if until is not None:
        raise InputError(f"This home has no forecast from {until} or before. See `hts status`.")
    raise HtsError("This home has no forecast yet. Run `hts run`, or name another --home.")


def hourly_forecast(store: Store, series: str, day: date) -> pl.DataFrame:
    """One series' rows from the origin at the end of `day`."""
    nodes = store.scan(HIERARCHY_NODES).collect()
    time_zones = dict(nodes.select("series_id", "time_zone").iter_rows())
    code = series.strip().upper()
    if code not in time_zones:
        near = get_close_matches(code, time_zones, n=3)
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise InputError(f"Unknown series {series!r}.{hint} hierarchy_nodes lists them all.")
    rows = _of_day(store, PUBLISHED_FORECASTS, day).filter(pl.col("series_id") == code)
    if rows.is_empty():
        raise InputError(f"{code} has no forecast from the end of {day}: it was not a member then.")
    return rows.sort("hour_ending").select(
        pl.col("hour_ending").dt.convert_time_zone(time_zones[code]).alias("hour_ending_local"),
        "forecast_mw",
        *(f"{name}_mw" for name in QUANTILES),
        "model",
        "method",
        "selection_reason",
        "weather",
    )


def tomorrows_peaks(store: Store, day: date) -> pl.DataFrame:
    """National and regional peaks. EIA publishes `day` the day after, so tomorrow is `day` + 2."""
    rows = (
        store.scan(HIERARCHY_NODES)
        .collect()
        .filter(pl.col("level") != "authority")
        .join(_of_day(store, PUBLISHED_DAILY, day), on="series_id", maintain_order="left")
        .filter(pl.col("local_day") == day + 2 * DAY)
    )
    return rows.select(
        "series_id",
        "local_day",
        "peak_mw",
        "peak_q10_mw",
        "peak_q90_mw",
        local_peak_hours(rows),
        "energy_mwh",
        "weather",
    )


def local_peak_hours(rows: pl.DataFrame) -> pl.Series:
    """Each row's `peak_hour` on the clock of its `time_zone`, such as 18:00 EDT."""
    hours = [
        f"{hour.astimezone(ZoneInfo(time_zone)):%H:%M %Z}"
        for hour, time_zone in rows.select("peak_hour", "time_zone").iter_rows()
    ]
    return pl.Series("hour_ending", hours, pl.String)


def _of_day(store: Store, table: Table, day: date) -> pl.DataFrame:
    return store.scan(table, DayRange(day, day)).collect()

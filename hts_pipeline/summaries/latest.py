"""The newest published forecast, on each series' own clock."""

import re
from collections.abc import Mapping
from datetime import date
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import Table
from hts_pipeline.warehouse.tables import (
    HIERARCHY_NODES,
    PUBLISHED_DAILY,
    PUBLISHED_FORECASTS,
    QUANTILES,
)

PEAK_SUMMARY = (
    "series_id",
    "local_day",
    "peak_mw",
    "peak_q10_mw",
    "peak_q90_mw",
    "hour_ending",
    "energy_mwh",
    "weather",
)
# What the industry calls those whose code at EIA differs.
_USUAL_NAMES = {
    "US": "US48",
    "USA": "US48",
    "ERCOT": "ERCO",
    "CAISO": "CISO",
    "NYISO": "NYIS",
    "ISO-NE": "ISNE",
    "ISONE": "ISNE",
    "SPP": "SWPP",
    "BPA": "BPAT",
    "LADWP": "LDWP",
    "APS": "AZPS",
}


def newest_origin_day(store: Store, until: date | None = None) -> date:
    if newest := store.newest_day(PUBLISHED_FORECASTS, until or date.max):
        return newest
    if until is not None:
        raise InputError(f"This home has no forecast from {until} or before. See `hts status`.")
    raise HtsError(
        "This home has no forecast yet. Run `hts run`, or name another --home, such as the "
        "demo's ~/.hts/demo."
    )


def find_series(store: Store, asked: str) -> dict[str, Any]:
    """The row of `hierarchy_nodes` with that code or name, or the only one with it in its name."""
    nodes = {row["series_id"]: row for row in store.scan(HIERARCHY_NODES).collect().to_dicts()}
    wanted = " ".join(asked.upper().split())
    names = {row["name"].upper(): code for code, row in nodes.items()}
    known = names | _USUAL_NAMES | {code: code for code in nodes}
    known = {name: code for name, code in known.items() if code in nodes}
    if wanted in known:
        return nodes[known[wanted]]
    words = re.compile(rf"\b{re.escape(wanted)}\b")
    partial = [code for name, code in names.items() if wanted and words.search(name)]
    if len(partial) == 1:
        return nodes[partial[0]]
    near = partial or [known[name] for name in get_close_matches(wanted, known)]
    options = " or ".join(f"{code} ({nodes[code]['name']})" for code in sorted(set(near))[:4])
    raise InputError(
        f"Unknown series {asked!r}.{f' Did you mean {options}?' if near else ''} "
        'For all of them: hts sql "select series_id, name from hierarchy_nodes"'
    )


def hourly_forecast(store: Store, node: Mapping[str, Any], day: date) -> pl.DataFrame:
    """One series' rows from the origin at the end of `day`."""
    code = node["series_id"]
    rows = _of_day(store, PUBLISHED_FORECASTS, day).filter(series_id=code)
    if rows.is_empty():
        raise InputError(f"{code} has no forecast from the end of {day}: it was not a member then.")
    return rows.sort("hour_ending").select(
        pl.col("hour_ending").dt.convert_time_zone(node["time_zone"]).alias("hour_ending_local"),
        "forecast_mw",
        *(f"{name}_mw" for name in QUANTILES),
        "model",
        "method",
        "selection_reason",
        "weather",
    )


def daily_forecast(store: Store, node: Mapping[str, Any], day: date) -> pl.DataFrame:
    """One series' whole local days from the origin at the end of `day`."""
    rows = _of_day(store, PUBLISHED_DAILY, day).filter(series_id=node["series_id"])
    if rows.is_empty():
        raise InputError("This forecast covers no whole local day. Tomorrow needs a horizon of 56.")
    rows = rows.sort("local_day").with_columns(time_zone=pl.lit(node["time_zone"]))
    return rows.select(
        "series_id",
        "local_day",
        "peak_mw",
        *(f"peak_{name}_mw" for name in QUANTILES),
        local_peak_hours(rows),
        "peak_hour_probability",
        "energy_mwh",
        *(f"energy_{name}_mwh" for name in QUANTILES),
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
    return rows.with_columns(local_peak_hours(rows)).select(PEAK_SUMMARY)


def local_peak_hours(rows: pl.DataFrame) -> pl.Series:
    """Each row's `peak_hour` on the clock of its `time_zone`, such as 18:00 EDT."""
    hours = [
        f"{hour.astimezone(ZoneInfo(time_zone)):%H:%M %Z}"
        for hour, time_zone in rows.select("peak_hour", "time_zone").iter_rows()
    ]
    return pl.Series("hour_ending", hours, pl.String)


def _of_day(store: Store, table: Table, day: date) -> pl.DataFrame:
    return store.scan(table, DayRange(day, day)).collect()

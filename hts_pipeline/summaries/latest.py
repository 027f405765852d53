"""The newest published forecast, on each series' own clock."""

import re
from collections.abc import Mapping
from datetime import date
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from hts_pipeline.datasets.eia.local_days import tomorrow_of
from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.pipeline.adjustments.effects import current_rows
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.summaries.zones import zones_called
from hts_pipeline.warehouse.table import Table

CHOICE = ("model", "method", "selection_reason")
PEAK_SUMMARY = (
    "series_id",
    "local_day",
    "peak_mw",
    "peak_q10_mw",
    "peak_q90_mw",
    "hour_ending",
    "energy_mwh",
    "weather",
    "provisional",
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


def newest_origin_day(dataset: Dataset, until: date | None = None) -> date:
    if newest := dataset.store.newest_day(dataset.tables.published, until or date.max):
        return newest
    if until is not None:
        raise InputError(f"This home has no forecast from {until} or before. See `hts status`.")
    raise HtsError(
        "This home has no forecast yet. Run `hts run`, or name another --home, such as the "
        "demo's ~/.hts/demo."
    )


def find_series(dataset: Dataset, asked: str) -> dict[str, Any]:
    """The row of `hierarchy_nodes` with that id or name, or the only one with it in its name."""
    rows = dataset.scan(dataset.tables.nodes).collect().to_dicts()
    nodes, wanted = {row["series_id"]: row for row in rows}, _plain(asked)
    if asked in nodes:
        return nodes[asked]
    names = [(_plain(row["name"]), code) for code, row in nodes.items()]
    known = [(_plain(code), code) for code in nodes]
    known += [(name, code) for name, code in _USUAL_NAMES.items() if code in nodes]
    words = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
    zones = {code: row for code, row in nodes.items() if row["level"] not in dataset.levels}
    near = (
        [code for name, code in known if name == wanted]
        or [code for name, code in names if name == wanted]
        or [code for name, code in names if wanted and words.search(name) and code not in zones]
        or zones_called(asked, zones.values())
    )
    # A name means the series of that name, not one of the parts whose names go on from it.
    ending = [code for code in near if _plain(nodes[code]["name"]).endswith(f"/{wanted}")]
    if len(near) == 1 or len(ending) == 1:
        return nodes[(ending or near)[0]]
    codes = dict(names + known)
    near = near or [codes[name] for name in get_close_matches(wanted, codes)]
    options = " or ".join(f"{code} ({nodes[code]['name']})" for code in sorted(set(near))[:4])
    raise InputError(
        f"Unknown series {asked!r}.{f' Did you mean {options}?' if near else ''} "
        'For all of them: hts sql "select series_id, name from hierarchy_nodes"'
    )


def _plain(name: str) -> str:
    return "/".join(" ".join(part.split()) for part in name.upper().split("/"))


def series_forecast(
    dataset: Dataset, node: Mapping[str, Any], day: date, adjusted: bool = True
) -> pl.DataFrame:
    """One series' rows from the origin at the end of `day`, `adjusted` or as published."""
    code, names = node["series_id"], dataset.tables.names
    rows = (
        current_rows(dataset, day, with_untouched=True)
        if adjusted
        else _of_day(dataset, dataset.tables.published, day)
    ).filter(series_id=code)
    if rows.is_empty():
        is_zone = node.get("level") not in (None, *dataset.levels)
        why = "see `zones` in `hts status`" if is_zone else "it was not a member then"
        raise InputError(f"{code} has no forecast from the end of {day}: {why}.")
    time = pl.col(names.time)
    if dataset.is_demand:
        time = time.dt.convert_time_zone(node["time_zone"]).name.suffix("_local")
    elif zone := dataset.partitions.frequency.time_zone:
        time = time.dt.convert_time_zone(zone)
    values = map(names.in_unit, ["forecast", *QUANTILES])
    untouched = pl.selectors.by_name(f"untouched_{names.forecast}", require_all=False)
    return rows.sort(names.time).select(
        time, *values, *CHOICE, names.label, "provisional", untouched
    )


def filled_share(dataset: Dataset, node: Mapping[str, Any], day: date) -> float:
    """How much of a series' last partition before the origin was filled in."""
    rows = _of_day(dataset, dataset.tables.history, day).filter(series_id=node["series_id"])
    return rows.select(pl.mean("imputed_share")).item() or 0.0


def daily_forecast(dataset: Dataset, node: Mapping[str, Any], day: date) -> pl.DataFrame:
    """One series' whole local days from the origin at the end of `day`."""
    rows = _of_day(dataset, dataset.tables.daily, day).filter(series_id=node["series_id"])
    if rows.is_empty():
        raise InputError("This forecast covers no whole local day. Give it a longer horizon.")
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
        "provisional",
    )


def tomorrows_peaks(dataset: Dataset, day: date) -> pl.DataFrame:
    """National and regional peaks, on the local day after the one on which `day` is issued."""
    rows = (
        dataset.store.scan(dataset.tables.nodes)
        .collect()
        .filter(pl.col("level") != "authority")
        .join(_of_day(dataset, dataset.tables.daily, day), on="series_id", maintain_order="left")
    )
    tomorrow = pl.Series(
        [tomorrow_of(dataset, day, zone) for zone in rows["time_zone"]], dtype=pl.Date
    )
    rows = rows.filter(pl.col("local_day") == tomorrow)
    return rows.with_columns(local_peak_hours(rows)).select(PEAK_SUMMARY)


def local_peak_hours(rows: pl.DataFrame) -> pl.Series:
    """Each row's `peak_hour` on the clock of its `time_zone`, such as 18:00 EDT."""
    hours = [
        f"{hour.astimezone(ZoneInfo(time_zone)):%H:%M %Z}"
        for hour, time_zone in rows.select("peak_hour", "time_zone").iter_rows()
    ]
    return pl.Series("hour_ending", hours, pl.String)


def _of_day(dataset: Dataset, table: Table | None, day: date) -> pl.DataFrame:
    if table is None:
        raise InputError("Daily peaks are for EIA's hourly demand. For your own, use `hts sql`.")
    if table is dataset.tables.daily:
        return current_rows(dataset, day, daily=True)
    return dataset.scan(table, DayRange(day, day)).collect()

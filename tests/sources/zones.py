"""Simulated zones, in the layouts of EIA's SUBREGION files and of its API."""

import numpy as np
import polars as pl

from hts_pipeline.sources.eia_balance import HalfYear
from hts_pipeline.sources.sample import balance_csv

# PNM's own code is also that of one of its zones, and Jica is in mixed case at EIA.
SHARES = {"ERCO.COAS": 0.45, "ERCO.NCEN": 0.4, "ERCO.NRTH": 0.17, "PNM.PNM": 0.8, "PNM.Jica": 0.19}


def zones_of(demand, shares=SHARES):
    """ERCO's overshoot it by 2%, and PNM's fall short by 1%."""
    parts = []
    for number, (code, share) in enumerate(shares.items()):
        rows = demand.filter(series_id=code.split(".")[0]).sort("hour_ending")
        hours = rows["hour_ending"].dt.epoch("s").to_numpy() / 3600
        wobble = 1 + 0.02 * np.sin(hours / (5 + number)) + 0.01 * np.sin(hours * (number + 1.3))
        value = (pl.col("reported_mw") * share * wobble).round()
        parts.append(rows.select(pl.lit(code).alias("series_id"), "hour_ending", value))
    return pl.concat(parts)


def subregion_files(zones):
    """File name -> bytes. Like EIA's, the files are cut at a local midnight."""
    local = (pl.col("hour_ending") - pl.duration(hours=1)).dt.convert_time_zone("America/Chicago")
    codes, stamp = pl.col("series_id").str.split("."), "%m/%d/%Y %-I:%M:%S %p"
    columns = {
        "Balancing Authority": codes.list.first(),
        "Data Date": local.dt.strftime("%m/%d/%Y"),
        "Hour Number": local.dt.hour() + 1,
        "Sub-Region": codes.list.last(),
        "Demand (MW)": pl.col("reported_mw").cast(pl.Int64),
        "Local Time at End of Hour": (local + pl.duration(hours=1)).dt.strftime(stamp),
        "UTC Time at End of Hour": pl.col("hour_ending").dt.strftime(stamp),
    }
    halves = zones.with_columns(half=local.dt.date().dt.truncate("6mo"))
    return {
        HalfYear(first).file_of("SUBREGION"): balance_csv(rows.select(**columns))
        for (first,), rows in halves.group_by("half")
    }


def zone_api_rows(zones):
    return [
        dict(zip(("parent", "subba"), code.split("."), strict=True))
        | {"period": f"{hour:%Y-%m-%dT%H}", "value": value and f"{value:g}"}
        for code, hour, value in zones.rows()
    ]

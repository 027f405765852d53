"""Writes demand in the layout of EIA's six-month files."""

from pathlib import Path

import polars as pl

from hts_pipeline.days import HOUR
from hts_pipeline.grid.authorities import reference
from hts_pipeline.grid.regions import NATIONAL_AREA
from hts_pipeline.sources.balance import (
    AUTHORITY,
    DEMAND,
    FORECAST,
    KEY,
    SUPPLY,
    UTC_TIME,
    HalfYear,
)

_WRITTEN_TIME = "%m/%d/%Y %-I:%M:%S %p"


def write_eia_files(demand: pl.DataFrame, folder: Path) -> None:
    """One BALANCE file for each half-year in `demand`, replacing any of the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    for half, table in balance_tables(demand).items():
        (folder / half.file_name).write_bytes(balance_csv(table))


def balance_csv(table: pl.DataFrame) -> bytes:
    """As EIA writes it: every name quoted, but only those cells that need it."""
    header = ",".join(f'"{name}"' for name in table.columns)
    return f"{header}\n{table.write_csv(include_header=False)}".encode()


def balance_tables(demand: pl.DataFrame) -> dict[HalfYear, pl.DataFrame]:
    """The columns that all of EIA's layouts share, split by each authority's reporting date."""
    if demand.is_empty():
        return {}
    rows = demand.join(reference(), on="series_id", how="left").with_columns(
        zone=pl.col("reporting_time_zone").fill_null(NATIONAL_AREA.time_zone)
    )
    clocks = pl.concat(
        _clock(hours.unique(), str(zone))
        for (zone,), hours in rows.select("zone", "hour_ending").group_by("zone")
    )
    rows = rows.join(clocks, on=["zone", "hour_ending"]).sort(KEY)
    blank = pl.lit(None, pl.String)
    columns = {
        AUTHORITY: pl.col("series_id"),
        "Data Date": pl.col("local_day"),
        "Hour Number": pl.col("hour_number"),
        "Local Time at End of Hour": pl.col("local_time"),
        UTC_TIME: pl.col("utc_time"),
        FORECAST: _number("operator_forecast_mw"),
        DEMAND: _number("reported_mw"),
        **{header: _number(name) if name in rows else blank for name, header in SUPPLY.items()},
        "Sum(Valid DIBAs) (MW)": blank,
        "Demand (MW) (Imputed)": blank,
        "Net Generation (MW) (Imputed)": blank,
        "Total Interchange (MW) (Imputed)": blank,
        "Demand (MW) (Adjusted)": _number("reported_mw"),
        "Net Generation (MW) (Adjusted)": blank,
        "Total Interchange (MW) (Adjusted)": blank,
        "Region": pl.col("region"),
    }
    return {
        HalfYear(first_day): part.select(**columns)
        for (first_day,), part in rows.partition_by("half", as_dict=True).items()
    }


def _clock(hours: pl.DataFrame, zone: str) -> pl.DataFrame:
    """How the files spell each hour in one time zone."""
    hour = pl.col("hour_ending")
    start = (hour - HOUR).dt.convert_time_zone(zone)
    return hours.with_columns(
        half=start.dt.date().dt.truncate("6mo"),
        local_day=start.dt.strftime("%m/%d/%Y"),
        hour_number=(start - start.dt.truncate("1d")).dt.total_hours() + 1,
        local_time=hour.dt.convert_time_zone(zone).dt.strftime(_WRITTEN_TIME),
        utc_time=hour.dt.strftime(_WRITTEN_TIME),
    )


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String).str.strip_suffix(".0")

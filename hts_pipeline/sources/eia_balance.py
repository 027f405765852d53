"""EIA's six-month BALANCE files: their names, and the demand in them."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from hts_pipeline.days import DAY, HOUR, DayRange, end_of, start_of
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, read_table
from hts_pipeline.grid.authorities import STAMP, demand_authorities, is_member, reference
from hts_pipeline.grid.regions import NATION, REGIONS

KEY = ["series_id", "hour_ending"]
DEMAND_SCHEMA = pl.Schema(
    {
        "series_id": pl.String(),
        "hour_ending": STAMP,
        "reported_mw": pl.Float64(),
        "operator_forecast_mw": pl.Float64(),
        "net_generation_mw": pl.Float64(),
        "interchange_mw": pl.Float64(),
    }
)
BLANK = pl.lit(None, pl.Float64)

AUTHORITY = "Balancing Authority"
UTC_TIME = "UTC Time at End of Hour"
DEMAND = "Demand (MW)"
FORECAST = "Demand Forecast (MW)"
# Screening weighs these where a file has them.
SUPPLY = {"net_generation_mw": "Net Generation (MW)", "interchange_mw": "Total Interchange (MW)"}
TIME_FORMAT = "%m/%d/%Y %I:%M:%S %p"

# In a whole file, each authority ends at its own midnight.
_RAGGED_END = 3 * HOUR


@dataclass(frozen=True, order=True)
class HalfYear:
    """The six months of local days that one file covers."""

    first_day: date

    @classmethod
    def of(cls, day: date) -> "HalfYear":
        return cls(date(day.year, 1 if day.month < 7 else 7, 1))

    @property
    def previous(self) -> "HalfYear":
        return HalfYear.of(self.first_day - DAY)

    @property
    def next(self) -> "HalfYear":
        return HalfYear.of(self.first_day + 184 * DAY)

    @property
    def days(self) -> DayRange:
        return DayRange(self.first_day, self.next.first_day - DAY)

    @property
    def file_name(self) -> str:
        return self.file_of("BALANCE")

    def file_of(self, kind: str) -> str:
        months = "Jan_Jun" if self.first_day.month == 1 else "Jul_Dec"
        return f"EIA930_{kind}_{self.first_day.year}_{months}.csv"


def read_balance(path: Path, half: HalfYear) -> pl.DataFrame:
    """A file's values as they were reported, one row per authority and hour."""
    table = read_table(
        path,
        {AUTHORITY: TEXT, UTC_TIME: TIME}
        | dict.fromkeys([DEMAND, FORECAST, *SUPPLY.values()], NUMBER),
        optional=SUPPLY.values(),
        time_format=TIME_FORMAT,
        allow_no_rows=True,
    )
    if table.is_empty():
        return DEMAND_SCHEMA.to_frame()
    rows = table.select(
        series_id=pl.col(AUTHORITY).str.to_uppercase(),
        hour_ending=file_hours(table, half, path),
        reported_mw=DEMAND,
        operator_forecast_mw=FORECAST,
        **{name: header if header in table else BLANK for name, header in SUPPLY.items()},
    )
    _check_whole(rows, path)
    return _one_row_per_hour(authority_rows(rows))


def authority_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Without EIA's totals and the empty rows of generation-only authorities."""
    generators = reference().filter(~pl.col("has_demand"))["series_id"].to_list()
    code = pl.col("series_id")
    empty = pl.col("reported_mw").is_null() & pl.col("operator_forecast_mw").is_null()
    return rows.filter(~code.is_in([NATION, *REGIONS]) & ~(code.is_in(generators) & empty))


def _one_row_per_hour(rows: pl.DataFrame) -> pl.DataFrame:
    """Where an hour is repeated, its last value stands."""
    code, hour = pl.col("series_id"), pl.col("hour_ending")
    in_order = (code > code.shift()) | ((code == code.shift()) & (hour > hour.shift()))
    if rows.select(in_order.all()).item():
        return rows
    return rows.group_by(KEY).agg(pl.all().drop_nulls().last())


def file_hours(table: pl.DataFrame, half: HalfYear, path: Path) -> pl.Series:
    """The UTC stamps of a file's `table`, unless any is not an hour of that `half`."""
    if table[UTC_TIME].dtype != pl.Datetime:
        raise InputError(f"{path}: column {UTC_TIME!r} must hold a date and a time of day.")
    # A spreadsheet's stamps can be a fraction of a second short.
    hours = table[UTC_TIME].dt.round("1m").dt.convert_time_zone("UTC")
    outside = ~hours.is_between(start_of(half.first_day - DAY), end_of(half.next.first_day + DAY))
    for bad, problem in (
        (outside, f"is outside the months in the file's name, {half.days}"),
        (hours.dt.minute() != 0, "is not the end of an hour"),
    ):
        if bad.any():
            raise InputError(f"{path}: {hours.filter(bad)[0]:%Y-%m-%d %H:%M} UTC {problem}.")
    return hours


def _check_whole(rows: pl.DataFrame, path: Path) -> None:
    """Refuse a file cut at the end of a line: it stops part of the way through the alphabet.

    A file of a few chosen authorities differs in that it lacks earlier codes too.
    """
    last_code, last_hour = rows.select(KEY).row(-1)
    newest = rows.select(pl.col("hour_ending").max()).item()
    if newest - last_hour <= _RAGGED_END:
        return
    members = demand_authorities().filter(is_member(pl.lit(newest)))["series_id"]
    missing = set(members) - set(rows["series_id"].unique())
    if missing and min(missing) > last_code:
        raise InputError(
            f"{path} is cut off: it stops at {last_code}, {last_hour:%Y-%m-%d %H:%M} UTC, and "
            f"lacks the {len(missing)} authorities from {min(missing)} on."
        )

"""Decides which days of EIA's data are complete enough to use."""

from datetime import UTC, date, datetime

import polars as pl

from hts_pipeline.days import DAY, HOUR
from hts_pipeline.grid.authorities import STAMP, is_member, reference
from hts_pipeline.grid.load_centres import typical_load

PRESENT_SHARE = 0.9
REPORTED_SHARE = 0.5

# Reports trickle in for this long, so that a blank may only mean "not yet".
_SETTLING_TIME = 3 * HOUR
_LOAD = pl.col("load_mw").fill_null(1.0)  # An unknown code weighs next to nothing.


def day_of_row(origin_hour: int = 0) -> pl.Expr:
    """The partition day of each row."""
    return (pl.col("hour_ending") - (origin_hour + 1) * HOUR).dt.date()


def published_days(rows: pl.DataFrame, origin_hour: int = 0) -> set[date]:
    """The days that these rows complete.

    Authorities with 90% of the load must have a row, even a blank one, for the day's first hour
    and for its last, and most of the load must have a reported value at or after the last. The
    load is that of the authorities in `rows` that are members at the hour, at their typical sizes.
    """
    hour = pl.col("hour_ending")
    authorities = _described(
        rows.group_by("series_id").agg(
            reported_until=hour.filter(pl.col("reported_mw").is_not_null()).max()
        )
    )
    is_edge = (hour - origin_hour * HOUR).dt.hour() <= 1
    edges = rows.filter(is_edge).select("series_id", "hour_ending", is_present=True)
    shares = (
        edges.select(hour.unique())
        .join(authorities, how="cross")
        .filter(is_member(hour).fill_null(True))
        .join(edges, on=["series_id", "hour_ending"], how="left")
        .group_by("hour_ending")
        .agg(
            present=_LOAD.filter("is_present").sum() / _LOAD.sum(),
            reported=_LOAD.filter(pl.col("reported_until") >= hour).sum() / _LOAD.sum(),
        )
    )
    is_fresh = hour > datetime.now(UTC) - _SETTLING_TIME
    needed = pl.when(is_fresh).then(PRESENT_SHARE).otherwise(REPORTED_SHARE)
    complete = shares.filter(pl.col("present") >= PRESENT_SHARE, pl.col("reported") > needed)
    days = complete.group_by(day=day_of_row(origin_hour)).len().filter(pl.col("len") == 2)
    return set(days["day"])


def days_lacking(rows: pl.DataFrame, expected: pl.DataFrame, origin_hour: int) -> set[date]:
    """The days of `rows` that lack over a tenth of the load of the members that are expected.

    `expected` has a `day` and a `series_id`.
    """
    present = rows.select("series_id", day=day_of_row(origin_hour), is_present=True).unique()
    day_end = pl.col("day").cast(STAMP) + DAY + origin_hour * HOUR
    shares = (
        _described(expected)
        .filter(is_member(day_end).fill_null(True))
        .join(present, on=["series_id", "day"], how="left")
        .group_by("day")
        .agg(present=_LOAD.filter("is_present").sum() / _LOAD.sum())
    )
    return set(shares.filter(pl.col("present") < PRESENT_SHARE)["day"]) & set(present["day"])


def _described(authorities: pl.DataFrame) -> pl.DataFrame:
    """With each one's typical load and dates of membership."""
    dates = reference().select("series_id", "valid_from", "valid_to")
    sized = authorities.join(typical_load(), on="series_id", how="left")
    return sized.join(dates, on="series_id", how="left")

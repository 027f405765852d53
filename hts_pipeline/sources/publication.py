"""The rule for when a day exists."""

from datetime import UTC, date, datetime

import polars as pl

from hts_pipeline.days import HOUR
from hts_pipeline.grid.authorities import is_member, reference
from hts_pipeline.grid.load_centres import typical_load

PRESENT_SHARE = 0.9
REPORTED_SHARE = 0.5

# Reports trickle in for this long, so that a blank may only mean "not yet".
_SETTLING_TIME = 3 * HOUR
_UNKNOWN_LOAD_MW = 1.0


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
    authorities = (
        rows.group_by("series_id")
        .agg(reported_until=hour.filter(pl.col("reported_mw").is_not_null()).max())
        .join(typical_load(), on="series_id", how="left")
        .join(reference().select("series_id", "valid_from", "valid_to"), on="series_id", how="left")
    )
    is_edge = (hour - origin_hour * HOUR).dt.hour() <= 1
    edges = rows.filter(is_edge).select("series_id", "hour_ending", is_present=True)
    load = pl.col("load_mw").fill_null(_UNKNOWN_LOAD_MW)
    shares = (
        edges.select(hour.unique())
        .join(authorities, how="cross")
        .filter(is_member(hour).fill_null(True))
        .join(edges, on=["series_id", "hour_ending"], how="left")
        .group_by("hour_ending")
        .agg(
            present=load.filter("is_present").sum() / load.sum(),
            reported=load.filter(pl.col("reported_until") >= hour).sum() / load.sum(),
        )
    )
    is_fresh = hour > datetime.now(UTC) - _SETTLING_TIME
    needed = pl.when(is_fresh).then(PRESENT_SHARE).otherwise(REPORTED_SHARE)
    complete = shares.filter(pl.col("present") >= PRESENT_SHARE, pl.col("reported") > needed)
    days = complete.group_by(day=day_of_row(origin_hour)).len().filter(pl.col("len") == 2)
    return set(days["day"])

"""The balancing authorities, from EIA's reference tables (public domain).

An authority is a member for the hours with `valid_from < hour_ending <= valid_to`. Changes fall on
its own midnight, except the swap of April 2026: all four parties change at 06:00 UTC, the one
instant at which their reports neither overlap nor leave a hole.
"""

from collections.abc import Mapping
from datetime import date
from functools import cache
from pathlib import Path

import polars as pl

from hts_pipeline.days import end_of, start_of
from hts_pipeline.grid.regions import FIRST_DAY, REGIONS

STAMP = pl.Datetime("us", "UTC")
_OPEN_ENDED = end_of(date(9000, 1, 1))


@cache
def reference() -> pl.DataFrame:
    """Every code EIA has used, one row each.

    `time_zone` is the customers' clock, which calendars follow; `reporting_time_zone` is the one
    that EIA's files use. `has_demand` is false for generation-only authorities. `valid_to` is null
    for a current member.
    """
    table = pl.read_csv(Path(__file__).with_name("authorities.csv"))
    return table.with_columns(
        pl.col("valid_from", "valid_to").str.to_datetime("%Y-%m-%dT%H:%MZ").cast(STAMP)
    ).with_columns(pl.col("valid_from").fill_null(start_of(FIRST_DAY)))


def demand_authorities(placements: Mapping[str, str] | None = None) -> pl.DataFrame:
    """The authorities that belong in the hierarchy, with `placements` (code -> region) applied."""
    placements = placements or {}
    known = reference()
    added = pl.DataFrame(
        [
            {
                "series_id": code,
                "name": code,
                "time_zone": REGIONS[region].time_zone,
                "reporting_time_zone": REGIONS[region].time_zone,
                "valid_from": start_of(FIRST_DAY),
            }
            for code, region in placements.items()
            if code not in known["series_id"]
        ],
        schema=known.schema,
    )
    return (
        pl.concat([known, added])
        .filter(pl.col("has_demand") | pl.col("series_id").is_in(list(placements)))
        .with_columns(
            region=pl.col("series_id").replace_strict(placements, default=pl.col("region"))
        )
        .drop("has_demand")
        .sort("series_id")
    )


def is_member(hour_ending: pl.Expr) -> pl.Expr:
    """Whether a row joined to its authority falls within that authority's dates."""
    valid_to = pl.col("valid_to").fill_null(_OPEN_ENDED)
    return (hour_ending > pl.col("valid_from")) & (hour_ending <= valid_to)

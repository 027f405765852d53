"""The zones of the authorities that report them, which EIA calls sub-regions.

Their codes and names are from EIA's reference tables (public domain). A code that is not listed is
a zone all the same, under its id.
"""

from datetime import date
from functools import cache
from pathlib import Path

import polars as pl

from hts_pipeline.grid.authorities import STAMP

ZONE = "zone"
FIRST_ZONE_DAY = date(2018, 7, 1)
REMAINDER = ".other"
"""Ends the id of what an authority's zones leave over."""
PARENT = pl.col("series_id").str.extract(r"^([^.]*)")
IS_REMAINDER = pl.col("series_id").str.ends_with(REMAINDER)


@cache
def known_zones() -> pl.DataFrame:
    """Each zone's `series_id`, `name` and, if it has retired, `valid_to`."""
    table = pl.read_csv(Path(__file__).with_name("zones.csv"), infer_schema=False)
    return table.select(
        pl.concat_str("parent_id", "code", separator=".").alias("series_id"),
        "name",
        pl.col("valid_to").str.to_datetime("%Y-%m-%dT%H:%MZ").cast(STAMP),
    )


def zone_id(authority: pl.Expr, code: pl.Expr) -> pl.Expr:
    """The id for an authority's and a zone's codes, whatever their letter case.

    A spreadsheet drops the zeros that open a code such as 0001, so they are put back.
    """
    code = pl.when(code.str.contains(r"^\d+$")).then(code.str.zfill(4)).otherwise(code)
    ids = known_zones()["series_id"]
    joined = pl.concat_str(authority, code, separator=".").str.to_uppercase()
    return joined.replace(ids.str.to_uppercase(), ids)

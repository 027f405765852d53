"""The hierarchy's nodes: the nation, its regions and their authorities."""

from collections.abc import Mapping

import polars as pl

from hts_pipeline.days import start_of
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.grid.regions import FIRST_DAY, NATION, NATIONAL_AREA, REGIONS


def hierarchy_nodes(placements: Mapping[str, str] | None = None) -> pl.DataFrame:
    """One row per series, past and present, with parents before their children."""
    totals = pl.DataFrame(
        [
            (NATION, "national", None, *NATIONAL_AREA),
            *((code, "region", NATION, *area) for code, area in REGIONS.items()),
        ],
        schema=["series_id", "level", "parent_id", "name", "time_zone"],
        orient="row",
    ).with_columns(valid_from=start_of(FIRST_DAY))
    authorities = demand_authorities(placements).select(
        "series_id",
        "name",
        "time_zone",
        "valid_from",
        "valid_to",
        level=pl.lit("authority"),
        parent_id="region",
    )
    return pl.concat([totals, authorities], how="diagonal")

"""Weather and users' covariates, as they were knowable when each forecast was issued."""

from collections.abc import Callable, Collection
from datetime import date, datetime
from pathlib import Path

import polars as pl

from hts_pipeline.days import end_of
from hts_pipeline.errors import SourceError
from hts_pipeline.grid.authorities import STAMP
from hts_pipeline.sources.noaa import read_noaa
from hts_pipeline.sources.noaa_runs import NoaaRuns
from hts_pipeline.sources.open_meteo import read_open_meteo
from hts_pipeline.sources.weather_files import read_weather_files

NOAA, OPEN_METEO = "noaa", "open-meteo"
WEATHER_SCHEMA = pl.Schema(
    {
        "origin": STAMP,
        "series_id": pl.String(),
        "hour_ending": STAMP,
        "covariate": pl.String(),
        "value": pl.Float64(),
        "is_foresight": pl.Boolean(),
    }
)


def read_weather(
    source: str | NoaaRuns,
    series_ids: Collection[str],
    days: Collection[date],
    horizon: int,
    cache: Path,
    url: str | None = None,
    origin_of: Callable[[date], datetime] = end_of,
    issue_of: Callable[[date], datetime] | None = None,
) -> pl.DataFrame:
    """Leads -23 to `horizon` from the end of each day. A missing value has no row.

    Args:
        source: "noaa", "open-meteo", or a CSV or Parquet file, or a folder of them. A file's rows
            for regions and the nation come back whether or not `series_ids` names them. Given
            `NoaaRuns`, it reads those at hand and fetches nothing.
        cache: Where downloads are kept.
        url: An address that stands in for NOAA's services, or for Open-Meteo's previous-runs API.
        origin_of: When a day ends.
        issue_of: When its forecast goes out, by default at once. Nothing later is read.
    """
    moments = pl.DataFrame(
        [(origin_of(day), (issue_of or origin_of)(day)) for day in sorted(set(days))],
        {"origin": STAMP, "issue": STAMP},
        orient="row",
    )
    leads = pl.int_range(-23, horizon + 1, eager=True).alias("lead")
    wanted = moments.join(leads.to_frame(), how="cross", maintain_order="left_right").with_columns(
        hour_ending=pl.col("origin") + pl.duration(hours="lead")
    )
    if isinstance(source, str) and source.strip().lower() == NOAA:
        source = NoaaRuns(cache, url)
        source.fetch(moments["issue"])
        if source.faults and not all(map(source.is_settled, moments["issue"])):
            raise SourceError(" ".join(source.faults))
    if isinstance(source, NoaaRuns):
        rows = read_noaa(source, series_ids, moments, horizon)
    elif source.strip().lower() == OPEN_METEO:
        rows = read_open_meteo(series_ids, wanted, cache, url)
    else:
        rows = read_weather_files(Path(source).expanduser(), series_ids, wanted)
    return WEATHER_SCHEMA.to_frame() if rows is None else rows.select(WEATHER_SCHEMA.names())

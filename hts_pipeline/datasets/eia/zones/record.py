"""Which issue of a published forecast the zones' rows belong to."""

from datetime import date

import polars as pl

from hts_pipeline.datasets.eia.tables import TABLES, ZONE_TABLES
from hts_pipeline.days import HOUR, DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.warehouse.table import INPUT_KEY, IS_LIVE, PARTITION_DAY, SETTINGS_KEY

FORECASTS = ZONE_TABLES.published
_OF_ISSUE = (INPUT_KEY, SETTINGS_KEY, IS_LIVE)
_NOTES = ("model", "method", "selection_reason", "interval_basis", "provisional")


def issues(dataset: Dataset, days: DayRange | None) -> pl.DataFrame:
    """A row for each of the `dataset`'s published forecasts from those `days`, oldest first.

    It has the forecast's notes and `horizon`, lists of its `series_id` and their `weather`, and a
    `link` that tells it from another issue. Zones' rows keep that as their settings key.
    """
    rows, lead = (
        dataset.store.scan(TABLES.published, days),
        pl.col("hour_ending") - pl.col("origin"),
    )
    horizons = rows.filter(series_id=dataset.top).group_by(PARTITION_DAY).agg(horizon=pl.len())
    found = (
        rows.filter(lead == HOUR)
        .group_by(PARTITION_DAY)
        .agg(pl.first(*_OF_ISSUE, *_NOTES), "series_id", "weather")
        .join(horizons, on=PARTITION_DAY)
        .sort(PARTITION_DAY)
        .collect()
    )
    return found.with_columns(link=pl.Series(_links(found), dtype=pl.Int64))


def outdated(dataset: Dataset, days: DayRange | None = None) -> set[date]:
    """Those of the `days` whose zones in the `dataset` split a forecast that has been replaced."""
    if not dataset.store.files(FORECASTS, days):
        return set()
    own, above = (
        dataset.store.scan(table, days).group_by(PARTITION_DAY).agg(pl.first(*_OF_ISSUE)).collect()
        for table in (FORECASTS, TABLES.published)
    )
    links = dict(zip(above[PARTITION_DAY], _links(above), strict=True))
    return {day for day, link in own[PARTITION_DAY, SETTINGS_KEY].rows() if links.get(day) != link}


def _links(rows: pl.DataFrame) -> list[int]:
    return [digest(*row, release="") for row in rows.select(_OF_ISSUE).rows()]

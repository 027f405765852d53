"""The one partitions definition, and how a run names a range of it."""

from datetime import date

import dagster as dg

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.forecasting.model import MIN_HISTORY_DAYS
from hts_pipeline.grid.regions import FIRST_DAY

# EIA's first day lacks its first hours, so history starts on the second.
FIRST_FORECASTABLE_DAY = FIRST_DAY + MIN_HISTORY_DAYS * DAY
DAILY = dg.DailyPartitionsDefinition(start_date=FIRST_FORECASTABLE_DAY.isoformat(), timezone="UTC")


def range_tags(days: DayRange) -> dict[str, str]:
    """The documented tags that make one run cover many partitions."""
    return {
        "dagster/asset_partition_range_start": days.first.isoformat(),
        "dagster/asset_partition_range_end": days.last.isoformat(),
    }


def days_of(context: dg.AssetExecutionContext) -> DayRange:
    keys = context.partition_key_range
    return DayRange(date.fromisoformat(keys.start), date.fromisoformat(keys.end))

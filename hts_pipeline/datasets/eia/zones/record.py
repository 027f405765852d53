"""Replaces zone forecasts, and removes them when the forecast that they split is replaced."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.datasets.eia.tables import ZONE_TABLES
from hts_pipeline.datasets.eia.zones.dataset import zone_run
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.rows import ForecastBlock
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths

assert ZONE_TABLES.daily
FORECASTS, DAILY = ZONE_TABLES.published, ZONE_TABLES.daily


@dataclass(frozen=True)
class ZoneForecastRemover:
    """A `PathConsumer` that removes a forecast's zones just before the forecast is replaced.

    So no reader sees zones that do not add up.
    """

    run: Run

    def take(self, block: ForecastBlock, paths: Paths) -> None:
        return None

    def commit(self, days: Sequence[date], taken: Sequence[None]) -> None:
        replace_forecasts(self.run, FORECASTS.schema.to_frame(), [], days)


def replace_forecasts(
    run: Run, hourly: pl.DataFrame, daily: Sequence[pl.DataFrame], days: Collection[date]
) -> None:
    """Make the `hourly` and `daily` rows the whole of those `days`, in the `run`'s home.

    What the schedule issued is copied first.
    """
    zones, store = zone_run(run), run.store
    if hourly.is_empty():
        days = (store.keys(DAILY).keys() | store.keys(FORECASTS).keys()) & set(days)
    if not days:
        return
    # The hourly table goes last: a day has zones once they are there.
    for table, rows in (DAILY, pl.concat([DAILY.schema.to_frame(), *daily])), (FORECASTS, hourly):
        record.keep_superseded(zones, table, record.rows_on_record(zones, table, days))
        store.replace_days(table, rows, days)

"""Zones' forecasts stand for as long as the forecast that they split, and are a record like it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.datasets.eia.tables import ZONE_TABLES
from hts_pipeline.datasets.eia.zones.level import of_zones
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.rows import Block
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths

assert ZONE_TABLES.daily
FORECASTS, DAILY = ZONE_TABLES.published, ZONE_TABLES.daily


@dataclass(frozen=True)
class Withdrawal:
    """A follower of publishing. A forecast loses its zones just before it is replaced, so that no
    reader sees zones that do not add up."""

    run: Run

    def take(self, block: Block, paths: Paths) -> None:
        return None

    def commit(self, days: Sequence[date], taken: Sequence[None]) -> None:
        replace_forecasts(self.run, FORECASTS.schema.to_frame(), [], days)


def replace_forecasts(
    run: Run, hourly: pl.DataFrame, daily: Sequence[pl.DataFrame], days: Collection[date]
) -> None:
    """Make the `hourly` and `daily` rows the whole of those `days`, in the `run`'s home.

    What the schedule issued is copied first.
    """
    zones, store = of_zones(run), run.store
    if hourly.is_empty():
        days = (store.keys(DAILY).keys() | store.keys(FORECASTS).keys()) & set(days)
    if not days:
        return
    # The hourly table goes last: a day has zones once they are there.
    for table, rows in (DAILY, pl.concat([DAILY.schema.to_frame(), *daily])), (FORECASTS, hourly):
        record.set_aside(zones, table, record.rows_on_record(zones, table, days))
        store.replace_days(table, rows, days)

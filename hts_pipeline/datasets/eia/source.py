"""A source of demand as one home sees it: a new day must cover what the home already holds."""

import logging
from bisect import bisect
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import cast

import polars as pl

from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import DamageError
from hts_pipeline.sources.complete_days import day_of_row, days_lacking
from hts_pipeline.sources.registry import Source
from hts_pipeline.warehouse.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HomeSource:
    """Wraps a source, and drops new days that lack much of the load that the home holds.

    The source alone cannot tell: to it, a file with only a few authorities looks complete.
    """

    source: Source
    store: Store
    origin_hour: int
    _named: set[date] = field(default_factory=set, init=False)

    @property
    def address(self) -> str:
        return self.source.address

    def read(self, days: Collection[date]) -> pl.DataFrame:
        rows = self.source.read(days)
        if rows.is_empty() or not (expected := self._expected(days)):
            return rows
        lacking = days_lacking(rows, pl.concat(expected), self.origin_hour)
        if lacking - self._named:
            logger.warning(
                "The source lacks authorities with over a tenth of this home's load on %s, so "
                "that is not yet a day.",
                max(lacking),
            )
            self._named.update(lacking)
        return rows.filter(~day_of_row(self.origin_hour).is_in(list(lacking)))

    def operator_forecasts(self, after: datetime, until: datetime) -> pl.DataFrame:
        """A source need not offer them."""
        if read := getattr(self.source, "operator_forecasts", None):
            return cast(pl.DataFrame, read(after, until))
        return TABLES.raw.schema.to_frame().select(*TABLES.raw.key, "operator_forecast_mw")

    def zones(
        self, days: Collection[date], recent: DayRange | None
    ) -> tuple[pl.DataFrame, list[str]]:
        """As `ZoneSource.read`. A source need not offer them."""
        if zones := getattr(self.source, "zones", None):
            return cast(tuple[pl.DataFrame, list[str]], zones.read(days, recent))
        return pl.DataFrame(), []

    def newest_day(self) -> date:
        newest = self.source.newest_day()
        held = self.store.newest_day(TABLES.raw, newest)
        if held is None or held == newest or not self.read([newest]).is_empty():
            return newest
        whole = self.read(list(DayRange(held + DAY, newest)))
        return whole.select(day_of_row(self.origin_hour).max()).item() or held

    def _expected(self, days: Collection[date]) -> list[pl.DataFrame]:
        """For each new day, the authorities of the last day before it that the home holds."""
        try:
            held = sorted(self.store.keys(TABLES.raw))
        except DamageError:
            return []  # `hts repair` reads the source to mend this very table.
        new: dict[date, list[date]] = {}
        for day in set(days) - set(held):
            if place := bisect(held, day):
                new.setdefault(held[place - 1], []).append(day)
        return [
            self.store.scan(TABLES.raw, DayRange(last, last))
            .select(pl.col("series_id").unique())
            .collect()
            .join(pl.DataFrame({"day": later}), how="cross")
            for last, later in new.items()
        ]

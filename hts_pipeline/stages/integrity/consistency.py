"""Where a home's tables disagree with each other, or with its settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.days import HOUR, DayRange, describe
from hts_pipeline.grid.regions import NATION
from hts_pipeline.home import Home
from hts_pipeline.settings import Settings
from hts_pipeline.stages.choices import settings_key
from hts_pipeline.stages.integrity.journal import entries
from hts_pipeline.stages.keys import changed
from hts_pipeline.warehouse import tables as t
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, SETTINGS_KEY, Table

# Any 49 hours hold a whole local day, even one of 25 hours.
_HOLDS_A_LOCAL_DAY = 49 * HOUR
_BACKFILL = "backfill those days, with --reissue if the schedule issued them"


@dataclass(frozen=True)
class Disagreement:
    """Days with something amiss, and what puts it right."""

    problem: str
    days: frozenset[date]
    remedy: str

    def __str__(self) -> str:
        return f"{self.problem}: {describe(self.days)} ({self.remedy})"


def out_of_step(home: Home) -> list[Disagreement]:
    """The days whose downstream rows are missing or out of date. It takes no lock."""
    unfinished = [
        Disagreement(
            "a run is under way or was interrupted",
            frozenset(entry.forecast_days or entry.days),
            "the next run completes its rows",
        )
        for entry in entries(home).values()
    ]
    explained = {day for found in unfinished for day in found.days}
    return unfinished + [
        Disagreement(problem, frozenset(days - explained), _BACKFILL)
        for problem, days in _mismatches(Store(home.tables))
        if days - explained
    ]


def under_other_settings(home: Home, settings: Settings) -> Disagreement | None:
    """The published forecasts that these settings would not have given."""
    published = _issues(Store(home.tables), t.PUBLISHED_FORECASTS)
    others = _days(published.filter(pl.col(SETTINGS_KEY) != settings_key(settings, None)))
    return (
        Disagreement("made under other settings", frozenset(others), _BACKFILL) if others else None
    )


def _mismatches(store: Store) -> Iterator[tuple[str, set[date]]]:
    cleaned, added_up = store.keys(t.DEMAND_CLEAN), store.keys(t.HIERARCHY_DEMAND)
    yield "hierarchy_demand differs from demand_clean", set(changed(cleaned, added_up))

    base, reconciled, published = (_issues(store, table) for table in t.FORECAST_TABLES[:3])
    unfounded = reconciled.join(base, on=[PARTITION_DAY, "model"], how="anti")
    yield "reconciled_forecasts has a model that base_forecasts lacks", _days(unfounded)
    unfounded = published.join(reconciled, on=[PARTITION_DAY, "model", "method"], how="anti")
    yield "the published forecast is not in reconciled_forecasts", _days(unfounded)
    yield "published_daily differs from published_forecasts", half_published(store)


def half_published(store: Store, days: DayRange | None = None) -> set[date]:
    """The days whose hourly and daily rows are not of one forecast."""
    hourly, daily = _issues(store, t.PUBLISHED_FORECASTS, days), store.keys(t.PUBLISHED_DAILY, days)
    keys = dict(hourly.select(PARTITION_DAY, INPUT_KEY).iter_rows())
    lacking = _days(hourly.filter(pl.col("horizon") >= _HOLDS_A_LOCAL_DAY)) - daily.keys()
    return lacking | set(changed(daily, keys))


def _issues(store: Store, table: Table, days: DayRange | None = None) -> pl.DataFrame:
    """One row for each day and variant. Every forecast covers the nation."""
    lead = pl.col("hour_ending") - pl.col("origin")
    return (
        store.scan(table, days)
        .filter(pl.col("series_id") == NATION)
        .group_by(PARTITION_DAY, "model", *({"method"} & table.schema.keys()))
        .agg(pl.col(INPUT_KEY, SETTINGS_KEY).max(), horizon=lead.max())
        .collect()
    )


def _days(rows: pl.DataFrame) -> set[date]:
    return set(rows[PARTITION_DAY])

"""Where a home's tables disagree with each other, or with its settings."""

from collections.abc import Iterator
from datetime import date

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.journal import entries
from hts_pipeline.pipeline.keys import changed_days
from hts_pipeline.pipeline.notes import TablesBehind
from hts_pipeline.pipeline.record import published_by_day, stored_variants

# Any 49 hours hold a whole local day, even one of 25 hours.
_HOURS_WITH_A_LOCAL_DAY = 49
_BACKFILL = "backfill those days, with --reissue if the schedule issued them"


def out_of_step(dataset: Dataset) -> Iterator[tuple[str, set[date], str]]:
    """Each problem with downstream rows, its days, and its remedy. It takes no lock."""
    explained: set[date] = set()
    for entry in entries(dataset.store).values():
        days = set(dataset.partitions.days(entry.forecast_days or entry.days))
        explained |= days
        yield "a run is under way or was interrupted", days, "the next run completes its rows"
    for table, (upstream, days) in TablesBehind.of(dataset.home).tables.items():
        explained |= days
        yield f"{table} is behind {upstream}", days, "materialize it, or backfill those days"
    for problem, days in _mismatches(dataset):
        if days - explained:
            yield problem, days - explained, _BACKFILL


def under_other_settings(dataset: Dataset) -> Iterator[tuple[str, set[date], str]]:
    """The published forecasts that these settings would not have given."""
    settings = dataset.settings_key(None)
    if days := {
        day for day, held in published_by_day(dataset).items() if held.settings != settings
    }:
        yield "made under other settings", days, _BACKFILL


def _mismatches(dataset: Dataset) -> Iterator[tuple[str, set[date]]]:
    tables, keys = dataset.tables, dataset.store.keys
    differing = set(changed_days(keys(tables.clean), keys(tables.history)))
    yield f"{tables.history.name} differs from {tables.clean.name}", differing

    base, reconciled, published = (
        {
            (day, variant)
            for variant, days in stored_variants(dataset, table, None).items()
            for day in days
        }
        for table in (tables.base, tables.reconciled, tables.published)
    )
    unfounded = {day for day, variant in reconciled if (day, variant[:1]) not in base}
    yield "reconciled_forecasts has a model that base_forecasts lacks", unfounded
    unfounded = {day for day, _ in published - reconciled}
    yield "the published forecast is not in reconciled_forecasts", unfounded
    yield "published_daily differs from published_forecasts", half_published_days(dataset)


def half_published_days(dataset: Dataset, days: DayRange | None = None) -> set[date]:
    """The days whose hourly and daily rows are not of one forecast."""
    if not dataset.tables.daily:
        return set()
    hourly, daily = published_by_day(dataset, days), dataset.store.keys(dataset.tables.daily, days)
    long = {day for day, held in hourly.items() if held.horizon >= _HOURS_WITH_A_LOCAL_DAY}
    return (long - daily.keys()) | set(
        changed_days(daily, {d: held.key for d, held in hourly.items()})
    )

"""Forecasts are a record: which ones a run may issue, and what it must keep.

A requested day is made to match the settings, unless the schedule issued it. Any other day only
gains the models, methods and leads that it lacks. The exception is warm-up that nobody asked for or
has scored: it is made again when the settings change.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.forecasting.model import MAX_LEAD_DAYS
from hts_pipeline.stages.keys import DayKeys
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.layout import LEAD, Variant, variant_columns
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import INPUT_KEY, IS_LIVE, PARTITION_DAY, SETTINGS_KEY, Table
from hts_pipeline.warehouse.tables import (
    FORECAST_METRICS,
    PUBLISHED_DAILY,
    PUBLISHED_FORECASTS,
    SUPERSEDED,
)


@dataclass(frozen=True)
class Held:
    key: int
    settings: int
    horizon: int


@dataclass(frozen=True)
class Plan:
    """For each day that changes: the variants to compute with their keys, and those to keep."""

    due: dict[date, dict[Variant, int]]
    kept: dict[date, list[Variant]]
    kept_from_other_settings: set[date]


def live_days(store: Store, days: DayRange | None = None) -> set[date]:
    """The days whose forecast the schedule published."""
    rows = store.scan(PUBLISHED_FORECASTS, days).filter(IS_LIVE)
    return set(rows.select(PARTITION_DAY).unique().collect().to_series())


def replaceable_days(run: Run, days: Collection[date]) -> set[date]:
    if not days:
        return set()
    protected = live_days(run.store, DayRange.spanning(days))
    return {day for day in days if day not in protected or (run.reissue and day in run.days)}


def mere_warm_up(run: Run, days: DayRange) -> set[date]:
    """The days whose forecasts are not on record: no score outside this run rests on them."""
    scored = run.store.keys(FORECAST_METRICS).keys() - set(run.days)
    on_record = {day - lead * DAY for day in scored for lead in range(MAX_LEAD_DAYS + 1)}
    return set(days) - on_record - live_days(run.store, days)


def settings_key(run: Run, table: Table, variant: Variant) -> int:
    is_published = table is PUBLISHED_FORECASTS or table is PUBLISHED_DAILY
    return run.settings_key(None if is_published else variant[0])


def held_variants(run: Run, table: Table, days: DayRange) -> dict[Variant, dict[date, Held]]:
    names = variant_columns(table)
    rows = (
        run.store.scan(table, days)
        .filter(pl.col("series_id") == run.series[0].id)
        .group_by(PARTITION_DAY, *names)
        .agg(pl.col(INPUT_KEY, SETTINGS_KEY).max(), LEAD.max())
    )
    held: dict[Variant, dict[date, Held]] = defaultdict(dict)
    for day, *variant, key, settings, horizon in rows.collect().iter_rows():
        held[tuple(variant)][day] = Held(key, settings, horizon)
    return held


def variant_keys(run: Run, table: Table, days: DayRange) -> dict[Variant, DayKeys]:
    return {
        variant: DayKeys({day: held.key for day, held in by_day.items()})
        for variant, by_day in held_variants(run, table, days).items()
    }


def plan(
    run: Run,
    table: Table,
    days: Sequence[date],
    requested: Collection[date],
    variants: Sequence[Variant],
    key_of: Callable[[date, Variant], int],
) -> Plan:
    held = held_variants(run, table, DayRange.spanning(days))
    replaceable = replaceable_days(run, requested)
    warm_up = mere_warm_up(run, DayRange.spanning(days))
    settings = {variant: settings_key(run, table, variant) for variant in variants}
    result = Plan({}, {}, set())
    for day in days:
        present = {variant: by_day[day] for variant, by_day in held.items() if day in by_day}
        if day in replaceable:
            kept = [v for v in variants if v in present and present[v].key == key_of(day, v)]
            complete = kept
        else:
            others = [v for v in variants if v in present and present[v].settings != settings[v]]
            if others and day not in warm_up:
                result.kept_from_other_settings.add(day)
            kept = [v for v in present if v not in others or day not in warm_up]
            complete = [v for v in kept if present[v].horizon >= run.settings.horizon]
        due = {variant: key_of(day, variant) for variant in variants if variant not in complete}
        if due or len(kept) < len(present):
            result.due[day], result.kept[day] = due, kept
    return result


def commit(run: Run, table: Table, rows: pl.DataFrame, kept: dict[date, list[Variant]]) -> None:
    """Make the days in `kept` hold those variants as they are, and the `rows` that are new."""
    days = sorted(kept)
    names = [PARTITION_DAY, *variant_columns(table)]
    keeping = pl.DataFrame(
        [(day, *variant) for day, variants in kept.items() for variant in variants],
        schema={name: table.schema[name] for name in names},
        orient="row",
    )
    if run.reissue:
        # A row that comes out the same is from this reissue's own interrupted attempt.
        originals = rows_on_record(run, table, days).join(keeping, on=names, how="anti")
        same = [*names, INPUT_KEY]
        set_aside(run, table, originals.join(rows.select(same).unique(), on=same, how="anti"))
    if not keeping.is_empty():
        old = _rows_of(run, table, days).join(keeping, on=names, how="semi")
        rows = old.vstack(rows.select(old.columns).join(old, on=table.key, how="anti"))
    run.store.replace_days(table, rows, days)


def rows_on_record(run: Run, table: Table, days: Collection[date]) -> pl.DataFrame:
    """The table's rows for those of the days that the schedule published."""
    return _rows_of(run, table, live_days(run.store, DayRange.spanning(days)) & set(days))


def set_aside(run: Run, table: Table, originals: pl.DataFrame) -> None:
    """Copy rows to the table's twin before they are replaced. The first copy of a row stands."""
    twin = SUPERSEDED[table.name]
    if days := set(originals[PARTITION_DAY].unique()):
        rows = _rows_of(run, twin, days).vstack(originals)
        run.store.replace_days(twin, rows.unique(twin.key, keep="first"), days)
        run.store.tidy(twin)


def _rows_of(run: Run, table: Table, days: Collection[date]) -> pl.DataFrame:
    if not days:
        return pl.DataFrame(schema=table.schema)
    rows = run.store.scan(table, DayRange.spanning(days))
    return rows.filter(pl.col(PARTITION_DAY).is_in(list(days))).collect()

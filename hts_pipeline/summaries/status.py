"""What a home holds, how fresh it is, and which series are in trouble."""

from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from hts_pipeline.days import HOUR, DayRange, describe, end_of
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import (
    BASE_FORECASTS,
    DEMAND_CLEAN,
    DEMAND_RAW,
    FORECAST_METRICS,
    PUBLISHED_FORECASTS,
)

# Each origin is 16 hours old when the schedule replaces the one before; a few more are grace.
STALE_HOURS = 48
_TROUBLE_DAYS = 7
_TROUBLE_SHARE = 0.1


def status_lines(store: Store) -> Iterator[tuple[str, str]]:
    held = {
        table.name: store.keys(table).keys()
        for table in (DEMAND_RAW, DEMAND_CLEAN, PUBLISHED_FORECASTS, FORECAST_METRICS)
    }
    for name, days in held.items():
        if not days:
            yield name, "empty"
            continue
        span = DayRange.spanning(days)
        gaps = describe(set(span) - days)
        yield name, f"{len(days):,} days, {span}; {f'gaps: {gaps}' if gaps else 'no gaps'}"
    if published := held[PUBLISHED_FORECASTS.name]:
        origin = end_of(max(published))
        age = (datetime.now(UTC) - origin) // HOUR
        verdict = "stale" if age > STALE_HOURS else "fresh"
        yield (
            "freshness",
            f"{verdict}: the newest origin, {origin:%Y-%m-%d %H:%M} UTC, is {age:,} h old",
        )
    if cleaned := held[DEMAND_CLEAN.name]:
        week = DayRange(max(cleaned), max(cleaned)).with_lookback(_TROUBLE_DAYS - 1)
        yield "series in trouble", "; ".join(_troubles(store, week)) or f"none in {week}"


def _troubles(store: Store, days: DayRange) -> Iterator[str]:
    imputed = (
        store.scan(DEMAND_CLEAN, days)
        .group_by("series_id")
        .agg(share=pl.col("is_imputed").mean(), why=pl.col("reason").drop_nulls().mode().min())
        .filter(pl.col("share") > _TROUBLE_SHARE)
        .sort("share", "series_id", descending=[True, False])
    )
    for series, share, why in imputed.collect().iter_rows():
        yield f"{series} {share:.0%} imputed (mostly {why})"
    failed = store.scan(BASE_FORECASTS, days).drop_nulls("fallback")
    by_model = failed.group_by("model").agg(pl.col("series_id").unique().sort()).sort("model")
    for model, series_ids in by_model.collect().iter_rows():
        yield f"{model} fell back to the naive forecast for {', '.join(series_ids)}"

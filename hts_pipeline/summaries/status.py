"""What a home holds, how fresh it is, and what is amiss."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from hts_pipeline.days import DayRange, describe
from hts_pipeline.home import Home
from hts_pipeline.settings import Settings
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.stages.integrity.consistency import out_of_step, under_other_settings
from hts_pipeline.stages.unattended.freshness import Freshness
from hts_pipeline.stages.unattended.notes import Alerts, LastRun
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import (
    BASE_FORECASTS,
    DEMAND_CLEAN,
    DEMAND_RAW,
    FORECAST_METRICS,
    PUBLISHED_FORECASTS,
)

_TROUBLE_DAYS = 7
_TROUBLE_SHARE = 0.1


def status_lines(home: Home, settings: Settings, store: Store) -> Iterator[tuple[str, str]]:
    source = without_passwords(settings.source)
    yield "home", str(home.folder)
    yield "source", f"{source} (simulated)" if settings.simulated else source
    yield from _holdings(store)
    yield "tables", "; ".join([*_lags(store), *map(str, out_of_step(home))]) or "in step"
    if others := under_other_settings(home, settings):
        yield "settings", str(others)
    for alert in (Alerts.read(home) or Alerts()).open.values():
        yield "open alert" if alert.is_announced else "open alert, not posted", alert.text
    if run := LastRun.read(home):
        yield "last run", f"{run.status} at {run.at:%Y-%m-%d %H:%M} UTC, {run.job} {run.run_id[:8]}"
    else:
        yield "last run", "none noted"


def _holdings(store: Store) -> Iterator[tuple[str, str]]:
    for table in (DEMAND_RAW, DEMAND_CLEAN, PUBLISHED_FORECASTS, FORECAST_METRICS):
        if not (days := store.keys(table).keys()):
            yield table.name, "empty"
            continue
        span = DayRange.spanning(days)
        gaps = describe(set(span) - days)
        yield table.name, f"{len(days):,} days, {span}; {f'gaps: {gaps}' if gaps else 'no gaps'}"
    if published := store.keys(PUBLISHED_FORECASTS):
        yield "freshness", str(Freshness(max(published)))
    if cleaned := store.keys(DEMAND_CLEAN):
        week = DayRange(max(cleaned), max(cleaned)).with_lookback(_TROUBLE_DAYS - 1)
        yield "series in trouble", "; ".join(troubles(store, week)) or f"none in {week}"


def _lags(store: Store) -> Iterator[str]:
    """The tables that end before the one that feeds them, as after a run of a few assets."""
    chain = (DEMAND_RAW, DEMAND_CLEAN, BASE_FORECASTS, PUBLISHED_FORECASTS, FORECAST_METRICS)
    ends = [(table.name, max(store.keys(table), default=None)) for table in chain]
    for (upstream, ahead), (name, end) in pairwise(ends):
        if ahead and end and end < ahead:
            yield f"{name} ends on {end}, behind {upstream} on {ahead}"


def troubles(store: Store, days: DayRange) -> Iterator[str]:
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

"""What a home holds, how fresh it is, and what is amiss."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import pairwise

import polars as pl

from hts_pipeline.datasets.eia.zones.checks import zone_status
from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.consistency import out_of_step, under_other_settings
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.freshness import Freshness
from hts_pipeline.pipeline.notes import Alerts, LastRun
from hts_pipeline.pipeline.record import provisional_days
from hts_pipeline.sources.redaction import without_passwords

_TROUBLE_PARTITIONS = 7
_TROUBLE_SHARE = 0.1
_MOST_NAMED = 12


def status_lines(dataset: Dataset) -> Iterator[tuple[str, str]]:
    home, source = dataset.home, without_passwords(dataset.settings.source)

    def described(problems: Iterable[tuple[str, set[date], str]]) -> list[str]:
        describe = dataset.partitions.describe
        return [f"{problem}: {describe(days)} ({remedy})" for problem, days, remedy in problems]

    yield "home", str(home.folder)
    if dataset.settings.tables_url:
        yield "bucket", dataset.settings.tables_url
    yield "source", f"{source} (simulated)" if dataset.settings.simulated else source
    yield from _holdings(dataset)
    if dataset.tables.lower:
        yield "zones", "; ".join(zone_status(dataset))
    yield "tables", "; ".join([*_lags(dataset), *described(out_of_step(dataset))]) or "in step"
    for others in described(under_other_settings(dataset)):
        yield "settings", others
    for alert in (Alerts.read(home) or Alerts()).open.values():
        yield "open alert" if alert.is_announced else "open alert, not posted", alert.text
    if run := LastRun.read(home):
        yield "last run", f"{run.status} at {run.at:%Y-%m-%d %H:%M} UTC, {run.job} {run.run_id[:8]}"
    else:
        yield "last run", "none noted"


def _holdings(dataset: Dataset) -> Iterator[tuple[str, str]]:
    store, tables, partitions = dataset.store, dataset.tables, dataset.partitions
    for table in (tables.raw, tables.clean, tables.published, tables.metrics):
        if not (days := store.keys(table).keys()):
            yield table.name, "empty"
            continue
        span = DayRange.spanning(days)
        gaps = partitions.describe(set(partitions.days(span)) - days)
        held = f"{len(days):,} {partitions.noun}{'s' * (len(days) > 1)}, {span}"
        yield table.name, f"{held}; {f'gaps: {gaps}' if gaps else 'no gaps'}"
    if published := store.keys(tables.published):
        yield "freshness", str(Freshness(dataset, max(published)))
    if doubted := provisional_days(dataset):
        yield "provisional", f"{partitions.describe(doubted)} ({doubted[max(doubted)]})"
    if cleaned := store.keys(tables.clean):
        recent = partitions.back(max(cleaned), _TROUBLE_PARTITIONS - 1)
        yield (
            "series in trouble",
            "; ".join(series_problems(dataset, recent)) or f"none in {recent}",
        )


def _lags(dataset: Dataset) -> Iterator[str]:
    """The tables that end before the one that feeds them, as after a run of a few assets."""
    tables = dataset.tables
    chain = (tables.raw, tables.clean, tables.base, tables.published, tables.metrics)
    ends = [(table.name, max(dataset.store.keys(table), default=None)) for table in chain]
    for (upstream, ahead), (name, end) in pairwise(ends):
        if ahead and end and end < ahead:
            yield f"{name} ends on {end}, behind {upstream} on {ahead}"


def series_problems(dataset: Dataset, days: DayRange) -> Iterator[str]:
    imputed = (
        dataset.store.scan(dataset.tables.clean, days)
        .group_by("series_id")
        .agg(
            share=pl.col("is_imputed").mean(),
            why=pl.col("reason").filter("is_imputed").mode().min(),
        )
        .filter(pl.col("share") > _TROUBLE_SHARE)
        .sort("share", "series_id", descending=[True, False])
        .collect()
    )
    for series, share, why in imputed.head(_MOST_NAMED).iter_rows():
        yield f"{series} {share:.0%} imputed (mostly {why})"
    if imputed.height > _MOST_NAMED:
        yield f"{imputed.height - _MOST_NAMED:,} more series over {_TROUBLE_SHARE:.0%} imputed"
    failed = dataset.store.scan(dataset.tables.base, days).drop_nulls("fallback")
    by_model = failed.group_by("model").agg(pl.col("series_id").unique().sort()).sort("model")
    for model, ids in by_model.collect().iter_rows():
        more = f" and {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else ""
        yield f"{model} fell back to the naive forecast for {', '.join(ids[:_MOST_NAMED])}{more}"

"""Data quality checks on what a run stored. Each lists its bad days.

Schemas are validated earlier, before each commit, in `warehouse/validation.py`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline import drift
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.freshness import Freshness
from hts_pipeline.pipeline.record import live_days, provisional_days
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import PARTITION_DAY, Table

MOST_IMPUTED_SHARE = 0.05
MOST_RELATIVE_GAP = 1e-9
FRESHNESS = "freshness"


class Finding:
    """`summary` says what was measured. The check passes when there is no bad day."""

    def __init__(self, summary: str, bad_days: Iterable[date] = ()) -> None:
        self.summary, self.bad_days = summary, frozenset(bad_days)


@dataclass(frozen=True)
class Check:
    """A blocking check fails only through a bug, and stops the run. The others warn about data."""

    table: Table
    name: str
    description: str
    inspect: Callable[[Run], Finding]
    is_blocking: bool = False


def checks_of(dataset: Dataset) -> list[Check]:
    tables, noun, label = dataset.tables, dataset.partitions.noun, dataset.tables.names.label
    imputed = f"At most {MOST_IMPUTED_SHARE:.0%} of each {noun}'s total is imputed."
    drifting = f"Recent relative MAE is at most {drift.MOST_RATIO} times its usual level."
    fresh = f"Once the schedule has run, under two {noun}s have ended since the newest."
    coherent = f"Each total is the sum of its parts, to {MOST_RELATIVE_GAP:.0e}."
    return [
        *dataset.extra_checks(),
        Check(tables.history, "share_imputed", imputed, _share_imputed),
        Check(tables.base, "no_fallbacks", "No model failed or went astray.", _fallbacks),
        Check(tables.published, label, f"No forecast lacked the {label} asked for.", _covariates),
        Check(tables.published, "not_provisional", "No forecast is provisional.", _provisional),
        Check(tables.metrics, "accuracy_drift", drifting, _accuracy_drift),
        *(
            Check(table, FRESHNESS, fresh, partial(_freshness, table))
            for table in (tables.raw, tables.published)
        ),
        *(
            Check(table, "coherence", coherent, partial(_coherence, table), is_blocking=True)
            for table in (tables.history, tables.reconciled, tables.published)
        ),
    ]


def freshness_of(dataset: Dataset, table: Table) -> Finding:
    freshness = Freshness(dataset, dataset.store.newest_day(table) or dataset.partitions.first_day)
    return Finding(f"{table.name} is {freshness}.", freshness.overdue)


def _freshness(table: Table, run: Run) -> Finding:
    if run.live or live_days(run.dataset):
        return freshness_of(run.dataset, table)
    return Finding("A home of backfills alone is not judged on its age.")


def _share_imputed(run: Run) -> Finding:
    shares = (
        run.store.scan(run.tables.history, run.days)
        .filter(series_id=run.dataset.top)
        .group_by(PARTITION_DAY)
        .agg(share=pl.col("imputed_share").mean())
        .collect()
    )
    worst = shares.select(pl.max("share")).item() or 0
    return Finding(
        f"On the worst {run.partitions.noun}, {worst:.1%} of the total was imputed.",
        shares.filter(pl.col("share") > MOST_IMPUTED_SHARE)[PARTITION_DAY],
    )


def _coherence(table: Table, run: Run) -> Finding:
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.pipeline.arrays import read_forecasts, read_panel

    hierarchy, partitions, worst = run.hierarchy, run.partitions, dict[date, float]()
    days = set(partitions.days(run.days))
    if table is not run.tables.history:
        # A live forecast that was kept has the membership of its own time.
        issued = run.store.scan(table, run.days).filter(pl.col("issued_at") >= run.issued_at)
        days -= live_days(run.dataset, run.days) - set(
            issued.select(PARTITION_DAY).unique().collect().to_series()
        )
    for batch in partitions.batches(days, months=1):
        read = DayRange.spanning(batch)
        if table is run.tables.history:
            arrays = [read_panel(run, read).values.reshape(hierarchy.n_nodes, -1, partitions.steps)]
        else:
            arrays = [
                x.values for x in read_forecasts(run, table, read, run.settings.horizon).values()
            ]
        for values in map(np.nan_to_num, arrays):
            sizes = hierarchy.aggregate(abs(values[hierarchy.n_uppers :]))[: hierarchy.n_uppers]
            gaps = abs(hierarchy.gaps(values)) / np.maximum(sizes, np.finfo(np.float32).tiny)
            for day, gap in zip(
                partitions.days(read), gaps.max(axis=(0, 2), initial=0), strict=True
            ):
                worst[day] = max(worst.get(day, 0), gap if day in days else 0)
    return Finding(
        f"The largest relative gap is {max(worst.values(), default=0):.1e}.",
        (day for day, gap in worst.items() if gap > MOST_RELATIVE_GAP),
    )


def _fallbacks(run: Run) -> Finding:
    rows = run.store.scan(run.tables.base, run.days).drop_nulls("fallback")
    failed = rows.select(PARTITION_DAY, "series_id", "model").unique().collect()
    summary = f"The naive forecast stands in for {failed.height} forecasts of a series."
    return Finding(summary, failed[PARTITION_DAY])


def _covariates(run: Run) -> Finding:
    label = run.tables.names.label
    rows = run.store.scan(run.tables.published, run.days).filter(pl.col(label) == "missing")
    missing = rows.select(PARTITION_DAY, "series_id").unique().collect()
    summary = f"{missing.height} forecasts of a series went out without the {label} asked for."
    return Finding(summary, missing[PARTITION_DAY])


def _provisional(run: Run) -> Finding:
    if not (reasons := provisional_days(run.dataset, run.days)):
        return Finding("Every forecast is final.")
    return Finding(provisional_warning(*max(reasons.items())), reasons)


def provisional_warning(day: date, reason: str) -> str:
    return (
        f"The forecast from {day} is provisional: {reason}. It will be replaced when the source "
        "is corrected."
    )


def _accuracy_drift(run: Run) -> Finding:
    spells = drift.recent_against_usual(run.dataset, run.days)
    if spells.is_empty():
        return Finding("There are too few scores yet to tell what is usual.")
    worst = spells.sort("ratio").row(-1, named=True)
    return Finding(
        f"In the {drift.RECENT} {run.partitions.noun}s to {worst['day']}, relative MAE was "
        f"{worst['recent']:.2f}, {worst['ratio']:.2f} times the usual {worst['usual']:.2f}.",
        spells.filter(pl.col("ratio") > drift.MOST_RATIO)["day"],
    )

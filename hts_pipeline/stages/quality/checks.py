"""Checks on what a run stored. They report and list the bad days; validation came before."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.grid.authorities import reference
from hts_pipeline.grid.regions import NATION
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.quality import drift
from hts_pipeline.stages.unattended.freshness import STALE_HOURS, Freshness
from hts_pipeline.warehouse import tables as t
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import PARTITION_DAY, Table

if TYPE_CHECKING:
    from hts_pipeline.stages.run import Run

MOST_IMPUTED_SHARE = 0.05
MOST_RELATIVE_GAP = 1e-9
FRESHNESS = "freshness"


@dataclass(frozen=True)
class Finding:
    """`summary` says what was measured. The check passes when there is no bad day."""

    summary: str
    bad_days: frozenset[date]


@dataclass(frozen=True)
class Check:
    """A check that `is_fault` fails only through a defect; the others warn about the data."""

    table: Table
    name: str
    description: str
    inspect: Callable[["Run"], Finding]
    is_fault: bool = False


def _finding(summary: str, bad_days: Iterable[date]) -> Finding:
    return Finding(summary, frozenset(bad_days))


def _known_codes(run: "Run") -> Finding:
    known = [*reference()["series_id"], *run.settings.placements]
    rows = run.store.scan(t.DEMAND_RAW, run.days).filter(~pl.col("series_id").is_in(known))
    unknown = rows.select("series_id", PARTITION_DAY).unique().collect()
    if unknown.is_empty():
        return _finding("Every code is known.", [])
    codes = ", ".join(unknown["series_id"].unique().sort())
    return _finding(
        f"Unknown codes are kept in demand_raw but left out of the totals: {codes}. Give each a "
        f"region under `placements` in {run.home.settings_file}.",
        unknown[PARTITION_DAY],
    )


def _completeness(run: "Run") -> Finding:
    """A series may only start once, and only stop when it retires."""
    hours = (
        run.store.scan(t.HIERARCHY_DEMAND, run.days.with_lookback(1))
        .group_by("series_id", PARTITION_DAY)
        .agg(hours=pl.len())
        .collect()
    )
    valid_to = pl.col("valid_to")
    short = (
        hours.group_by("series_id")
        .agg(joined=pl.col(PARTITION_DAY).min())
        .join(run.nodes, on="series_id")
        .join(pl.DataFrame({PARTITION_DAY: list(run.days)}), how="cross")
        .filter(
            pl.col(PARTITION_DAY) > pl.col("joined"),
            valid_to.is_null() | (pl.col(PARTITION_DAY) < valid_to.dt.date()),
        )
        .join(hours.filter(pl.col("hours") == 24), on=["series_id", PARTITION_DAY], how="anti")
    )
    lacking = ", ".join(short["series_id"].unique().sort().head(10))
    summary = f"Hours are absent for {lacking}." if lacking else "Every member has every hour."
    return _finding(summary, short[PARTITION_DAY])


def _share_imputed(run: "Run") -> Finding:
    shares = (
        run.store.scan(t.HIERARCHY_DEMAND, run.days)
        .filter(pl.col("series_id") == NATION)
        .group_by(PARTITION_DAY)
        .agg(share=pl.col("imputed_share").mean())
        .collect()
    )
    return _finding(
        f"On the worst day, {shares.select(pl.max('share')).item():.1%} of demand was imputed.",
        shares.filter(pl.col("share") > MOST_IMPUTED_SHARE)[PARTITION_DAY],
    )


def _coherence(table: Table, value: str, run: "Run") -> Finding:
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.stages.integrity.record import live_days

    same = [name for name in table.key if name != "series_id"]
    parents = run.nodes.lazy().select("series_id", "parent_id")
    worst: dict[date, float] = {}
    # A live forecast that was kept has the membership of its own time.
    is_kept = pl.col(PARTITION_DAY).is_in(list(live_days(run.store, run.days)))
    is_current = ~is_kept | (pl.col("issued_at") == run.issued_at) if "origin" in same else True
    for month in in_batches(run.days, months=1):
        rows = run.store.scan(table, DayRange.spanning(month)).filter(is_current)
        sums = (
            rows.join(parents, on="series_id")
            .group_by(*same, series_id="parent_id")
            .agg(children=pl.col(value).sum(), size=pl.col(value).abs().sum())
        )
        gap = ((pl.col(value) - pl.col("children")).abs() / pl.col("size")).fill_nan(0)
        gaps = rows.join(sums, on=table.key).group_by(PARTITION_DAY).agg(gap.max())
        worst |= dict(gaps.collect().iter_rows())
    return _finding(
        f"The largest relative gap is {max(worst.values(), default=0):.1e}.",
        (day for day, gap in worst.items() if gap > MOST_RELATIVE_GAP),
    )


def _fallbacks(run: "Run") -> Finding:
    rows = run.store.scan(t.BASE_FORECASTS, run.days).drop_nulls("fallback")
    failed = rows.select(PARTITION_DAY, "series_id", "model").unique().collect()
    summary = f"The naive forecast stands in for {failed.height} forecasts of a series."
    return _finding(summary, failed[PARTITION_DAY])


def _weather_present(run: "Run") -> Finding:
    rows = run.store.scan(t.PUBLISHED_FORECASTS, run.days).filter(pl.col("weather") == "missing")
    missing = rows.select(PARTITION_DAY, "series_id").unique().collect()
    summary = f"{missing.height} forecasts of a series went out without the weather asked for."
    return _finding(summary, missing[PARTITION_DAY])


def freshness_of(store: Store, table: Table) -> Finding:
    freshness = Freshness(max(store.keys(table)))
    return _finding(f"{table.name} is {freshness}.", freshness.overdue)


def _freshness(table: Table, run: "Run") -> Finding:
    if not run.live:
        return _finding("A backfill is not judged on its age.", [])
    return freshness_of(run.store, table)


def _accuracy_drift(run: "Run") -> Finding:
    weeks = drift.weekly_accuracy(run.store, run.days)
    if weeks.is_empty():
        return _finding("There are too few scores yet to tell what is usual.", [])
    worst = weeks.sort("ratio").row(-1, named=True)
    return _finding(
        f"In the week to {worst['day']}, relative MAE was {worst['recent']:.2f}, "
        f"{worst['ratio']:.2f} times the usual {worst['usual']:.2f}.",
        weeks.filter(pl.col("ratio") > drift.MOST_RATIO)["day"],
    )


CHECKS = (
    Check(t.DEMAND_RAW, "known_codes", "Every code has a place in the hierarchy.", _known_codes),
    Check(t.HIERARCHY_DEMAND, "completeness", "Every member has every hour.", _completeness),
    Check(
        t.HIERARCHY_DEMAND,
        "share_imputed",
        f"At most {MOST_IMPUTED_SHARE:.0%} of each day's national demand is imputed.",
        _share_imputed,
    ),
    Check(t.BASE_FORECASTS, "no_fallbacks", "No model failed or went astray.", _fallbacks),
    Check(t.PUBLISHED_FORECASTS, "weather", "Weather was there if asked for.", _weather_present),
    Check(
        t.FORECAST_METRICS,
        "accuracy_drift",
        f"A week's relative MAE is at most {drift.MOST_RATIO} times the past year's median.",
        _accuracy_drift,
    ),
    *(
        Check(
            table,
            FRESHNESS,
            f"On the schedule, the newest day ended under {STALE_HOURS} hours ago.",
            partial(_freshness, table),
        )
        for table in (t.DEMAND_RAW, t.PUBLISHED_FORECASTS)
    ),
    *(
        Check(
            table,
            "coherence",
            f"Each total is the sum of its children, to {MOST_RELATIVE_GAP:.0e}.",
            partial(_coherence, table, value),
            is_fault=True,
        )
        for table, value in (
            (t.HIERARCHY_DEMAND, "demand_mw"),
            (t.RECONCILED_FORECASTS, "forecast_mw"),
            (t.PUBLISHED_FORECASTS, "forecast_mw"),
        )
    ),
)

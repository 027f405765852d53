"""The pipeline's checks as Dagster asset checks, and as alerts."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.location import Location
from hts_pipeline.pipeline.checks import FRESHNESS, Finding, checks_of, freshness_of
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import Table

_MOST_RANGES_LISTED = 50


def check_specs(location: Location, tables: Sequence[Table]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            check.name,
            asset=location.key(check.table),
            description=check.description,
            blocking=check.is_blocking,
        )
        for check in checks_of(location.dataset)
        if check.table.name in {table.name for table in tables}
    ]


def check_results(
    context: dg.AssetExecutionContext, location: Location, run: Run
) -> Iterator[dg.AssetCheckResult]:
    """One result for the whole range, listing its bad days. Only a live run's are alerted."""
    for check in checks_of(run.dataset):
        key = dg.AssetCheckKey(location.key(check.table), check.name)
        if key not in context.selected_asset_check_keys:
            continue
        finding = check.inspect(run)
        # A fault fails the run, and freshness is reviewed between runs. Both have their alert.
        if run.live and not check.is_blocking and check.name != FRESHNESS:
            failure = (
                f"The check {check.name} failed for {run.partitions.describe(finding.bad_days)}."
            )
            problem = f"{failure} {finding.summary}" if finding.bad_days else None
            alerts.update(run.dataset.home, f"check {check.name}", problem)
        yield dg.AssetCheckResult(
            asset_key=key.asset_key,
            check_name=check.name,
            passed=not finding.bad_days,
            description=finding.summary,
            severity=dg.AssetCheckSeverity.ERROR
            if check.is_blocking
            else dg.AssetCheckSeverity.WARN,
            metadata={"days": str(run.days), **bad_days(run.dataset, finding)},
        )


def review_freshness(dataset: Dataset) -> list[tuple[Table, Finding]]:
    """The freshness checks by table, and their alert. A home of backfills alone has none."""
    if not live_days(dataset):
        return []
    raw, published = dataset.tables.raw, dataset.tables.published
    forecast = freshness_of(dataset, published)
    alerts.update(dataset.home, alerts.STALE, forecast.summary if forecast.bad_days else None)
    return [(raw, freshness_of(dataset, raw)), (published, forecast)]


def bad_days(dataset: Dataset, finding: Finding) -> dict[str, Any]:
    return {
        "bad_day_count": len(finding.bad_days),
        "bad_days": dataset.partitions.describe(finding.bad_days, _MOST_RANGES_LISTED),
    }

"""The pipeline's checks as Dagster asset checks, and as alerts."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg

from hts_pipeline.days import describe
from hts_pipeline.home import Home
from hts_pipeline.orchestration.alerting import alerts
from hts_pipeline.stages.pipeline import Stage
from hts_pipeline.stages.quality.checks import CHECKS, FRESHNESS, Finding, freshness_of
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import PUBLISHED_FORECASTS

if TYPE_CHECKING:
    from hts_pipeline.stages.run import Run

_MOST_RANGES_LISTED = 50


def check_specs(stage: Stage) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            check.name, asset=table.name, description=check.description, blocking=check.is_fault
        )
        for table in stage.writes
        for check in CHECKS
        if check.table is table
    ]


def check_results(context: dg.AssetExecutionContext, run: "Run") -> Iterator[dg.AssetCheckResult]:
    """One result for the whole range, listing its bad days. Only a live run's are alerted."""
    for check in CHECKS:
        key = dg.AssetCheckKey(dg.AssetKey(check.table.name), check.name)
        if key not in context.selected_asset_check_keys:
            continue
        finding = check.inspect(run)
        # A fault fails the run, and freshness is reviewed between runs. Both have their alert.
        if run.live and not check.is_fault and check.name != FRESHNESS:
            failure = f"The check {check.name} failed for {describe(finding.bad_days)}."
            problem = f"{failure} {finding.summary}" if finding.bad_days else None
            alerts.update(run.home, f"check {check.name}", problem)
        yield dg.AssetCheckResult(
            asset_key=key.asset_key,
            check_name=check.name,
            passed=not finding.bad_days,
            description=finding.summary,
            severity=dg.AssetCheckSeverity.ERROR if check.is_fault else dg.AssetCheckSeverity.WARN,
            metadata={"days": str(run.days), **_bad_days(finding)},
        )


def review_freshness(home: Home) -> dict[str, Finding]:
    """The freshness checks by table, and their alert. A home of backfills alone has none."""
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.stages.integrity.record import live_days

    store = Store(home.tables)
    if not live_days(store):
        return {}
    tables = [check.table for check in CHECKS if check.name == FRESHNESS]
    findings = {table.name: freshness_of(store, table) for table in tables}
    forecast = findings[PUBLISHED_FORECASTS.name]
    alerts.update(home, alerts.STALE, forecast.summary if forecast.bad_days else None)
    return findings


def freshness_evaluations(findings: Mapping[str, Finding]) -> list[dg.AssetCheckEvaluation]:
    return [
        dg.AssetCheckEvaluation(
            asset_key=dg.AssetKey(table),
            check_name=FRESHNESS,
            passed=not finding.bad_days,
            description=finding.summary,
            severity=dg.AssetCheckSeverity.WARN,
            metadata=_bad_days(finding),
        )
        for table, finding in findings.items()
    ]


def _bad_days(finding: Finding) -> dict[str, Any]:
    return {
        "bad_day_count": len(finding.bad_days),
        "bad_days": describe(finding.bad_days, _MOST_RANGES_LISTED),
    }

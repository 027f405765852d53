"""The pipeline's checks as Dagster asset checks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dagster as dg

from hts_pipeline.days import describe
from hts_pipeline.stages.checks import CHECKS
from hts_pipeline.stages.pipeline import Stage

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
    """One result for the whole range, listing its bad days."""
    for check in CHECKS:
        key = dg.AssetCheckKey(dg.AssetKey(check.table.name), check.name)
        if key not in context.selected_asset_check_keys:
            continue
        finding = check.inspect(run)
        yield dg.AssetCheckResult(
            asset_key=key.asset_key,
            check_name=check.name,
            passed=not finding.bad_days,
            description=finding.summary,
            severity=dg.AssetCheckSeverity.ERROR if check.is_fault else dg.AssetCheckSeverity.WARN,
            metadata={
                "days": str(run.days),
                "bad_day_count": len(finding.bad_days),
                "bad_days": describe(finding.bad_days, _MOST_RANGES_LISTED),
            },
        )

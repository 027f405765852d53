"""The `deliveries` asset, and the sensor that runs it while any forecast is still owed.

A destination's failure is a failed check and an alert. It does not fail the step, since the
schedule would take that for a missing forecast.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from hts_pipeline.datasets import open_dataset
from hts_pipeline.errors import HtsError
from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.automation import UNDER_WAY
from hts_pipeline.orchestration.checks import bad_days
from hts_pipeline.orchestration.graph import requested_days
from hts_pipeline.orchestration.history.liveness import end_dead_runs, is_homes_own
from hts_pipeline.orchestration.location import Location
from hts_pipeline.orchestration.resources import Session
from hts_pipeline.pipeline.checks import Finding
from hts_pipeline.pipeline.keys import digest

_NAME, _CHECK = "deliveries", "delivered"
_RETRY_SECONDS = 15 * 60


def deliveries_asset(location: Location) -> dg.AssetsDefinition:
    """The asset of a home whose settings have destinations."""
    key, resource = dg.AssetKey([*filter(None, [location.prefix]), _NAME]), location.name("home")
    spec = dg.AssetSpec(
        key,
        deps=[location.key(location.dataset.tables.published)],
        description="Sends each destination in the settings the forecasts that it is owed.",
        group_name=location.prefix or location.dataset.group,
        partitions_def=location.partitions,
    )

    @dg.multi_asset(
        name=location.name(_NAME),
        specs=[spec],
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={resource},
        check_specs=[dg.AssetCheckSpec(_CHECK, asset=key, description="No forecast is waiting.")],
        # Last of the run's steps, so that a slow destination delays no score.
        op_tags={"dagster/priority": "-1"},
    )
    def deliveries(context: dg.AssetExecutionContext) -> Iterator[Any]:
        try:
            yield _delivered(context, getattr(context.resources, resource))
        except (HtsError, OSError) as error:
            raise dg.Failure(str(error)) from error

    return deliveries


def _delivered(context: dg.AssetExecutionContext, session: Session) -> dg.MaterializeResult:
    from hts_pipeline.delivery.rounds import deliver

    session.run(requested_days(context))
    run, _ = session.begin()
    dataset = run.dataset
    outcomes = deliver(dataset, run.partitions.days(run.days) if run.live else ())
    problems = {outcome.name: outcome.problem(dataset) for outcome in outcomes}
    alerts.report_deliveries(dataset.home, problems)
    finding = Finding(
        " ".join(filter(None, problems.values())) or "No forecast is waiting.",
        {day for outcome in outcomes for day in outcome.waiting},
    )
    check = dg.AssetCheckResult(
        passed=not finding.bad_days,
        description=finding.summary,
        severity=dg.AssetCheckSeverity.WARN,
        metadata=bad_days(dataset, finding),
    )
    sent = {f"sent to {one.name}": run.partitions.describe(one.sent) or "none" for one in outcomes}
    return dg.MaterializeResult(metadata=sent, check_results=[check])


def retries(location: Location, asset: dg.AssetsDefinition) -> dg.Definitions:
    """A job of that `asset` alone, and its sensor."""
    job = dg.define_asset_job(
        location.name("deliver_forecasts"),
        selection=[asset],
        description="Sends what the destinations are owed.",
        executor_def=dg.in_process_executor,
    )

    @dg.sensor(
        name=location.name("retry_deliveries"),
        job=job,
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Delivers an adjusted forecast, and after a failure tries every 15 minutes.",
    )
    def retry_deliveries(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        from hts_pipeline.delivery.rounds import waiting

        dataset, instance = open_dataset(location.home), context.instance
        if not (owed := waiting(dataset)):
            return dg.SkipReason("No forecast is waiting.")
        if is_homes_own(instance, dataset.home):
            end_dead_runs(instance)
        for name in (job.name, location.name(dataset.job)):
            if instance.get_run_records(dg.RunsFilter(job_name=name, statuses=UNDER_WAY), 1):
                return dg.SkipReason("A run that will deliver is under way.")
        # Dagster launches a key once.
        turn = int(datetime.now(UTC).timestamp() // _RETRY_SECONDS)
        newest = max(day for days in owed.values() for day in days)
        return dg.RunRequest(
            run_key=f"{turn} {digest(owed):x}",
            partition_key=max(newest, dataset.first_forecastable_day).isoformat(),
            run_config=location.run_config(),
        )

    return dg.Definitions(jobs=[job], sensors=[retry_deliveries])

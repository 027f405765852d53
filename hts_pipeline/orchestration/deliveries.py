"""The `deliveries` asset, and the sensor that runs it while any forecast is still owed.

A destination's failure is a failed check and an alert. It does not fail the step, since the
schedule would take that for a missing forecast.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from hts_pipeline.datasets import open_dataset
from hts_pipeline.errors import HtsError
from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.automation import UNDER_WAY
from hts_pipeline.orchestration.checks import bad_days
from hts_pipeline.orchestration.graph import LOWER_PRIORITY, PRIORITY, requested_days
from hts_pipeline.orchestration.history.liveness import end_dead_runs, is_home_instance
from hts_pipeline.orchestration.location import Location
from hts_pipeline.orchestration.resources import RunSession
from hts_pipeline.pipeline.checks import Finding
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.warehouse.table import Table

_CHECK = "delivered"
_RETRY_SECONDS = 15 * 60


def delivery_assets(location: Location) -> list[dg.AssetsDefinition]:
    """Those of a home that has destinations. Zones come last, and have their own."""
    tables = location.dataset.tables
    assets = [_asset(location, "deliveries", [tables.published, tables.adjusted], with_zones=False)]
    if tables.lower and location.dataset.settings.zones:
        lower = [table for table in tables.lower if table.part_of == tables.published.name]
        assets.append(_asset(location, "zone_deliveries", lower, with_zones=True))
    return assets


def _asset(
    location: Location, name: str, deps: Sequence[Table], with_zones: bool
) -> dg.AssetsDefinition:
    key, resource = dg.AssetKey([*filter(None, [location.prefix]), name]), location.name("home")
    which = " with `zones = true`" * with_zones
    spec = dg.AssetSpec(
        key,
        deps=list(map(location.key, deps)),
        description=f"Sends each destination in the settings{which} the forecasts that it is owed.",
        group_name=location.prefix or location.dataset.group,
        partitions_def=location.partitions,
    )

    @dg.multi_asset(
        name=location.name(name),
        specs=[spec],
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={resource},
        check_specs=[dg.AssetCheckSpec(_CHECK, asset=key, description="No forecast is waiting.")],
        # Each follows its own levels' scores, which a slow destination must not delay.
        op_tags={PRIORITY: str(with_zones * LOWER_PRIORITY - 1)},
    )
    def deliveries(context: dg.AssetExecutionContext) -> Iterator[Any]:
        try:
            yield _delivered(context, getattr(context.resources, resource), with_zones)
        except (HtsError, OSError) as error:
            raise dg.Failure(str(error)) from error

    return deliveries


def _delivered(
    context: dg.AssetExecutionContext, session: RunSession, with_zones: bool
) -> dg.MaterializeResult:
    from hts_pipeline.delivery.dispatch import deliver

    session.run(requested_days(context))
    run, _ = session.begin()
    dataset, has_zones = run.dataset, bool(run.tables.lower) and run.settings.zones
    destinations = run.settings.destinations
    names = [name for name, one in destinations.items() if not (one.zones and has_zones)]
    if with_zones:
        # The others too, unless they are down: a change at a zone has only now moved the totals.
        failing = (Alerts.read(dataset.home) or Alerts()).open
        down = [name for name in names if alerts.DELIVERY + name in failing]
        names = [name for name in destinations if name not in down]
    outcomes = deliver(dataset, names, run.partitions.days(run.days) if run.live else ())
    problems = {outcome.name: outcome.problem(dataset) for outcome in outcomes}
    alerts.update_deliveries(dataset.home, problems)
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


def retry_definitions(location: Location, assets: Sequence[dg.AssetsDefinition]) -> dg.Definitions:
    """A job of those `assets` alone, and its sensor."""
    job = dg.define_asset_job(
        location.name("deliver_forecasts"),
        selection=assets,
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
        from hts_pipeline.delivery.dispatch import pending_deliveries

        dataset, instance = open_dataset(location.home), context.instance
        if not (owed := pending_deliveries(dataset)):
            return dg.SkipReason("No forecast is waiting.")
        if is_home_instance(instance, dataset.home):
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

"""The schedule, the sensor that launches the runs that it plans, and the alerting sensors.

A run's partitions are fixed when it is launched, and only reading the source tells which exist.
Dagster gives a schedule a minute to decide, so that reading is a run of its own.
"""

import re
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from hts_pipeline.days import DAY
from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.checks import bad_days, review_freshness
from hts_pipeline.orchestration.history.liveness import end_dead_runs, is_home_instance
from hts_pipeline.orchestration.location import Location, range_tags
from hts_pipeline.pipeline.catch_up import corrected_days, next_range, ranges_due
from hts_pipeline.pipeline.checks import FRESHNESS
from hts_pipeline.pipeline.freshness import day_due, last_due_time
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.pipeline.notes import LastRun, RunPlan
from hts_pipeline.pipeline.record import provisional_days

CHECK_SOURCE = "check_source"
# A run that hangs would hold up every later tick. One that is merely long goes on at the next.
_TIME_LIMIT = {"dagster/max_runtime": str(6 * 60 * 60)}
_STATUS = dg.DagsterRunStatus
UNDER_WAY = [_STATUS.QUEUED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]
_OWN_CLASS = re.compile(r"^hts_pipeline\.[\w.]+: ")
_ON = dg.DefaultSensorStatus.RUNNING
_RUNS_SEARCHED = 25


def automation(location: Location, forecast_job: Any) -> dg.Definitions:
    resource, issue_time = location.name("home"), location.dataset.issue_time
    scheduled, zone = (
        {f"hts/{location.name('scheduled')}": "true"},
        location.dataset.partitions.time_zone,
    )

    due = f"{issue_time:%H:%M} {zone}"

    @dg.op(
        name=location.name("plan_forecasts"),
        required_resource_keys={resource},
        description="Reads the source's newest data, and notes the partitions to forecast.",
    )
    def plan_forecasts(context: dg.OpExecutionContext) -> None:
        dataset = getattr(context.resources, resource).dataset
        ranges, last = ranges_due(dataset), RunPlan.read(dataset.home)
        alerts.update(dataset.home, alerts.SOURCE, None)
        # With nothing new, one run a day is enough to take in revisions.
        if (
            last
            and last.is_done_since(last_due_time(dataset))
            and ranges == [last.newest]
            and not corrected_days(dataset, last.newest.last)
        ):
            context.log.info("Nothing new: the source's newest partition is still %s.", last.newest)
        else:
            RunPlan(made_at=datetime.now(UTC), ranges=ranges).write(dataset.home)
            context.log.info("To forecast: %s.", ", ".join(map(str, ranges)))

    @dg.job(
        name=location.name(CHECK_SOURCE),
        description="Looks for new data at the source. `launch_forecasts` then runs it.",
        executor_def=dg.in_process_executor,
    )
    def check_source() -> None:
        plan_forecasts()

    @dg.schedule(
        name=location.name("daily_forecast"),
        job=check_source,
        cron_schedule=f"{issue_time.minute} * * * *",
        execution_timezone=zone,
        description=f"From {due}, tries each hour until the newest partition is "
        "forecast. Catches up on missed ones, and takes in revisions.",
    )
    def daily_forecast(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        dataset, plan = location.dataset, RunPlan.read(location.home)
        if (
            plan
            and plan.is_done_since(last_due_time(dataset))
            and plan.newest.last >= day_due(dataset)
            and not provisional_days(dataset, plan.newest)
        ):
            return dg.SkipReason(f"{plan.newest} is forecast. The next is due at {due}.")
        if is_home_instance(context.instance, dataset.home):
            end_dead_runs(context.instance)
        if context.instance.get_run_records(dg.RunsFilter(tags=scheduled, statuses=UNDER_WAY), 1):
            return dg.SkipReason("An earlier tick's run has not ended.")
        return dg.RunRequest(tags=scheduled | _TIME_LIMIT, run_config=location.run_config())

    @dg.sensor(
        name=location.name("launch_forecasts"),
        job=forecast_job,
        default_status=_ON,
        description="Runs what the schedule found, newest first. Idle while that is off.",
    )
    def launch_forecasts(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        home = location.home
        note_last_run(location, context.instance)
        plan = RunPlan.read(home)
        if plan is None or plan.is_done:
            return dg.SkipReason("No day is waiting.")
        made_at = f"{plan.made_at:%Y%m%dT%H%M%S.%f}"
        tags = {"hts/plan": made_at} | scheduled
        # Told apart by their days, since a run that the UI re-executes keeps the plan's tag.
        runs = context.instance.get_runs(dg.RunsFilter(tags=tags))
        ended = [
            (days, run)
            for days in (*plan.ranges, plan.newest)
            for run in runs
            if run.is_finished and range_tags(days).items() <= run.tags.items()
        ]
        done = [days for days, run in ended if run.is_success]
        failed = [days for days, run in ended if days not in done]
        if all(days in done for days in plan.ranges):
            plan.model_copy(update={"is_done": True}).write(home)
            alerts.update(home, alerts.FORECAST, None)
            return dg.SkipReason(f"{plan.newest} is forecast.")
        if not (days := next_range(plan.ranges, done, failed)):
            return dg.SkipReason("A run failed. The schedule's next tick tries it again.")
        # Dagster launches a key once, however often it is asked while the run lasts.
        return dg.RunRequest(
            run_key=f"{made_at} {days}",
            tags=range_tags(days) | tags | _TIME_LIMIT,
            run_config=location.run_config(live=True),
        )

    @dg.run_failure_sensor(
        name=location.name("alert_on_failure"),
        # Otherwise the commands' runs, which belong to no code location, would be passed over.
        monitor_all_code_locations=True,
        default_status=_ON,
        description="Posts the cause of this dataset's failed runs to `webhook_url`.",
    )
    def alert_on_failure(context: dg.RunFailureSensorContext) -> None:
        if _is_this_datasets(location, context.instance, context.dagster_run):
            _alert(location, context)

    @dg.sensor(
        name=location.name("watch_freshness"),
        minimum_interval_seconds=120,
        default_status=_ON,
        description="Checks freshness while nothing runs, and delivers the alerts that are due.",
    )
    def watch_freshness(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        dataset = location.dataset
        try:
            findings = review_freshness(dataset)
        finally:
            alerts.post_due(dataset.home)
        # The summaries give the age in hours, so the UI gets a result an hour.
        state = " ".join(finding.summary for _, finding in findings)
        if not findings or state == context.cursor:
            return dg.SensorResult(skip_reason=state or "The schedule has issued nothing here yet.")
        evaluations = [
            dg.AssetCheckEvaluation(
                asset_key=location.key(table),
                check_name=FRESHNESS,
                passed=not finding.bad_days,
                description=finding.summary,
                severity=dg.AssetCheckSeverity.WARN,
                metadata=bad_days(dataset, finding),
            )
            for table, finding in findings
        ]
        return dg.SensorResult(asset_events=evaluations, cursor=state)

    return dg.Definitions(
        jobs=[check_source],
        schedules=[daily_forecast],
        sensors=[launch_forecasts, alert_on_failure, watch_freshness],
    )


def note_last_run(location: Location, instance: dg.DagsterInstance) -> None:
    records = instance.get_run_records(limit=_RUNS_SEARCHED)
    if record := next(
        (r for r in records if _is_this_datasets(location, instance, r.dagster_run)), None
    ):
        run = record.dagster_run
        at = datetime.fromtimestamp(
            record.end_time or record.start_time or record.create_timestamp.timestamp(), UTC
        )
        status = run.status.value.lower()
        LastRun(run_id=run.run_id, job=run.job_name, status=status, at=at).write(location.home)


def _is_this_datasets(location: Location, instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether a run is of this dataset. A user's Dagster instance has other runs too."""
    dataset = location.dataset
    return (
        is_home_instance(instance, dataset.home)
        or run.job_name in map(location.name, (dataset.job, CHECK_SOURCE))
        or any(location.key(table) in (run.asset_selection or ()) for table in dataset.tables.all)
    )


def _alert(location: Location, context: dg.RunFailureSensorContext) -> None:
    run, home, cause = context.dagster_run, location.home, _cause(context)
    (record,) = context.instance.get_run_records(dg.RunsFilter(run_ids=[run.run_id]))
    where = f"Dagster run {run.run_id[:8]}"
    # After a pause the sensor is shown old failures too.
    if run.job_name == location.name(CHECK_SOURCE) or location.is_live(run):
        successes = dg.RunsFilter(job_name=run.job_name, statuses=[_STATUS.SUCCESS])
        newest = context.instance.get_run_records(successes, limit=1)
        # Another range of the same plan does not make up for this one.
        plan = run.tags.get("hts/plan", "")
        later = (one.dagster_run for one in newest if one.storage_id > record.storage_id)
        if all(success.tags.get("hts/plan") == plan for success in later):
            topic = alerts.FORECAST if location.is_live(run) else alerts.SOURCE
            alerts.open_and_post(home, topic, f"{alerts.FAILURES[topic]} ({where}). {cause}")
    elif (record.end_time or 0) > (datetime.now(UTC) - DAY).timestamp():
        topic = f"backfill {digest(cause):x}"
        alerts.open_and_post(home, topic, f"A backfill failed ({where}). {cause}", is_event=True)


def _cause(context: dg.RunFailureSensorContext) -> str:
    event = next(iter(context.get_step_failure_events()), context.failure_event)
    details: Any = event.event_specific_data
    if not (details and details.error):
        return event.message or "No cause was recorded."
    # Our own messages name their cause without the help of their class.
    return _OWN_CLASS.sub("", (details.error.cause or details.error).message)

"""The schedule, and the sensor that turns its plan into forecast runs.

A run's partitions are fixed when it is launched, and only a download tells which days exist.
Dagster gives a schedule a minute to decide, so the download is a run of its own.
"""

import dagster as dg

from hts_pipeline.home import Home
from hts_pipeline.orchestration.alerting import alerts
from hts_pipeline.orchestration.graph.jobs import check_source, forecast_demand, run_config
from hts_pipeline.orchestration.graph.partitions import range_tags
from hts_pipeline.orchestration.history.last_run import note_last_run
from hts_pipeline.orchestration.history.liveness import end_dead_runs
from hts_pipeline.stages.unattended.freshness import DUE_AT, day_due, last_due_time
from hts_pipeline.stages.unattended.notes import Plan

_SCHEDULED = {"hts/scheduled": "true"}
# A run that hangs would hold up every later tick. One that is merely long goes on at the next.
_TAGS = _SCHEDULED | {"dagster/max_runtime": str(6 * 60 * 60)}
_PLAN_TAG = "hts/plan"
_STATUS = dg.DagsterRunStatus
_UNDER_WAY = dg.RunsFilter(
    tags=_SCHEDULED, statuses=[_STATUS.QUEUED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]
)


@dg.schedule(
    job=check_source,
    cron_schedule=f"{DUE_AT.minute} * * * *",
    execution_timezone="UTC",
    description=f"From {DUE_AT:%H:%M} UTC, tries each hour until yesterday is forecast. "
    "Catches up on missed days, and takes in revisions.",
)
def daily_forecast(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    plan = Plan.read(Home.at())
    if plan and plan.is_done_since(last_due_time()) and plan.newest.last >= day_due():
        return dg.SkipReason(f"{plan.newest} is forecast. The next is due at {DUE_AT:%H:%M} UTC.")
    end_dead_runs(context.instance)
    if context.instance.get_run_records(_UNDER_WAY, limit=1):
        return dg.SkipReason("An earlier tick's run has not ended.")
    return dg.RunRequest(tags=_TAGS, run_config=run_config())


@dg.sensor(
    job=forecast_demand,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Runs the days that the schedule found, oldest first. Idle while that is off.",
)
def launch_forecasts(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    home = Home.at()
    note_last_run(home, context.instance)
    plan = Plan.read(home)
    if plan is None or plan.is_done:
        return dg.SkipReason("No day is waiting.")
    tags = {_PLAN_TAG: f"{plan.made_at:%Y%m%dT%H%M%S.%f}"}
    # Told apart by their days, since a run that is re-executed from the UI keeps the plan's tag.
    succeeded = context.instance.get_runs(dg.RunsFilter(tags=tags, statuses=[_STATUS.SUCCESS]))
    waiting = [
        days
        for days in plan.ranges
        if not any(range_tags(days).items() <= run.tags.items() for run in succeeded)
    ]
    if not waiting:
        plan.model_copy(update={"is_done": True}).write(home)
        alerts.update(home, alerts.FORECAST, None)
        return dg.SkipReason(f"{plan.newest} is forecast.")
    # Dagster launches a key once, so after a failure the next tick's plan is the retry.
    return dg.RunRequest(
        run_key=f"{tags[_PLAN_TAG]} {waiting[0]}",
        tags=range_tags(waiting[0]) | tags | _TAGS,
        run_config=run_config(live=True),
    )

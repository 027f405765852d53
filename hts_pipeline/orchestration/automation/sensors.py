"""The sensors that tell the operator. Both are on from the start."""

import re
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from hts_pipeline.days import DAY
from hts_pipeline.home import Home
from hts_pipeline.orchestration.alerting import alerts
from hts_pipeline.orchestration.graph.checks import freshness_evaluations, review_freshness
from hts_pipeline.orchestration.graph.jobs import check_source, is_live
from hts_pipeline.stages.keys import digest

_OWN_CLASS = re.compile(r"^hts_pipeline\.[\w.]+: ")


@dg.run_failure_sensor(
    # Otherwise the commands' runs, which belong to no code location, would be passed over.
    monitor_all_code_locations=True,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Posts a failed run's cause to `webhook_url`.",
)
def alert_on_failure(context: dg.RunFailureSensorContext) -> None:
    run, home, cause = context.dagster_run, Home.at(), _cause(context)
    record = context.instance.get_run_record_by_id(run.run_id)
    assert record
    where = f"Dagster run {run.run_id[:8]}"
    # After a pause this sensor is shown old failures too.
    if run.job_name == check_source.name or is_live(run):
        successes = dg.RunsFilter(job_name=run.job_name, statuses=[dg.DagsterRunStatus.SUCCESS])
        newest = context.instance.get_run_records(successes, limit=1)
        if not any(success.storage_id > record.storage_id for success in newest):
            topic = alerts.FORECAST if is_live(run) else alerts.SOURCE
            alerts.report(home, topic, f"{alerts.FAILURES[topic]} ({where}). {cause}")
    elif (record.end_time or 0) > (datetime.now(UTC) - DAY).timestamp():
        topic = f"backfill {digest(cause):x}"
        alerts.report(home, topic, f"A backfill failed ({where}). {cause}", is_event=True)


def _cause(context: dg.RunFailureSensorContext) -> str:
    event = next(iter(context.get_step_failure_events()), context.failure_event)
    details: Any = event.event_specific_data
    if not (details and details.error):
        return event.message or "No cause was recorded."
    # Our own messages name their cause without the help of their class.
    return _OWN_CLASS.sub("", (details.error.cause or details.error).message)


@dg.sensor(
    minimum_interval_seconds=120,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Checks freshness while nothing runs, and delivers the alerts that are due.",
)
def watch_freshness(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    home = Home.at()
    try:
        findings = review_freshness(home)
    finally:
        alerts.deliver(home)
    # The summaries give the age in hours, so the UI gets a result an hour.
    state = " ".join(finding.summary for finding in findings.values())
    if not findings or state == context.cursor:
        return dg.SensorResult(skip_reason=state or "The schedule has issued nothing here yet.")
    return dg.SensorResult(asset_events=freshness_evaluations(findings), cursor=state)

"""Keeps a home's `LastRun` note in step with Dagster."""

from datetime import UTC, datetime

import dagster as dg

from hts_pipeline.home import Home
from hts_pipeline.stages.unattended.notes import LastRun


def note_last_run(home: Home, instance: dg.DagsterInstance) -> None:
    for record in instance.get_run_records(limit=1):
        run = record.dagster_run
        at = record.end_time or record.start_time or record.create_timestamp.timestamp()
        status = run.status.value.lower()
        LastRun(
            run_id=run.run_id, job=run.job_name, status=status, at=datetime.fromtimestamp(at, UTC)
        ).write(home)

"""Ends the runs whose process has died. Dagster would show them as running for ever.

A run holds a lock while it lives, which the system frees after `kill -9` or a power cut.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

# A run is on record as started for a moment before it takes its lock, and after it frees it.
SILENT_SECONDS = 20
_STATUS = dg.DagsterRunStatus


@contextmanager
def alive(context: dg.InitResourceContext) -> Iterator[None]:
    """Mark the run as living."""
    assert context.instance and context.run
    file = _lock_file(context.instance, context.run)
    try:
        with FileLock(file):
            yield
    finally:
        file.unlink(missing_ok=True)


def end_dead_runs(instance: dg.DagsterInstance, ui_is_down: bool = False) -> None:
    """With `ui_is_down`, the runs that it launched get no time to show a sign of life."""
    unfinished = dg.RunsFilter(statuses=[_STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING])
    for run in instance.get_runs(unfinished):
        if _is_locked(instance, run):
            continue
        went_with_ui = ui_is_down and run.remote_job_origin is not None
        if went_with_ui or (run.status != _STATUS.STARTING and _is_silent(instance, run)):
            _end(instance, run)
            _lock_file(instance, run).unlink(missing_ok=True)


def _end(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    message = "The run's process is gone. What it committed is kept, and the next run goes on."
    # It may have ended by itself since it was listed.
    latest = instance.get_run_by_id(run.run_id)
    if latest and latest.status == _STATUS.CANCELING:
        instance.report_run_canceled(latest, message)
    elif latest and not latest.is_finished:
        instance.report_run_failed(latest, message)


def _lock_file(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Path:
    return Path(instance.root_directory, "living", f"{run.run_id}.lock")


def _is_locked(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    file = _lock_file(instance, run)
    if not file.exists():
        return False
    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    newest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return all(time.time() - record.timestamp >= SILENT_SECONDS for record in newest)

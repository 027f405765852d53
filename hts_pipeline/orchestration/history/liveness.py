"""Ends the runs whose process has died. Dagster would show them as running for ever.

While a run lives it holds a lock, which the system frees after `kill -9` or a power cut, and keeps
a marker beside it, which only the run removes.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from hts_pipeline.home import Home

# A run is on record as started for a moment before it takes its lock, and after it frees it.
SILENT_SECONDS = 60
_STATUS = dg.DagsterRunStatus


def is_home_instance(instance: dg.DagsterInstance, home: Home) -> bool:
    """Whether this is the home's own instance. The runs of a user's instance are left alone."""
    return not instance.is_ephemeral and Path(instance.root_directory) == home.dagster_home


def ensure_run_lock(context: dg.InitResourceContext, home: Home) -> AbstractContextManager[None]:
    """`hold_run_lock`, unless the launching command holds it, or the instance is a user's."""
    if not (context.instance and context.run and is_home_instance(context.instance, home)):
        return nullcontext()
    _, marker = _files(context.instance, context.run.run_id)
    return nullcontext() if marker.exists() else hold_run_lock(context.instance, context.run.run_id)


@contextmanager
def hold_run_lock(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Hold the lock and marker that show a run is alive. Dagster need not know the run yet."""
    lock, marker = _files(instance, run_id)
    with FileLock(lock):
        try:
            marker.touch()
            yield
        finally:
            marker.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def end_dead_runs(instance: dg.DagsterInstance, ui_is_down: bool = False) -> None:
    """End the runs whose process is gone. With `ui_is_down`, the UI's get no grace period."""
    unfinished = dg.RunsFilter(
        statuses=[_STATUS.NOT_STARTED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]
    )
    for run in instance.get_runs(unfinished):
        lock, marker = _files(instance, run.run_id)
        was_marked = marker.exists()
        if was_marked and _is_held(lock):
            continue
        was_killed = was_marked and marker.exists()
        went_with_ui = ui_is_down and run.remote_job_origin is not None
        if was_killed or went_with_ui or _is_silent(instance, run):
            _end(instance, run)
            marker.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _end(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    message = "The run's process is gone. What it committed is kept, and the next run goes on."
    # It may have ended by itself since it was listed.
    latest = instance.get_run_by_id(run.run_id)
    if latest and latest.status == _STATUS.CANCELING:
        instance.report_run_canceled(latest, message)
    elif latest and not latest.is_finished:
        instance.report_run_failed(latest, message)


def _files(instance: dg.DagsterInstance, run_id: str) -> tuple[Path, Path]:
    marker = Path(instance.root_directory, "living", run_id)
    return marker.with_suffix(".lock"), marker


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    # Dagster's own monitor gives these longer.
    if run.status in (_STATUS.NOT_STARTED, _STATUS.STARTING):
        return False
    newest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return all(time.time() - record.timestamp >= SILENT_SECONDS for record in newest)

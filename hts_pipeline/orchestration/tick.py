"""What the schedule and its sensors do, in one process and without the daemon."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any

import dagster as dg

from hts_pipeline.console import say
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InterruptError
from hts_pipeline.home import Home
from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.checks import review_freshness
from hts_pipeline.orchestration.deliver_now import deliver_now
from hts_pipeline.orchestration.history.damage import reporting_corruption
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.orchestration.location import Location
from hts_pipeline.pipeline.catch_up import next_range, ranges_due
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.freshness import day_due
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.pipeline.record import live_days, provisional_days
from hts_pipeline.settings import destination_names


def tick(home: Home, **overrides: Any) -> date:
    """Catch up to the source's newest complete day, and return it. Trouble is alerted."""
    try:
        with _alerting(home, alerts.SOURCE):
            ranges = ranges_due(dataset := open_dataset(home, **overrides))
        newest = ranges[-1].last
        with _alerting(home, alerts.FORECAST):
            _check_previous_run(home)
            is_new = (
                ranges != [DayRange(newest, newest)]
                or not live_days(dataset, ranges[0])
                or bool(provisional_days(dataset, ranges[0]))
            )
            _launch_all(dataset, ranges, overrides)
    except HtsError as error:
        if not isinstance(error, InterruptError):
            _send_what_is_owed(home)
        raise
    finally:
        _check_freshness_and_alert(home)
    if not is_new:
        say(
            f"Nothing new: the source's newest complete {dataset.partitions.noun} is still "
            f"{newest}, and its forecast stands. Any revisions were taken in."
        )
    if newest < day_due(dataset):
        say(f"The source is behind: {day_due(dataset)} is due. A later `hts run` will catch up.")
    return newest


def _launch_all(dataset: Dataset, ranges: list[DayRange], overrides: dict[str, Any]) -> None:
    done, failed = list[DayRange](), dict[DayRange, HtsError]()
    while days := next_range(ranges, done, failed):
        try:
            # A dataset remembers its run's commits and faults, so it serves one run only.
            opened = None if done or failed else dataset
            launch(dataset.home, days, live=True, opened=opened, **overrides)
            done.append(days)
        except (InterruptError, OSError):
            raise
        except HtsError as error:
            failed[days] = error
    for days, fault in failed.items():
        if not any(ranges[-1].last in one for one in done):
            raise fault
        raise HtsError(f"The forecast from {ranges[-1].last} is out, but {days} failed. {fault}")


@contextmanager
def _alerting(home: Home, topic: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, HtsError) else f"{type(error).__name__}: {error}"
        if home.folder.is_dir():
            alerts.open_and_post(home, topic, f"{alerts.FAILURES[topic]} (hts run). {cause}")
        raise
    alerts.update(home, topic, None)


def _check_previous_run(home: Home) -> None:
    """Alert for a previous run that was killed, or that still hangs and would block this one."""
    with reporting_corruption(home), open_instance(home) as instance:
        records = instance.get_run_records(
            dg.RunsFilter(job_name=Location(home.folder).dataset.job), limit=1
        )
    for run in (record.dagster_run for record in records):
        is_known = alerts.FORECAST in (Alerts.read(home) or Alerts()).open
        if run.is_failure and Location(home.folder).is_live(run) and not is_known:
            failure = alerts.FAILURES[alerts.FORECAST]
            alerts.open_and_post(
                home, alerts.FORECAST, f"{failure} (the run before). It was killed."
            )
        elif not run.is_finished:
            _check_freshness_and_alert(home)


def _send_what_is_owed(home: Home) -> None:
    """A tick that fails stops before its deliveries, though a forecast may be waiting."""
    with suppress(HtsError, OSError):
        if destination_names(home):
            deliver_now(open_dataset(home))


def _check_freshness_and_alert(home: Home) -> None:
    # Tables that cannot be read fail the run too, and that error is the one to show.
    with suppress(HtsError, OSError):
        review_freshness(Location(home.folder).dataset)
    with suppress(OSError):
        alerts.post_due(home)

"""Runs the job in this process, recorded in the home's Dagster instance."""

import logging
import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import dagster as dg
from sqlalchemy.exc import DBAPIError

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InputError, InterruptError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.automation import note_last_run
from hts_pipeline.orchestration.definitions import definitions_at
from hts_pipeline.orchestration.history.damage import reporting_corruption
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.history.liveness import hold_run_lock
from hts_pipeline.orchestration.location import Location, range_tags
from hts_pipeline.pipeline.checks import FRESHNESS
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.ownership import check_may_write
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.history import read_requested
from hts_pipeline.sources.redaction import without_passwords

logger = logging.getLogger(__name__)

_SOURCE_VARIABLE = "HTS_RUN_SOURCE"
# Events are for the UI to show. On a terminal, thousands of them would bury the progress.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(
    home: Home,
    days: DayRange,
    live: bool = False,
    reissue: bool = False,
    opened: Dataset | None = None,
    **overrides: Any,
) -> Dataset:
    """Run the days under these overrides of the settings, and log each check that warned.

    A request that cannot be served is refused before Dagster marks a partition. A failure raises
    its cause. A dataset just `opened` under these overrides saves reading the source again.
    """
    dataset = opened or open_dataset(home, **overrides)
    _check_range(dataset, days)
    check_may_write(dataset)
    dataset.store.check(dataset.tables.all)
    read_requested(Run(dataset, days), set(dataset.partitions.days(days)))
    given = {name for name, value in overrides.items() if value is not None}
    options = dataset.settings.model_dump(mode="json", include=given)
    if (source := options.get("source")) and source != without_passwords(source):
        # Dagster stores a run's config and shows it in the UI, but only the name of a variable.
        os.environ[_SOURCE_VARIABLE] = source
        options["source"] = {"env": _SOURCE_VARIABLE}
    location, run_id = Location(home.folder, opened=dataset), str(uuid4())
    job = definitions_at(location).resolve_job_def(dataset.job)
    try:
        with (
            reporting_corruption(home),
            open_instance(home) as instance,
            hold_run_lock(instance, run_id),
        ):
            try:
                result = job.execute_in_process(
                    location.run_config(live=live, reissue=reissue, **options) | _QUIET,
                    instance=instance,
                    tags=range_tags(days),
                    run_id=run_id,
                )
            finally:
                # On a full disk, this must not hide what stopped the run.
                with suppress(OSError, DBAPIError):
                    note_last_run(location, instance)
    except (dg.DagsterExecutionInterruptedError, KeyboardInterrupt):
        raise InterruptError(
            "Interrupted. What was committed is kept; run again to go on."
        ) from None
    except DBAPIError as error:
        cause = " ".join(str(error.orig).split())
        raise HtsError(f"Could not record the run in {home.dagster}: {cause}") from None
    except (dg.Failure, dg.DagsterError) as error:
        if isinstance(error.__cause__, HtsError | OSError):
            raise error.__cause__ from None
        raise HtsError(" ".join(str(error.__cause__ or error).split())) from error
    for check in result.get_asset_check_evaluations():
        if not check.passed:
            affected = check.metadata["bad_days"].value
            label = "Missing" if check.check_name == FRESHNESS else "Days"
            logger.warning("%s %s: %s.", check.description, label, affected)
    return dataset


def _check_range(dataset: Dataset, days: DayRange) -> None:
    partitions, first = dataset.partitions, dataset.first_forecastable_day
    if days.first < first:
        raise InputError(f"{days.first} is before the first forecastable day, {first}.")
    for day in (days.first, days.last):
        if (start := partitions.shift(day, 0)) != day:
            raise InputError(f"No {partitions.noun} of this data begins on {day}. Try {start}.")
    if days.last > (newest := partitions.newest_ended(datetime.now(UTC))):
        raise InputError(f"{days.last} has not ended yet; the newest possible day is {newest}.")

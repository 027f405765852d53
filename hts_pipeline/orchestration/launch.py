"""Runs the job in this process, recorded in the home's Dagster instance."""

import logging
import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import dagster as dg
from sqlalchemy.exc import DBAPIError

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.definitions import defs
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.graph.jobs import JOB_NAME, run_config
from hts_pipeline.orchestration.graph.partitions import FIRST_FORECASTABLE_DAY, range_tags
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.history.last_run import note_last_run
from hts_pipeline.orchestration.history.liveness import living
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.warehouse.version import check_format

logger = logging.getLogger(__name__)

_SOURCE_VARIABLE = "HTS_RUN_SOURCE"


def launch(home: Home, days: DayRange, **options: Any) -> None:
    """Run the days, and log each check that warned. A failure raises its cause.

    `options` are fields of `HomeResource`.
    """
    yesterday = datetime.now(UTC).date() - DAY
    if days.first < FIRST_FORECASTABLE_DAY:
        raise InputError(
            f"{days.first} is before the first forecastable day, {FIRST_FORECASTABLE_DAY}."
        )
    if days.last > yesterday:
        raise InputError(f"{days.last} has not ended yet; the newest possible day is {yesterday}.")
    check_format(home.tables)
    if (source := options.get("source")) and source != without_passwords(source):
        # Dagster stores a run's config and shows it in the UI, but only the name of a variable.
        os.environ[_SOURCE_VARIABLE] = source
        options["source"] = {"env": _SOURCE_VARIABLE}
    run_id = str(uuid4())
    try:
        with open_instance(home) as instance, living(instance, run_id):
            try:
                result = defs.resolve_job_def(JOB_NAME).execute_in_process(
                    run_config(folder=str(home.folder), **options),
                    instance=instance,
                    tags=range_tags(days),
                    run_id=run_id,
                )
            finally:
                # On a full disk, this must not hide what stopped the run.
                with suppress(OSError, DBAPIError):
                    note_last_run(home, instance)
    except (dg.DagsterExecutionInterruptedError, KeyboardInterrupt):
        raise HtsError("Interrupted. What was committed is kept; run again to go on.") from None
    except DBAPIError as error:
        cause = " ".join(str(error.orig).split())
        raise HtsError(f"Could not record the run in {home.dagster}: {cause}") from None
    except dg.DagsterError as error:
        raise HtsError(" ".join(str(error.__cause__ or error).split())) from error
    for check in result.get_asset_check_evaluations():
        if not check.passed:
            days_listed = check.metadata["bad_days"].value
            logger.warning("%s Days: %s.", check.description, days_listed)

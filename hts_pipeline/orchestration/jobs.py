"""The one job, and its schedule."""

from typing import Any

import dagster as dg

from hts_pipeline.home import Home
from hts_pipeline.orchestration.partitions import range_tags
from hts_pipeline.settings import load_settings

JOB_NAME = "forecast_demand"

forecast_demand = dg.define_asset_job(
    JOB_NAME,
    description="Ingest, clean, forecast, reconcile, publish and score a range of days in one run.",
)


def run_config(**home: Any) -> dict[str, Any]:
    """A run's values for the fields of `HomeResource`."""
    given = {name: value for name, value in home.items() if value is not None}
    # Dagster uses a job's own logger only when the run's config names it.
    return {"resources": {"home": {"config": given}}, "loggers": {"console": {}}}


@dg.schedule(
    job=forecast_demand,
    # EIA's files have been seen to change between 14:39 and 15:42 UTC.
    cron_schedule="15 16 * * *",
    execution_timezone="UTC",
    description="Catches up to EIA's newest complete day, and takes in its revisions.",
)
def daily_forecast() -> dg.RunRequest:
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.stages.catch_up import days_due

    home = Home.at()
    days = days_due(home, load_settings(home))
    return dg.RunRequest(tags=range_tags(days), run_config=run_config(live=True))

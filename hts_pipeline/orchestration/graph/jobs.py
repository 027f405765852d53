"""The job that forecasts, and the one that finds out which days it should run on."""

from datetime import UTC, datetime
from typing import Any

import dagster as dg

from hts_pipeline.orchestration.alerting import alerts
from hts_pipeline.orchestration.graph.report_link import report_link
from hts_pipeline.orchestration.graph.resources import HomeResource
from hts_pipeline.stages.unattended.freshness import last_due_time
from hts_pipeline.stages.unattended.notes import Plan

JOB_NAME = "forecast_demand"

forecast_demand = dg.define_asset_job(
    JOB_NAME,
    description="Ingest, clean, forecast, reconcile, publish and score a range of days in one run.",
    metadata=report_link(),
)


def run_config(**home: Any) -> dict[str, Any]:
    """A run's values for the fields of `HomeResource`."""
    given = {name: value for name, value in home.items() if value is not None}
    # Dagster uses a job's own logger only when the run's config names it.
    return {"resources": {"home": {"config": given}}, "loggers": {"console": {}}}


def is_live(run: dg.DagsterRun) -> bool:
    """Whether the schedule or `hts run` launched this forecast run."""
    config: Any = run.run_config
    return bool(config.get("resources", {}).get("home", {}).get("config", {}).get("live"))


@dg.op(description="Fetches EIA's newest file, and notes the days to forecast.")
def plan_forecasts(context: dg.OpExecutionContext, home: HomeResource) -> None:
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.stages.unattended.catch_up import ranges_due

    ranges = ranges_due(home.home, home.settings())
    alerts.update(home.home, alerts.SOURCE, None)
    last = Plan.read(home.home)
    # With no new day, one run a day is enough to take in revisions.
    if last and last.is_done_since(last_due_time()) and ranges == [last.newest]:
        context.log.info("Nothing new: the source's newest complete day is still %s.", last.newest)
    else:
        Plan(made_at=datetime.now(UTC), ranges=ranges).write(home.home)
        context.log.info("To forecast: %s.", ", ".join(map(str, ranges)))


@dg.job(description="Looks for new days at the source. `launch_forecasts` then runs them.")
def check_source() -> None:
    plan_forecasts()

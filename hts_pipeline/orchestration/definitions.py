"""A home as Dagster definitions."""

from pathlib import Path

import dagster as dg

from hts_pipeline.home import Home
from hts_pipeline.orchestration.assets import build_graph
from hts_pipeline.orchestration.automation import automation
from hts_pipeline.orchestration.deliveries import delivery_assets, retry_definitions
from hts_pipeline.orchestration.location import Location, report_link
from hts_pipeline.orchestration.resources import home_resource
from hts_pipeline.settings import destination_names


def build_definitions(
    home: Home | Path | str | None = None, prefix: str | None = None
) -> dg.Definitions:
    """The assets, jobs, schedule and sensors of a home, to merge into a Dagster project.

    They set no executor or logger for the project, select none of its assets, and read no source.

    Args:
        home: The folder of `hts init` or `hts run`. By default $HTS_HOME, or ~/.hts.
        prefix: Keeps keys, jobs, schedules, sensors and resources apart from another dataset's.

    Returns:
        Definitions to pass to `Definitions.merge`, or to load as they are.

    Examples:
        >>> import dagster as dg
        >>> mine = dg.Definitions(assets=[dg.AssetSpec("prices")])
        >>> defs = dg.Definitions.merge(mine, hts.build_definitions(prefix="us"))
        >>> [schedule.name for schedule in defs.schedules]
        ['us_daily_forecast']
    """
    folder = home.folder if isinstance(home, Home) else home
    return definitions_at(Location(folder and Home.at(folder).existing().folder, prefix))


def definitions_at(location: Location) -> dg.Definitions:
    assets, delivery = build_graph(location).definitions, dg.Definitions()
    if destination_names(location.home):
        assets += (sending := delivery_assets(location))
        delivery = retry_definitions(location, sending)
    job = dg.define_asset_job(
        location.name(location.dataset.job),
        selection=assets,
        description="Ingest, clean, forecast, reconcile, publish and score a range in one run.",
        metadata=report_link(location),
        # Steps share what they have read, and fit their models on every core themselves.
        executor_def=dg.in_process_executor,
    )
    own = dg.Definitions(
        assets, jobs=[job], resources={location.name("home"): home_resource(location)}
    )
    return dg.Definitions.merge(own, automation(location, job), delivery)

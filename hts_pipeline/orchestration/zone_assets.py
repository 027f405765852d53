"""The assets of EIA's zones. They follow all the others, so that they can delay none."""

from collections.abc import Set
from datetime import date
from typing import cast

from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.datasets.eia.tables import TABLES, ZONE_TABLES
from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.graph import Graph
from hts_pipeline.pipeline.run import Run

_ALERT = "trouble with zones"


def add_zone_assets(graph: Graph) -> None:
    """Declare them in the `graph` of an EIA home."""
    zones = ZONE_TABLES
    published = [zones.published, *filter(None, [zones.daily])]

    @graph.asset([zones.raw], "Reading zones", deps=[TABLES.metrics])
    def zone_raw(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.zones import steps

        steps.ingest(run, requested)

    @graph.asset([zones.history, zones.nodes], "Screening zones", deps=[zones.raw, TABLES.history])
    def zone_demand(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.zones import steps

        steps.clean(run, requested)

    @graph.asset(published, "Forecasting zones", deps=[zones.history, TABLES.published])
    def zone_forecasts(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.zones import steps

        steps.forecast(run, requested)

    @graph.asset([zones.metrics], "Scoring zones", deps=[*published, zones.history])
    def zone_metrics(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.zones import steps

        steps.score(run, requested)
        if run.live:
            troubles = cast(EiaDataset, run.dataset).zone_troubles
            problem = f"Zones may be missing or out of date. {troubles[0]}" if troubles else None
            alerts.update(graph.location.home, _ALERT, problem)

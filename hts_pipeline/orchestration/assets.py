"""The assets: one for each table, the same for every dataset.

Each imports its step when it runs, so that loading the definitions is quick and changes nothing.
"""

from collections.abc import Set
from datetime import date

from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.graph import Graph
from hts_pipeline.orchestration.location import Location
from hts_pipeline.pipeline.run import Run


def build_graph(location: Location) -> Graph:
    graph, tables = Graph(location), location.dataset.tables
    published = [tables.published, *filter(None, [tables.daily])]

    @graph.asset([tables.raw], "Reading the source")
    def history_raw(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import history

        history.ingest(run, requested)
        if run.live:
            alerts.update(location.home, alerts.BAD_CELL, min(run.dataset.bad_cells, default=None))

    @graph.asset([tables.covariates], f"Reading {tables.covariates.name}", deps=[tables.raw])
    def covariates(run: Run, requested: Set[date]) -> None:
        run.dataset.store_covariates(run, requested)
        if run.live:
            alerts.update(location.home, alerts.NO_WEATHER, run.dataset.covariate_trouble)

    if tables.guidance:

        @graph.asset([tables.guidance], f"Reading {tables.guidance.name}", deps=[tables.raw])
        def guidance(run: Run, requested: Set[date]) -> None:
            run.dataset.store_guidance(run, requested)

    @graph.asset([tables.clean], "Screening and imputing", deps=[tables.raw])
    def history_clean(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import history

        history.clean(run, requested)

    @graph.asset([tables.history, tables.nodes], "Adding up", deps=[tables.clean])
    def hierarchy_history(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import history

        history.list_nodes(run, requested)
        history.add_up(run, requested)

    @graph.asset([tables.base], "Forecasting", deps=[tables.history, *tables.side_inputs])
    def base_forecasts(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import base

        base.forecast(run, requested)

    @graph.asset([tables.reconciled], "Reconciling", deps=[tables.base, tables.history])
    def reconciled_forecasts(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import reconcile

        reconcile.reconcile(run, requested)

    @graph.asset(published, "Publishing", deps=[tables.reconciled, tables.history])
    def published_forecasts(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import publish

        publish.publish(run, requested)

    @graph.asset(tables.all_adjusted, "Adjusting", deps=published)
    def adjusted_forecasts(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import adjust

        adjust.adjust(run, requested)

    @graph.asset(
        [tables.metrics], "Scoring", deps=[*tables.forecasts, tables.adjusted, tables.history]
    )
    def forecast_metrics(run: Run, requested: Set[date]) -> None:
        from hts_pipeline.pipeline.steps import score

        score.score(run, requested)

    if tables.lower and location.dataset.settings.zones:
        from hts_pipeline.orchestration.zone_assets import add_zone_assets

        add_zone_assets(graph)
    return graph

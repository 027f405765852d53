"""One asset for each table, built by its stage."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import dagster as dg

from hts_pipeline.orchestration.graph.checks import check_results, check_specs
from hts_pipeline.orchestration.graph.partitions import DAILY, days_of
from hts_pipeline.orchestration.graph.report_link import report_link
from hts_pipeline.orchestration.graph.resources import HomeResource
from hts_pipeline.settings import is_simulated
from hts_pipeline.stages.pipeline import STAGES, Stage
from hts_pipeline.summaries.scores import daily_headlines
from hts_pipeline.warehouse.table import Table
from hts_pipeline.warehouse.tables import FORECAST_METRICS

if TYPE_CHECKING:
    from hts_pipeline.stages.run import Run

logger = logging.getLogger(__name__)


def _spec(table: Table, reads: Sequence[Table]) -> dg.AssetSpec:
    columns = [
        dg.TableColumn(
            column.name,
            str(column.dtype.base_type()),
            column.description,
            dg.TableColumnConstraints(nullable=column.nullable),
        )
        for column in table.visible
    ]
    return dg.AssetSpec(
        table.name,
        deps=[upstream.name for upstream in reads],
        description=table.description,
        metadata={"dagster/column_schema": dg.TableSchema(columns), **report_link()},
        group_name="electricity_demand",
        kinds={"deltalake"},
        # Even the list of nodes: one unpartitioned asset would split a backfill into three runs.
        partitions_def=DAILY,
        skippable=True,
    )


def _daily_assets(stage: Stage) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=stage.name,
        specs=[_spec(table, stage.reads) for table in stage.writes],
        check_specs=check_specs(stage),
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def build(
        context: dg.AssetExecutionContext, home: HomeResource
    ) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        pipeline = home.pipeline(days_of(context))
        if context.selected_asset_keys:
            pipeline.build(stage)
        if dg.AssetKey(FORECAST_METRICS.name) in context.selected_asset_keys:
            _plot_headlines(context, pipeline.run)
            _refresh_report(pipeline.run)
        simulated = {"data": "simulated"} if is_simulated(home.home) else {}
        for key in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=key, metadata=simulated)
        yield from check_results(context, pipeline.run)

    return build


def _plot_headlines(context: dg.AssetExecutionContext, run: "Run") -> None:
    for day, headlines in daily_headlines(run.store, run.days).items():
        context.add_asset_metadata(headlines, FORECAST_METRICS.name, partition_key=day.isoformat())


def _refresh_report(run: "Run") -> None:
    # Imported here so that loading the definitions stays quick.
    from hts_pipeline.summaries.report import write_report

    try:
        with run.progress.of("Writing the report"):
            write_report(run.home)
    except Exception as error:
        # The forecast is published by now, and must reach its users even without its page.
        logger.warning("The report was not refreshed: %s", error)


ASSETS = [_daily_assets(stage) for stage in STAGES]

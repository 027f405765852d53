"""What Dagster loads."""

import dagster as dg

from hts_pipeline.orchestration.assets import ASSETS
from hts_pipeline.orchestration.event_log import defer_syncs
from hts_pipeline.orchestration.jobs import daily_forecast, forecast_demand
from hts_pipeline.orchestration.resources import HomeResource

defer_syncs()

defs = dg.Definitions(
    assets=ASSETS,
    jobs=[forecast_demand],
    schedules=[daily_forecast],
    resources={"home": HomeResource.configure_at_launch()},
    executor=dg.in_process_executor,
    # Events are for the UI to show. On a terminal, thousands of them would bury the progress.
    loggers={"console": dg.colored_console_logger.configured({"log_level": "CRITICAL"})},
)

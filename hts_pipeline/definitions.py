"""What Dagster loads."""

import dagster as dg

from hts_pipeline.orchestration.assets import ASSETS
from hts_pipeline.orchestration.event_log import defer_syncs
from hts_pipeline.orchestration.jobs import check_source, forecast_demand
from hts_pipeline.orchestration.resources import HomeResource
from hts_pipeline.orchestration.schedule import daily_forecast, launch_forecasts
from hts_pipeline.orchestration.sensors import alert_on_failure, watch_freshness

defer_syncs()

defs = dg.Definitions(
    assets=ASSETS,
    jobs=[forecast_demand, check_source],
    schedules=[daily_forecast],
    sensors=[launch_forecasts, alert_on_failure, watch_freshness],
    resources={"home": HomeResource.configure_at_launch()},
    executor=dg.in_process_executor,
    # Events are for the UI to show. On a terminal, thousands of them would bury the progress.
    loggers={"console": dg.colored_console_logger.configured({"log_level": "CRITICAL"})},
)

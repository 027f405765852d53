"""What Dagster loads."""

import dagster as dg

from hts_pipeline.orchestration.automation.schedule import daily_forecast, launch_forecasts
from hts_pipeline.orchestration.automation.sensors import alert_on_failure, watch_freshness
from hts_pipeline.orchestration.graph.assets import ASSETS
from hts_pipeline.orchestration.graph.jobs import check_source, forecast_demand
from hts_pipeline.orchestration.graph.resources import HomeResource
from hts_pipeline.orchestration.history.event_log import speed_up_event_log

speed_up_event_log()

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

"""From a history of any regular frequency to coherent forecasts with intervals."""

from hts_pipeline.autoforecast.api import Forecast, forecast

__all__ = ["Forecast", "forecast"]

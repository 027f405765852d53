"""From a history of any regular frequency to coherent forecasts with intervals."""

from hts_pipeline.autoforecast.api import forecast
from hts_pipeline.autoforecast.result import Forecast

__all__ = ["Forecast", "forecast"]

"""The baseline: every future day repeats the last known one."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.model import MIN_HISTORY_DAYS
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.refits import last_month_end


@dataclass(frozen=True)
class SeasonalNaive:
    """It learns nothing, so it is its own forecaster."""

    training_days: int = MIN_HISTORY_DAYS
    context_days: int = MIN_HISTORY_DAYS

    def refit_day(self, day: date) -> date:
        return last_month_end(day)

    def fit(self, history: Panel, horizon: int) -> "SeasonalNaive":
        return self

    def forecast(self, recent: Panel, horizon: int) -> Floats:
        return recent.values[:, -1, np.arange(horizon) % 24]

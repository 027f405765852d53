"""The `ensemble` model: its settings, and how its stages fit together."""

from dataclasses import dataclass
from datetime import date
from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY
from hts_pipeline.forecasting.ensemble.columns import Singles
from hts_pipeline.forecasting.ensemble.features import YEAR, Origins, typical_change
from hts_pipeline.forecasting.ensemble.linear import Linear, fit_linear
from hts_pipeline.forecasting.ensemble.refiner import Refiner, fit_refiner
from hts_pipeline.forecasting.panel import Panel

_DAYS_BEFORE_FIRST_ORIGIN = 7


@dataclass(frozen=True)
class Ensemble:
    """Ridge regressions for each series, refined by networks that all series share.

    Attributes:
        country: Whose holidays the series keep, as an ISO 3166 code.
    """

    country: str = "US"
    training_days: int = 5 * YEAR
    context_days: int = YEAR

    def refit_day(self, day: date) -> date:
        """The newest end of a quarter."""
        tomorrow = day + DAY
        return date(tomorrow.year, tomorrow.month - (tomorrow.month - 1) % 3, 1) - DAY

    def fit(self, history: Panel, horizon: int) -> "FittedEnsemble":
        scale = typical_change(history)
        count = len(history.days) - _DAYS_BEFORE_FIRST_ORIGIN
        origins = Origins(history, count, scale, self.country)
        linear, held_out = zip(
            *(fit_linear(origins, day + 1) for day in range(ceil(horizon / 24))), strict=True
        )
        refiner = fit_refiner(origins, held_out, seed=history.days.last.toordinal())
        return FittedEnsemble(self.country, scale, linear, refiner)


@dataclass(frozen=True)
class FittedEnsemble:
    country: str
    scale: Singles
    linear: tuple[Linear, ...]
    refiner: Refiner

    def forecast(self, recent: Panel, horizon: int) -> Floats:
        return self.forecast_from_last(recent, 1)[:, 0, :horizon]

    def forecast_from_last(self, recent: Panel, days: int) -> Floats:
        """(series, days, leads): the forecasts from the end of each of the panel's last days."""
        origins = Origins(recent, days, self.scale, self.country)
        moves = self.refiner.predict(origins, [linear.predict(origins) for linear in self.linear])
        return np.concatenate(recent.values[:, -days:] * np.exp(moves * self.scale), axis=-1)

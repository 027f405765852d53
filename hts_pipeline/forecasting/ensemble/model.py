"""The `ensemble` model: its settings, and how its stages fit together."""

from dataclasses import dataclass, replace
from datetime import date
from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats, Ints, Singles
from hts_pipeline.days import DAY
from hts_pipeline.forecasting.countries import check_country
from hts_pipeline.forecasting.ensemble.exogenous import ExogenousStages, fit_exogenous
from hts_pipeline.forecasting.ensemble.features import Features, find_neighbours, find_regions
from hts_pipeline.forecasting.ensemble.linear import Linear, fit_linear
from hts_pipeline.forecasting.ensemble.networks import Networks, fit_networks
from hts_pipeline.forecasting.ensemble.origins import WEEK, YEAR, Origins, Scales, measure_scales
from hts_pipeline.forecasting.ensemble.seams import without_seams
from hts_pipeline.forecasting.hourly import Days, HourlyModel
from hts_pipeline.threads import one_thread


@dataclass(frozen=True)
class Ensemble(HourlyModel):
    """Ridge regressions for each series, blended with networks that all series share.

    Attributes:
        country: Whose holidays the series keep, as an ISO 3166 code.
        operator_forecasts: Whether to read a panel's guidance, which for EIA is those.
    """

    country: str = "US"
    training_days: int = 7 * YEAR
    context_days: int = YEAR
    operator_forecasts: bool = True

    def __post_init__(self) -> None:
        check_country(self.country)

    def refit_day(self, day: date) -> date:
        """The newest end of a quarter."""
        tomorrow = day + DAY
        return date(tomorrow.year, tomorrow.month - (tomorrow.month - 1) % 3, 1) - DAY

    def fit_days(self, history: Days, horizon: int) -> "FittedEnsemble":
        # The matrices are small: more threads would only wait for each other.
        with one_thread():
            read = history if self.operator_forecasts else replace(history, guidance=None)
            return self._fit(read, horizon)

    def _fit(self, history: Days, horizon: int) -> "FittedEnsemble":
        scales, seed = measure_scales(history), history.days.last.toordinal()
        origins = Origins(history, len(history.days) - WEEK, scales, self.country)
        features = Features(origins, find_neighbours(origins), find_regions(history))
        linear, held_out = fit_linear(features, ceil(horizon / 24))
        return FittedEnsemble(
            self.country,
            scales,
            features.neighbours,
            features.regions,
            features.state_axes,
            linear,
            fit_networks(features, held_out, seed),
            fit_exogenous(features, held_out, seed),
        )


@dataclass(frozen=True)
class FittedEnsemble:
    """`networks` serve a series that has neither covariates nor guidance, `exogenous` the rest."""

    country: str
    scales: Scales
    neighbours: Ints
    regions: Ints
    state_axes: Singles
    linear: tuple[Linear, ...]
    networks: Networks
    exogenous: ExogenousStages | None

    def forecast(self, recent: Days, horizon: int) -> Floats:
        return self.forecast_from_last(recent, 1)[:, 0, :horizon]

    def forecast_from_last(self, recent: Days, days: int) -> Floats:
        """(series, days, leads): the forecasts from the end of each of the panel's last days."""
        origins = Origins(recent, days, self.scales, self.country)
        features = Features(origins, self.neighbours, self.regions, self.state_axes)
        moves = np.concatenate([linear.predict(features) for linear in self.linear])
        best = without_seams(self.networks.improve(features, moves), origins)
        if self.exogenous:
            best = self.exogenous.improve(features, moves, best)
        return np.concatenate(recent.values[:, -days:] * np.exp(best * origins.scale), axis=-1)

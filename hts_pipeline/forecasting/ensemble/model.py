"""The `ensemble` model: its settings, and how its stages fit together."""

from dataclasses import dataclass
from datetime import date
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DAY
from hts_pipeline.forecasting.countries import check_country
from hts_pipeline.forecasting.ensemble.covariates import Covariate, any_known, fit_covariates
from hts_pipeline.forecasting.ensemble.features import Features, find_neighbours, find_regions
from hts_pipeline.forecasting.ensemble.linear import Linear, fit_linear
from hts_pipeline.forecasting.ensemble.networks import Networks, fit_networks
from hts_pipeline.forecasting.ensemble.origins import WEEK, YEAR, Origins, Scales, measure_scales
from hts_pipeline.forecasting.hourly import Days, HourlyModel


@dataclass(frozen=True)
class Ensemble(HourlyModel):
    """Ridge regressions for each series, blended with networks that all series share.

    Attributes:
        country: Whose holidays the series keep, as an ISO 3166 code.
    """

    country: str = "US"
    training_days: int = 7 * YEAR
    context_days: int = YEAR

    def __post_init__(self) -> None:
        check_country(self.country)

    def refit_day(self, day: date) -> date:
        """The newest end of a quarter."""
        tomorrow = day + DAY
        return date(tomorrow.year, tomorrow.month - (tomorrow.month - 1) % 3, 1) - DAY

    def fit_days(self, history: Days, horizon: int) -> "FittedEnsemble":
        # The matrices are small: more threads would only wait for each other.
        with threadpool_limits(1):
            return self._fit(history, horizon)

    def _fit(self, history: Days, horizon: int) -> "FittedEnsemble":
        scales, seed = measure_scales(history), history.days.last.toordinal()
        origins = Origins(history, len(history.days) - WEEK, scales, self.country)
        features = Features(origins, find_neighbours(origins), find_regions(history))
        linear, by_day = zip(
            *(fit_linear(features, day + 1) for day in range(ceil(horizon / 24))), strict=True
        )
        held_out = np.stack(by_day)
        networks = fit_networks(features, held_out, seed)
        covariates, held_out, effects = fit_covariates(features, held_out)
        return FittedEnsemble(
            self.country,
            scales,
            features.neighbours,
            features.regions,
            linear,
            networks,
            covariates,
            fit_networks(features, held_out, seed, effects) if covariates else None,
        )


@dataclass(frozen=True)
class FittedEnsemble:
    """`networks` serve the hours without any covariate, and `informed_networks` the others."""

    country: str
    scales: Scales
    neighbours: Ints
    regions: Ints
    linear: tuple[Linear, ...]
    networks: Networks
    covariates: tuple[Covariate, ...]
    informed_networks: Networks | None

    def forecast(self, recent: Days, horizon: int) -> Floats:
        return self.forecast_from_last(recent, 1)[:, 0, :horizon]

    def forecast_from_last(self, recent: Days, days: int) -> Floats:
        """(series, days, leads): the forecasts from the end of each of the panel's last days."""
        origins = Origins(recent, days, self.scales, self.country)
        features = Features(origins, self.neighbours, self.regions)
        moves = np.stack([linear.predict(features) for linear in self.linear])
        best = self.networks.improve(features, moves)
        if self.informed_networks:
            all_effects = []
            for covariate in self.covariates:
                moves, effects = covariate.correct(features, moves)
                all_effects.append(effects)
            informed = self.informed_networks.improve(features, moves, all_effects)
            best = np.where(any_known(all_effects), informed, best)
        return np.concatenate(recent.values[:, -days:] * np.exp(best * origins.scale), axis=-1)

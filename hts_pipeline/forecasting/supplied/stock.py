"""A user's model of statsforecast, fitted to each series as it stands."""

import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.model import Forecaster, Forecasts
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.supplied.objects import build, refusal
from hts_pipeline.forecasting.univariate.adjusted import Univariate, covariates_of, first_steps


@dataclass(frozen=True)
class Stock(Univariate):
    """Errors are caught widely here: statsforecast raises anything, the bare Exception included."""

    name: str

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        """Each series of `history` on its own. A model that can fit nothing at all is refused."""
        season = history.frequency.season
        model, covariates = build(self.name, season), covariates_of(history, history.stop)
        if not getattr(model, "uses_exog", False):
            covariates = covariates[:, :0]
        fits, residuals = {}, np.full(history.values.shape, np.nan)
        with warnings.catch_warnings(action="ignore"):
            for row, first in enumerate(first_steps(history)):
                y, known = history.values[row, first:].copy(), covariates[row, :, first:]
                with suppress(Exception):
                    fit = _Fit(deepcopy(model), history.start + first, *_informative(known))
                    fit.model.fit(y=y, X=fit.inputs(known))
                    fits[row] = fit
                    # Some models have no fitted values, and the naive errors then stand in.
                    residuals[row, first:] = y - fit.model.predict_in_sample()["fitted"]
            if not fits:
                self._try_on_plain_data(model, season, bool(covariates.shape[1]))
        return FittedStock(fits, np.where(np.isinf(residuals), np.nan, residuals))

    def _try_on_plain_data(self, model: Any, season: int, has_covariates: bool) -> None:
        """Tells wrong arguments from a history that is merely too short so far."""
        y, x = np.random.default_rng(0).normal(100, 1, (2, max(4 * season, 1000)))
        try:
            deepcopy(model).fit(y=y, X=x[:, None] if has_covariates else None)
        except Exception as error:
            raise refusal(self.name, error) from None


def _informative(covariates: Floats) -> tuple[list[int], Floats]:
    """The covariates that a constant and the earlier ones do not add up to, and their means."""
    means = np.nan_to_num(np.nanmean(covariates, axis=1, keepdims=True))
    centred, kept = np.nan_to_num(covariates - means), list[int]()
    for place in np.flatnonzero(np.ptp(centred, axis=1) > 0).tolist():
        rows = centred[[*kept, place]]
        if np.linalg.matrix_rank(rows / abs(rows).max(axis=1, keepdims=True), 1e-6) > len(kept):
            kept.append(place)
    return kept, means[kept]


@dataclass(frozen=True)
class _Fit:
    model: Any
    start: int
    covariates: list[int]
    means: Floats

    def inputs(self, covariates: Floats) -> Floats | None:
        known = covariates[self.covariates]
        return np.where(np.isnan(known), self.means, known).T.copy() if self.covariates else None

    def after(self, y: Floats, covariates: Floats, horizon: int) -> Floats:
        """A model that cannot run on with its parameters is fitted again."""
        run = getattr(self.model, "forward", self.model.forecast)
        past, ahead, _ = map(self.inputs, np.split(covariates, [len(y), len(y) + horizon], axis=1))
        return run(y=np.nan_to_num(y), h=horizon, X=past, X_future=ahead)["mean"]


@dataclass(frozen=True)
class FittedStock(Forecaster):
    """`fits` lacks the rows whose fit failed."""

    fits: dict[int, _Fit]
    residuals: Floats

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        covariates = covariates_of(panel, int(origins[-1]) + horizon)
        values = np.full((len(panel.values), len(origins), horizon), np.nan)
        with warnings.catch_warnings(action="ignore"):
            for row, fit in self.fits.items():
                first = fit.start - panel.start
                for place, end in enumerate(origins - panel.start):
                    y, known = panel.values[row, first:end], covariates[row, :, first:]
                    with suppress(Exception):
                        values[row, place] = fit.after(y, known, horizon)
        return Forecasts(values, self.residuals)

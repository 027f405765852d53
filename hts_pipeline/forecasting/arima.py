"""Seasonal ARIMA, chosen and estimated by statsforecast's AutoARIMA within bounds.

    ar(B) y = ma(B) error, where B steps back an hour and `ar` includes the differences

Coefficients minimise the conditional sum of squares. Exact maximum likelihood costs several times
as much and forecasts no better. statsforecast's `forward` is wrong after such a fit, because it
never runs its filter, so the equation is rolled forward here.
"""

import warnings
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
from scipy.signal import lfilter

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.hourly import Days, HourlyModel, last_month_end

SEARCH: dict[str, Any] = {
    "season_length": 24,
    "D": 1,
    "max_d": 1,
    "max_p": 3,
    "max_q": 2,
    "max_P": 1,
    "max_Q": 1,
    "allowdrift": False,
    "method": "CSS",
}


@dataclass(frozen=True)
class Arima(HourlyModel):
    """`refit` is how often orders and coefficients are chosen. Every forecast sees its own day."""

    refit: Literal["monthly", "daily"] = "monthly"
    training_days: int = 28
    context_days: int = 56

    def refit_day(self, day: date) -> date:
        return day if self.refit == "daily" else last_month_end(day)

    def fit_days(self, history: Days, horizon: int) -> "FittedArima":
        return FittedArima(tuple(_search(days.ravel()) for days in history.values))


@dataclass(frozen=True)
class Equation:
    """One series' lag polynomials, from the constant term up."""

    ar: Floats
    ma: Floats

    @classmethod
    def of(cls, fitted: dict[str, Any]) -> "Equation":
        """From the `model_` of a statsforecast ARIMA that has no constant."""
        phi, theta, delta = (fitted["model"][name] for name in ("phi", "theta", "delta"))
        ma = np.trim_zeros(np.r_[1, theta])
        # The search checks the roots of longer polynomials only. Past 1, errors would grow without
        # bound, and the reciprocal describes the same process.
        if len(ma) == 2 and abs(ma[1]) > 1:
            ma[1] = 1 / ma[1]
        return cls(np.convolve(np.r_[1, -phi], np.r_[1, -delta]), ma)

    def forecast(self, values: Floats, horizon: int) -> Floats:
        """Errors before the first value count as zero, which is forgotten within weeks."""
        errors = lfilter([1], self.ma, np.convolve(values, self.ar, "valid"))
        # What past errors and past values still add to each coming hour's equation.
        carried = _beyond(errors, self.ma, horizon) - _beyond(values, self.ar, horizon)
        return lfilter([1], self.ar, carried)


@dataclass(frozen=True)
class FittedArima:
    equations: tuple[Equation, ...]

    def forecast(self, recent: Days, horizon: int) -> Floats:
        pairs = zip(self.equations, recent.values, strict=True)
        return np.array([equation.forecast(days.ravel(), horizon) for equation, days in pairs])


def _search(values: Floats) -> Equation:
    # Imported here because it takes seconds, and a cached fit has no use for it.
    from statsforecast.models import AutoARIMA

    if not np.ptp(values[24:] - values[:-24]):
        # With nothing to estimate, AutoARIMA would hold on to a constant until the next fit.
        return Equation(np.r_[1.0, np.zeros(23), -1.0], np.ones(1))
    with warnings.catch_warnings(action="ignore"):  # Most searches try orders that do not converge.
        return Equation.of(AutoARIMA(**SEARCH).fit(values).model_)


def _beyond(past: Floats, polynomial: Floats, horizon: int) -> Floats:
    """The polynomial applied to the hours after `past`, were they all zero."""
    lags = len(polynomial)
    return np.convolve(np.r_[past[-lags:], np.zeros(horizon)], polynomial)[lags : lags + horizon]

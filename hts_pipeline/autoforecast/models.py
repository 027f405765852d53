"""The models that can be fitted at a node, and which of them suit a frequency."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter, lfiltic

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.seasonal import Profile, seasonal_profile

ENSEMBLE = "ensemble"
BASELINE = "seasonal_naive"
LEAST_HISTORY = {
    "naive": 1,
    BASELINE: 1,
    "ets": 8,
    "theta": 4,
    "autoregression": 12,
    "auto_ets": 8,
    "arima": 8,
    "croston": 2,
}
STRUCTURAL_FORMS = {"structural": "rich", "structural_plain": "plain"}
NAMES = (*LEAST_HISTORY, *STRUCTURAL_FORMS, ENSEMBLE)
SLOW = frozenset({"auto_ets", "arima"})
# statsforecast's seasonal ETS and ARIMA are slow, and choose badly, beyond this many periods.
_LONGEST_NATIVE_SEASON = 12


class Estimator(Protocol):
    """The part of statsforecast's interface in use: fit once, then run on a longer history."""

    def fit(self, y: Floats) -> Self: ...

    def forward(self, y: Floats, h: int, *, fitted: bool) -> dict[str, Floats]:
        """`mean`, the next `h` values; if asked, `fitted`, the one-step forecasts of `y`."""


@dataclass(frozen=True)
class Fit:
    """A fitted estimator, with the seasonal profile that it was spared."""

    estimator: Estimator
    profile: Profile

    def forecast(self, y: Floats, horizon: int) -> Floats:
        mean = self.estimator.forward(self.profile.remove(y), horizon, fitted=False)["mean"]
        return self.profile.restore(mean, len(y))

    def fitted(self, y: Floats) -> Floats:
        fitted = self.estimator.forward(self.profile.remove(y), 1, fitted=True)["fitted"]
        return self.profile.restore(fitted, 0)


class Autoregression:
    """Ridge regression on the last few values and on those around one cycle ago."""

    def __init__(self, seasons: tuple[int, ...]) -> None:
        self.lags = sorted({1, 2, 3, *(season + k for season in seasons for k in (-1, 0, 1))})

    def fit(self, y: Floats) -> Self:
        lags = [lag for lag in self.lags if lag <= len(y) // 4]
        self.mean = y.mean()
        rows = sliding_window_view(y - self.mean, lags[-1] + 1)[:, ::-1]
        gram = rows[:, lags].T @ rows[:, lags]
        ridge = 1e-4 * gram[0, 0] * np.eye(len(lags))
        self.polynomial = np.zeros(lags[-1] + 1)
        self.polynomial[lags] = -np.linalg.solve(gram + ridge, rows[:, lags].T @ rows[:, 0])
        self.polynomial[0] = 1
        return self

    def forward(self, y: Floats, h: int, *, fitted: bool) -> dict[str, Floats]:
        centred = y - self.mean
        state = lfiltic([1.0], self.polynomial, centred[::-1])
        result = {"mean": self.mean + lfilter([1.0], self.polynomial, np.zeros(h), zi=state)[0]}
        if fitted:
            result["fitted"] = y - lfilter(self.polynomial, [1.0], centred)
        return result


@dataclass(frozen=True)
class Stateless:
    """Gives `forward` to a statsforecast model that has nothing to keep from a fit."""

    model: Any

    def fit(self, y: Floats) -> Self:
        return self

    def forward(self, y: Floats, h: int, *, fitted: bool) -> dict[str, Floats]:
        return self.model.forecast(y=y, h=h, fitted=fitted)


def fit_model(name: str, y: Floats, seasons: tuple[int, ...]) -> Fit:
    """Fit one of `LEAST_HISTORY`, with the longest season that `y` can show."""
    from statsforecast import models  # Takes seconds, so bad input is refused first.

    cycles = 1 if name == BASELINE else 2
    season = max((season for season in seasons if cycles * season <= len(y)), default=1)
    native = season if season <= _LONGEST_NATIVE_SEASON else 1
    # Each estimator, and the season that it handles or ignores by itself.
    estimators: dict[str, tuple[Estimator, int]] = {
        "naive": (models.Naive(), season),
        BASELINE: (models.SeasonalNaive(season), season),
        "ets": (models.AutoETS(model="AZN"), 1),
        "theta": (models.Theta(), 1),
        "autoregression": (Autoregression(seasons), 1),
        "auto_ets": (models.AutoETS(native), native),
        "arima": (models.AutoARIMA(season_length=native, approximation=True), native),
        "croston": (Stateless(models.CrostonSBA()), season),
    }
    estimator, own_season = estimators[name]
    profile = seasonal_profile(y, season // own_season)
    return Fit(estimator.fit(profile.remove(y)), profile)


def ensemble_members(period_days: float) -> tuple[str, ...]:
    """The models that the ensemble averages, for periods of this length."""
    return ("ets", "theta", "autoregression") if period_days <= 1 else ("ets", "theta")

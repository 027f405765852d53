"""The models that can be fitted at a node, and which of them suit a frequency."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.seasonal import Profile
from hts_pipeline.autoforecast.smoothing import Smoothing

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
    """A model fitted on the start of a series."""

    def run(self, y: Floats, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        """(origins, steps) forecasts, each from `y` before its origin; and the one-step forecasts
        of `y` before the first origin."""


@dataclass(frozen=True)
class Fit:
    """A fitted estimator, with the seasonal profile that it was spared."""

    estimator: Estimator
    profile: Profile

    def run(self, y: Floats, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        paths, fitted = self.estimator.run(self.profile.remove(y), origins, steps)
        return self.profile.restore(paths, origins[:, None]), self.profile.restore(fitted, 0)


@dataclass(frozen=True)
class Repeat:
    """The value one cycle earlier."""

    season: int

    def run(self, y: Floats, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        paths = y[origins[:, None] - self.season + np.arange(steps) % self.season]
        return paths, np.append(np.full(self.season, np.nan), y)[: origins[0]]


@dataclass(frozen=True)
class Autoregression:
    """Ridge regression on the last few values and on those around one cycle ago."""

    mean: float
    lags: Ints
    weights: Floats

    @classmethod
    def fit(cls, y: Floats, seasons: tuple[int, ...]) -> "Autoregression":
        lags = np.unique([1, 2, 3, *(season + k for season in seasons for k in (-1, 0, 1))])
        lags = lags[(lags > 0) & (lags <= len(y) // 4)]
        rows = sliding_window_view(y - y.mean(), lags[-1] + 1)[:, ::-1]
        inputs = rows[:, lags]
        gram = inputs.T @ inputs
        ridge = 1e-4 * gram[0, 0] * np.eye(len(lags))
        return cls(y.mean(), lags, np.linalg.solve(gram + ridge, inputs.T @ rows[:, 0]))

    def run(self, y: Floats, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        longest = self.lags[-1]
        padded = np.append(np.zeros(longest), y - self.mean)
        paths = np.empty((longest + steps, len(origins)))
        paths[:longest] = padded[np.arange(longest)[:, None] + origins]
        for step in range(longest, len(paths)):
            paths[step] = self.weights @ paths[step - self.lags]
        fitted = self.weights @ padded[np.arange(origins[0]) + longest - self.lags[:, None]]
        return self.mean + paths[longest:].T, self.mean + fitted


@dataclass(frozen=True)
class Stock:
    """A model of statsforecast, by its method that forecasts from a given history."""

    forward: Callable[..., dict[str, Floats]]

    @classmethod
    def fit(cls, name: str, y: Floats, season: int) -> "Stock":
        from statsforecast import models  # Takes seconds, and the default models need none of it.

        if name == "croston":
            return cls(models.CrostonSBA().forecast)
        arima = models.AutoARIMA(season_length=season, approximation=True)
        return cls((arima if name == "arima" else models.AutoETS(season)).fit(y).forward)

    def run(self, y: Floats, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        each = [self.forward(y=y[:at], h=steps, fitted=at == origins[0]) for at in origins]
        return np.array([one["mean"] for one in each]), each[0]["fitted"]


def fit_model(
    name: str, y: Floats, seasons: tuple[int, ...], profile_of: Callable[[int], Profile]
) -> Fit:
    """Fit one of `LEAST_HISTORY`, with the longest season that `y` can show.

    `profile_of` gives the profile of `y` for a season, which models share.
    """
    cycles = 1 if name == BASELINE else 2
    season = max((season for season in seasons if cycles * season <= len(y)), default=1)
    native = season if season <= _LONGEST_NATIVE_SEASON else 1
    # How each is fitted, and the season that it handles or ignores by itself.
    estimators: dict[str, tuple[Callable[[Floats], Estimator], int]] = {
        "naive": (lambda _: Repeat(1), season),
        BASELINE: (lambda _: Repeat(season), season),
        "ets": (Smoothing.ets, 1),
        "theta": (Smoothing.theta, 1),
        "autoregression": (partial(Autoregression.fit, seasons=seasons), 1),
        "auto_ets": (partial(Stock.fit, name, season=native), native),
        "arima": (partial(Stock.fit, name, season=native), native),
        "croston": (partial(Stock.fit, name, season=1), season),
    }
    fit, own_season = estimators[name]
    profile = profile_of(season // own_season)
    return Fit(fit(profile.remove(y)), profile)


def ensemble_members(period_days: float) -> tuple[str, ...]:
    """The models that the ensemble averages, for periods of this length."""
    return ("ets", "theta", "autoregression") if period_days <= 1 else ("ets", "theta")

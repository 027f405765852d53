"""Exponential smoothing with daily and weekly seasons, on logarithms.

    error = y - (level + daily[hour] + weekly[hour of week])
    level += alpha * error, which leaves rest = (1 - alpha) * error
    daily[hour] += gamma * rest
    weekly[hour of week] += omega * rest
    forecast[lead] = level + daily + weekly + phi ** lead * the last rest

The last term carries a surprise forward and lets it fade, as weather does. See Taylor (2003),
"Short-term electricity demand forecasting using double seasonal exponential smoothing".

statsforecast's ETS has one season, and its best option is less accurate and far slower on hourly
demand (docs/forecasting.md). Here the weights minimise the error of whole day-ahead forecasts, and
all series and candidate weights are filtered at once.
"""

from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import TYPE_CHECKING, Literal

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.hourly import Days, HourlyModel, last_month_end

if TYPE_CHECKING:
    from statsforecast.models import AutoETS

STOCK_DAYS = 28
_WEEK = 7
_CANDIDATES = np.array(
    list(product((0.0, 0.01, 0.04), (0.15, 0.3, 0.5, 0.75), (0.0, 0.05), (0.8, 0.9, 0.95)))
).T


@dataclass(frozen=True)
class Ets(HourlyModel):
    """`stock` swaps in statsforecast's untuned AutoETS, which reads at most `STOCK_DAYS`."""

    training_days: int = 119
    context_days: int = 56
    refit: Literal["monthly", "daily"] = "monthly"
    stock: bool = False

    def refit_day(self, day: date) -> date:
        return day if self.refit == "daily" else last_month_end(day)

    def fit_days(self, history: Days, horizon: int) -> "FittedEts | FittedStockEts":
        if self.stock:
            # Imported here because it takes seconds.
            from statsforecast.models import AutoETS

            windows = history.values[:, -STOCK_DAYS:]
            return FittedStockEts(tuple(AutoETS(24).fit(days.ravel()) for days in windows))
        logs = np.log(history.values)
        state = _State(logs, _CANDIDATES[:, None, :])
        loss = np.zeros(state.level.shape)
        for day in range(logs.shape[1]):
            # The first week set the initial states, so its errors would flatter slow weights.
            if day >= _WEEK:
                errors = np.abs(logs[:, day].T[..., None] - state.predict(24))
                loss += (errors * history.trust[:, day].T[..., None]).sum(axis=0)
            state.observe(logs[:, day])
        return FittedEts(_CANDIDATES[:, loss.argmin(axis=1)])


@dataclass(frozen=True)
class FittedEts:
    """`weights` is (4, series): alpha, gamma, omega and phi."""

    weights: Floats

    def forecast(self, recent: Days, horizon: int) -> Floats:
        logs = np.log(recent.values)
        state = _State(logs, self.weights[..., None])
        for day in range(logs.shape[1]):
            state.observe(logs[:, day])
        return np.exp(state.predict(horizon)[..., 0].T)


@dataclass(frozen=True)
class FittedStockEts:
    models: tuple["AutoETS", ...]

    def forecast(self, recent: Days, horizon: int) -> Floats:
        pairs = zip(self.models, recent.values[:, -STOCK_DAYS:], strict=True)
        return np.array([model.forward(days.ravel(), horizon)["mean"] for model, days in pairs])


class _State:
    """The filter's states, each (series, candidates), with the seasons' hours in front."""

    def __init__(self, logs: Floats, weights: Floats) -> None:
        self.alpha, self.gamma, self.omega, self.phi = weights
        first_week = logs[:, :_WEEK]
        level = first_week.mean(axis=(1, 2))[:, None]
        shape = (len(logs), weights.shape[-1])
        self.level = np.broadcast_to(level, shape).copy()
        self.last_error = np.zeros(shape)
        self.daily = (first_week.mean(axis=1) - level).T[..., None] + np.zeros(shape)
        self.weekly = np.zeros((_WEEK, 24, *shape))
        self.weekly += _typical_week(logs)[..., None]
        self.weekday = 0

    def observe(self, day_logs: Floats) -> None:
        """Take in one day, (series, 24)."""
        weekly = self.weekly[self.weekday]
        errors = day_logs.T[..., None] - self.daily - weekly
        for error in errors:
            error -= self.level
            self.level += self.alpha * error
        errors *= 1 - self.alpha
        self.last_error = errors[-1]
        self.daily += self.gamma * errors
        weekly += self.omega * errors
        self.weekday = (self.weekday + 1) % _WEEK

    def predict(self, horizon: int) -> Floats:
        """(horizon, series, candidates), from the end of the last day observed."""
        leads = np.arange(horizon)
        hours, weekdays = leads % 24, (self.weekday + leads // 24) % _WEEK
        fading = self.last_error * self.phi ** (leads[:, None, None] + 1)
        return self.level + self.daily[hours] + self.weekly[weekdays, hours] + fading


def _typical_week(logs: Floats) -> Floats:
    """(7, 24, series): each weekday's departure from its week, shrunk while weeks are few."""
    count = logs.shape[1] // _WEEK
    weeks = logs[:, : count * _WEEK].reshape(len(logs), count, _WEEK, 24)
    departures = weeks - weeks.mean(axis=2, keepdims=True)
    return departures.sum(axis=1).transpose(1, 2, 0) / (count + 2)

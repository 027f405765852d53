"""Models of what is left of a series once its covariates, calendar and season are taken out."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.model import Forecaster, Forecasts, Refit, Windows
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.univariate.calendar_terms import calendar_terms
from hts_pipeline.forecasting.univariate.effects import Effect, fit_effect
from hts_pipeline.forecasting.univariate.estimators import Autoregression, Estimator, Repeat, Stock
from hts_pipeline.forecasting.univariate.local_clock import OnLocalClock, has_clock_changes
from hts_pipeline.forecasting.univariate.month_days import month_days, recurring_days
from hts_pipeline.forecasting.univariate.period_lengths import PerDay
from hts_pipeline.forecasting.univariate.seasonal import Profile, seasonal_profile
from hts_pipeline.forecasting.univariate.smoothing import Smoothing

_LONGEST_WINDOW = 20_000
_LEAST_HISTORY = {
    "ets": 8,
    "theta": 4,
    "autoregression": 12,
    "auto_ets": 8,
    "arima": 8,
    "croston": 2,
}
# statsforecast's seasonal ETS and ARIMA are slow, and choose badly, beyond this many periods.
_LONGEST_NATIVE_SEASON = 12
_DAYS_FOR_A_YEARLY_CYCLE = 700


class Univariate:
    """When a model of one series is refitted, and how much it reads."""

    def windows(self, frequency: Frequency) -> Windows:
        return Windows(_LONGEST_WINDOW, _LONGEST_WINDOW + _refit_steps(frequency))

    def refits(self, frequency: Frequency, origin: int) -> Iterator[Refit]:
        every = _refit_steps(frequency)
        yield Refit(origin - origin % every, 8 * every)


def _refit_steps(frequency: Frequency) -> int:
    """A week of daily data, and otherwise a day or one period."""
    return frequency.season if frequency.days == 1 else frequency.per_day


def recent_window(frequency: Frequency) -> int:
    """The periods that set the level and the season. A day's shape changes through the year."""
    usual = 8 * frequency.season if frequency.days < 1 else 0
    return min(max(usual, 3 * frequency.season, 1000), _LONGEST_WINDOW)


def first_steps(history: Panel) -> Ints:
    """Where each series' newest unbroken stretch begins, counted from the panel's start."""
    absent = np.isnan(history.values)
    return np.where(absent.any(axis=1), absent.shape[1] - absent[:, ::-1].argmax(axis=1), 0)


def covariates_of(panel: Panel, stop: int) -> Floats:
    """(series, covariates, steps) from the panel's start to `stop`. NaN where unknown."""
    cells = np.full((len(panel.values), len(panel.covariates), stop - panel.start), np.nan)
    for place, known in enumerate(panel.covariates.values()):
        cells[:, place, : known.shape[1]] = known[:, : cells.shape[2]]
    return cells


@dataclass(frozen=True)
class _Series:
    """One series' effect, fitted from the step `start`, and the recent values less that effect."""

    start: int
    effect: Effect
    recent_effect: Floats
    adjusted: Floats
    profile: Callable[[int], Profile]


_shared: WeakKeyDictionary[Panel, list[_Series | None]] = WeakKeyDictionary()


def _adjust(history: Panel) -> list[_Series | None]:
    """Done once for a panel, however many models are fitted to it."""
    if history in _shared:
        return _shared[history]
    frequency, window = history.frequency, recent_window(history.frequency)
    names, covariates = list(history.covariates), covariates_of(history, history.stop)
    found: list[_Series | None] = []
    holidays, waves = calendar_terms(history.holidays, frequency, history.start, history.stop)
    days = month_days(frequency, history.start, history.stop)
    for values, known, first in zip(history.values, covariates, first_steps(history), strict=True):
        if not (y := values[first:]).size:
            found.append(None)
            continue
        has_years = len(y) >= _DAYS_FOR_A_YEARLY_CYCLE * frequency.season / 7
        terms = holidays | (waves if has_years else {})
        terms |= {name: days[name] for name in recurring_days(y, history)}
        calendar = {name: x[first:] for name, x in terms.items()}
        effect = fit_effect(y, names, known[:, first:], calendar, frequency)
        recent = effect.values(known[:, first:], calendar)[-window:]
        adjusted = effect.remove(y[-window:], recent)
        profile = cache(partial(seasonal_profile, adjusted))
        found.append(_Series(history.start + first, effect, recent, adjusted, profile))
    _shared[history] = found
    return found


@dataclass(frozen=True)
class _Fit:
    """`seen` is the number of adjusted values, from whose first the profile counts."""

    start: int
    effect: Effect
    profile: Profile
    seen: int
    estimator: Estimator


@dataclass(frozen=True)
class Adjusted(Univariate):
    method: str

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        if has_clock_changes(history.frequency):
            return OnLocalClock.fit(self._fit, history)
        return PerDay.fit(self._fit, history) if history.frequency.calendar else self._fit(history)

    def _fit(self, history: Panel) -> "FittedAdjusted":
        window = min(recent_window(history.frequency), history.values.shape[1])
        fits, residuals = {}, np.full((len(history.values), window), np.nan)
        for row, series in enumerate(_adjust(history)):
            if series is None or (seen := len(series.adjusted)) < _LEAST_HISTORY.get(
                self.method, 1
            ):
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    estimator, profile, fitted = self._estimate(series, history.frequency.seasons)
            except Exception:  # statsforecast raises anything, the bare Exception included.
                continue
            fits[row] = _Fit(series.start, series.effect, profile, seen, estimator)
            fitted = series.effect.restore(profile.restore(fitted, 0), series.recent_effect)
            residuals[row, -seen:] = history.values[row, -seen:] - fitted
        return FittedAdjusted(history.stop, fits, np.where(np.isinf(residuals), np.nan, residuals))

    def _estimate(
        self, series: _Series, seasons: tuple[int, ...]
    ) -> tuple[Estimator, Profile, Floats]:
        """With the longest season that the series can show."""
        y, method = series.adjusted, self.method if np.ptp(series.adjusted) else "naive"
        cycles = 1 if method == "seasonal_naive" else 2
        season = max((season for season in seasons if cycles * season <= len(y)), default=1)
        native = season if season <= _LONGEST_NATIVE_SEASON else 1
        # How each is fitted, and the season that it handles or ignores by itself.
        methods: dict[str, tuple[Callable[[Floats], tuple[Estimator, Floats]], int]] = {
            "naive": (partial(Repeat.fit, season=1), season),
            "seasonal_naive": (partial(Repeat.fit, season=season), season),
            "ets": (Smoothing.ets, 1),
            "theta": (Smoothing.theta, 1),
            "autoregression": (partial(Autoregression.fit, seasons=seasons), 1),
            "auto_ets": (partial(Stock.fit, name=method, season=native), native),
            "arima": (partial(Stock.fit, name=method, season=native), native),
            "croston": (partial(Stock.fit, name=method, season=1), season),
        }
        fit, own_season = methods[method]
        profile = series.profile(season // own_season)
        estimator, fitted = fit(profile.remove(y, 0))
        return estimator, profile, fitted


@dataclass(frozen=True)
class FittedAdjusted(Forecaster):
    """`fits` lacks the rows that had too little history, or whose fit failed."""

    stop: int
    fits: dict[int, _Fit]
    residuals: Floats

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        end, offsets = int(origins[-1]) + horizon, origins - self.stop
        holidays, waves = calendar_terms(panel.holidays, panel.frequency, panel.start, end)
        calendar = holidays | waves | month_days(panel.frequency, panel.start, end)
        covariates = covariates_of(panel, end)
        later = panel.values[:, self.stop - panel.start : origins[-1] - panel.start].copy()
        effects, alike = np.zeros((len(later), end - self.stop)), defaultdict(list)
        for row, fit in self.fits.items():
            first = fit.start - panel.start
            terms = {
                name: calendar[name][first:] for name in fit.effect.calendar if name in calendar
            }
            effects[row] = fit.effect.values(covariates[row, :, first:], terms)[self.stop - end :]
            # A series that was away for a while sold nothing then.
            adjusted = fit.effect.remove(np.nan_to_num(later[row]), effects[row, : later.shape[1]])
            later[row] = fit.profile.remove(adjusted, fit.seen)
            alike[type(fit.estimator)].append(row)
        values = np.full((len(later), len(origins), horizon), np.nan)
        with warnings.catch_warnings(action="ignore"):
            for kind, rows in alike.items():
                estimators = [self.fits[row].estimator for row in rows]
                values[rows] = kind.run(estimators, later[rows], offsets, horizon)
        aimed_at = offsets[:, None] + np.arange(horizon)
        for row, fit in self.fits.items():
            seasonal = fit.profile.restore(values[row], fit.seen + offsets[:, None])
            values[row] = fit.effect.restore(seasonal, effects[row, aimed_at])
        return Forecasts(values, self.residuals)

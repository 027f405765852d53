"""Base forecasts of one series from past origins and from the end of its history."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.effects import fit_effect
from hts_pipeline.autoforecast.frequency import Frequency
from hts_pipeline.autoforecast.models import LEAST_HISTORY, SLOW, Fit, fit_model
from hts_pipeline.autoforecast.seasonal import seasonal_profile

FOLDS = 4
_MOST_ORIGINS, _FEWEST_ORIGINS = 60, 8
# Large hierarchies get fewer origins and residuals, so that each model keeps about this many.
_FORECAST_CELLS, _RESIDUAL_CELLS = 10_000_000, 2_000_000
LONGEST_WINDOW = 20_000
SPREAD_SCORES = np.linspace(-3, 3, 17)

_Outcome = tuple[Fit | None, Floats, Floats]
"""The fit, its (origins, steps) forecasts, and its fitted values before the first origin."""


@dataclass(frozen=True)
class Plan:
    """What every series is put through. An origin is the number of periods known at it.

    The models are refitted at each fold's first origin, and run on to its others. The last fold
    is the end of the history alone.
    """

    frequency: Frequency
    seasons: tuple[int, ...]
    horizon: int
    reach: int
    """The steps forecast from past origins: the horizon, unless the history is too short."""
    folds: tuple[Ints, ...]
    residuals: int
    holidays: Floats = field(repr=False)
    waves: Floats = field(repr=False)

    @property
    def past_origins(self) -> Ints:
        return np.concatenate(self.folds[:-1])

    @property
    def season(self) -> int:
        return max(self.seasons, default=1)

    @property
    def window(self) -> int:
        """The periods that a model is fitted on. The shape of a day changes through the year."""
        usual = 8 * self.season if self.frequency.days < 1 else 0
        return min(max(usual, 3 * self.season, 1000), LONGEST_WINDOW)


def make_plan(
    frequency: Frequency,
    seasons: tuple[int, ...],
    periods: int,
    horizon: int,
    nodes: int,
    holidays: Floats,
    waves: Floats,
) -> Plan:
    """Spread origins over the recent history, at most its second half."""
    season = max(seasons, default=1)
    span = min(periods // 2, max(_MOST_ORIGINS, 5 * horizon, 6 * season))
    if periods - 2 * season >= max(span // 2, 4):
        span = min(span, periods - 2 * season)  # So that the first fit can see the season.
    reach = min(horizon, max(2 * span // 3, 1))
    origins = np.arange(periods - reach, periods - span - 1, -1)
    if frequency.days < 1 and seasons and span - reach >= 2 * _FEWEST_ORIGINS * seasons[0]:
        # From the same time of day, each step has the errors of its own hour.
        origins = origins[(periods - origins) % seasons[0] == 0]
    most = np.clip(_FORECAST_CELLS // (nodes * reach), _FEWEST_ORIGINS, _MOST_ORIGINS)
    origins = np.unique(origins[np.linspace(0, len(origins) - 1, most).round().astype(int)])
    folds = (*np.array_split(origins, min(FOLDS, len(origins))), np.array([periods]))
    residuals = int(np.clip(_RESIDUAL_CELLS // nodes, 50, max(4 * season, 240)))
    return Plan(frequency, seasons, horizon, reach, folds, residuals, holidays, waves)


@dataclass(frozen=True)
class Run:
    """One model's output. With several series, each array gains a first axis for them."""

    past: Floats
    """(reach, past origins)"""
    future: Floats
    """(horizon,)"""
    residuals: Floats
    """(folds, times): one-step errors just before each fold's first origin; NaN if none."""
    spread: Floats | None = None
    """(horizon, `SPREAD_SCORES`): the model's own quantiles at these normal scores, less `future`.
    NaN for a series whose model has none."""


def run_series(
    y: Floats, covariates: Floats, names: tuple[str, ...], plan: Plan
) -> tuple[dict[str, Run], set[str]]:
    """Each model's run, and the models whose forecast of the future is the naive one instead.

    `y` is NaN before the series starts, and its forecast from those origins is zero.
    """
    begins = int(np.isnan(y).sum())
    forecasts: dict[str, list[Floats]] = {name: [] for name in names}
    residuals = {name: np.full((len(plan.folds), plan.residuals), np.nan) for name in names}
    slow_fits: dict[str, tuple[Fit, int]] = {}
    failed = set()
    for number, origins in enumerate(plan.folds):
        cutoff, is_future = origins[0], origins[0] == len(y)
        steps = plan.horizon if is_future else plan.reach
        start = max(begins, cutoff - LONGEST_WINDOW)
        ahead = slice(start, origins[-1] + steps)
        calendar = plan.holidays[:, ahead]
        if len(plan.waves) and cutoff - start >= 700 * plan.season / 7:
            calendar = np.vstack([calendar, plan.waves[:, ahead]])
        effect = fit_effect(
            y[start:cutoff], covariates[:, ahead], calendar, plan.frequency, plan.season
        )
        adjusted = effect.remove(y[start : origins[-1]])
        usual = max(start, cutoff - plan.window)
        profile_of = cache(partial(seasonal_profile, adjusted[usual - start : cutoff - start]))
        for name in names:
            fit, first = None, usual
            if name in slow_fits and not is_future and slow_fits[name][1] >= start:
                fit, first = slow_fits[name]
            known, ends = adjusted[first - start :], np.maximum(origins - first, 0)
            fitting = partial(fit_model, name, seasons=plan.seasons, profile_of=profile_of)
            is_long = ends[0] >= LEAST_HISTORY[name]
            outcome = _try_model(fit or fitting, known, ends, steps) if is_long else None
            if outcome is None:
                outcome = _as_naive(known, ends, steps)
                failed |= {name} if is_future else set()
            fit, paths, fitted = outcome
            if name in SLOW and fit is not None:
                slow_fits[name] = fit, first
            if (running := origins > start).any():
                paths[running] = effect.restore(paths[running], origins[running, None] - start)
            forecasts[name].append(paths)
            errors = (y[first:cutoff] - effect.restore(fitted, first - start))[-plan.residuals :]
            residuals[name][number, plan.residuals - len(errors) :] = errors
    runs = {
        name: Run(np.vstack(forecasts[name][:-1]).T, forecasts[name][-1][0], residuals[name])
        for name in names
    }
    return runs, failed


def _try_model(
    fit: Fit | Callable[[Floats], Fit], y: Floats, origins: Ints, steps: int
) -> _Outcome | None:
    """None if the fit fails, or if a forecast runs away."""
    if np.ptp(y[: origins[0]]) == 0:
        return _as_naive(y, origins, steps)
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = fit if isinstance(fit, Fit) else fit(y[: origins[0]])
            paths, fitted = fit.run(y, origins, steps)
    except Exception:  # statsforecast raises anything, the bare Exception included.
        return None
    largest = np.maximum.accumulate(abs(y))[origins - 1, None]
    if not (abs(paths) <= (100 + steps) * largest).all():
        return None
    return fit, paths, np.where(np.isfinite(fitted), fitted, np.nan)


def _as_naive(y: Floats, origins: Ints, steps: int) -> _Outcome:
    paths, fitted = naive([y[:origin] for origin in origins], steps)
    return None, np.array(paths), fitted


def naive(known: list[Floats], steps: int) -> tuple[list[Floats], Floats]:
    paths = [np.full(steps, history[-1] if len(history) else 0.0) for history in known]
    return paths, np.append(np.nan, known[0])[:-1]

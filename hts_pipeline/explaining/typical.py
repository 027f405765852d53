"""A typical day or period, and what the calendar alone makes of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation.metrics import mean
from hts_pipeline.explaining.covariates import (
    CovariateValues,
    by_driver,
    future_covariates,
    past_covariates,
    with_future_covariates,
)
from hts_pipeline.explaining.replay import Replay
from hts_pipeline.explaining.shapley import shapley_values
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.forecasting.model import Forecaster
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import MODELS
from hts_pipeline.forecasting.univariate.adjusted import Adjusted
from hts_pipeline.forecasting.univariate.estimators import Estimator, Repeat
from hts_pipeline.forecasting.univariate.seasonal import Profile

_WEEKS, _LEAST_PERIODS = 4, 4
# An hourly model is given this many typical days, of which it forecasts the last few itself.
_TYPICAL_DAYS, _FORECAST_DAYS = 42, 8


def typical_steps(frequency: Frequency) -> int:
    """How many of the newest steps make a typical one: four weeks, or a year of longer periods."""
    steps = frequency.season * (_WEEKS if frequency.days <= 1 else 1)
    return -(-max(steps, _LEAST_PERIODS) // frequency.per_day) * frequency.per_day


def typical_values(panel: Panel, horizon: int) -> Floats:
    """(series, horizon): the mean of the panel's newest steps, by time of day."""
    recent = panel.values[:, -typical_steps(panel.frequency) :]
    return by_time_of_day(recent, panel.frequency.per_day, horizon)


def typical_covariates(panel: Panel) -> CovariateValues:
    """Each covariate's typical values, as far ahead as the panel knows it."""
    past, typical = past_covariates(panel, typical_steps(panel.frequency)), {}
    for name, values in future_covariates(panel).items():
        usual = by_time_of_day(past[name], panel.frequency.per_day, values.shape[1])
        typical[name] = np.where(np.isnan(usual + values), values, usual)
    return typical


def calendar_forecast(replay: Replay, rows: Ints) -> tuple[Floats, dict[str, Floats]]:
    """What the calendar alone makes of a typical day.

    Args:
        replay: The forecast.
        rows: Some of the run's series.

    Returns:
        The (rows, horizon) forecast if all but the calendar were typical, and by driver what each
        covariate's swings typically add to it: a week on offer sells more than two at half of it.
    """
    inputs = replace(
        with_future_covariates(replay.inputs, typical_covariates(replay.inputs)), guidance=None
    )
    if all(MODELS[name].is_hourly for name in replay.forecasters):
        return replay(_after_typical_weeks(replay, inputs))[rows], {}
    # Other fits hold the recent level, so it cannot be swapped for another.
    horizon, places = replay.issue.horizon, replay.issue.members(replay.day).searchsorted(rows)
    model = _TypicalLevel("typical", typical_steps(inputs.frequency))
    some = inputs.select(places, inputs.hierarchy)
    some = some.window(some.stop, model.windows(some.frequency).training, horizon)
    fitted = model.fit(history := some.window(some.stop, some.stop), horizon)
    values = fitted.forecast(some, horizon)
    values = np.where(np.isnan(values), typical_values(some, horizon), values)
    return np.maximum(values, inputs.floors[places, None]), _variation_effects(
        fitted, history, horizon
    )


def _variation_effects(fitted: Forecaster, history: Panel, horizon: int) -> dict[str, Floats]:
    """The mean forecast if the covariates' recent values came again, less that at their means."""
    per_day, groups = history.frequency.per_day, by_driver(history)
    steps = min(typical_steps(history.frequency), history.values.shape[1])
    past = past_covariates(history, steps)

    def without(some: frozenset[str]) -> Floats:
        flat = {name for driver in some for name in groups[driver]}
        ahead = past | {name: by_time_of_day(past[name], per_day, steps) for name in flat}
        covariates = {name: np.hstack([x, ahead[name]]) for name, x in history.covariates.items()}
        values = fitted.forecast(replace(history, covariates=covariates), steps)
        return np.nan_to_num(by_time_of_day(values, per_day, horizon))

    return shapley_values(list(groups), without)


@dataclass(frozen=True)
class _TypicalLevel(Adjusted):
    """The season, holidays and covariates as other models fit them, at the mean recent level."""

    steps: int

    def _estimate(self, series: Any, seasons: tuple[int, ...]) -> tuple[Estimator, Profile, Floats]:
        y = series.adjusted
        profile = series.profile(max((one for one in seasons if 2 * one <= len(y)), default=1))
        level = profile.remove(y, 0)[-self.steps :].mean()
        return Repeat(np.array([level])), profile, np.full(len(y), level)


def _after_typical_weeks(replay: Replay, inputs: Panel) -> Panel:
    """Hourly inputs whose last weeks were typical too.

    The model forecasts their last days itself. A holiday among those would otherwise show no dip,
    and the rebound that the model expects would pass for the calendar's doing.
    """
    held = int(np.isfinite(inputs.values[0]).sum()) // 24
    hours, horizon = 24 * min(_TYPICAL_DAYS, held), replay.issue.horizon
    values, trust = inputs.values.copy(), inputs.trust.copy()
    values[:, -hours:], trust[:, -hours:] = _typical_weeks(inputs, hours), 1
    covariates, vintages = dict(inputs.covariates), dict(inputs.vintages)
    for name, past in past_covariates(inputs, typical_steps(inputs.frequency)).items():
        usual = by_time_of_day(past, 24, hours + horizon + 24)
        if name in vintages:
            vintages[name] = vintages[name].copy()
            last = vintages[name][:, -hours // 24 :]
            np.copyto(last, usual[:, None, : 24 + horizon], where=~np.isnan(last))
        else:
            covariates[name] = covariates[name].copy()
            covariates[name][:, -hours - horizon :] = usual[:, : hours + horizon]
    inputs = replace(inputs, values=values, trust=trust, covariates=covariates, vintages=vintages)
    stride = horizon // 24 * 24
    if stride and held >= _TYPICAL_DAYS:
        for back in range(24 * _FORECAST_DAYS, 0, -stride):
            made = replay.base(inputs.window(inputs.stop - back, inputs.stop, horizon))
            values[:, -back:][:, :stride] = made[:, : min(back, stride)]
    return inputs


def _typical_weeks(panel: Panel, hours: int) -> Floats:
    """(series, the last `hours`): the typical day, varied by weekday as in all of the panel.

    Four weeks alone would credit Tuesdays with the weather that they happened to have.
    """
    count = panel.values.shape[1] // 168
    weeks = panel.values[:, -168 * count :].reshape(len(panel.values), count, 7, 24)
    shape = mean(np.moveaxis(weeks / weeks.mean(axis=2, keepdims=True), 1, -1))
    factors = np.nan_to_num(shape, nan=1).reshape(len(shape), -1)[:, np.arange(-hours, 0) % 168]
    return typical_values(panel, hours) * factors


def by_time_of_day(past: Floats, per_day: int, steps: int) -> Floats:
    """(series, steps) from the start of a day: the mean of (series, whole days of steps)."""
    means = mean(past.reshape(len(past), -1, per_day).swapaxes(1, 2))
    return means[:, np.arange(steps) % per_day]

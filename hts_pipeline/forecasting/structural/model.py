"""The structural model in the pipeline: one fit for each series of a panel."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.forecasting.countries import check_country
from hts_pipeline.forecasting.hourly import MIN_HISTORY_DAYS, Days, HourlyModel
from hts_pipeline.forecasting.structural.design import Design
from hts_pipeline.forecasting.structural.fitting import Estimate, run_chain
from hts_pipeline.forecasting.structural.form import Form, FormName
from hts_pipeline.forecasting.structural.inputs import Inputs, clock_of
from hts_pipeline.forecasting.structural.sampler import usable_rows

# The pipeline makes its own intervals, and means settle in far fewer sweeps than tails do.
_SWEEPS = 6
_LEAST_TRUST = 0.5
_FEWEST_HOURS = 24 * (MIN_HISTORY_DAYS - 3)


@dataclass(frozen=True)
class Structural(HourlyModel):
    """A level, seasons, day types, responses to the weather and autocorrelated noise.

    Attributes:
        country: Whose holidays the series keep, as an ISO 3166 code.
    """

    form: FormName = "rich"
    country: str = "US"
    training_days: int = 371
    context_days: int = 28

    def __post_init__(self) -> None:
        Form.named(self.form)
        check_country(self.country)

    def fit_days(self, history: Days, horizon: int) -> "FittedStructural":
        alone, informed = [], []
        for row in range(len(history.series)):
            inputs = _inputs(history, row, 0, self.country)
            values = history.values[row].ravel()
            measured = np.where(history.trust[row].ravel() >= _LEAST_TRUST, values, np.nan)
            bare, seed = replace(inputs, covariates={}), history.days.last.toordinal()
            # A newcomer has little but its parent's profile to learn from.
            alone.append(self._estimate(measured, bare, seed) or self._estimate(values, bare, seed))
            informed.append(self._estimate(measured, inputs, seed) if inputs.covariates else None)
        return FittedStructural(self.country, tuple(alone), tuple(informed))

    def _estimate(self, values: Floats, inputs: Inputs, seed: int) -> Estimate | None:
        known = inputs.known(values)
        if known.sum() < _FEWEST_HOURS:
            return None
        held = slice(int(known.argmax()), None)
        design = Design.of(Form.named(self.form), inputs[held], dated=True, season=None)
        if len(usable_rows(known, design.noise_lags)) < _FEWEST_HOURS:
            return None
        random = np.random.default_rng(seed)
        return run_chain(values[held], inputs[held], design, _SWEEPS, 1, random).estimate()


@dataclass(frozen=True)
class FittedStructural:
    """Each series' estimate without covariates, and with them if it had any."""

    country: str
    alone: tuple[Estimate | None, ...]
    informed: tuple[Estimate | None, ...]

    def forecast(self, recent: Days, horizon: int) -> Floats:
        forecasts = np.full((len(recent.series), horizon), np.nan)
        for row, estimates in enumerate(zip(self.informed, self.alone, strict=True)):
            inputs, values = _inputs(recent, row, horizon, self.country), recent.values[row].ravel()
            for estimate in estimates:
                if estimate is None or estimate.design.curves.keys() - inputs.covariates.keys():
                    continue
                due = np.isnan(forecasts[row])
                for name in estimate.design.curves:
                    due &= np.isfinite(inputs.covariates[name][-horizon:])
                if due.any():
                    forecasts[row, due] = estimate.forecast(values, inputs)[1][due]
        return forecasts


def _inputs(panel: Days, row: int, horizon: int, country: str) -> Inputs:
    """The panel's hours and `horizon` more, with the covariates that are often known."""
    covariates = {}
    for name, by_day in panel.covariates.items():
        past, ahead = by_day[row, :, :24].ravel(), by_day[row, -1, 24:]
        if np.isfinite(past).sum() >= _FEWEST_HOURS:
            covariates[name] = np.r_[past, ahead, np.full(horizon, np.nan)][: len(past) + horizon]
    hours = panel.values[row].size + horizon
    start = start_of(panel.first_day) + panel.offset
    clock, occasions = _calendar(start, hours, panel.series[row].time_zone, country)
    return Inputs(clock, covariates, occasions)


@lru_cache(maxsize=64)
def _calendar(start: datetime, hours: int, time_zone: str, country: str) -> tuple[Floats, Floats]:
    """The local clock at each hour's start, and the holidays on it."""
    # The ensemble brings scikit-learn, which users of `fit_structural` should not wait for.
    from hts_pipeline.forecasting.ensemble.calendar import COMMON_OCCASIONS, calendar

    starts = pl.datetime_range(start, start + (hours - 1) * HOUR, "1h", eager=True)
    local = starts.dt.convert_time_zone(time_zone)
    clock, days = clock_of(local), DayRange(local[0].date(), local[-1].date() + DAY)
    occasions = calendar(days, [time_zone], country).occasions[:, :COMMON_OCCASIONS]
    return clock, occasions[(clock - np.floor(clock[0])).astype(int)].T.astype(np.float64)

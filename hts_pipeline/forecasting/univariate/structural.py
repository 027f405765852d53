"""The structural model for any panel. It takes covariates and holidays itself, unadjusted."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.covariates import informative, trusted_range
from hts_pipeline.forecasting.model import SPREAD_SCORES, Forecaster, Forecasts
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.structural.design import Design
from hts_pipeline.forecasting.structural.fitting import FEWEST_VALUES, Chain, run_chain
from hts_pipeline.forecasting.structural.form import Form
from hts_pipeline.forecasting.structural.inputs import Inputs, clock_of
from hts_pipeline.forecasting.structural.paths import paths
from hts_pipeline.forecasting.univariate.adjusted import (
    Univariate,
    covariates_of,
    first_steps,
    recent_window,
)
from hts_pipeline.forecasting.univariate.calendar_terms import calendar_terms
from hts_pipeline.forecasting.univariate.month_days import month_days, recurring_days
from hts_pipeline.forecasting.univariate.period_lengths import PerDay

# Means settle in fewer sweeps than tails do.
_MEAN_SWEEPS, _TAIL_SWEEPS = 12, 60
_DRAWS, _DRAWN_VALUES = 2000, 2_000_000


@dataclass(frozen=True)
class Structural(Univariate):
    """`with_spread` also draws its own quantiles, for the forecast from the fit's origin."""

    form: str
    with_spread: bool = False

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        fit = partial(self._fit, horizon=horizon)
        return PerDay.fit(fit, history) if history.frequency.calendar else fit(history)

    def _fit(self, history: Panel, horizon: int) -> "FittedStructural":
        frequency, chains = history.frequency, {}
        holidays = calendar_terms(history.holidays, frequency, history.start, history.stop)[0]
        names = tuple(holidays)[: 1 if frequency.days < 1 else None]
        inputs, firsts = _inputs(history, history.stop, names), first_steps(history)
        sweeps, draws = _MEAN_SWEEPS, 1
        if self.with_spread:
            sweeps, draws = _TAIL_SWEEPS, min(_DRAWS, _DRAWN_VALUES // horizon)
        for row, first in enumerate(firsts):
            y, known = history.values[row, first:], inputs[row][first:]
            if len(y) >= FEWEST_VALUES and np.ptp(y) > 0:
                known = replace(known, covariates=_useful_covariates(y, known, history))
                design = Design.of(
                    Form.named(self.form), known, _is_dated(history), frequency.season
                )
                curves = {
                    name: replace(curve, limits=trusted_range(known.covariates[name]))
                    for name, curve in design.curves.items()
                }
                design = replace(design, curves=curves)
                with suppress(InputError, np.linalg.LinAlgError):
                    chains[row] = run_chain(
                        y, known, design, sweeps, draws, np.random.default_rng(0)
                    )
        return FittedStructural(
            history.stop, history.start + firsts, names, chains, self.with_spread
        )


@dataclass(frozen=True)
class FittedStructural(Forecaster):
    stop: int
    starts: Ints
    holidays: tuple[str, ...]
    chains: dict[int, Chain]
    with_spread: bool

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        inputs = _inputs(panel, origins[-1] + horizon, self.holidays)
        count, stop, window = len(inputs), self.stop - panel.start, recent_window(panel.frequency)
        values = np.full((count, len(origins), horizon), np.nan)
        residuals = np.full((count, min(window, stop)), np.nan)
        spread = np.full((count, horizon, len(SPREAD_SCORES)), np.nan)
        for row, chain in self.chains.items():
            y, known, estimate = np.nan_to_num(panel.values[row]), inputs[row], chain.estimate()
            first, robust = max(self.starts[row] - panel.start, stop - window), _varies(chain)
            for place, at in enumerate(origins - panel.start):
                fitted, ahead = estimate.forecast(y[first:at], known[first : at + horizon], robust)
                values[row, place] = ahead
                if place == 0:
                    residuals[row, first - stop :] = y[first:stop] - fitted[: stop - first]
            if self.with_spread and robust:
                parts = paths(chain, known[stop : stop + horizon], np.random.default_rng(0))
                drawn = chain.scaling.restored(np.sum([*parts.values()], axis=0))
                spread[row] = np.quantile(drawn, ndtr(SPREAD_SCORES), axis=1).T
        return Forecasts(values, residuals, spread if self.with_spread else None)


def _is_dated(panel: Panel) -> bool:
    frequency = panel.frequency
    return frequency.unit != "number" and frequency.seasons == frequency.calendar_seasons


def _inputs(panel: Panel, stop: int, holidays: tuple[str, ...]) -> list[Inputs]:
    """Each series', from the panel's start to `stop`."""
    steps = np.arange(panel.start, stop)
    clock = clock_of(panel.frequency.stamps(steps)) if _is_dated(panel) else steps.astype(float)
    terms = calendar_terms(panel.holidays, panel.frequency, panel.start, stop)[0]
    days_off: Floats = np.zeros((len(holidays), len(steps)))
    for place, name in enumerate(holidays):
        days_off[place] = terms.get(name, 0)
    days = month_days(panel.frequency, panel.start, stop)
    return [
        Inputs(clock, dict(zip(_own_names(panel), known, strict=True)) | days, days_off)
        for known in covariates_of(panel, stop)
    ]


def _own_names(panel: Panel) -> list[str]:
    """The user's names could clash with those of the model's components."""
    return [f"covariate {name}" for name in panel.covariates]


def _useful_covariates(y: Floats, known: Inputs, history: Panel) -> dict[str, Floats]:
    """The user's that can be fitted, and the days of the month that stand out."""
    names = _own_names(history)
    places, _ = informative(names, np.array([known.covariates[name] for name in names]))
    days = recurring_days(y, history)
    return {name: known.covariates[name] for name in (*(names[at] for at in places), *days)}


def _varies(chain: Chain) -> bool:
    """Sparse sales mostly repeat, and Student-t noise then takes every other value for an outlier.

    The posterior has no width and ignores those values, so the level weighs all alike instead, and
    the intervals come from the backtest's errors.
    """
    return bool(np.mean(np.diff(chain.y) == 0) <= 0.5)

"""`fit_structural`, and what can be read from its result."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.structural.arguments import (
    check_steps,
    numbers,
    read_inputs,
    read_times,
)
from hts_pipeline.forecasting.structural.design import LEVEL, Design
from hts_pipeline.forecasting.structural.fitting import Chain, run_chain
from hts_pipeline.forecasting.structural.form import Form
from hts_pipeline.forecasting.structural.paths import paths
from hts_pipeline.threads import one_thread

FEWEST_SWEEPS = 4
MAX_PERIODS = 200_000
MAX_DRAWN_VALUES = 50_000_000


@dataclass(frozen=True)
class Prediction:
    """Posterior predictive draws. Arrays are (periods, draws)."""

    times: pl.Series = field(repr=False)
    draws: Floats = field(repr=False)
    components: Mapping[str, Floats] = field(repr=False)
    """The level in the series' units, and the rest as factors if `multiplies`, else amounts."""
    multiplies: bool

    def summary(self, width: float = 0.94) -> pl.DataFrame:
        """`component`, `time`, `lower`, `median` and `upper`; the series itself is `total`."""
        return pl.concat(
            pl.DataFrame({"component": name, "time": self.times, **_band(draws, width)})
            for name, draws in {"total": self.draws, **self.components}.items()
        )


@dataclass(frozen=True, repr=False)
class Posterior:
    """What `fit_structural` returns. Its methods give the same draws each time.

    Examples:
        >>> random = np.random.default_rng(0)
        >>> heat = random.uniform(0, 10, 50)
        >>> demand = random.normal(100 + 2 * heat, 0.1)
        >>> posterior = hts.fit_structural(demand, np.arange(50), {"heat": heat}, form="plain")
        >>> round(np.median(posterior.forecast([50], {"heat": [5]}).draws))
        110
    """

    _chain: Chain
    _times: pl.Series
    _holidays: Container[date] | None
    _seed: int

    def forecast(
        self, times: ArrayLike, covariates: Mapping[str, ArrayLike] | None = None
    ) -> Prediction:
        """Draws for the periods that follow the history, given their covariates."""
        stamps, fitted = read_times(times), list(self._chain.inputs.covariates)
        _check_size(len(stamps), self._coefficients.shape[1])
        if absent := [name for name in fitted if name not in (covariates or {})]:
            raise InputError(f"The forecast needs future values of the covariate {absent[0]!r}.")
        if stamps.dtype != self._times.dtype:
            raise InputError(f"The times are {stamps.dtype}, and were {self._times.dtype}.")
        check_steps(self._times, stamps)
        given = {name: values for name, values in (covariates or {}).items() if name in fitted}
        future = read_inputs(stamps, given, self._holidays)
        if gaps := [name for name, x in future.covariates.items() if np.isnan(x).any()]:
            raise InputError(f"The covariate {gaps[0]!r} lacks a value in the forecast's periods.")
        return self._prediction(stamps, paths(self._chain, future, self._random))

    def in_sample(self) -> Prediction:
        """Replicates of the history: the fitted level and effects, with noise drawn afresh."""
        return self._prediction(self._times, paths(self._chain, None, self._random))

    def response(self, covariate: str, width: float = 0.94, points: int = 50) -> pl.DataFrame:
        """The series at its average level, had the covariate stayed at each value for days.

        The columns are the covariate, over the range seen, and `lower`, `median` and `upper`.
        """
        chain = self._chain
        if covariate not in chain.inputs.covariates:
            raise InputError(f"The model was fitted without a covariate {covariate!r}.")
        seen, own = chain.inputs.covariates[covariate], chain.names == covariate
        grid = np.linspace(np.nanmin(seen), np.nanmax(seen), points)
        terms = chain.design.held_response(covariate, grid).T - chain.centres[own]
        levels = np.concatenate([sweep.knots[:, 1:].mean(axis=0) for sweep in chain.sweeps])
        draws = chain.scaling.restored(levels + terms @ self._coefficients[own])
        return pl.DataFrame({covariate: grid, **_band(draws, width)})

    def parameters(self, width: float = 0.94) -> pl.DataFrame:
        """`parameter`, `lower`, `median` and `upper`. Scales are of logs if components multiply."""
        chain = self._chain
        lags = [f"noise_lag_{lag}" for factor in chain.design.noise_lags for lag in factor]
        spread = chain.scaling.spread
        draws = [
            np.hstack([one.level_scale * spread, one.scale * spread, one.freedom, *one.factors])
            for one in chain.sweeps
        ]
        names = ["level_step", "noise_scale", "noise_freedom", *lags]
        return pl.DataFrame({"parameter": names, **_band(np.transpose(draws), width)})

    @property
    def _coefficients(self) -> Floats:
        return np.hstack([sweep.coefficients[:, 1:] for sweep in self._chain.sweeps])

    @property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, 1])

    def _prediction(self, times: pl.Series, scaled: Mapping[str, Floats]) -> Prediction:
        scaling = self._chain.scaling
        components = {
            name: scaling.restored(draws) if name == LEVEL else scaling.effect(draws)
            for name, draws in scaled.items()
        }
        total = scaling.restored(sum(scaled.values(), np.zeros(1)))
        return Prediction(times, total, components, scaling.logs)


def fit_structural(
    values: ArrayLike,
    times: ArrayLike,
    covariates: Mapping[str, ArrayLike] | None = None,
    *,
    holidays: Container[date] | None = None,
    form: Form | str = "rich",
    season: int | None = None,
    sweeps: int = 80,
    draws: int = 1000,
    seed: int = 0,
) -> Posterior:
    """Fit a level, seasons, responses to covariates and Student-t noise to one series.

    Args:
        values: One for each period, in order. NaN where unknown.
        times: Dates or times on the local clock, naive or zoned; or the periods' numbers.
        covariates: Values by name, such as temperature. Periods that lack one are left out.
        holidays: Days off, such as `holidays.country_holidays("AU", subdiv="VIC")`.
        form: "rich", "plain" or a `Form`.
        season: The length of a cycle, for numbered periods.
        sweeps: The length of the chain, of which the first quarter is discarded.
        draws: The least number of draws, shared among the sweeps that are kept.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, which forecasts and shows each covariate's response.

    Examples:
        >>> values = np.tile([10.0, 20.0], 20) + np.random.default_rng(0).normal(0, 0.1, 40)
        >>> posterior = hts.fit_structural(values, np.arange(40), season=2)
        >>> np.median(posterior.forecast([40, 41]).draws, axis=1).round().tolist()
        [10.0, 20.0]
    """
    if sweeps < FEWEST_SWEEPS or draws < 1 or seed < 0:
        raise InputError(f"Give at least {FEWEST_SWEEPS} sweeps, 1 draw, and a seed from 0 up.")
    stamps = read_times(times)
    _check_size(len(stamps), max(draws, sweeps))
    series, dated = numbers(values, "values", len(stamps)), stamps.dtype.is_temporal()
    if season is not None and (dated or season < 1):
        raise InputError("A season is at least 1 period long, and needs numbered periods.")
    check_steps(stamps, stamps.clear())
    inputs = read_inputs(stamps, covariates or {}, holidays)
    design = Design.of(Form.named(form) if isinstance(form, str) else form, inputs, dated, season)
    with one_thread():  # The matrices are small: more threads would wait for each other.
        chain = run_chain(series, inputs, design, sweeps, draws, np.random.default_rng(seed))
    return Posterior(chain, stamps, holidays, seed)


def _check_size(periods: int, draws: int) -> None:
    if periods > MAX_PERIODS or periods * draws > MAX_DRAWN_VALUES:
        raise InputError(
            f"{periods:,} periods with {draws:,} draws are too many; the limits are "
            f"{MAX_PERIODS:,} periods and {MAX_DRAWN_VALUES:,} periods × draws."
        )


def _band(draws: Floats, width: float) -> dict[str, Floats]:
    if not 0 < width < 1:
        raise InputError(f"An interval's width is a share between 0 and 1, not {width}.")
    quantiles = np.quantile(draws, [0.5 - width / 2, 0.5, 0.5 + width / 2], axis=1)
    return dict(zip(("lower", "median", "upper"), quantiles, strict=True))

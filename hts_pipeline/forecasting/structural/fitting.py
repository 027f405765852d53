"""Runs the sampler on a history, and keeps what a point forecast needs."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.structural.banded import (
    Walk,
    filtered,
    lines_between,
    noise_filter,
    unfiltered,
)
from hts_pipeline.forecasting.structural.design import Design
from hts_pipeline.forecasting.structural.inputs import Inputs
from hts_pipeline.forecasting.structural.sampler import Sweep, polynomial_of, sweeps, usable_rows

FEWEST_VALUES = 8
_LEAST_WARM_UP = 3
_MOST_REWEIGHTINGS, _SETTLED = 10, 0.2
# Logs would make too much of values under this share of the median.
_CLEAR_OF_ZERO = 0.05


@dataclass(frozen=True)
class Scaling:
    """Between a series and the unit-variance values, or logs, that the model explains."""

    logs: bool
    centre: float
    spread: float

    @classmethod
    def of(cls, values: Floats, allow_logs: bool) -> "Scaling":
        values = values[np.isfinite(values)]
        logs = allow_logs and bool(values.min() > max(_CLEAR_OF_ZERO * np.median(values), 0))
        values = np.log(values) if logs else values
        centre = float(values.mean())
        return cls(logs, centre, max(float(values.std()), 1e-9 * abs(centre)) or 1e-9)

    def scaled(self, values: Floats) -> Floats:
        if self.logs:  # A later zero counts as very low, rather than infinitely so.
            values = np.log(np.maximum(values, _CLEAR_OF_ZERO**2 * np.exp(self.centre)))
        return (values - self.centre) / self.spread

    def restored(self, scaled: Floats) -> Floats:
        return self.effect(scaled + self.centre / self.spread)

    def effect(self, scaled: Floats) -> Floats:
        """A factor, or an amount in the series' units."""
        return np.exp(scaled * self.spread) if self.logs else scaled * self.spread


@dataclass(frozen=True)
class Estimate:
    """The posterior's means, which forecast from any later origin without sampling again."""

    design: Design
    scaling: Scaling
    coefficients: Floats
    polynomial: Floats
    stiffness: float
    scale: float
    freedom: float

    def forecast(
        self, values: Floats, inputs: Inputs, robust: bool = False
    ) -> tuple[Floats, Floats]:
        """Fitted values, and medians for the periods by which `inputs` outrun `values`.

        `values` has no gaps. A fitted value lacks its period's innovation and step of the
        level, so it is close to the forecast from one period before. If `robust`, the level
        discounts outliers as the posterior does, which screened values have no need of.
        """
        known, order = len(values), len(self.polynomial) - 1
        effects, start = np.zeros(len(inputs)), 0
        for _, terms in self.design.blocks(inputs):
            effects += self.coefficients[start : start + len(terms)] @ terms
            start += len(terms)
        scaled = self.scaling.scaled(values)
        residual = scaled - effects[:known]
        level, innovations = self._level(residual, _MOST_REWEIGHTINGS if robust else 1)
        noise = unfiltered(self.polynomial, np.pad(innovations, (0, len(inputs) - known)))
        ahead = level[-1] + (effects + noise)[known:]
        fitted = scaled - innovations - np.diff(level, prepend=level[0])
        fitted[:order] = np.nan
        return self.scaling.restored(fitted), self.scaling.restored(ahead)

    def _level(self, residual: Floats, rounds: int) -> tuple[Floats, Floats]:
        """The level and the innovations. Each round past the first discounts outliers further."""
        known = len(residual)
        rows = np.arange(len(self.polynomial) - 1, known)
        lines, roots = lines_between(known, self.design.level_step), np.ones(len(rows))
        for _ in range(rounds):
            whiten = noise_filter(self.polynomial, rows, roots, known)
            walk = Walk(whiten @ lines)
            factor = walk.factor(self.stiffness)
            level = lines @ factor.backward(factor.forward(walk.gather @ (whiten @ residual)))
            innovations = filtered(self.polynomial, residual - level)
            weights = (self.freedom + 1) / (self.freedom + (innovations[rows] / self.scale) ** 2)
            used, roots = roots, np.sqrt(weights)
            if np.allclose(used, roots, rtol=_SETTLED):
                break
        return level, innovations


@dataclass(frozen=True)
class Chain:
    """The sweeps that were kept, and the history behind them. `y` is scaled, and NaN if unused."""

    design: Design
    scaling: Scaling
    y: Floats
    inputs: Inputs
    names: np.ndarray
    """The component of each term."""
    centres: Floats
    """Each term's mean, taken out so that the level is the series' usual value."""
    sweeps: tuple[Sweep, ...]

    def regressors(self, inputs: Inputs) -> Floats:
        return _stacked(self.design, inputs)[0] - self.centres

    def estimate(self) -> Estimate:
        factors = [np.mean(f, axis=0) for f in zip(*(s.factors for s in self.sweeps), strict=True)]
        return Estimate(
            self.design,
            self.scaling,
            np.mean([sweep.coefficients[:, 0] for sweep in self.sweeps], axis=0),
            polynomial_of(self.design.noise_lags, factors),
            float(np.median([(sweep.scale / sweep.level_scale) ** 2 for sweep in self.sweeps])),
            float(np.median([sweep.scale for sweep in self.sweeps])),
            float(np.median([sweep.freedom for sweep in self.sweeps])),
        )


def run_chain(
    values: Floats,
    inputs: Inputs,
    design: Design,
    count: int,
    draws: int,
    random: np.random.Generator,
) -> Chain:
    """`count` sweeps, of which the first quarter is discarded, for at least `draws` draws."""
    known = inputs.known(values)
    usable = len(usable_rows(known, design.noise_lags))
    if usable < (needed := max(FEWEST_VALUES, design.per_day)):
        raise InputError(
            f"The history is too short: {usable} periods have a value, their covariates and the "
            f"earlier values that their noise depends on, and the model needs {needed}."
        )
    values = np.where(known, values, np.nan)
    scaling = Scaling.of(values, design.form.logs)
    regressors, names, blocks = _stacked(design, inputs)
    centres = known @ regressors / known.sum()
    regressors -= centres
    y, warm_up = scaling.scaled(values), max(count // 4, _LEAST_WARM_UP)
    each = -(-draws // (count - warm_up))
    chain = sweeps(y, regressors, blocks, design.level_step, design.noise_lags, each, random)
    kept = tuple(islice(chain, warm_up, count))
    return Chain(design, scaling, y, inputs, names, centres, kept)


def _stacked(design: Design, inputs: Inputs) -> tuple[Floats, np.ndarray, np.ndarray]:
    """(periods, terms) regressors, and each term's component and block."""
    blocks = design.blocks(inputs)
    numbers = np.repeat(np.arange(len(blocks)), [len(terms) for _, terms in blocks]).astype(int)
    regressors = np.vstack([np.empty((0, len(inputs))), *(terms for _, terms in blocks)]).T
    return np.ascontiguousarray(regressors), np.array([n for n, _ in blocks], str)[numbers], numbers

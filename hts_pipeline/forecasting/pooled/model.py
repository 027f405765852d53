"""A ridge regression and boosted trees, each trained across all series, levels and leads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hts_pipeline.arrays import AnyFloats, Ints
from hts_pipeline.forecasting.model import SPREAD_SCORES, Forecaster, Forecasts, Refit, Windows
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.pooled.decomposition import Block, Decomposition
from hts_pipeline.forecasting.pooled.features import describe
from hts_pipeline.forecasting.pooled.learners import Correction
from hts_pipeline.forecasting.pooled.network import QuantileNetwork
from hts_pipeline.forecasting.pooled.training import training_rows
from hts_pipeline.forecasting.pooled.windows import quotient, shifted, trailing_mean
from hts_pipeline.forecasting.univariate.local_clock import OnLocalClock, has_clock_changes
from hts_pipeline.forecasting.univariate.period_lengths import PerDay

_TRAINING_STEPS = 1100
_RESIDUAL_STEPS = 700
# A row of inputs takes about as much memory as this many cells of a block.
_CELLS_A_ROW = 5


@dataclass(frozen=True)
class Pooled:
    """`regressor` is an unfitted one of scikit-learn's kind, to take the place of the trees.

    `with_spread` also learns quantiles, and gives those of the last forecast.
    """

    regressor: Any = None
    with_spread: bool = False

    def windows(self, frequency: Frequency) -> Windows:
        training = max(_TRAINING_STEPS, (12 if frequency.days < 1 else 3) * frequency.season)
        return Windows(training, training + _refit_steps(frequency))

    def refits(self, frequency: Frequency, origin: int) -> Iterator[Refit]:
        every = _refit_steps(frequency)
        yield Refit(origin - origin % every, 3 * every)

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        fit = partial(self._fit, horizon=horizon)
        if has_clock_changes(history.frequency):
            return OnLocalClock.fit(fit, history)
        return PerDay.fit(fit, history) if history.frequency.calendar else fit(history)

    def _fit(self, history: Panel, horizon: int) -> "FittedPooled":
        parts = Decomposition.of(history)
        rows = training_rows(history, parts, horizon)
        if rows is None:
            return FittedPooled(parts)
        network = QuantileNetwork.fit(rows) if self.with_spread else None
        return FittedPooled(parts, Correction.fit(rows, self.regressor), network)


def _refit_steps(frequency: Frequency) -> int:
    """Two weeks of daily data, a week of finer data, and otherwise four periods."""
    return 14 if frequency.days == 1 else 7 * frequency.per_day if frequency.days < 1 else 4


@dataclass(frozen=True)
class FittedPooled(Forecaster):
    """Without a `correction`, there was too little history to learn one."""

    parts: Decomposition
    correction: Correction | None = None
    network: QuantileNetwork | None = None

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        parts, count = self.parts, len(panel.values)
        origins, fitted = origins - parts.start, parts.stop - parts.start
        known = int(origins[-1])
        panel = panel.window(parts.start + known, known, horizon)
        values = np.empty((count, len(origins) * horizon))
        residuals = np.empty((count, min(fitted, _RESIDUAL_STEPS)))
        spread = np.empty((count, horizon, len(SPREAD_SCORES))) if self.network else None
        for rows in parts.chunks(np.arange(count), max(known, _CELLS_A_ROW * values.shape[1])):
            # A seasonal index draws on the step after it.
            block = parts.block(panel, rows, known, known + horizon + 1)
            cases = np.repeat(block.places, len(origins)), np.tile(origins, len(rows))
            inputs = describe(parts, block, panel.frequency, *cases, np.arange(horizon)[None])
            made = inputs.base + inputs.scale * (self.correction(inputs) if self.correction else 0)
            values[rows] = parts.restored(np.maximum(made, 0).reshape(len(rows), -1), rows)
            if self.network and spread is not None:
                quantiles = self.network(inputs).reshape(len(rows), len(origins), -1)[:, -1]
                spread[rows] = parts.restored(quantiles, rows).reshape(len(rows), horizon, -1)
            expected = parts.restored(_one_step_ahead(block, fitted), rows)
            residuals[rows] = (panel.values[rows, :fitted] - expected)[:, -_RESIDUAL_STEPS:]
        return Forecasts(values.reshape(count, -1, horizon), residuals, spread)


def _one_step_ahead(block: Block, steps: int) -> AnyFloats:
    """A smoothed level times the shape. The trees have seen these steps, and would flatter."""
    values = block.values[block.places, :steps]
    shape = (block.index * block.effect)[block.places, :steps]
    seen = np.where(np.isnan(values), np.nan, shape)
    levels = [quotient(trailing_mean(values, n), trailing_mean(seen, n)) for n in (1, 4, 16)]
    return shifted(np.mean(levels, axis=0), 1) * shape

"""Chronos-2, zero-shot, on each series of any panel. It needs the `chronos` extra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.chronos import WEIGHTS, predict_quantiles
from hts_pipeline.forecasting.model import Forecaster, Forecasts, Refit, Windows
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.univariate.adjusted import covariates_of

_CONTEXT_STEPS = 512
# The middles of ten equal shares, whose mean stands for the distribution's.
_DECILES = [0.05 + share / 10 for share in range(10)]


@dataclass(frozen=True)
class GeneralChronos(Forecaster):
    """It learns nothing, so it is its own forecaster."""

    def windows(self, frequency: Frequency) -> Windows:
        return Windows(_CONTEXT_STEPS, _CONTEXT_STEPS)

    def refits(self, frequency: Frequency, origin: int) -> Iterator[Refit]:
        yield Refit(origin, 1)

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        return self

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        windows = (panel.window(origin, _CONTEXT_STEPS, horizon) for origin in origins.tolist())
        means = [chronos_quantiles(one, horizon, _DECILES).mean(axis=2) for one in windows]
        return Forecasts(np.stack(means, axis=1))


def chronos_quantiles(panel: Panel, horizon: int, levels: Sequence[float]) -> Floats:
    """(series, horizon, levels) for the steps after the `panel`, given its covariates."""
    recent = panel.window(panel.stop, _CONTEXT_STEPS, horizon)
    covariates = covariates_of(recent, recent.stop + horizon).astype(np.float32)
    inputs: list[dict[str, Any]] = [{"target": y} for y in recent.values.astype(np.float32)]
    for one, known in zip(inputs, covariates, strict=True):
        if recent.covariates:
            one["past_covariates"] = dict(zip(recent.covariates, known[:, :-horizon], strict=True))
            one["future_covariates"] = dict(
                zip(recent.covariates, known[:, -horizon:], strict=True)
            )
    return predict_quantiles(WEIGHTS, inputs, horizon, levels)

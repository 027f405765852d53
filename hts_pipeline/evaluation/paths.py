"""Sample paths that add up: a forecast plus past errors, each path those of one past origin."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation.adaptive_errors import adaptive_errors
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.bootstrap_errors import bootstrap_errors

_LEAST_KEPT = 0.2
_NEWTON_STEPS = 4


def path_errors(
    backtest: Backtest,
    forecast: Floats,
    random: np.random.Generator,
    *,
    adaptive: bool = False,
    spread: Floats | None = None,
) -> Floats:
    """(leaves, horizon, paths): the backtest's errors, made fit to stand for the coming ones.

    `adaptive` suits positive hourly series that are forecast every day, and needs that.
    """
    if adaptive:
        return adaptive_errors(backtest, forecast)
    return bootstrap_errors(backtest, forecast, random, spread)


def sample_paths(backtest: Backtest, forecast: Floats, errors: Floats) -> Floats:
    """Coherent (series, horizon, paths) around the forecast, negative only if the history is."""
    hierarchy = backtest.panel.hierarchy
    leaves = errors + forecast[hierarchy.n_uppers :, :, None]
    if backtest.panel.nonnegative:
        crossing = leaves.min(axis=2) < 0
        for step in np.flatnonzero(crossing.any(axis=0)):
            leaves[crossing[:, step], step] = _cut_at_zero(leaves[crossing[:, step], step])
    return hierarchy.aggregate(leaves)


def _cut_at_zero(draws: Floats) -> Floats:
    """(series, draws) without negatives, keeping each series' mean and each draw's sum if it can.

    A plain cut would lift and widen every total above many sparse series. So each series is first
    lowered by what the cut would add, which Newton's method finds, and each draw is then rescaled.
    """
    sums = np.maximum(draws.sum(axis=0), 0)
    # A series that is forecast at zero, but has been wrong before, keeps some spread.
    wanted = np.maximum(draws.sum(axis=1), _LEAST_KEPT * np.maximum(draws, 0).sum(axis=1))
    for _ in range(_NEWTON_STEPS):
        excess = np.maximum(draws, 0).sum(axis=1) - wanted
        draws = draws - (excess / np.maximum((draws > 0).sum(axis=1), 1))[:, None]
    cut = np.maximum(draws, 0)
    return cut * np.divide(sums, cut.sum(axis=0), out=np.zeros_like(sums), where=cut.any(axis=0))

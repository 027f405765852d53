"""Sample paths that add up: a forecast plus past errors, each path those of one past origin."""

from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats, row_blocks
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.adaptive_errors import adaptive_errors
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.bootstrap_errors import bootstrap_errors
from hts_pipeline.evaluation.result_checks import closed_days
from hts_pipeline.forecasting.model import OwnSpread
from hts_pipeline.hierarchy import Hierarchy

_LEAST_KEPT = 0.2
_NEWTON_STEPS = 4
# Enough paths to hold the edge of the 94% interval, and to leave the 80% interval nearly alone.
_SHIFTED_SHARE = 0.04
# Beyond this factor a value is a slipped decimal point or an outage, and no new level.
_LARGEST_SHIFT = 7


def path_errors(
    backtest: Backtest,
    forecast: Floats,
    random: np.random.Generator,
    *,
    adaptive: bool = False,
    spread: OwnSpread | None = None,
) -> Floats:
    """(leaves, horizon, paths): the backtest's errors, made fit to stand for the coming ones.

    `adaptive` suits positive hourly series that are forecast every day, and needs that.
    """
    if adaptive:
        return adaptive_errors(backtest, forecast)
    errors = bootstrap_errors(backtest, forecast, random, spread)
    errors[closed_days(backtest.panel, forecast.shape[1])] = 0
    return errors


def sample_paths(
    backtest: Backtest, forecast: Floats, errors: Floats, *, adaptive: bool = False
) -> Floats:
    """Coherent (series, horizon, paths) around the forecast, none below its series' floor."""
    hierarchy = backtest.panel.hierarchy
    paths = np.empty((hierarchy.n_nodes, *errors.shape[1:]))
    leaves = np.add(errors, forecast[hierarchy.n_uppers :, :, None], paths[hierarchy.n_uppers :])
    crossing = leaves.min(axis=2) < backtest.panel.floors[hierarchy.n_uppers :, None]
    for step in np.flatnonzero(crossing.any(axis=0)):
        draws = leaves[crossing[:, step], step]
        # Adaptive errors take no account of zero, so a plain cut would lift their means.
        cut = np.maximum(_lowered(draws) if adaptive else draws, 0)
        # Each path keeps its sum, or every total above many sparse series would be lifted.
        sums = np.maximum(draws.sum(axis=0), 0)
        kept = np.divide(sums, cut.sum(axis=0), out=np.zeros_like(sums), where=cut.any(axis=0))
        leaves[crossing[:, step], step] = cut * kept
    return _added_up(hierarchy, paths)


def admit_shifts(hierarchy: Hierarchy, paths: Floats, reported: Floats, used: Floats) -> Floats:
    """The paths, with a few at the level of each leaf's last value where screening replaced it.

    Until the next value comes, nothing tells a fault from the start of a lasting shift. `paths`
    is changed in place, since it may take gigabytes.
    """
    ratios = metrics.ratio(reported, used)
    doubted = (ratios > 1 / _LARGEST_SHIFT) & (ratios < _LARGEST_SHIFT) & (ratios != 1)
    if not doubted.any():
        return paths
    leaves, count = paths[hierarchy.n_uppers :], paths.shape[2]
    shifted = np.linspace(0, count - 1, ceil(_SHIFTED_SHARE * (count + 1))).astype(int)
    for row in np.flatnonzero(doubted):
        # The new level is as uncertain as the old, so the band reaches its far side.
        far_side = 1 - _SHIFTED_SHARE if ratios[row] > 1 else _SHIFTED_SHARE
        edge = np.quantile(leaves[row], far_side, axis=1, keepdims=True)
        leaves[row][:, shifted] = ratios[row] * edge
    return _added_up(hierarchy, paths)


def _added_up(hierarchy: Hierarchy, paths: Floats) -> Floats:
    """`paths`, with the totals' rows filled in from the leaves', a few steps at a time."""
    top = hierarchy.n_uppers
    for steps in row_blocks(paths.swapaxes(0, 1)):
        paths[:top, steps] = hierarchy.aggregate(paths[top:, steps])[:top]
    return paths


def _lowered(draws: Floats) -> Floats:
    """(series, draws), each series lowered by what a cut at zero would add, by Newton's method."""
    # A series that is forecast at zero, but has been wrong before, keeps some spread.
    wanted = np.maximum(draws.sum(axis=1), _LEAST_KEPT * np.maximum(draws, 0).sum(axis=1))
    for _ in range(_NEWTON_STEPS):
        excess = np.maximum(draws, 0).sum(axis=1) - wanted
        draws = draws - (excess / np.maximum((draws > 0).sum(axis=1), 1))[:, None]
    return draws

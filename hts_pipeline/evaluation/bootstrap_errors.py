"""Errors for sample paths of any data, from origins spread over a backtest."""

import numpy as np
from scipy.special import chdtri, ndtri

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.forecasting.model import SPREAD_SCORES
from hts_pipeline.reconciliation import fit

_PATHS, _PATH_CELLS = 400, 20_000_000
_FEWEST_OWN_ERRORS = 3


def bootstrap_errors(
    backtest: Backtest, forecast: Floats, random: np.random.Generator, spread: Floats | None
) -> Floats:
    """(leaves, horizon, paths) with a mean of zero. A path is one past origin's errors.

    Each is used twice, once with the errors' mean reversed: a bias in a few past years is as
    likely to turn as to last, while their skew stays. It is also stretched at random, as Student's
    t stretches a normal, since overlapping origins are few independent trials.
    """
    hierarchy, horizon, reach = backtest.panel.hierarchy, forecast.shape[1], backtest.horizon
    steps = np.minimum(np.arange(horizon), reach - 1)
    errors = backtest.errors.swapaxes(1, 2)[:, steps]
    # Past the backtest's reach, errors grow as a random walk's do.
    errors *= np.sqrt((np.arange(horizon) + 1) / (steps + 1))[:, None]
    _fill_unknown(errors, abs(forecast).mean(axis=1), random)
    ratios = _level_ratios(backtest, backtest.forecasts.swapaxes(1, 2)[:, steps], forecast, errors)
    # The bias is rescaled apart: ratios correlate with errors, and would add a bias of their own.
    bias = errors.mean(axis=2, keepdims=True) * ratios.mean(axis=2, keepdims=True)
    errors *= ratios
    errors -= errors.mean(axis=2, keepdims=True)

    origins = backtest.origins
    freedom = 3 + (origins[-1] - origins[0]) / reach
    copies = max(min(_PATHS, _PATH_CELLS // forecast.size) // (2 * len(origins)), 1)
    pairs = copies * len(origins)
    stretch = np.sqrt(freedom / chdtri(freedom, (random.permutation(pairs) + 0.5) / pairs))

    def stretched(blocks: Floats) -> Floats:
        halves = np.split(blocks, 2, axis=2)
        return np.concatenate([np.tile(half, copies) * stretch for half in halves], axis=2)

    def of_leaves(blocks: Floats) -> Floats:
        """Series were rescaled one by one, so their errors must be made to add up again."""
        variances = np.square(blocks).mean(axis=(1, 2))
        reconciler = fit(hierarchy, "mint_custom", covariance=variances)
        return reconciler.apply(blocks)[hierarchy.n_uppers :]

    blocks = np.concatenate([errors + bias, errors - bias], axis=2)
    if spread is None:
        paths = stretched(of_leaves(blocks))
    else:
        _take_own_spread(blocks := stretched(blocks), spread)
        paths = of_leaves(blocks)
    paths -= paths.mean(axis=2, keepdims=True)
    return paths


def _take_own_spread(blocks: Floats, spread: Floats) -> None:
    """Give each error the model's own quantile of the same rank, where the model has quantiles.

    The ranks keep how errors move together across series and steps, which models that were fitted
    to one series each cannot know.
    """
    count = blocks.shape[2]
    scores = ndtri(np.arange(1, count + 1) / (count + 1))
    weights = np.array([np.interp(scores, SPREAD_SCORES, one) for one in np.eye(spread.shape[2])])
    for row in np.flatnonzero(np.isfinite(spread[:, 0, 0])):
        np.put_along_axis(blocks[row], blocks[row].argsort(axis=1), spread[row] @ weights, axis=1)


def _level_ratios(backtest: Backtest, then: Floats, now: Floats, errors: Floats) -> Floats:
    """How much higher each forecast is now than at each origin; errors follow the level.

    Differences no larger than the errors themselves are mostly noise, and count for little.
    """
    now = np.maximum(now, 0)[..., None]
    then = np.where(np.isnan(then), now, np.maximum(then, 0))
    cushion = 2 * np.sqrt(np.square(errors).mean(axis=(1, 2), keepdims=True))
    has_level = (cushion > 0) & (np.fmin.reduce(backtest.panel.values, axis=1) >= 0)[:, None, None]
    ratios = np.divide(now + cushion, then + cushion, out=np.ones_like(then), where=has_level)
    return np.clip(ratios, 1 / 3, 3)


def _fill_unknown(errors: Floats, sizes: Floats, random: np.random.Generator) -> None:
    """Replace each NaN with another origin's error at that step, or with a similar series'."""
    known = np.isfinite(errors)
    has_enough = (known.sum(axis=2) >= min(_FEWEST_OWN_ERRORS, errors.shape[2])).all(axis=1)
    for row in np.flatnonzero(has_enough & ~known.all(axis=(1, 2))):
        order = random.permutation(errors.shape[2])
        for step, is_known in zip(errors[row], known[row], strict=True):
            step[~is_known] = np.resize(step[order[is_known[order]]], (~is_known).sum())
    lenders = np.flatnonzero(has_enough & (sizes > 0))
    for row in np.flatnonzero(~has_enough):
        if lenders.size:
            lender = lenders[abs(sizes[lenders] - sizes[row]).argmin()]
            errors[row] = random.permutation(errors[lender], axis=1) * sizes[row] / sizes[lender]
        else:  # Nothing to learn from: the forecast may be out by its own size.
            errors[row] = np.where(known[row], errors[row], sizes[row])

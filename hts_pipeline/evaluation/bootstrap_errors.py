"""Errors for sample paths of any data, from origins spread over a backtest."""

import numpy as np
from scipy.special import chdtri, ndtri

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.forecasting.model import SPREAD_SCORES
from hts_pipeline.reconciliation import fit

_PATHS, _PATH_CELLS = 400, 20_000_000
_FEWEST_OWN_ERRORS = 3
# In median errors: far enough to keep the heavy tails of real series.
_LARGEST_ERROR = 60
# How far the size of errors is smoothed, as a share of the backtest, and the most it may change.
_VOLATILITY_BANDWIDTH, _VOLATILITY_FACTOR = 0.12, 3
# A series that is forecast near zero, but has been wrong before, keeps this share of its spread.
_LEAST_KEPT = 0.5


def bootstrap_errors(
    backtest: Backtest, forecast: Floats, random: np.random.Generator, spread: Floats | None
) -> Floats:
    """(leaves, horizon, paths) with a mean of zero. A path is one past origin's errors.

    Each is used twice, once with the errors' mean reversed: a bias in a few past years is as
    likely to turn as to last, while their skew stays. It is also stretched at random, as Student's
    t stretches a normal, since overlapping origins are few independent trials.

    A series with a floor has its errors measured between square roots. They then grow with its
    level as a count's do, and lean upwards near zero.
    """
    panel, origins = backtest.panel, backtest.origins
    horizon, reach = forecast.shape[1], backtest.horizon
    floored = panel.floors == 0

    def rooted(values: Floats) -> Floats:
        values = values.copy()
        values[floored] = np.sqrt(np.maximum(values[floored], 0))
        return values

    steps, centre = np.minimum(np.arange(horizon), reach - 1), rooted(forecast)
    errors = (rooted(backtest.actuals) - rooted(backtest.forecasts)).swapaxes(1, 2)[:, steps]
    # Past the backtest's reach, errors grow as a random walk's do.
    errors *= np.sqrt((np.arange(horizon) + 1) / (steps + 1))[:, None]
    _fill_unknown(errors, abs(centre).mean(axis=1), random)
    _limit_outliers(errors, panel.is_intermittent)
    errors *= _volatility_ratios(errors, origins)[:, None]
    bias = errors.mean(axis=2, keepdims=True)

    freedom = 3 + (origins[-1] - origins[0]) / reach
    copies = max(min(_PATHS, _PATH_CELLS // forecast.size) // (2 * len(origins)), 1)
    pairs = copies * len(origins)
    stretch = np.sqrt(freedom / chdtri(freedom, (random.permutation(pairs) + 0.5) / pairs))
    paths = np.concatenate([np.tile(x, copies) * stretch for x in (errors, errors - 2 * bias)], 2)
    for row, draws in enumerate(paths):
        draws -= draws.mean(axis=1, keepdims=True)
        _pool_shape(draws)
        if floored[row]:
            draws[:] = _squared(centre[row, :, None], draws)
    if spread is not None:
        _take_own_spread(paths, spread)
    paths -= paths.mean(axis=2, keepdims=True)
    # Series were rescaled one by one, so their errors must be made to add up again. A total's own
    # errors count for more than its leaves' sum, in which their small distortions pile up.
    variances = np.einsum("shp,shp->s", paths, paths) / panel.hierarchy.sizes
    reconciler = fit(panel.hierarchy, "mint_custom", covariance=variances)
    return reconciler.apply(paths)[panel.hierarchy.n_uppers :]


def _limit_outliers(errors: Floats, is_intermittent: Bools) -> None:
    """One wild value must not drag the centre of all the others. A rare sale is not wild."""
    limits = _LARGEST_ERROR * np.median(abs(errors), axis=2).max(axis=1)
    limits = np.where(is_intermittent | (limits == 0), np.inf, limits)[:, None, None]
    errors.clip(-limits, limits, out=errors)


def _volatility_ratios(errors: Floats, origins: Ints) -> Floats:
    """(series, origins): what takes each origin's errors halfway to the size of the latest."""
    when = (origins - origins[0]) / max(origins[-1] - origins[0], 1)
    weights = np.exp(-abs(when[:, None] - when) / _VOLATILITY_BANDWIDTH)
    sizes = abs(errors).mean(axis=1) @ (weights / weights.sum(axis=0))
    ratios = np.divide(sizes[:, -1:], sizes, out=np.ones_like(sizes), where=sizes > 0)
    return np.sqrt(ratios.clip(1 / _VOLATILITY_FACTOR, _VOLATILITY_FACTOR))


def _pool_shape(draws: Floats) -> None:
    """Give a series' (steps, paths) errors one shape, since a step alone has too few for its tails.

    Each step keeps its own size, and the order of its paths.
    """
    sizes = abs(draws).mean(axis=1, keepdims=True)
    if sizes.any():
        steps, order = np.arange(len(draws))[:, None], draws.argsort(axis=1)
        draws[steps, order] = sizes * (draws[steps, order].sum(axis=0) / sizes.sum())


def _squared(root: Floats, errors: Floats) -> Floats:
    """(steps, paths) outcomes from errors of the forecast's root, scaled to have its mean."""
    outcomes = np.square(np.maximum(root + errors, 0))
    means = outcomes.mean(axis=1, keepdims=True)
    shares = np.divide(np.square(root), means, out=np.ones_like(means), where=means > 0)
    return outcomes * np.maximum(shares, _LEAST_KEPT)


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

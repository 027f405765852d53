"""Sample paths, from the backtest's errors made fit to stand for the coming ones."""

import numpy as np
from scipy.special import chdtri, ndtri

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.backtest import SPREAD_SCORES, Run
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.selection import Backtest

_PATHS, _PATH_CELLS = 400, 20_000_000
_FEWEST_OWN_ERRORS = 3
_LEAST_KEPT = 0.2
_NEWTON_STEPS = 4


def error_blocks(backtest: Backtest, run: Run, random: np.random.Generator) -> Floats:
    """(nodes, horizon, blocks) for the joint bootstrap; a block is one past origin's errors.

    Each block is used twice, once with the errors' mean reversed: a bias in a few past years is as
    likely to turn as to last, while their skew stays. It is also stretched at random, as Student's
    t stretches a normal, since overlapping origins are few independent trials.
    """
    plan = backtest.plan
    steps = np.minimum(np.arange(plan.horizon), plan.reach - 1)
    errors = (backtest.actuals() - run.past)[:, steps]
    # Past the backtest's reach, errors grow as a random walk's do.
    errors *= np.sqrt((np.arange(plan.horizon) + 1) / (steps + 1))[:, None]
    _fill_unknown(errors, abs(run.future).mean(axis=1), random)
    ratios = _level_ratios(backtest, run.past[:, steps], run.future, errors)
    # The bias is rescaled apart: ratios correlate with errors, and would add a bias of their own.
    bias = errors.mean(axis=2, keepdims=True) * ratios.mean(axis=2, keepdims=True)
    errors *= ratios
    errors -= errors.mean(axis=2, keepdims=True)

    origins = plan.past_origins
    freedom = 3 + (origins[-1] - origins[0]) / plan.reach
    copies = max(min(_PATHS, _PATH_CELLS // run.future.size) // (2 * len(origins)), 1)
    pairs = copies * len(origins)
    stretch = np.sqrt(freedom / chdtri(freedom, (random.permutation(pairs) + 0.5) / pairs))
    blocks = np.concatenate([np.tile(errors + b, copies) * stretch for b in (bias, -bias)], axis=2)
    if run.spread is not None:
        _take_own_spread(blocks, run.spread)
    return blocks


def paths_around(point: Floats, paths: Floats, history: History) -> Floats:
    """Coherent `paths` moved so that their mean is `point`, and kept from going negative."""
    top = history.hierarchy.n_uppers
    leaves = paths[top:] + point[top:, :, None] - paths[top:].mean(axis=2, keepdims=True)
    if history.nonnegative:
        for step in leaves.transpose(1, 0, 2):
            crossing = step.min(axis=1) < 0
            step[crossing] = _cut_at_zero(step[crossing])
    return history.settle(leaves)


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


def _level_ratios(backtest: Backtest, then: Floats, now: Floats, errors: Floats) -> Floats:
    """How much higher each forecast is now than at each origin; errors follow the level.

    Differences no larger than the errors themselves are mostly noise, and count for little.
    """
    then, now = np.maximum(then, 0), np.maximum(now, 0)[..., None]
    cushion = 2 * np.sqrt(np.square(errors).mean(axis=(1, 2), keepdims=True))
    has_level = (cushion > 0) & (np.nanmin(backtest.values, axis=1) >= 0)[:, None, None]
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

"""Errors for sample paths of positive hourly series, rescaled to be today's.

Each past origin gives one path, whole, so that series and hours keep their dependence. Its errors
are divided by the size that was expected of them then, and multiplied by the size expected now.
Each series' two tails are then stretched to the widths that have lately kept each one on target.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, in_blocks
from hts_pipeline.evaluation.skew import tail_factors
from hts_pipeline.hierarchy import Hierarchy

# Single precision halves the time. Its type is left open, since NumPy's stubs lose it in division.
Singles = NDArray[np.floating]

_LEAST_SHARE_OF_DAY = 0.1
_SLOW_HALF_LIFE, _FAST_HALF_LIFE, _FAST_POWER = 20, 3, 0.4
_PRIOR_DAYS, _PRIOR_WEIGHT = 14, 2.0
_SMALLEST_SIZE = 1e-4
# One wild error must not widen the next weeks' paths by more than a miss of this share would.
_LARGEST_MISS = 0.5
_TAILS = np.array([0.25, 0.10, 0.03], dtype=np.float32)
_LEVELS = np.array([*_TAILS[::-1], 0.5, *(1 - _TAILS)])
# Where the lower and upper tails start, in mean absolute errors, and how fast they adapt.
_FIRST_WIDTHS = np.array([[0.72, 1.41, 2.2], [0.75, 1.53, 2.48]], dtype=np.float32)
_GAIN = 0.12


def adaptive_errors(backtest: Backtest, forecast: Floats) -> Floats:
    """(leaves, horizon, paths) errors for the forecast, whose sums suit the totals too.

    The backtest has an origin at the end of each of its panel's days. The last is the forecast's.
    """
    panel, hierarchy = backtest.panel, backtest.panel.hierarchy
    # Errors are measured against the forecast, which some methods can push to zero or below.
    floor = _LEAST_SHARE_OF_DAY * metrics.mean(in_blocks(panel.values, 24))[..., None]
    forecasts = np.concatenate([backtest.forecasts[:, :-1], forecast[:, None]], axis=1)
    forecasts, scored = np.maximum(forecasts, floor), backtest.actuals
    outcomes = panel.following(panel.values, backtest.origins, backtest.horizon)
    horizon = forecasts.shape[2]
    base, outcomes32, scored32 = (_by_day(values) for values in (forecasts, outcomes, scored))
    misses = scored32 / base - 1
    sizes = _expected_sizes(np.minimum(np.abs(misses), _LARGEST_MISS))
    factors = tail_factors(panel, metrics.mean(base.astype(np.float64))).astype(np.float32)
    lower, upper = (
        _calibrated_widths(sign * misses / (sizes * factor[..., None]), first)
        * factor[-1, ..., None]
        for sign, factor, first in zip((-1, 1), factors, _FIRST_WIDTHS, strict=True)
    )
    targets = np.concatenate([-lower[..., ::-1], np.zeros_like(lower[..., :1]), upper], axis=2)

    past = _flat(np.minimum(outcomes32 / base - 1, 2 * _LARGEST_MISS) / sizes, horizon)
    past = past[:, ~np.isnan(past[0]).any(axis=1)]
    # A newcomer borrows its parent's errors. Parents come first, so theirs are already whole.
    parents = np.asarray(hierarchy.parents)
    for node in np.flatnonzero(np.isnan(past.sum(axis=(1, 2)))):
        past[node] = np.where(np.isnan(past[node]), past[parents[node]], past[node])
    unit = _flat(sizes[-1:] * base[-1:], horizon)
    # Mirroring doubles the paths, and keeps last season's bias and skew out of them.
    errors = _stretched(hierarchy, np.concatenate([past, -past], axis=1) * unit, unit, targets)
    return errors.transpose(0, 2, 1).astype(np.float64, order="C")


def _by_day(values: Floats) -> Singles:
    """(origins, nodes, lead days, 24), NaN beyond the horizon."""
    nodes, origins, horizon = values.shape
    padded = np.full((origins, nodes, -(-horizon // 24) * 24), np.nan, dtype=np.float32)
    padded[..., :horizon] = values.transpose(1, 0, 2)
    return padded.reshape(origins, nodes, -1, 24)


def _flat(values: Singles, horizon: int) -> Singles:
    return values.reshape(*values.shape[:2], -1)[..., :horizon].transpose(1, 0, 2)


def _as_learnt(values: Singles) -> Singles:
    """Each origin's values, moved on to the day at whose end they became known."""
    moved = np.full_like(values, np.nan)
    for lead_day in range(values.shape[2]):
        moved[lead_day + 1 :, :, lead_day] = values[: -lead_day - 1, :, lead_day]
    return moved


def _expected_sizes(misses: Singles) -> Singles:
    """The relative error expected at each origin: by hour from recent weeks, and scaled by how
    the last few days compare with them."""
    learnt = _as_learnt(misses)
    known = ~np.isnan(learnt)
    sums = _with_neighbours(np.where(known, learnt, 0))
    counts = _with_neighbours(known.astype(np.float32))

    first = slice(start := int(known.any(axis=(1, 2, 3)).argmax()), start + _PRIOR_DAYS)
    seen = counts[first].sum(axis=0)
    # A series with no early errors is taken to be twice as hard as the average one.
    typical = 2 * sums[first].sum(axis=(0, 1)) / np.maximum(seen.sum(axis=0), 1)
    prior = np.where(seen > 1, sums[first].sum(axis=0) / np.maximum(seen, 1), typical)

    slow = _smoothed(sums, counts, prior, _SLOW_HALF_LIFE)
    daily = [values[:, :, :1].mean(axis=3, keepdims=True) for values in (sums, counts, slow)]
    fast = _smoothed(daily[0], daily[1], daily[2], _FAST_HALF_LIFE, prior_weight=0.5)
    usual = _smoothed(daily[0], daily[1], daily[2], _SLOW_HALF_LIFE, prior_weight=0.5)
    return slow * (fast / usual) ** _FAST_POWER


def _with_neighbours(hourly: Singles) -> Singles:
    """The mean of each hour and the two beside it. A day's first and last hours count twice."""
    padded = np.eye(24, dtype=np.float32)[np.clip(np.arange(-1, 25), 0, 23)]
    averaging = (padded[:-2] + padded[1:-1] + padded[2:]).T / 3
    return (hourly.reshape(-1, 24) @ averaging).reshape(hourly.shape)


def _smoothed(
    sums: Singles,
    counts: Singles,
    prior: Singles,
    half_life: float,
    prior_weight: float = _PRIOR_WEIGHT,
) -> Singles:
    """An exponentially weighted mean at each origin, pulled a little towards a prior."""
    total, count, decay = sums.copy(), counts.copy(), 0.5 ** (1 / half_life)
    for running in (total, count):
        for before, now in pairwise(running):
            now += decay * before
    total += prior_weight * prior
    count += prior_weight
    total /= count
    return total.clip(_SMALLEST_SIZE, np.inf, out=total)


def _calibrated_widths(scaled_misses: Singles, first: Singles) -> Singles:
    """(nodes, lead days, tails): what the misses pass with each of `_TAILS`' chances.

    Each day widens a tail that was passed too often and narrows one that was passed too seldom, so
    it returns to its target whatever the season does (Gibbs and Candès, 2021, "Adaptive
    conformal inference under distribution shift").
    """
    # With the hours ahead of the series, counting them is several times as fast.
    learnt = np.ascontiguousarray(np.moveaxis(_as_learnt(scaled_misses), 3, 1))
    expected = _TAILS[:, None, None, None] * (~np.isnan(learnt)).sum(axis=1, dtype=np.uint8)
    widths = first[:, None, None] * np.ones(learnt.shape[2:], dtype=np.float32)
    for day, misses in enumerate(learnt):
        beyond = (misses > widths[:, None]).sum(axis=1, dtype=np.uint8)
        widths *= np.exp(_GAIN / 24 * (beyond - expected[:, day]))
    return np.sort(np.moveaxis(widths, 0, -1))


def _stretched(hierarchy: Hierarchy, errors: Singles, unit: Singles, targets: Singles) -> Singles:
    """The leaves' (leaves, paths, horizon) errors, with each node's quantiles near its targets.

    Leaves are stretched first. Each total, lowest first, then shares out among its leaves the
    little that it still needs.
    """
    summing = hierarchy.aggregation.toarray().astype(np.float32)
    rows = slice(hierarchy.n_uppers, None)
    leaves = _to_targets(errors[rows], unit[rows], targets[rows])
    for level in reversed(list(hierarchy.levels.values())[:-1]):
        totals = np.tensordot(summing[level], leaves, 1)
        needed = _to_targets(totals, unit[level], targets[level]) - totals
        shares = needed / np.tensordot(summing[level], unit[rows], 1)
        leaves += unit[rows] * np.tensordot(summing[level].T, shares, 1)
    return leaves


def _to_targets(errors: Singles, unit: Singles, targets: Singles) -> Singles:
    """Errors moved by a rising, piecewise linear map, until `_LEVELS` are at their targets."""
    stretched = np.empty(errors.shape, dtype=np.float32)
    for lead_day in range(targets.shape[1]):
        hours = slice(24 * lead_day, 24 * lead_day + 24)
        scaled = errors[..., hours] / unit[..., hours]
        ordered = np.sort(scaled.reshape(len(scaled), -1))
        knots = ordered[:, (_LEVELS * ordered.shape[1]).astype(int)].T[..., None, None]
        shifts = targets[:, lead_day].T[..., None, None] - knots
        slopes = np.diff(shifts, axis=0) / np.maximum(np.diff(knots, axis=0), _SMALLEST_SIZE)
        # Measured from the median, so that errors which are all alike stay at zero. Those beyond
        # the outer knots keep their distance from them.
        median = len(knots) // 2
        at_median = (slopes * knots[median].clip(knots[:-1], knots[1:])).sum(axis=0)
        moved = scaled + (shifts[median] - at_median)
        for slope, low, high in zip(slopes, knots[:-1], knots[1:], strict=True):
            between = scaled.clip(low, high, out=ordered.reshape(scaled.shape))
            between *= slope
            moved += between
        np.multiply(moved, unit[..., hours], out=stretched[..., hours])
    return stretched

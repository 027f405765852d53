"""Errors for sample paths of any data, from origins spread over a backtest."""

import numpy as np
from scipy.special import chdtri, ndtri

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.error_scales import error_scales
from hts_pipeline.evaluation.error_shapes import SMALL_COUNT, Shapes, count_quantiles, noisiness
from hts_pipeline.forecasting.model import SPREAD_SCORES, OwnSpread
from hts_pipeline.reconciliation import Reconciler, fit

_PATHS, _FEWEST_PATHS, _PATH_CELLS = 400, 200, 20_000_000
_CELLS_AT_ONCE = 2_000_000
# How often all series are far out together, as the degrees of freedom of Student's t.
_JOINT_FREEDOM = 10
_LARGEST_SCORE, _OWN_LUCK = 3, 0.1
_REORDERINGS = 2
_LARGEST_STRETCH, _LEAST_NOISE = 3, 0.25


def bootstrap_errors(
    backtest: Backtest, forecast: Floats, random: np.random.Generator, spread: OwnSpread | None
) -> Floats:
    """(leaves, horizon, paths). Added to the `forecast`, those of counts give whole numbers.

    Each series and step has its own distribution, of which every path takes one quantile. Which it
    takes follows a random blend of the `backtest`'s origins, so errors move together across series
    and steps as they did there. A model's own `spread` is averaged in, quantile by quantile.
    """
    panel, (count, horizon) = backtest.panel, forecast.shape
    hierarchy, top = panel.hierarchy, panel.hierarchy.n_uppers
    paths = 2 * (int(np.clip(_PATH_CELLS // forecast.size, _FEWEST_PATHS, _PATHS)) // 2)
    levels = np.arange(1, paths + 1) / (paths + 1)
    before, scales = error_scales(backtest, forecast)
    shapes, ranks = Shapes.of(backtest, before, levels), _Ranks(backtest, before, paths, random)
    # A total's own errors count for more than its leaves' sum, in which distortions pile up.
    variances = np.square(scales).mean(axis=1) / np.sqrt(hierarchy.sizes)
    reconciler = fit(hierarchy, "mint_custom", covariance=variances)
    floors, is_count = panel.floors[:, None], (panel.floors == 0) & panel.is_count
    if spread is not None:
        own, weights = _following(spread, forecast, floors), _spread_weights(levels)
    errors, size = np.empty((count - top, horizon, paths)), max(_CELLS_AT_ONCE // count // paths, 1)
    for steps in (slice(first, first + size) for first in range(0, horizon, size)):
        centre, scale = forecast[:, steps], scales[:, steps]
        ordered = scale[..., None] * shapes.at(noisiness(scale, centre, floors))
        ordered = np.maximum(ordered + centre[..., None], floors[..., None])
        # A standing order varies far less than any Poisson count.
        is_random = scale > _LEAST_NOISE * np.minimum(abs(centre), np.sqrt(abs(centre)))
        if (small := is_count[:, None] & (centre < SMALL_COUNT) & is_random).any():
            ordered[small] = _small_counts(ordered[small], centre[small], scale[small])
        if spread is not None:
            ordered += spread.shares[:, None, None] * (own[:, steps] @ weights - ordered)
        ordered[is_count] = ordered[is_count].round()
        scores = ranks.scores(np.arange(horizon)[steps])
        leaves = _adding_up(ordered, scores, reconciler, panel.floors[top:] == 0)
        leaves[is_count[top:]] = _whole(leaves[is_count[top:]], random)
        errors[:, steps] = leaves - centre[top:, :, None]
    return errors


class _Ranks:
    """Scores whose order says which path takes which quantile. Paths come in mirrored pairs."""

    def __init__(
        self, backtest: Backtest, scales: Floats, paths: int, random: np.random.Generator
    ) -> None:
        count, origins, _ = scales.shape
        self._past = metrics.ratio(backtest.errors, scales).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        self._past = self._past.swapaxes(1, 2)
        self._blends = random.standard_normal((origins, paths // 2)) / np.sqrt(origins)
        self._luck = random.standard_normal((count, 1, paths // 2))
        self._stretch = np.sqrt(_JOINT_FREEDOM / chdtri(_JOINT_FREEDOM, random.random(paths // 2)))

    def scores(self, steps: np.ndarray) -> Floats:
        """(series, steps, paths). A series' own luck stands in for the errors that it lacks."""
        past = self._past[:, np.minimum(steps, self._past.shape[1] - 1)]
        unknown = np.sqrt(np.isnan(past).mean(axis=2, keepdims=True) + _OWN_LUCK**2)
        scores = (np.nan_to_num(past) @ self._blends + unknown * self._luck) * self._stretch
        return np.concatenate([scores, -scores], axis=2)


def _small_counts(pooled: Floats, means: Floats, scales: Floats) -> Floats:
    """(cells, paths) whole numbers, halfway between the `pooled` quantiles and a negative
    binomial's. They keep their `means`, since rounding errors would pile up in every total."""
    values = pooled + count_quantiles(means, scales, pooled.shape[1])
    values *= np.nan_to_num(metrics.ratio(means, values.mean(axis=1)))[:, None]
    return np.sort(np.diff(values.cumsum(axis=1).round(), axis=1, prepend=0))


def _following(spread: OwnSpread, forecast: Floats, floors: Floats) -> Floats:
    """A model's own quantiles, moved as its forecast was. Scaling comes first, to keep zeros."""
    factors = np.nan_to_num(metrics.ratio(forecast, spread.forecast), nan=1)
    factors = np.where(floors == 0, factors.clip(0, _LARGEST_STRETCH), 1)
    shifts = forecast - factors * spread.forecast
    return np.maximum(factors[..., None] * spread.quantiles + shifts[..., None], floors[..., None])


def _spread_weights(levels: Floats) -> Floats:
    """(`SPREAD_SCORES`, levels): how a model's own quantiles make up those at `levels`."""
    ones = np.eye(len(SPREAD_SCORES))
    return np.array([np.interp(ndtri(levels), SPREAD_SCORES, one) for one in ones])


def _adding_up(ordered: Floats, scores: Floats, reconciler: Reconciler, floored: Bools) -> Floats:
    """The leaves' values, from each node's in rising order, and the paths' ranks in `scores`.

    Reordering brings the leaves' sums near their totals' values and changes no distribution.
    Reconciliation closes what is left, moving a low leaf less, so that a zero stays a zero.
    """
    top, values = reconciler.hierarchy.n_uppers, np.empty_like(ordered)
    slopes = np.nan_to_num(
        metrics.ratio(*(x.std(axis=2, keepdims=True) for x in (scores, ordered)))
    )
    for _ in range(1 + _REORDERINGS if top else 1):
        np.put_along_axis(values, scores.argsort(axis=2), ordered, axis=2)
        reconciled = reconciler.apply(values)
        scores += slopes * (reconciled - values)
    leaves, reconciled = values[top:], reconciled[top:]
    means, wanted = (x.mean(axis=2, keepdims=True) for x in (leaves, reconciled))
    moved = np.maximum(
        leaves + np.minimum(metrics.ratio(leaves, means), 1) * (reconciled - leaves), 0
    )
    # Low values are mostly moved up, so moving them less would lower the mean.
    moved *= metrics.ratio(np.maximum(wanted, 0), moved.mean(axis=2, keepdims=True))
    return np.where(floored[:, None, None], np.nan_to_num(moved), reconciled)


def _whole(leaves: Floats, random: np.random.Generator) -> Floats:
    """Rounded up or down by chance, which keeps each one's mean, and their sum to within one."""
    running = np.floor(np.maximum(leaves, 0).cumsum(axis=0) + random.random(leaves.shape[1:]))
    return np.diff(running, axis=0, prepend=0)

"""The distribution of errors over their expected size, and that of small counts."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import gammaln, stdtrit

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.error_scales import importance, sample_of

_MOST_ERRORS = 200_000
_KNOTS, _BANDWIDTH = np.array([0, 0.03, 0.07, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]), 1.3
# Student's t with 5 degrees of freedom, over its mean absolute value, counts as this many errors.
_PRIOR_ERRORS, _PRIOR_FREEDOM, _PRIOR_SIZE = 30, 5, 0.95
_LARGEST_PULL = 2
# A series that never moved is expected to have no error, so its first has no meaningful score.
_LARGEST_SCORE = 50
# Errors over this many expected ones count in full once so many series have had their share.
_FAR, _WITNESSES = 5, 4
SMALL_COUNT = 5
_MEANS, _DISPERSIONS, _LARGEST_COUNT = np.geomspace(0.002, SMALL_COUNT, 96), 16, 160


@dataclass(frozen=True)
class Shapes:
    """Errors lean upwards as they grow against the forecast, so they are pooled by that ratio.

    `quantiles` has a row for each of a few values of `noisiness`.
    """

    quantiles: Floats

    @classmethod
    def of(cls, backtest: Backtest, scales: Floats, levels: Floats) -> "Shapes":
        """Quantiles at `levels` of the `backtest`'s errors over their expected `scales`."""
        prior = stdtrit(_PRIOR_FREEDOM, levels) / _PRIOR_SIZE
        scores = metrics.ratio(backtest.errors, scales).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        at, share = sample_of(scores, _MOST_ERRORS)
        overlap = max(np.sqrt(min(scores.shape[1:])) * share, 1)
        order = scores[at].argsort(kind="stable")
        at = tuple(places[order] for places in at)
        weights = np.broadcast_to(importance(backtest, scales), scores.shape)[at]
        places = _places(
            noisiness(scales[at], backtest.forecasts[at], backtest.panel.floors[at[0]])
        )
        scores, quantiles = scores[at], np.tile(prior, (len(_KNOTS), 1))
        for place, knot in enumerate(_KNOTS):
            nearness = weights * (1 - abs(places - place) / _BANDWIDTH)
            if not (is_near := nearness > 0).any():
                continue
            own = scores[is_near]
            weight = _shared_tails(own, nearness[is_near], at[0][is_near])
            # A past bias is as likely to turn as to last. A few wild errors must not set it.
            limit = _LARGEST_PULL / (1 - knot) ** 2
            bias = own.clip(-limit, limit) @ weight
            shape = np.interp(levels, weight.cumsum() - weight / 2, own) - bias
            evidence = 1 / np.square(weight).sum() / overlap
            quantiles[place] += (shape - prior) * evidence / (evidence + _PRIOR_ERRORS)
        return cls(quantiles)

    def at(self, noisy: Floats) -> Floats:
        """(..., levels) for each noisiness in `noisy`."""
        places = _places(noisy)
        below, above = (self.quantiles[side(places).astype(int)] for side in (np.floor, np.ceil))
        return below + (places % 1)[..., None] * (above - below)


def _shared_tails(scores: Floats, weights: Floats, series: Ints) -> Floats:
    """`weights` that sum to one. Far errors count for less if only a few `series` have them.

    One series' jump to a new level would otherwise widen the intervals of all the others.
    """
    if (is_far := abs(scores) > _FAR).any():
        masses = np.bincount(series[is_far], weights[is_far])
        witnesses = masses.sum() ** 2 / np.square(masses).sum()
        needed = min(np.count_nonzero(np.bincount(series)), _WITNESSES)
        weights = np.where(is_far, min(witnesses / needed, 1) ** 2 * weights, weights)
    return weights / weights.sum()


def _places(noisy: Floats) -> Floats:
    return np.interp(noisy, _KNOTS, np.arange(len(_KNOTS)))


def noisiness(scales: Floats, forecasts: Floats, floors: Floats) -> Floats:
    """From 0 to 1, as errors of these `scales` outgrow their `forecasts`. 0 without `floors`."""
    return np.nan_to_num(metrics.ratio(scales, scales + abs(forecasts))) * (floors == 0)


def count_quantiles(means: Floats, scales: Floats, count: int) -> Floats:
    """(series, count) evenly spaced quantiles of negative binomials, from the Poisson upwards.

    Each has nearly one of the small `means`, and its mean absolute deviation in `scales`.
    """
    deviations, quantiles = _negative_binomials(count)
    places = np.interp(means, _MEANS, np.arange(len(_MEANS))).round().astype(int)
    return quantiles[places, abs(deviations[places] - scales[:, None]).argmin(axis=1)]


@lru_cache(maxsize=4)
def _negative_binomials(count: int) -> tuple[Floats, Floats]:
    """(means, dispersions) mean absolute deviations, and (means, dispersions, count) quantiles."""
    means, values = _MEANS[:, None, None], np.arange(_LARGEST_COUNT)
    sizes = np.geomspace(300, 0.1, _DISPERSIONS)[:, None]
    ways = gammaln(values + sizes) - gammaln(sizes) - gammaln(values + 1)
    share = means / (means + sizes)
    chances = np.exp(ways + sizes * np.log1p(-share) + values * np.log(share))
    levels = np.arange(1, count + 1) / (count + 1)
    quantiles = [
        row.searchsorted(levels) for row in chances.cumsum(axis=2).reshape(-1, len(values))
    ]
    deviations = (chances * abs(values - means)).sum(axis=2)
    return deviations, np.reshape(quantiles, (*deviations.shape, count)).astype(np.float32)

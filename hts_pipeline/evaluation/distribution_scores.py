"""Proper scores of whole distributions; lower is better. A NaN actual value scores NaN.

Samples and probabilities run along the last axis. `metrics.crps` scores quantiles.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import distance

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.metrics import ratio

_EXACT_ENERGY_SAMPLES = 2_000
_ENERGY_LAGS = 50


def crps_samples(actual: ArrayLike, samples: ArrayLike) -> Floats:
    """E|X - y| - E|X - X'| / 2 under the samples' empirical distribution."""
    actual, samples = _aligned(actual, samples)
    errors = np.sort(samples, axis=-1) - actual[..., None]
    size = errors.shape[-1]
    return abs(errors).mean(axis=-1) - errors @ (2 * np.arange(size) + 1 - size) / size**2


def crps_pmf(actual: ArrayLike, probabilities: ArrayLike) -> Floats:
    """From the probabilities of 0, 1, 2 and so on. The actual value may be any number."""
    actual, cumulative = _cumulative(actual, probabilities)
    last = cumulative.shape[-1] - 1
    # The cdf is level from k to k + 1, and this much of that step lies below the actual value.
    below = np.clip(actual[..., None] - np.arange(last), 0, 1)
    steps = cumulative[..., :-1]
    within = (below * steps**2 + (1 - below) * (1 - steps) ** 2).sum(axis=-1)
    return within + np.maximum(-actual, 0) + np.maximum(actual - last, 0)


def ranked_probability_score(actual: ArrayLike, probabilities: ArrayLike) -> Floats:
    """The sum over k of (P(X ≤ k) - [y ≤ k])², which is the CRPS of a count."""
    actual = np.asarray(actual, dtype=np.float64)
    if ((actual < 0) | (actual > np.floor(actual))).any():
        raise InputError("The ranked probability score needs actual values that are counts")
    return crps_pmf(actual, probabilities)


def energy_score(actual: ArrayLike, samples: ArrayLike) -> Floats:
    """E‖X - y‖ - E‖X - X'‖ / 2, with the norm over the first axis: (nodes, ..., samples).

    Beyond 2,000 samples, each is compared with 50 others, and not with all.
    """
    actual, samples = _aligned(actual, samples)
    if samples.ndim < 2:
        raise InputError("The energy score needs samples of (nodes, ..., samples)")
    scores, size = np.empty(actual.shape[1:]), samples.shape[-1]
    for slot in np.ndindex(scores.shape):
        errors = np.subtract(samples[:, *slot].T, actual[:, *slot], order="C")
        if size <= _EXACT_ENERGY_SAMPLES:
            apart = 2 * distance.pdist(errors).sum() / size**2
        else:
            # Shuffled, since neighbours in a sorted or chained sample are alike.
            np.random.default_rng(0).shuffle(errors)
            pairs = (errors[lag:] - errors[:-lag] for lag in range(1, _ENERGY_LAGS + 1))
            apart = np.mean([_lengths(gaps).mean() for gaps in pairs]) * (1 - 1 / size)
        scores[slot] = _lengths(errors).mean() - apart / 2
    return scores[()]


def interval_score(
    actual: ArrayLike, lower: ArrayLike, upper: ArrayLike, coverage: float
) -> Floats:
    """Winkler's score of a central interval: its width, plus a penalty for what falls outside."""
    if not 0 < coverage < 1:
        raise InputError(f"The coverage must lie between 0 and 1, not {coverage}")
    actual, lower, upper = (np.asarray(x, dtype=np.float64) for x in (actual, lower, upper))
    if (lower > upper).any():
        raise InputError("An interval's lower end is above its upper end")
    outside = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return upper - lower + 2 / (1 - coverage) * outside


def skill(score: ArrayLike, base: ArrayLike, symmetric: bool = False) -> Floats:
    """The share of the base forecast's score that is saved; NaN if only that one is zero.

    The symmetric form divides by the mean of the two scores. It lies from -2 to 2, so it can be
    averaged over series whose scores are near zero.
    """
    score, base = np.asarray(score, dtype=np.float64), np.asarray(base, dtype=np.float64)
    saved = ratio(base - score, (base + score) / 2 if symmetric else base)
    return np.where(score == base, 0.0, saved)[()]


def _aligned(actual: ArrayLike, forecast: ArrayLike) -> tuple[Floats, np.ndarray]:
    actual, forecast = np.asarray(actual, dtype=np.float64), np.asarray(forecast)
    if not forecast.ndim or not forecast.shape[-1] or forecast.shape[:-1] != actual.shape:
        raise InputError(
            f"Forecasts of shape {forecast.shape} must have one more axis, at the end, than the "
            f"actual values of shape {actual.shape}"
        )
    return actual, forecast


def _cumulative(actual: ArrayLike, probabilities: ArrayLike) -> tuple[Floats, Floats]:
    actual, mass = _aligned(actual, probabilities)
    cumulative = mass.cumsum(axis=-1, dtype=np.float64)
    if (mass < 0).any() or not np.allclose(cumulative[..., -1], 1, rtol=0, atol=1e-4):
        raise InputError("Probabilities must be non-negative and sum to 1")
    return actual, cumulative


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))

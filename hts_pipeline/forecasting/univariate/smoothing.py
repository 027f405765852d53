"""Exponential smoothing without a season, averaged over a grid of its parameters.

Its one-step forecasts are a linear filter of the series, so one FFT gives them under every setting
at once, and the best starting states are a regression. Hyndman, Koehler, Ord and Snyder (2008),
"Forecasting with Exponential Smoothing"; the weights are Kolassa's (2011), "Combining exponential
smoothing forecasts using Akaike weights".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from typing import Self

import numpy as np

from hts_pipeline.arrays import Floats, Ints

_FLAT = [(a, 0, 0) for a in (0.001, 0.02, 0.05, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.65, 0.8, 1)]
_TRENDING = product((0.001, 0.05, 0.15, 0.3, 0.55, 0.9), (0.001, 0.05, 0.2), (0.9, 0.98, 1))
SETTINGS = np.array(_FLAT + [(alpha, alpha * share, phi) for alpha, share, phi in _TRENDING])
"""Rows of alpha, beta and phi. Those without a trend come first."""

# What AICc counts: the variance, and the gains, damping and starting states in use.
_PARAMETERS = 3 + 2 * (SETTINGS[:, 2] > 0) + (SETTINGS[:, 2] % 1 > 0)
# No trend, a straight one and a damped one start with equal weights.
_PRIOR = 1 / np.bincount(_PARAMETERS)[_PARAMETERS]
_LEAST_WEIGHT = 0.02


@dataclass(frozen=True)
class Smoothing:
    """A weighted mean of `SETTINGS`, run on a series less the line `offset` + `drift` × period.

    Periods count from the end of the fit, where `states` has each setting's level and next step.
    """

    offset: float
    drift: float
    settings: Ints
    states: Floats
    weights: Floats

    @classmethod
    def ets(cls, y: Floats) -> tuple["Smoothing", Floats]:
        """Additive errors, with no trend, a straight one or a damped one."""
        return cls._fit(y, 0.0, len(SETTINGS))

    @classmethod
    def theta(cls, y: Floats) -> tuple["Smoothing", Floats]:
        """No trend of its own, but half the drift of a line (Hyndman and Billah, 2003)."""
        periods = np.arange(len(y)) - (len(y) - 1) / 2
        return cls._fit(y, float(periods @ y / (periods @ periods)) / 2, len(_FLAT))

    @classmethod
    def run(cls, fits: Sequence[Self], later: Floats, origins: Ints, steps: int) -> Floats:
        # One long row holds the settings of every series.
        sizes = [len(fit.settings) for fit in fits]
        owners, firsts = np.repeat(np.arange(len(fits)), sizes), np.cumsum([0, *sizes[:-1]])
        alpha, beta, phi = SETTINGS[np.concatenate([fit.settings for fit in fits])].T
        level, trend = np.hstack([fit.states for fit in fits])
        weights = np.concatenate([fit.weights for fit in fits])[:, None]
        offset, drift = np.array([(fit.offset, fit.drift) for fit in fits]).T[..., None]
        line = offset + drift * np.arange(origins[-1] + steps)
        values, growth = (later - line[:, : origins[-1]]).T, (phi[:, None] ** np.arange(steps))
        growth, paths = growth.cumsum(axis=1), []
        for seen, origin in pairwise([0, *origins]):
            for value in values[seen:origin]:
                error = value[owners] - level - trend
                level, trend = level + trend + alpha * error, phi * (trend + beta * error)
            each = weights * (level[:, None] + trend[:, None] * growth)
            paths.append(np.add.reduceat(each, firsts) + line[:, origin : origin + steps])
        return np.stack(paths, axis=1)

    @classmethod
    def _fit(cls, y: Floats, drift: float, tried: int) -> tuple["Smoothing", Floats]:
        n, offset = len(y), y[0]
        line = offset + drift * np.arange(n)
        y = y - line
        fitted, kept = _from_rest(y, tried)
        errors = y - fitted[:, :n]
        moments = kept[..., :n] @ errors[..., None]
        states = _inverse_grams(n)[:tried] @ moments
        squares = np.vecdot(errors, errors) - (states * moments).sum(axis=(1, 2))
        # A perfect fit leaves only rounding error, which may be negative.
        squares = np.maximum(squares, 1e-14 * (y @ y) + 1e-300)
        counts = _PARAMETERS[:tried]
        aicc = n * np.log(squares) + 2 * counts * n / np.maximum(n - counts - 1, 1e-3)
        weights = _PRIOR[:tried] * np.exp((aicc.min() - aicc) / 2)
        used = np.flatnonzero(weights > _LEAST_WEIGHT * weights.max())
        weights = weights[used] / weights[used].sum()
        fitted = fitted[used] + (states[used].mT @ kept[used])[:, 0]
        level = fitted[:, -2] + SETTINGS[used, 0] * (y[-1] - fitted[:, -2])
        ends = np.array([level, fitted[:, -1] - level])
        return cls(offset + drift * n, drift, used, ends, weights), weights @ fitted[:, :n] + line


def _from_rest(y: Floats, tried: int) -> tuple[Floats, Floats]:
    """One-step forecasts of `y` and of the period after, from states of zero.

    Beside them, as (settings, 2, periods), what a starting level and slope of one would add.
    """
    count = len(y) + 1
    kept, spectra = _filters(_rounded_up(count))
    forecasts = np.fft.irfft(spectra[:tried] * np.fft.rfft(y, 2 * kept.shape[2]))
    return forecasts[:, :count], kept[:tried, :, :count]


def _rounded_up(count: int) -> int:
    """To 2, 3, 4, 6, 8, 12 and so on, which keeps the FFT quick and the filters few."""
    power = 1 << (count - 1).bit_length()
    return 3 * power // 4 if 4 * count <= 3 * power else power


@lru_cache(maxsize=16)
def _filters(size: int) -> tuple[Floats, np.ndarray]:
    """What forecasts keep of the starting states, and the spectra of what they keep of values."""
    alpha, beta, phi = SETTINGS.T
    step = np.array([[1 - alpha, phi * (1 - alpha)], [-beta, phi * (1 - beta)]]).transpose(2, 0, 1)
    kept = np.stack([np.ones_like(phi), phi], axis=1)[:, None]
    while kept.shape[1] < size:
        kept, step = np.concatenate([kept, kept @ step], axis=1), step @ step
    kept = np.ascontiguousarray(kept[:, :size].mT)
    kept[abs(kept) < 1e-100] = 0  # Subnormal numbers are slow.
    weights = np.einsum("gs,gst->gt", SETTINGS[:, :2], kept[..., :-1])
    return kept, np.fft.rfft(np.pad(weights, ((0, 0), (1, 0))), 2 * size)


@lru_cache(maxsize=1024)
def _inverse_grams(periods: int) -> np.ndarray:
    kept = _filters(_rounded_up(periods + 1))[0][..., :periods]
    return np.linalg.pinv(kept @ kept.mT, hermitian=True)

"""Seasonal adjustment, so that a model without a season of its own can forecast any cycle."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hts_pipeline.arrays import Floats, Ints

_HALF_LIVES_CYCLES = np.array([2, 4, 8, 32])
_MOST_CYCLES = 64


@dataclass(frozen=True)
class Profile:
    """One cycle of factors or offsets, starting at the first period of the series."""

    cycle: Floats
    multiplies: bool

    def remove(self, values: Floats, start: int) -> Floats:
        pattern = self.cycle[(start + np.arange(len(values))) % len(self.cycle)]
        return values / pattern if self.multiplies else values - pattern

    def restore(self, values: Floats, start: int | Ints) -> Floats:
        pattern = self.cycle[(start + np.arange(values.shape[-1])) % len(self.cycle)]
        return values * pattern if self.multiplies else values + pattern


def seasonal_profile(y: Floats, season: int) -> Profile:
    """The recent shape of a cycle around its moving average, less what noise would explain.

    Each harmonic of the shape is shrunk by its own signal-to-noise ratio, so a series without a
    season gets a flat profile, and a weekly one is not left with 52 noisy factors.
    """
    cycles = min(len(y) // season, _MOST_CYCLES)
    if season == 1 or cycles < 2:
        return Profile(np.zeros(1), multiplies=False)
    level = _moving_average(y, season)[-cycles * season :].reshape(cycles, season)
    recent = y[-cycles * season :].reshape(cycles, season)
    if y.min() >= 0 and level.min() > 0:
        factors = 1 + _shrunk_mean(recent / level - 1)
        if factors.min() > 0.3:  # Dividing by less would blow up the noise of quiet periods.
            return Profile(np.roll(factors, len(y)), multiplies=True)
    return Profile(np.roll(_shrunk_mean(recent - level), len(y)), multiplies=False)


def _moving_average(y: Floats, season: int) -> Floats:
    """A centred average over one cycle, continued in a straight line to both ends."""
    window = np.convolve(np.ones(season), [1.0] if season % 2 else [0.5, 0.5]) / season
    means, half = np.convolve(y, window, "valid"), season // 2
    before, after = 2 * means[0] - means[half:0:-1], 2 * means[-1] - means[-2 : -half - 2 : -1]
    return np.concatenate([before, means, after])


@cache
def _memories(cycles: int) -> Floats:
    """(half-lives, cycles, cycles): the weights of the cycles so far, at the end of each."""
    ages = abs(np.arange(cycles)[:, None] - np.arange(cycles))
    weights = np.tril(0.5 ** (ages / _HALF_LIVES_CYCLES[:, None, None]))
    return weights / weights.sum(axis=2, keepdims=True)


def _recency(shapes: Floats) -> Floats:
    """A weight for each cycle. A half-life counts by how well it foretold each from the earlier."""
    memories = _memories(len(shapes))
    misses = np.square(shapes[1:] - memories[:, :-1] @ shapes).sum(axis=(1, 2)) + 1e-300
    likelihoods = (misses.min() / misses) ** (shapes[1:].size / 2)
    return likelihoods @ memories[:, -1] / likelihoods.sum()


def _shrunk_mean(shapes: Floats) -> Floats:
    weights = _recency(shapes)[:, None]
    harmonics = np.fft.rfft(shapes, axis=1)
    mean = (weights * harmonics).sum(axis=0)
    spread = (weights * np.abs(harmonics - mean) ** 2).sum(axis=0)
    noise = spread * (weights**2).sum() / (1 - (weights**2).sum())
    signal = np.maximum(np.abs(mean) ** 2, np.finfo(float).tiny)
    mean *= np.maximum(signal - noise, 0) / signal
    mean[0] = 0
    return np.fft.irfft(mean, shapes.shape[1])

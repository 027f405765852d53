"""Seasonal adjustment, so that a model without a season of its own can forecast any cycle."""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Floats

_HALF_LIFE_CYCLES = 4


@dataclass(frozen=True)
class Profile:
    """One cycle of factors or offsets, starting at the first period of the series."""

    cycle: Floats
    multiplies: bool

    def remove(self, values: Floats) -> Floats:
        pattern = np.tile(self.cycle, len(values) // len(self.cycle) + 1)[: len(values)]
        return values / pattern if self.multiplies else values - pattern

    def restore(self, values: Floats, start: int) -> Floats:
        pattern = self.cycle[(start + np.arange(len(values))) % len(self.cycle)]
        return values * pattern if self.multiplies else values + pattern


def seasonal_profile(y: Floats, season: int) -> Profile:
    """The recent shape of a cycle around its moving average, less what noise would explain.

    Each harmonic of the shape is shrunk by its own signal-to-noise ratio, so a series without a
    season gets a flat profile, and a weekly one is not left with 52 noisy factors.
    """
    cycles = len(y) // season
    if season == 1 or cycles < 2:
        return Profile(np.zeros(1), multiplies=False)
    level = _moving_average(y, season)[-cycles * season :].reshape(cycles, season)
    recent = y[-cycles * season :].reshape(cycles, season)
    ages = 0.5 ** (np.arange(cycles)[::-1, None] / _HALF_LIFE_CYCLES)
    if y.min() >= 0 and level.min() > 0:
        factors = 1 + _shrunk_mean(recent / level - 1, ages)
        if factors.min() > 0.3:  # Dividing by less would blow up the noise of quiet periods.
            return Profile(np.roll(factors, len(y)), multiplies=True)
    return Profile(np.roll(_shrunk_mean(recent - level, ages), len(y)), multiplies=False)


def _moving_average(y: Floats, season: int) -> Floats:
    """A centred average over one cycle, continued in a straight line to both ends."""
    window = np.convolve(np.ones(season), [1.0] if season % 2 else [0.5, 0.5]) / season
    return np.pad(np.convolve(y, window, "valid"), season // 2, "reflect", reflect_type="odd")


def _shrunk_mean(shapes: Floats, weights: Floats) -> Floats:
    weights = weights / weights.sum()
    harmonics = np.fft.rfft(shapes, axis=1)
    mean = (weights * harmonics).sum(axis=0)
    spread = (weights * np.abs(harmonics - mean) ** 2).sum(axis=0)
    noise = spread * (weights**2).sum() / (1 - (weights**2).sum())
    signal = np.maximum(np.abs(mean) ** 2, np.finfo(float).tiny)
    mean *= np.maximum(signal - noise, 0) / signal
    mean[0] = 0
    return np.fft.irfft(mean, shapes.shape[1])

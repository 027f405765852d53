"""Three families of distributions, each holding many members in arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.conditioning.ragged import ranges, starts_of


class Family(Protocol):
    @property
    def is_count(self) -> Bools: ...

    def cumulants(self, tilt: Floats) -> Floats:
        """(3, members): log E exp(tilt × x), and the mean and variance after tilting."""

    def tilted(self, tilt: Floats) -> "Family":
        """Each density times exp(tilt × x), rescaled."""

    def support(self) -> Floats:
        """(2, members): the least and greatest possible values."""

    def window(self, depth: float) -> Floats:
        """(2, members): the whole numbers beyond which densities are under exp(-depth)."""

    def peak(self) -> Floats:
        """The greatest log density at a whole number."""

    def take(self, members: Ints) -> "Family": ...

    def log_density(self, members: Ints | int, x: Floats) -> Floats: ...

    def draw(self, member: int, size: int, random: np.random.Generator) -> Floats: ...


@dataclass(frozen=True)
class Gaussians:
    """A standard deviation of zero is a known value."""

    mean: Floats
    sd: Floats

    @property
    def is_count(self) -> Bools:
        return (self.sd == 0) & (self.mean >= 0) & (self.mean % 1 == 0)

    def cumulants(self, tilt: Floats) -> Floats:
        shift = tilt * self.sd**2
        return np.stack([tilt * (self.mean + shift / 2), self.mean + shift, self.sd**2])

    def tilted(self, tilt: Floats) -> "Gaussians":
        return Gaussians(self.mean + tilt * self.sd**2, self.sd)

    def support(self) -> Floats:
        reach = np.where(self.sd > 0, np.inf, 0)
        return np.stack([self.mean - reach, self.mean + reach])

    def window(self, depth: float) -> Floats:
        reach = np.sqrt(2 * depth) * self.sd
        return np.stack([np.floor(self.mean - reach), np.ceil(self.mean + reach)])

    def peak(self) -> Floats:
        return self.log_density(np.arange(len(self.mean)), self.mean.round())

    def take(self, members: Ints) -> "Gaussians":
        return Gaussians(self.mean[members], self.sd[members])

    def log_density(self, members: Ints | int, x: Floats) -> Floats:
        gap = x - self.mean[members]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.where(gap == 0, 0.0, -0.5 * (gap / self.sd[members]) ** 2)

    def draw(self, member: int, size: int, random: np.random.Generator) -> Floats:
        return random.normal(self.mean[member], self.sd[member], size)


@dataclass(frozen=True)
class NegativeBinomials:
    """Negative binomials of variance mean + dispersion × mean². No dispersion is Poisson."""

    mean: Floats
    dispersion: Floats

    @property
    def is_count(self) -> Bools:
        return np.ones(len(self.mean), bool)

    def cumulants(self, tilt: Floats) -> Floats:
        tilt = np.where(self.mean > 0, tilt, 0)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            growth = self.mean * np.expm1(tilt)
            used = growth * self.dispersion
            log_mass = np.where(used == 0, growth, -np.log1p(-used) / self.dispersion)
            mean = self.mean * np.exp(tilt) / (1 - used)
            variance = mean * (1 + self.dispersion * mean)
        return np.stack([np.where(used < 1, log_mass, np.inf), mean, variance])

    def tilted(self, tilt: Floats) -> "NegativeBinomials":
        return NegativeBinomials(self.cumulants(tilt)[1], self.dispersion)

    def support(self) -> Floats:
        return np.stack([np.zeros_like(self.mean), np.where(self.mean > 0, np.inf, 0)])

    def window(self, depth: float) -> Floats:
        """Chernoff's bounds. Newton's steps approach the upper one from the safe side."""
        mean, size = np.maximum(self.mean, 1e-300), 1 / np.maximum(self.dispersion, 1e-30)
        reach = np.sqrt(2 * depth * mean * (1 + mean / size))
        high = mean + reach + 1
        for _ in range(5):
            spread = np.log1p((high - mean) / (mean + size))
            slope = np.log(high) - np.log(mean) - spread
            high = (depth + size * spread) / slope
        return np.stack([np.floor(np.maximum(mean - reach, 0)), np.floor(high) * (self.mean > 0)])

    def peak(self) -> Floats:
        modes = np.floor(self.mean * np.maximum(1 - self.dispersion, 0))
        return self.log_density(np.arange(len(modes)), modes)

    def take(self, members: Ints) -> "NegativeBinomials":
        return NegativeBinomials(self.mean[members], self.dispersion[members])

    def log_density(self, members: Ints | int, x: Floats) -> Floats:
        mean, dispersion, k = self.mean[members], self.dispersion[members], np.maximum(x, 0)
        logs = np.zeros(())
        if not (is_poisson := dispersion == 0).all():
            size = 1 / np.where(is_poisson, 1, dispersion)
            ways = -np.log(k + size) - special.betaln(size, k + 1)
            logs = ways + special.xlogy(k, mean / (mean + size)) - size * np.log1p(mean / size)
        if is_poisson.any():
            poisson = special.xlogy(k, mean) - special.gammaln(k + 1) - mean
            logs = np.where(is_poisson, poisson, logs)
        return np.where(x < 0, -np.inf, logs)

    def draw(self, member: int, size: int, random: np.random.Generator) -> Floats:
        mean, dispersion = self.mean[member], self.dispersion[member]
        rate = random.gamma(1 / dispersion, mean * dispersion, size) if dispersion else mean
        return random.poisson(rate, size).astype(np.float64)


@dataclass(frozen=True)
class Histograms:
    """Pmfs, and histograms whose bin k runs from k × width to (k + 1) × width.

    Each member's possible bins lie end to end, in ascending order.
    """

    lengths: Ints
    bins: Ints
    log_mass: Floats
    width: Floats
    """Zero for a pmf, whose bins are its values."""
    slope: Floats
    """Of the log density within a bin, which only tilting makes other than zero."""

    @property
    def is_count(self) -> Bools:
        return self.width == 0

    def cumulants(self, tilt: Floats) -> Floats:
        log_mass, log_total = self._tilt(tilt)
        mass = np.exp(log_mass)
        mean = np.add.reduceat(mass * self._offsets, self._starts)
        squares = mass * (self._offsets - self._each(mean)) ** 2
        variance = np.add.reduceat(squares, self._starts) + self.width**2 / 12
        first = self._centres(self.bins[self._starts], self.width)
        return np.stack([log_total + tilt * first, first + mean, variance])

    def tilted(self, tilt: Floats) -> "Histograms":
        return replace(self, log_mass=self._tilt(tilt)[0], slope=self.slope + tilt)

    def support(self) -> Floats:
        ends = self.bins[np.stack([self._starts, self._starts + self.lengths - 1])]
        return self._centres(ends, self.width) + np.outer([-0.5, 0.5], self.width)

    def window(self, depth: float) -> Floats:
        centres = self._centres(self.bins, self._each(self.width))
        centres[self.log_mass < -depth] = np.nan
        low = np.fmin.reduceat(centres, self._starts) - self.width / 2
        high = np.fmax.reduceat(centres, self._starts) + self.width / 2
        return np.stack([np.floor(low), np.ceil(high)])

    def peak(self) -> Floats:
        return np.maximum.reduceat(self.log_mass, self._starts)

    def take(self, members: Ints) -> "Histograms":
        lengths = self.lengths[members]
        own = ranges(self._starts[members], lengths)
        return Histograms(
            lengths, self.bins[own], self.log_mass[own], self.width[members], self.slope[members]
        )

    def log_density(self, members: Ints | int, x: Floats) -> Floats:
        width = self.width[members]
        bins = np.floor(x / np.where(width > 0, width, 1))
        keys, shifts = self._keys
        first = self._starts[members]
        wanted = np.clip(bins, -(2.0**61), 2.0**61).astype(np.int64) + shifts[members]
        found = np.clip(keys.searchsorted(wanted), first, first + self.lengths[members] - 1)
        logs = self.log_mass[found] + self.slope[members] * (x - self._centres(bins, width))
        return np.where(keys[found] == wanted, logs, -np.inf)

    def draw(self, member: int, size: int, random: np.random.Generator) -> Floats:
        own = slice(self._starts[member], self._starts[member] + self.lengths[member])
        mass = np.exp(self.log_mass[own])
        bins = random.choice(self.bins[own], size, p=mass / mass.sum()).astype(np.float64)
        if not (width := self.width[member]):
            return bins
        fall = max(abs(self.slope[member] * width), 1e-12)
        within = -np.log1p(random.random(size) * np.expm1(-fall)) / fall
        return (bins + (1 - within if self.slope[member] > 0 else within)) * width

    def _tilt(self, tilt: Floats) -> tuple[Floats, Floats]:
        logs = self.log_mass + self._each(tilt) * self._offsets
        peak = np.maximum.reduceat(logs, self._starts)
        logs -= self._each(peak)
        rest = np.log(np.add.reduceat(np.exp(logs), self._starts))
        return logs - self._each(rest), peak + rest

    def _each(self, by_member: np.ndarray) -> np.ndarray:
        return np.repeat(by_member, self.lengths)

    @staticmethod
    def _centres(bins: np.ndarray, width: Floats) -> Floats:
        return np.where(width > 0, (bins + 0.5) * width, bins)

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.lengths)

    @cached_property
    def _offsets(self) -> Floats:
        """Each bin's distance from its member's first, so that large values lose no digits."""
        steps = self.bins - self._each(self.bins[self._starts])
        return steps * self._each(np.where(self.width > 0, self.width, 1))

    @cached_property
    def _keys(self) -> tuple[Ints, Ints]:
        """The bins, shifted to ascend through all members, and each member's shift."""
        first, last = self.bins[self._starts], self.bins[self._starts + self.lengths - 1]
        shifts = starts_of(last - first + 1) - first
        return self.bins + self._each(shifts), shifts

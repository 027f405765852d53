"""Validates parameters, pmfs and samples, and collects them as `Forecasts`."""

from dataclasses import dataclass, field

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.families import Family, Gaussians, Histograms, NegativeBinomials
from hts_pipeline.conditioning.forecasts import Forecasts, Layout
from hts_pipeline.conditioning.ragged import frequencies, runs

MAX_COUNT = 1e12
MAX_MAGNITUDE = 1e100
_SUM_TOLERANCE = 0.011  # How far a pmf's probabilities may be from summing to 1.
_FEW_VALUES, _SMALL_RANGE = 5, 50
# A Gaussian kernel over bins of half its standard deviation.
_SPREAD = np.arange(-8, 9)
_KERNEL = np.exp(-(_SPREAD**2) / 8)


@dataclass
class DistributionBuilder:
    """Collects distributions by cell."""

    layout: Layout
    continuous: bool
    """Whether to read even whole samples as continuous."""
    _parts: list[tuple[Ints, Family]] = field(default_factory=list)
    _samples: dict[int, Floats] = field(default_factory=dict)
    _counted: dict[int, tuple[Ints, Ints]] = field(default_factory=dict)
    """The distinct values and frequencies of samples that are all counts."""

    def normal(self, cells: Ints, mean: Floats, sd: Floats) -> None:
        """An sd may be NaN until a covariance supplies it."""
        self.layout.refuse(cells[~(abs(mean) <= MAX_MAGNITUDE)], "A mean is missing or infinite")
        self.layout.refuse(cells[(sd < 0) | (sd > MAX_MAGNITUDE)], "An sd is negative or infinite")
        self._parts.append((cells, Gaussians(mean, sd)))

    def poisson(self, cells: Ints, mean: Floats) -> None:
        self.nbinom(cells, mean, np.full(len(cells), np.inf))

    def nbinom(self, cells: Ints, mean: Floats, size: Floats, sd: Floats | None = None) -> None:
        """An sd stands in for a size that is NaN."""
        wrong = ~((mean >= 0) & (mean <= MAX_COUNT))
        self.layout.refuse(cells[wrong], f"The mean of a count must be from 0 to {MAX_COUNT:g}")
        if sd is not None:
            by_sd, excess = np.isnan(size) & ~np.isnan(sd), sd * abs(sd) - mean
            problem = "A negative binomial's sd must be at least the square root of its mean"
            self.layout.refuse(cells[by_sd & (excess < -1e-6 * mean)], problem)
            implied = np.divide(mean**2, excess, out=np.full(len(sd), np.inf), where=excess > 0)
            size = np.where(by_sd, implied, size)
        wrong = ~(size >= 1e-9) | (mean > 1e3 * MAX_COUNT * size)
        self.layout.refuse(cells[wrong], "A negative binomial's size is missing or too small")
        self._parts.append((cells, NegativeBinomials(mean, np.where(size > 1e30, 0, 1 / size))))

    def pmf(self, cells: Ints, values: Floats, mass: Floats) -> None:
        refuse = self.layout.refuse
        refuse(cells[~_is_count(values)], f"A pmf takes whole values from 0 to {MAX_COUNT:g}")
        refuse(cells[~(mass >= 0)], "A probability is missing or negative")
        order = np.lexsort((values, cells))
        cells, values, mass = cells[order], values[order], mass[order]
        refuse(cells[1:][(np.diff(cells) == 0) & (np.diff(values) == 0)], "A pmf repeats a value")
        starts, _ = runs(cells)
        wrong = abs(np.add.reduceat(mass, starts) - 1) > _SUM_TOLERANCE
        refuse(cells[starts[wrong]], "The probabilities do not sum to 1")
        possible = mass > 0
        self._tables(cells[possible], values[possible], mass[possible], np.zeros(len(starts)))

    def samples(self, owners: Ints, given: list[Floats]) -> None:
        """One array a cell."""
        ends = np.array([(own.min(), own.max()) for own in given])
        wrong = ~(abs(ends) <= MAX_MAGNITUDE).all(axis=1)
        self.layout.refuse(owners[wrong], "A sample is empty or infinite")
        self.layout.refuse(owners[[len(own) < 2 for own in given]], "One sample is no distribution")
        may_count = _is_count(ends[:, 0]) & _is_count(ends[:, 1]) & (not self.continuous)
        for cell, own, possible in zip(owners.tolist(), given, may_count, strict=True):
            self._samples[cell] = own
            if possible and ((whole := own.astype(np.int64)) == own).all():
                self._counted[cell] = frequencies(whole)

    def finish(self) -> Forecasts:
        if self._samples:
            self._tabulate_samples()
        given = np.zeros(self.layout.shape, bool)
        for cells, _ in self._parts:
            given.ravel()[cells] = True
        self.layout.refuse(np.flatnonzero(~given), "Missing from the distributions")
        return Forecasts(self.layout, tuple(self._parts), self._samples)

    def _tabulate_samples(self) -> None:
        """Counts become a pmf. Other values, and totals of them, become a smoothed histogram."""
        hierarchy = self.layout.hierarchy
        is_count = np.zeros(self.layout.shape, bool)
        for cells, family in self._parts:
            is_count.flat[cells] = family.is_count
        is_count.flat[list(self._counted)] = True
        is_count &= hierarchy.summing @ ~is_count[hierarchy.n_uppers :] == 0
        histograms = []
        for cell, samples in self._samples.items():
            is_total = cell // self.layout.slots < hierarchy.n_uppers
            if is_count.flat[cell] and not (is_total and _gaps_are_chance(*self._counted[cell])):
                histograms.append((*self._counted[cell], 0.0))
            else:
                histograms.append(_smoothed(samples, is_total))
        bins, mass, widths = zip(*histograms, strict=True)
        owners = np.repeat(list(self._samples), [len(own) for own in bins])
        self._tables(owners, np.concatenate(bins), np.concatenate(mass), np.array(widths))

    def _tables(self, cells: Ints, bins: np.ndarray, mass: Floats, widths: Floats) -> None:
        starts, lengths = runs(cells)
        logs = np.log(mass) - np.repeat(np.log(np.add.reduceat(mass, starts)), lengths)
        family = Histograms(lengths, bins.astype(np.int64), logs, widths, np.zeros(len(starts)))
        self._parts.append((cells[starts], family))


def _is_count(values: Floats) -> np.ndarray:
    return (values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values))


def _gaps_are_chance(values: Ints, counts: Ints) -> bool:
    """Between samples that are mostly unique, a gap is no hole in the distribution."""
    mostly_unique = len(values) > max(counts.sum() / 2, _FEW_VALUES)
    return bool(mostly_unique and values[-1] - values[0] >= _SMALL_RANGE)


def _smoothed(samples: Floats, is_total: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Bins, their weights and their width."""
    spread = min(samples.std(), np.ptp(np.quantile(samples, [0.25, 0.75])) / 1.34 or np.inf)
    # Narrower than Silverman's rule, which would add 5% to the variance of 1,000 samples.
    bandwidth = spread * len(samples) ** (-1 / 3)
    if is_total and spread and (samples % 1 == 0).all():
        # Spikes at the whole numbers would drag continuous leaves to them.
        bandwidth = max(bandwidth, 0.5)
    width = max(bandwidth / 2, 1e-12 * (abs(samples).max() or 1))
    occupied, counts = np.unique(np.floor(samples / width), return_counts=True)
    reached = (occupied[:, None] + _SPREAD).ravel()
    if occupied[0] >= 0:
        reached = np.where(reached < 0, -1 - reached, reached)
    bins, places = np.unique(reached, return_inverse=True)
    return bins, np.bincount(places, np.outer(counts, _KERNEL).ravel()), width

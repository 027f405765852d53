"""Each series as a level times a shape, which is its season and the effect of its covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hts_pipeline.arrays import AnyFloats, Ints
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.pooled import drivers, seasons
from hts_pipeline.forecasting.pooled.family import Family, evidence
from hts_pipeline.forecasting.pooled.windows import filled, known_mean

_BLOCK_CELLS = 1_000_000
_LEAST_INDEX, _LARGEST_LOG_EFFECT, _LARGEST_VALUE = 0.05, 4, 1e6
# The steps and series of a panel are far from independent, so their evidence is discounted.
_SEASONAL_TRUST = 0.5


@dataclass(frozen=True)
class Block:
    """Some series and their ancestors. Arrays are (series, steps), or (series, terms, steps).

    Attributes:
        rows: The series' rows in the panel.
        places: Which of them were asked for.
        values: In each one's units, and NaN from the last origin on.
        effect: The factor by which `drivers` move each value.
        index: The seasonal factor, which is a blend of `seasonal`.
    """

    rows: Ints
    places: Ints
    family: Family
    values: AnyFloats
    drivers: AnyFloats
    effect: AnyFloats
    seasonal: AnyFloats
    index: AnyFloats


@dataclass(frozen=True)
class Decomposition:
    """Attributes:
    start, stop: The steps that it was fitted to.
    offsets, units: (series,): a value is taken plus the one and over the other. An offset lifts a
        signed series so far above zero that factors act on it as amounts would.
    cycles: The seasons that the history can show.
    effects, blends: (series, terms): the weights of the drivers, and of the seasonal terms.
    bounds: (series, 2): the least and the largest log of the drivers' effect.
    """

    start: int
    stop: int
    family: Family
    offsets: AnyFloats
    units: AnyFloats
    cycles: tuple[int, ...]
    drivers: drivers.Drivers
    effects: AnyFloats | None = None
    blends: AnyFloats | None = None
    bounds: AnyFloats | None = None

    @classmethod
    def of(cls, history: Panel) -> "Decomposition":
        """Fit the effects to `history`, and then the seasons to what they leave."""
        values, family = history.values, Family.of(history.hierarchy)
        low, high = (filled(pick.reduce(values, axis=1)) for pick in (np.fmin, np.fmax))
        offsets = np.where(np.isinf(history.floors), np.maximum(3 * (high - low) - low, 0), 0)
        units = known_mean(values) + offsets
        steps, everyone = values.shape[1], np.arange(len(values))
        cycles = tuple(season for season in history.frequency.seasons if 1 < season < steps)
        scales = drivers.Drivers.of(history, family)
        self = cls(history.start, history.stop, family, offsets, units.clip(0), cycles, scales)
        if scales.names or scales.holidays:
            parts = []
            for rows in self.chunks(everyone, steps):
                kept, places, relatives = family.around(rows)
                terms = scales.terms(history, kept, relatives, steps)[places]
                known = self._scaled(history, rows, steps, steps)
                parts.append(evidence(*drivers.anomalies(known, terms, max(cycles, default=1))))
            grams, moments = map(np.concatenate, zip(*parts, strict=True))
            effects = family.regress(grams, moments, 0 * moments[0], drivers.SPREAD)
            self = self._with_effects(history, effects.astype(np.float32))
        if cycles:
            parts = []
            for rows in self.chunks(everyone, steps):
                block = self.block(history, rows, steps, steps)
                terms, prior, actual = seasons.seasonal_terms(
                    block.values / block.effect, cycles, steps, block.family
                )
                actual[:, : cycles[-1]] = np.nan
                parts.append(evidence(terms[block.places], actual[block.places]))
            grams, moments = (_SEASONAL_TRUST * np.concatenate(x) for x in zip(*parts, strict=True))
            blends = family.regress(grams, moments, prior, seasons.SPREAD)
            self = replace(self, blends=blends.astype(np.float32))
        return self

    def _with_effects(self, history: Panel, effects: AnyFloats) -> "Decomposition":
        """Drivers that have only ever moved together must not add up without limit when they part,
        so an effect may pass the range that a level has seen by at most as much again."""
        level, steps = self.family.level, self.stop - self.start
        bounds = np.zeros((len(level), 2), np.float32)
        for rows in (np.flatnonzero(level == number) for number in np.unique(level)):
            kept, places, family = self.family.around(drivers.some_of(rows))
            logs = _weighted(self.drivers.terms(history, kept, family, steps), effects[kept])[
                places
            ]
            margin = min(np.ptp(logs), 1)
            bounds[rows] = logs.min() - margin, logs.max() + margin
        bounds = bounds.clip(-_LARGEST_LOG_EFFECT, _LARGEST_LOG_EFFECT)
        return replace(self, effects=effects, bounds=bounds)

    def chunks(self, rows: Ints, steps: int) -> Iterator[Ints]:
        """`rows` in parts whose arrays of so many `steps` are small."""
        terms = 1 + (len(self.drivers.names) + len(self.drivers.holidays)) // 4
        size = max(_BLOCK_CELLS // (steps * terms), 1)
        return (rows[first : first + size] for first in range(0, len(rows), size))

    def block(self, panel: Panel, rows: Ints, known: int, width: int) -> Block:
        """`rows` over `width` steps of `panel`, which starts as the fit did, given `known` ones."""
        kept, places, family = self.family.around(rows)
        values = self._scaled(panel, kept, known, width)
        terms = self.drivers.terms(panel, kept, family, width)
        effect, index = np.ones_like(values), np.ones_like(values)
        seasonal = terms[:, :0]
        if self.effects is not None and self.bounds is not None:
            logs = _weighted(terms, self.effects[kept])
            effect = np.exp(logs.clip(*self.bounds[kept].T[..., None]))
        if self.blends is not None:
            fitted = self.stop - self.start
            seasonal = seasons.seasonal_terms(values / effect, self.cycles, fitted, family)[0]
            index = np.maximum(1 + _weighted(seasonal, self.blends[kept]), _LEAST_INDEX)
        return Block(kept, places, family, values, terms, effect, seasonal, index)

    def restored(self, values: AnyFloats, rows: Ints) -> AnyFloats:
        """(rows, steps) `values` in the panel's units."""
        return values * self._divisors[rows, None] - self.offsets[rows, None]

    @property
    def _divisors(self) -> AnyFloats:
        """A series without a past is measured as the median one is."""
        sized = self.units[self.units > 0]
        return np.where(self.units > 0, self.units, np.median(sized) if sized.size else 1)

    def _scaled(self, panel: Panel, rows: Ints, known: int, width: int) -> AnyFloats:
        values = np.full((len(rows), width), np.nan, np.float32)
        lifted = panel.values[rows, :known] + self.offsets[rows, None]
        values[:, :known] = (lifted / self._divisors[rows, None]).clip(0, _LARGEST_VALUE)
        return values


def _weighted(terms: AnyFloats, weights: AnyFloats) -> AnyFloats:
    """Term by term, so that a step's value does not depend on how many there are."""
    total = np.zeros_like(terms[:, 0])
    for place in range(terms.shape[1]):
        total += weights[:, place, None] * terms[:, place]
    return total

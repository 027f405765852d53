"""What the pooled model is told of one series at one origin and lead.

Every rival forecast is given as its distance from a plain one, in units of the series' usual error.
A total and a part that sells twice a year then have inputs and targets of the same size.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log

import numpy as np

from hts_pipeline.arrays import AnyFloats, Ints
from hts_pipeline.forecasting.panel import Frequency
from hts_pipeline.forecasting.pooled.decomposition import Block, Decomposition
from hts_pipeline.forecasting.pooled.seasons import LONG_CYCLE
from hts_pipeline.forecasting.pooled.windows import filled, quotient, trailing_mean

_RECENT_STEPS, _LONG_STEPS = 64, 256
_HALF_LIVES = (1, 3, 8, 32)
_FAR_LAG = 8
_SPIKE = 3  # In deviations that a fifth of the values pass.
_LARGEST_INPUT = 5
_MOST_DRIVERS, _MOST_SEASONAL_TERMS = 12, 4
_AGES = np.arange(_RECENT_STEPS, dtype=np.float32)


@dataclass(frozen=True)
class Inputs:
    """Every array broadcasts to (cases, leads), and is finite.

    Attributes:
        base: The plain forecast, in the block's units.
        scale: Its usual error. Zero for a series that has had nothing but zeros.
        rivals: Other forecasts, less the plain one and over the scale.
        context: What else may say how far to trust each.
        persistence: How fast changes pile up: 0 for white noise, and 0.5 for a random walk.
        sparsity: The recent share of zeros.
    """

    base: AnyFloats
    scale: AnyFloats
    rivals: list[AnyFloats]
    context: list[AnyFloats]
    log_lead: AnyFloats
    persistence: AnyFloats
    sparsity: AnyFloats

    def table(self, columns: Iterable[AnyFloats]) -> AnyFloats:
        """(cases × leads, columns)"""
        spread = [np.broadcast_to(column, self.base.shape) for column in columns]
        return np.array(spread, np.float32).reshape(len(spread), -1).T


class _Cases:
    """Reads a block's (series, steps) arrays for each case. Results have a row for each."""

    def __init__(self, block: Block, season: int, series: Ints, origins: Ints, leads: Ints) -> None:
        self.block, self.season, self.leads = block, season, leads
        self.rows, self.origins = series[:, None], origins[:, None]
        self.shape, self.targets = block.index * block.effect, self.origins + leads
        self.adjusted = block.values / self.shape
        self.slow = trailing_mean(self.adjusted, 24)
        # Beyond one cycle, an index is not yet known. A long cycle's draws on the step after it.
        early = int(season >= LONG_CYCLE)
        self.phases = self.origins - early + (leads + early) % season
        self.index = block.index[self.rows, self.phases]
        self.effect = block.effect[self.rows, self.targets]

    def at(self, values: AnyFloats, steps: Ints, rows: Ints | None = None) -> AnyFloats:
        found = values[self.rows if rows is None else rows, np.maximum(steps, 0)]
        return np.where(steps >= 0, found, np.nan)

    def last(self, values: AnyFloats, rows: Ints | None = None) -> AnyFloats:
        return self.at(values, self.origins - 1, rows)

    def recent(self, values: AnyFloats) -> AnyFloats:
        """Newest first."""
        padded = np.full((len(values), _RECENT_STEPS + values.shape[1]), np.nan, values.dtype)
        padded[:, _RECENT_STEPS:] = values
        windows = np.lib.stride_tricks.sliding_window_view(padded, _RECENT_STEPS, axis=1)
        return np.ascontiguousarray(windows[self.rows[:, 0], self.origins[:, 0], ::-1])


def describe(
    fit: Decomposition, block: Block, frequency: Frequency, series: Ints, origins: Ints, leads: Ints
) -> Inputs:
    """The inputs for (cases,) `series` of `block` and their `origins`, at (cases, leads) `leads`.

    Origins count from the start of `fit`, in steps of `frequency`, and leads from zero.
    """
    cases = _Cases(block, max(fit.cycles, default=1), series, origins, leads)
    past = cases.recent(cases.adjusted)
    known = np.isfinite(past)
    age = known.sum(axis=1, keepdims=True, dtype=np.float32)
    # A value of the quiet season says little of the level.
    weights = np.where(known, np.minimum(cases.recent(cases.shape), 2), 0)
    sparsity = _mean(past == 0, known, 32)
    medians = [_quantile(past[:, :length], 0.5) for length in (3, 7, 21)]
    ceiling = medians[-1] + _SPIKE * _quantile(abs(past - medians[-1]), 0.8)
    calm = np.where(sparsity < 0.3, np.minimum(past, ceiling), past)
    levels = [_mean(filled(calm), weights, half_life) for half_life in _HALF_LIVES]
    seen = np.where(np.isnan(block.values), np.nan, cases.shape)
    sales, exposure = (cases.last(trailing_mean(x, _LONG_STEPS)) for x in (block.values, seen))
    long_run = filled(quotient(sales, exposure))

    near, far = (abs(calm[:, :-lag] - calm[:, lag:]) for lag in (1, _FAR_LAG))
    noise, fresh, drift = (
        _mean(filled(x), np.isfinite(x), half_life)
        for x, half_life in ((near, 24), (near, 4), (far, 24))
    )
    # Neither a run of zeros nor a few equal values promise a series without errors.
    noise += long_run * np.square(sparsity) / 2 + levels[2] / (1 + age) ** 3
    persistence = np.log(quotient(drift, noise, 1).clip(1, _FAR_LAG)) / log(_FAR_LAG)
    log_lead, lasting = np.log(leads + 1, dtype=np.float32), (2 * persistence).clip(max=1)
    usual = noise * np.exp(persistence * log_lead)
    level = lasting * levels[0] + (1 - lasting) * sum(levels[1:]) / len(levels[1:])

    rivals = [past[:, :1], past[:, 1:2], *levels, *medians, _quantile(past, 0.25), long_run]
    rivals += [_mean(filled(past), weights, 8), *_earlier_cycles(cases)]
    rivals += [level + lasting * rise for rise in _trends(cases)]
    rivals += [level * ratio for ratio in _ratios(cases, fit, frequency)]
    sold = past > 0
    context = [
        log_lead,
        persistence,
        sparsity,
        age,
        quotient(noise, level + noise, 0),
        quotient(fresh, noise, 0),
        np.where(sold.any(axis=1), sold.argmax(axis=1), _RECENT_STEPS)[:, None],
        np.log(fit.units[block.rows[cases.rows]] * (level + noise) + 1e-30),
        *_circumstances(cases, fit, frequency),
    ]
    inverse, shape = quotient(np.ones_like(usual), usual, 0), cases.index * cases.effect
    rivals = [filled((x - level) * inverse).clip(-_LARGEST_INPUT, _LARGEST_INPUT) for x in rivals]
    return Inputs(level * shape, usual * shape, rivals, context, log_lead, persistence, sparsity)


def _earlier_cycles(cases: _Cases) -> list[AnyFloats]:
    """The adjusted value of a cycle ago, and the median of three cycles'."""
    if (season := cases.season) == 1:
        return []
    steps = cases.origins + cases.leads % season
    one, two, three = (cases.at(cases.adjusted, steps - back * season) for back in (1, 2, 3))
    return [one, np.maximum(np.minimum(one, two), np.minimum(np.maximum(one, two), three))]


def _trends(cases: _Cases) -> list[AnyFloats]:
    """The rise by each lead, at a short and at a long trend."""
    quick, steps = trailing_mean(cases.adjusted, 3), (cases.leads + 1).astype(np.float32)
    return [
        (cases.last(quick) - cases.at(quick, cases.origins - 1 - lag)) / lag * steps
        for lag in (12, 48)
    ]


def _ratios(cases: _Cases, fit: Decomposition, frequency: Frequency) -> list[AnyFloats]:
    """Factors by which the level may be out."""
    block, adjusted, slow = cases.block, cases.adjusted, cases.slow
    parents = [column[cases.rows] for column in block.family.parents.T]
    surges = [quotient(x, slow) for x in (adjusted, trailing_mean(adjusted, 3))]
    ratios = [cases.last(surge, rows) for rows in parents for surge in surges]
    ratios += [
        1 / cases.index,
        1 + np.log(cases.effect / cases.last(trailing_mean(block.effect, 8))),
    ]
    for term in range(min(block.seasonal.shape[1], _MOST_SEASONAL_TERMS)):
        ratios.append((1 + block.seasonal[cases.rows, term, cases.phases]) / cases.index)
    year = 52 * min(frequency.calendar_seasons, default=7)
    if frequency.days == 1 and fit.stop - fit.start > 1.1 * year:
        # Last year's fortnight, weekday and date, against last year's level at the origin.
        fortnight = trailing_mean(adjusted, 14)
        then = cases.targets - year * (1 + (cases.leads + 8) // year)
        for rows in (cases.rows, parents[0]):
            was = cases.at(slow, cases.origins - year, rows)
            for values, steps in ((fortnight, then + 7), (adjusted, then), (adjusted, then - 1)):
                ratios.append(quotient(cases.at(values, steps, rows), was))
    return ratios


def _circumstances(cases: _Cases, fit: Decomposition, frequency: Frequency) -> list[np.ndarray]:
    """The series' place in the hierarchy, and the target's calendar and covariates."""
    block, rows, targets = cases.block, cases.rows, cases.targets
    found = [cases.index, cases.effect, block.family.level[rows]]
    found += [block.rows[column[rows]] for column in block.family.parents.T]
    if frequency.days <= 1:
        found += [(fit.start + targets) % cycle for cycle in fit.cycles]
    if frequency.days == 1:
        steps = fit.start + np.arange(block.values.shape[1])
        found.append(frequency.stamps(steps).dt.day().to_numpy()[targets])
    for term in range(min(block.drivers.shape[1], _MOST_DRIVERS)):
        driver = block.drivers[:, term]
        found.append(driver[rows, targets])
        if term < len(fit.drivers.names):
            found.append(found[-1] - trailing_mean(driver, 6)[rows, targets - 1])
    return found


def _mean(values: np.ndarray, weights: np.ndarray, half_life: float) -> AnyFloats:
    weights = weights * np.exp2(-_AGES[: values.shape[1]] / half_life)
    total = weights.sum(axis=1, keepdims=True)
    return quotient((values * weights).sum(axis=1, keepdims=True), total, 0)


def _quantile(values: AnyFloats, level: float) -> AnyFloats:
    """Unknown values sort last."""
    places = (level * np.isfinite(values).sum(axis=1, keepdims=True)).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=1), places, axis=1)

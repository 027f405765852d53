"""What the pooled model is told of one series at one origin and lead.

Every rival forecast is given as its distance from a plain one, in units of the series' usual error.
A total and a part that sells twice a year then have inputs and targets of the same size.
"""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.panel import Frequency
from hts_pipeline.forecasting.pooled.decomposition import Block, Decomposition
from hts_pipeline.forecasting.pooled.seasons import LONG_CYCLE
from hts_pipeline.forecasting.pooled.windows import filled, quotient, shifted, trailing_mean

_RECENT_STEPS, _LONG_STEPS = 64, 256
_HALF_LIVES = (1, 3, 8, 32)
_FAR_LAG = 8
_SPIKE = 3  # In deviations that a fifth of the values pass.
_LARGEST_INPUT = 5
_MOST_DRIVERS = 12
_AGES = np.arange(_RECENT_STEPS, dtype=np.float32)


@dataclass(frozen=True)
class Rows:
    """Arrays are (cases, leads), and lists hold arrays that broadcast to that.

    Attributes:
        base: The plain forecast, in the block's units.
        scale: Its usual error.
        rivals: Other forecasts, less the plain one and over the scale.
        context: What else may say how far to trust each.
        persistence, sparsity: (cases, 1): how far changes last, and the share of zeros.
    """

    base: Floats
    scale: Floats
    rivals: list[Floats]
    context: list[Floats]
    persistence: Floats
    sparsity: Floats


def describe(
    fit: Decomposition, block: Block, frequency: Frequency, series: Ints, origins: Ints, leads: Ints
) -> Rows:
    """The inputs for (cases,) `series` of `block` and their `origins`, at (cases, leads) `leads`.

    Origins count from the start of `fit`, and leads from zero.
    """
    shape = block.index * block.effect
    adjusted = block.values / shape
    rows, at = series[:, None], origins[:, None]
    season = max(fit.cycles, default=1)
    # Beyond one cycle, an index is not yet known. A long cycle's draws on the step after it.
    early = int(season >= LONG_CYCLE)
    target, phase = at + leads, at - early + (leads + early) % season
    index, effect = block.index[rows, phase], block.effect[rows, target]
    ahead = index * effect

    def before(values: Floats, lag: int = 1, of: Ints = rows) -> Floats:
        return np.where(at >= lag, values[of, np.maximum(at - lag, 0)], np.nan)

    past = _recent(adjusted, series, origins)
    known = np.isfinite(past)
    weights = np.where(known, np.minimum(_recent(shape, series, origins), 2), 0)
    sparsity = _mean(past == 0, known, 32)
    medians = [_quantile(past[:, :length], 0.5) for length in (3, 7, 21)]
    ceiling = medians[2] + _SPIKE * _quantile(abs(past - medians[2]), 0.8)
    calm = np.where(sparsity < 0.3, np.minimum(past, ceiling), past)
    near, far = (abs(calm[:, :-lag] - calm[:, lag:]) for lag in (1, _FAR_LAG))
    calm, past = filled(calm), filled(past)
    levels = [_mean(calm, weights, half_life) for half_life in _HALF_LIVES]
    noise, fresh, drifting = (
        _mean(filled(x), np.isfinite(x), half_life)
        for x, half_life in ((near, 24), (near, 4), (far, 24))
    )
    long_run = quotient(*(trailing_mean(x, _LONG_STEPS) for x in (block.values, shape + 0 * adjusted)))
    long_run = filled(before(long_run))
    noise = noise + 1e-4 * levels[2] + 0.5 * long_run * sparsity**2 + 1e-6
    noise = noise + 0.5 * levels[2] / np.square(1 + known.sum(axis=1, keepdims=True, dtype="f4"))
    persistence = np.log((drifting / noise).clip(1, _FAR_LAG)) / np.float32(np.log(_FAR_LAG))
    steps = np.log(leads + 1, dtype=np.float32)
    usual = noise * np.exp(persistence * steps)
    lasting = (2 * persistence).clip(max=1)
    level = lasting * levels[0] + (1 - lasting) * (levels[1] + levels[2] + levels[3]) / 3

    quick, slow = trailing_mean(adjusted, 3), trailing_mean(adjusted, 24)
    surges = [
        before(quotient(x, slow), of=parents[rows]) - 1
        for parents in block.family.parents.T
        for x in (adjusted, quick)
    ]
    slopes = [(before(quick) - before(quick, 1 + lag)) / lag * (leads + 1) for lag in (12, 48)]
    rivals = [
        *(x - level for x in (past[:, :1], past[:, 1:2], *levels, *medians, long_run)),
        _mean(past, weights, 8) - level,
        _quantile(np.where(known, past, np.nan), 0.25) - level,
        *(x * np.minimum(persistence * 2, 1) for x in slopes),
        *(level * x for x in surges),
        level * (1 / index - 1),
        level * np.log(effect / before(trailing_mean(block.effect, 8))),
    ]
    if season > 1:
        repeated = at - season + leads % season
        same = [
            np.where(step >= 0, adjusted[rows, step.clip(0)], np.nan)
            for step in (repeated - cycle * season for cycle in range(3))
        ]
        middle = np.maximum(np.minimum(same[0], same[1]), np.minimum(np.maximum(*same[:2]), same[2]))
        rivals += [same[0] - level, middle - level]
        rivals += [
            level * ((1 + block.seasonal[rows, term, phase]) / index - 1) for term in (0, 1, 2, 3)
        ]
    if frequency.days == 1 and fit.stop - fit.start > 400:
        year = 52 * frequency.calendar_seasons[0] if frequency.calendar_seasons else 364
        fortnight = trailing_mean(adjusted, 14)
        then = target - year * (1 + (leads + 8) // year)
        for relative in (rows, block.family.parents[rows, 0]):
            was = before(slow, year, relative)
            for values, step in ((fortnight, then + 7), (adjusted, then), (adjusted, then - 1)):
                ratio = quotient(np.where(step >= 0, values[relative, step.clip(0)], np.nan), was)
                rivals.append(level * (ratio - 1))

    context = [
        steps,
        persistence,
        sparsity,
        np.log(noise / (level + 0.01 * noise)),
        fresh / noise,
        np.where((past > 0).any(axis=1), (past > 0).argmax(axis=1), _RECENT_STEPS)[:, None],
        known.sum(axis=1, keepdims=True),
        block.family.level[rows],
        np.log(fit.units[block.rows[rows]] * (level + noise) + 1e-30),
        index,
        effect,
        *(block.rows[block.family.parents[rows, side]] for side in (0, 1)),
    ]
    if frequency.days <= 1:
        context += [(fit.start + target) % cycle for cycle in fit.cycles]
    if frequency.days == 1:
        days = frequency.stamps(fit.start + np.arange(shape.shape[1])).dt.day().to_numpy()
        context.append(days[target])
    for term in range(min(block.drivers.shape[1], _MOST_DRIVERS)):
        driver = block.drivers[:, term]
        context.append(driver[rows, target])
        if term < len(fit.drivers.names):
            context.append(context[-1] - shifted(trailing_mean(driver, 6), 1)[rows, target])
    rivals = [filled(x / usual).clip(-_LARGEST_INPUT, _LARGEST_INPUT) for x in rivals]
    return Rows(level * ahead, usual * ahead, rivals, context, persistence, sparsity)


def _recent(values: Floats, series: Ints, origins: Ints) -> Floats:
    """(cases, steps): the values before each origin, newest first."""
    padded = np.pad(values, ((0, 0), (_RECENT_STEPS, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, _RECENT_STEPS, axis=1)
    return np.ascontiguousarray(windows[series, origins, ::-1])


def _mean(values: np.ndarray, weights: np.ndarray, half_life: float) -> Floats:
    weights = weights * np.exp2(-_AGES[: values.shape[1]] / half_life)
    total = weights.sum(axis=1, keepdims=True)
    return quotient((values * weights).sum(axis=1, keepdims=True), total, 0)


def _quantile(values: Floats, level: float) -> Floats:
    """Unknown values sort last."""
    places = (level * np.isfinite(values).sum(axis=1, keepdims=True)).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=1), places, axis=1)

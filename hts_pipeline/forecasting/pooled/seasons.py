"""Seasonal indices that blend a series' own past cycles with its totals'."""

import numpy as np

from hts_pipeline.arrays import AnyFloats
from hts_pipeline.forecasting.pooled.family import Family
from hts_pipeline.forecasting.pooled.windows import filled, quotient, shifted, trailing_mean

_MEMORIES_CYCLES = (3, 16)
# In a cycle this long, neighbouring steps say something of each other.
LONG_CYCLE = 24
SPREAD = np.array([0.15, 0.04])


def seasonal_terms(
    values: AnyFloats, seasons: tuple[int, ...], fitted: int, family: Family
) -> tuple[AnyFloats, AnyFloats, AnyFloats]:
    """What earlier cycles say of each step, as shares above or below the level.

    Args:
        values: (series, steps), never negative.
        seasons: The cycles' lengths, shortest first.
        fitted: How many of the steps the fit saw. A first cycle counts only if it is among them.
        family: Of these series.

    Returns:
        The (series, terms, steps) terms; their weights if nothing else is known; and the
        (series, steps) shares that did come about, which look half a cycle ahead.
    """
    season = seasons[-1]
    last, lately, usual, actual = _indices(values, season, fitted)
    lent = (lately + usual) / 2
    # A series too young to have a season takes that of its nearest total that has one.
    near, far = (lent[column] for column in family.parents.T)
    inherited = filled(near, filled(far, filled(lent[family.ancestors[:, 0]])))
    borrowed = [filled(lent[column], inherited) for column in family.ancestors.T]
    own = [filled(index, inherited) for index in (last, lately, usual)]
    prior = [0.1, 0.2, 0.4, *[0.2 / len(borrowed)] * len(borrowed)]
    terms = own + borrowed
    if season >= LONG_CYCLE:
        terms += [filled(shifted(own[1], steps), own[1]) for steps in (-1, 1)]
        prior += [0.0, 0.0]
    for shorter in seasons[:-1]:
        # A shorter cycle's index must reach as far ahead as the longest's.
        index = _indices(values, shorter, fitted)[2]
        terms.append(filled(shifted(index, season - shorter)))
        prior.append(0.0)
    return np.stack(terms, axis=1), np.array(prior), actual


def _indices(values: AnyFloats, season: int, fitted: int) -> tuple[AnyFloats, ...]:
    """The last cycle's share, the mean of a few and of many, and each step's own."""
    count, width = values.shape
    level = trailing_mean(values, season, least=season)
    first = np.isfinite(level).argmax(axis=1)[:, None]
    opening = np.where(first < fitted, np.take_along_axis(level, first, axis=1), np.nan)
    level = np.where(np.arange(width) < first, opening, level)
    centred = (shifted(level, -(season // 2)) + shifted(level, -((season - 1) // 2))) / 2
    # The newest cycle has no centred mean yet at every lead.
    trailing, actual = quotient(values, level) - 1, quotient(values, centred) - 1
    last, cycles = shifted(trailing, season), -(-width // season)
    older = np.full((count, cycles * season), np.nan, values.dtype)
    older[:, :width] = shifted(actual, 2 * season)
    known = np.isfinite(older)
    sums, counts = (
        x.reshape(count, cycles, season).cumsum(axis=1, dtype=values.dtype).reshape(count, -1)
        for x in (filled(older), known)
    )
    means = []
    for memory in _MEMORIES_CYCLES:
        total, seen = (
            (x - filled(shifted(x, (memory - 1) * season)))[:, :width] for x in (sums, counts)
        )
        means.append(quotient(total + filled(last), seen + np.isfinite(last)))
    return last, *means, np.where(np.isnan(actual), trailing, actual)

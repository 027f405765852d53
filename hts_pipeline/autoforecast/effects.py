"""The effect of covariates and the calendar on a series, taken out before a model is fitted."""

from dataclasses import dataclass

import numpy as np
import scipy

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.frequency import Frequency

_MOST_TERMS = 40
_HISTORY_FOR_CURVES = 150
_BENDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MEMORIES_HOURS = (3, 24)


@dataclass(frozen=True)
class Effect:
    """An amount, or the log of a factor, for every past and future period of a series."""

    values: Floats
    multiplies: bool = False

    def remove(self, y: Floats) -> Floats:
        values = self.values[: len(y)]
        return y / np.exp(values) if self.multiplies else y - values

    def restore(self, adjusted: Floats, start: int | Ints) -> Floats:
        values = self.values[start + np.arange(adjusted.shape[-1])]
        return adjusted * np.exp(values) if self.multiplies else adjusted + values


def fit_effect(
    y: Floats, covariates: Floats, calendar: Floats, frequency: Frequency, season: int
) -> Effect:
    """Regress `y` on `covariates` and `calendar`, which are (terms, periods) and run on past it.

    Trend and season are allowed for, but left to the model. Every covariate enters as a straight
    line. Bends, lagged responses and calendar terms enter one by one while they pay for
    themselves by the extended BIC. The effect multiplies if that fits better than adding.
    """
    n, given = len(y), len(covariates)
    terms = np.vstack([covariates, *(_curves(x, n, frequency) for x in covariates), calendar])
    season = season if n >= 2 * season else 1
    knots = np.arange(0, max(n - season, 1), _trend_spacing(n, frequency, season))
    freedom = n - season - len(knots)
    if not len(terms) or freedom < 4 or np.ptp(y) == 0:
        return Effect(np.zeros(terms.shape[1]))
    terms = terms - terms[:, :n].mean(axis=1, keepdims=True)
    terms /= np.maximum(np.linalg.norm(terms[:, :n], axis=1, keepdims=True), 1e-100)
    targets = [y, np.log(y)] if y.min() > 0 else [y]
    rest = _without_trend_and_season(np.vstack([*targets, terms[:, :n]]), knots, season)
    gram = rest @ rest.T
    fits = []
    for logged in range(len(targets)):
        kept = [logged, *range(len(targets), len(gram))]
        weights, error = _stepwise(gram[np.ix_(kept, kept)], given, freedom)
        # The geometric mean puts an error in logs on the scale of the data.
        fits.append((error * np.exp(2 * logged * targets[logged].mean()), weights))
    multiplies = bool(fits[-1][0] < fits[0][0])
    values = fits[multiplies][1] @ terms
    if multiplies:  # A covariate far outside its past range must not compound without limit.
        values = np.clip(values, values[:n].min() - 1, values[:n].max() + 1)
    return Effect(values, multiplies)


def _curves(x: Floats, n: int, frequency: Frequency) -> Floats:
    """Terms that let the response to `x` bend and, within a day, lag and vary by the hour."""
    if n < _HISTORY_FOR_CURVES or len(np.unique(x[:n])) < 10:
        return np.empty((0, len(x)))
    within_day = frequency.days < 1
    versions = [x]
    for hours in _MEMORIES_HOURS if within_day else ():
        kept = 0.5 ** (24 * frequency.days / hours)
        versions.append(x[0] + scipy.signal.lfilter([1 - kept], [1, -kept], x - x[0]))
    terms = np.vstack(
        [np.maximum(v - np.quantile(v[:n], (0, *_BENDS))[:, None], 0) for v in versions]
    )
    if not within_day or not frequency.seasons:
        return terms[1:]
    angle = 2 * np.pi * np.arange(len(x)) / frequency.seasons[0]
    return np.vstack([terms[1:], terms * np.cos(angle), terms * np.sin(angle)])


def _trend_spacing(n: int, frequency: Frequency, season: int) -> int:
    """Periods between the trend's bends: too many for it to follow a season."""
    return max(2 * season, 12, n // 40, 365 if frequency.days == 1 and n >= 730 else 0)


def _without_trend_and_season(rows: Floats, knots: Ints, season: int) -> Floats:
    n = rows.shape[1]
    rows = np.vstack([np.maximum(np.arange(n) - knots[:, None], 0), rows])
    for phase in range(season):
        rows[:, phase::season] -= rows[:, phase::season].mean(axis=1, keepdims=True)
    trend, rows = np.linalg.qr(rows[: len(knots)].T)[0], rows[len(knots) :]
    return rows - rows @ trend @ trend.T


def _stepwise(gram: Floats, forced: int, freedom: int) -> tuple[Floats, float]:
    """Weights and squared error of a forward selection. Row 0 of `gram` is the target's."""
    left, chosen = gram.copy(), []
    price = np.log(freedom) + 2 * np.log(len(gram))
    for step in range(min(forced + _MOST_TERMS, freedom // 2)):
        # A term that the others, the trend or the season nearly explain has nothing to add.
        spread = np.diag(left)[1:]
        gains = np.where(spread > 1e-4, left[0, 1:] ** 2 / np.maximum(spread, 1e-4), 0)
        term = step if step < forced else int(gains.argmax())
        enough = max(left[0, 0] * -np.expm1(-price / (freedom - step)), 1e-12 * gram[0, 0])
        if step >= forced and gains[term] <= enough:
            break
        if gains[term] > 0:
            chosen.append(term + 1)
            left -= np.outer(left[term + 1], left[term + 1]) / left[term + 1, term + 1]
    weights = np.zeros(len(gram))
    weights[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[0, chosen])
    return weights[1:], float(left[0, 0])

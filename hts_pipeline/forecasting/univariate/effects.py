"""The effect of covariates and the calendar on a series, taken out before a model is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.covariates import informative, trusted_range
from hts_pipeline.forecasting.frequency import Frequency

_MOST_TERMS = 40
_HISTORY_FOR_CURVES = 150
_BENDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MEMORIES_HOURS = (3, 24)
_PRICE_OF_A_LEVEL = 4  # The squared t statistic at which a category's level counts.


@dataclass(frozen=True)
class Effect:
    """An amount, or the log of a factor, as a weighted sum of terms.

    Attributes:
        places: The covariates in use, which the next three describe.
        means: Each one's, which stands in where it is unknown.
        limits: (covariates, 2): the values past which each one's effect stays flat.
        bends: For each covariate, (memories, bends), or None if its effect is a straight line.
        weights: By the place of a covariate's term.
        calendar: By the name of a calendar's term.
    """

    frequency: Frequency
    places: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    means: Floats = field(default_factory=lambda: np.zeros(0))
    limits: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    bends: tuple[Floats | None, ...] = ()
    weights: Mapping[int, float] = field(default_factory=dict)
    calendar: Mapping[str, float] = field(default_factory=dict)
    offset: float = 0.0
    multiplies: bool = False
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def values(self, covariates: Floats, calendar: Mapping[str, Floats]) -> Floats:
        """For (covariates, periods) and the calendar's terms, from the fit's first period on."""
        values = np.full(covariates.shape[1], self.offset)
        terms = self.terms(covariates) if self.weights else covariates
        # Term by term, so that a period's value does not depend on how many there are.
        for place, weight in self.weights.items():
            values += weight * terms[place]
        for name, weight in self.calendar.items():
            values += weight * calendar.get(name, 0)
        return values.clip(*self.bounds)

    def terms(self, covariates: Floats) -> Floats:
        known = covariates[self.places].clip(self.limits[:, :1], self.limits[:, 1:])
        known = np.where(np.isnan(known), self.means[:, None], known)
        bending = zip(known, self.bends, strict=False)
        curves = (_curves(x, bends, self.frequency) for x, bends in bending if bends is not None)
        return np.vstack([known, *curves])

    def remove(self, y: Floats, values: Floats) -> Floats:
        return y / np.exp(values) if self.multiplies else y - values

    def restore(self, adjusted: Floats, values: Floats) -> Floats:
        return adjusted * np.exp(values) if self.multiplies else adjusted + values


def fit_effect(
    y: Floats,
    names: Sequence[str],
    covariates: Floats,
    calendar: Mapping[str, Floats],
    frequency: Frequency,
) -> Effect:
    """Regress `y` on the named (covariates, periods) and on the calendar's terms.

    Trend and season are allowed for, but left to the model. Every number enters as a straight
    line. Categories' levels enter one by one while they are significant, and bends, lagged
    responses and calendar terms while they pay for themselves by the extended BIC. The effect
    multiplies if that fits better than adding.
    """
    (places, levels), (knots, season) = informative(names, covariates), _layout(len(y), frequency)
    freedom, numbers = len(y) - season - len(knots), len(places) - levels
    if not (places.size or calendar) or freedom < 4 or np.ptp(y) == 0:
        return Effect(frequency)
    used = covariates[places]
    means = np.nansum(used, axis=1) / np.maximum(np.isfinite(used).sum(axis=1), 1)
    limits = np.reshape([*map(trusted_range, used[:numbers]), *[(0, 1)] * levels], (-1, 2))
    effect = Effect(frequency, places, means, limits)
    bends = tuple(_bends(x, frequency) for x in effect.terms(covariates)[:numbers])
    effect = replace(effect, bends=bends)
    terms = np.vstack([effect.terms(covariates), *calendar.values()])
    centres = terms.mean(axis=1)
    terms -= centres[:, None]
    norms = np.maximum(np.linalg.norm(terms, axis=1), 1e-100)
    terms /= norms[:, None]
    targets = [y, np.log(y)] if y.min() > 0 else [y]
    rest = _without_trend_and_season(np.vstack([*targets, terms]), knots, season)
    gram = rest @ rest.T
    fits = []
    for logged in range(len(targets)):
        kept = [logged, *range(len(targets), len(gram))]
        weights, error = _stepwise(gram[np.ix_(kept, kept)], numbers, levels, freedom)
        # The geometric mean puts an error in logs on the scale of the data.
        fits.append((error * np.exp(2 * logged * targets[logged].mean()), weights))
    multiplies = bool(fits[-1][0] < fits[0][0])
    past, weights = fits[multiplies][1] @ terms, fits[multiplies][1] / norms
    of_covariates, of_calendar = np.split(weights, [len(terms) - len(calendar)])
    # Covariates that have only ever moved together must not add up without limit when they part.
    margin = min(np.ptp(past), 1) if multiplies else np.ptp(past)
    return replace(
        effect,
        weights={place: weight for place, weight in enumerate(of_covariates) if weight},
        calendar={
            name: weight for name, weight in zip(calendar, of_calendar, strict=True) if weight
        },
        offset=-weights @ centres,
        multiplies=multiplies,
        bounds=(past.min() - margin, past.max() + margin),
    )


def _memories(x: Floats, frequency: Frequency) -> Floats:
    """A covariate and, within a day, its smoothed versions."""
    versions = [x]
    for hours in _MEMORIES_HOURS if frequency.days < 1 else ():
        kept = 0.5 ** (24 * frequency.days / hours)
        versions.append(x[0] + scipy.signal.lfilter([1 - kept], [1, -kept], x - x[0]))
    return np.array(versions)


def _bends(x: Floats, frequency: Frequency) -> Floats | None:
    if len(x) < _HISTORY_FOR_CURVES or len(np.unique(x)) < 10:
        return None
    return np.quantile(_memories(x, frequency), (0, *_BENDS), axis=1).T


def _curves(x: Floats, bends: Floats, frequency: Frequency) -> Floats:
    """Terms that let the response to `x` bend and, within a day, lag and vary by the hour."""
    terms = np.maximum(_memories(x, frequency)[:, None] - bends[..., None], 0).reshape(-1, len(x))
    if not frequency.days < 1 or not frequency.calendar_seasons:
        return terms[1:]
    angle = 2 * np.pi * np.arange(len(x)) / frequency.calendar_seasons[0]
    return np.vstack([terms[1:], terms * np.cos(angle), terms * np.sin(angle)])


def _layout(n: int, frequency: Frequency) -> tuple[Ints, int]:
    """The trend's bends, too far apart for it to follow a season, and the season allowed for."""
    season = frequency.season if n >= 2 * frequency.season else 1
    spacing = max(2 * season, 12, n // 40, 365 if frequency.days == 1 and n >= 730 else 0)
    return np.arange(0, max(n - season, 1), spacing), season


def _without_trend_and_season(rows: Floats, knots: Ints, season: int) -> Floats:
    n = rows.shape[1]
    rows = np.vstack([np.maximum(np.arange(n) - knots[:, None], 0), rows])
    for phase in range(season):
        rows[:, phase::season] -= rows[:, phase::season].mean(axis=1, keepdims=True)
    trend, rows = np.linalg.qr(rows[: len(knots)].T)[0], rows[len(knots) :]
    return rows - rows @ trend @ trend.T


def _stepwise(gram: Floats, forced: int, levels: int, freedom: int) -> tuple[Floats, float]:
    """Weights and squared error of a forward selection.

    The rows of `gram` are the target's, the `forced` terms', the `levels`' and the others'.
    """
    left, chosen = gram.copy(), []
    prices = np.full(len(gram) - 1, np.log(freedom) + 2 * np.log(len(gram)))
    prices[forced : forced + levels] = _PRICE_OF_A_LEVEL
    for step in range(min(forced + levels + _MOST_TERMS, freedom // 2)):
        # A term that the others, the trend or the season nearly explain has nothing to add.
        spread = np.diag(left)[1:]
        gains = np.where(spread > 1e-4, left[0, 1:] ** 2 / np.maximum(spread, 1e-4), 0)
        enough = np.maximum(left[0, 0] * -np.expm1(-prices / (freedom - step)), 1e-12 * gram[0, 0])
        term = step if step < forced else int((gains - enough).argmax())
        if step >= forced and gains[term] <= enough[term]:
            break
        if gains[term] > 0:
            chosen.append(term + 1)
            left -= np.outer(left[term + 1], left[term + 1]) / left[term + 1, term + 1]
    weights = np.zeros(len(gram))
    weights[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[0, chosen])
    return weights[1:], float(left[0, 0])

"""The arithmetic behind the fills: daily profiles, and a ridge regression on other authorities.

Arrays hold log demand, hours first, with NaN where there is no sound value.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

SLOTS = 48  # the hours of a weekday, then those of a weekend day
WEEK = 168
_MOST_DONORS = 12
_RIDGE = 0.08
_PRIOR_STRENGTH = 0.02
_WEEKLY_DISCOUNT = 0.7


@dataclass(frozen=True)
class Regression:
    """log demand = baseline[slot] + weights @ anomalies[donors] + residual.

    Residuals k hours apart have the correlation `signal_share * persistence ** k`.
    Against the daily shape of later residuals, the baseline counts as `baseline_days` of evidence.
    """

    baseline: Floats
    donors: Integers
    weights: Floats
    persistence: float = 0.95
    signal_share: float = 0.99
    baseline_days: float = 0.5


def slot_of(hour_ids: Integers) -> Integers:
    """The UTC hour, plus 24 at weekends, which begin at 07:00 UTC: night across the country."""
    weekday = ((hour_ids - 7) // 24 + 3) % 7
    return hour_ids % 24 + 24 * (weekday >= 5)


def profile(values: Floats, slots: Integers, relevance: Floats | None = None) -> Floats:
    """The mean of each slot, shrunk towards its hour's mean, and that towards the overall one."""
    relevance = np.ones(len(values)) if relevance is None else relevance
    level = np.average(values, weights=relevance)
    totals = np.bincount(slots, relevance * (values - level), SLOTS).reshape(2, 24)
    counts = np.bincount(slots, relevance, SLOTS).reshape(2, 24)
    by_hour = totals.sum(axis=0) / (counts.sum(axis=0) + 0.02)
    return (level + (totals + 0.5 * by_hour) / (counts + 0.5)).ravel()


def regress(
    target: Floats,
    anomalies: Floats,
    slots: Integers,
    prior: Floats,
    relevance: Floats,
    is_long_gap: bool,
) -> Regression:
    """Fit one authority, shaped (hours,), on its possible donors, shaped (hours, donors).

    With few hours the weights stay near `prior`. Except in a long gap, the fit discounts changes
    from week to week, which the fill takes from the gap's edges instead.
    """
    table = np.column_stack([anomalies, target])
    table -= _group_means(table, slots, relevance)
    if not is_long_gap:
        table -= _WEEKLY_DISCOUNT * _group_means(
            table, np.arange(len(table))[::-1] // WEEK, relevance
        )
    table *= np.sqrt(relevance)[:, None]
    products = table.T @ table
    donors = np.arange(len(prior))
    weights = _ridge(products, donors, prior)
    if len(donors) > _MOST_DONORS:
        influence = np.abs(weights) * np.sqrt(products.diagonal()[:-1] + _PRIOR_STRENGTH)
        donors = np.argsort(-influence, kind="stable")[:_MOST_DONORS]
        weights = _ridge(products, donors, prior)
    own = target - anomalies[:, donors] @ weights
    shape = profile(own, slots, relevance)
    residuals = own - shape[slots]
    baseline = shape + np.median(residuals[-WEEK:])
    if len(target) < WEEK:
        return Regression(baseline, donors, weights)
    return Regression(baseline, donors, weights, *_memory(residuals[-4 * WEEK :]), baseline_days=5)


def _group_means(table: Floats, groups: Integers, relevance: Floats) -> Floats:
    """For each row, the weighted mean of the rows in its group."""
    present, group_of_row = np.unique(groups, return_inverse=True)
    members = (groups == present[:, None]) * relevance
    return (members @ table / members.sum(axis=1, keepdims=True))[group_of_row]


def _ridge(products: Floats, donors: Integers, prior: Floats) -> Floats:
    gram = products[np.ix_(donors, donors)]
    penalty = np.diag(_RIDGE * gram.diagonal() + _PRIOR_STRENGTH)
    return np.linalg.solve(gram + penalty, products[donors, -1] + _PRIOR_STRENGTH * prior[donors])


def _memory(residuals: Floats) -> tuple[float, float]:
    """Persistence and signal share, from how the typical change grows with the lag."""
    # Mean squared change at lag k is 2 * variance * (1 - correlation); at 12 hours it is
    # taken to have reached three quarters of its limit.
    one, three, twelve = (
        np.mean(np.abs(residuals[lag:] - residuals[:-lag])) ** 2 + 1e-12 for lag in (1, 3, 12)
    )
    near, far = np.clip(1 - np.array([one, three]) / (1.3 * twelve), 0.05, 0.995)
    persistence = np.clip(np.sqrt(far / near), 0.5, 0.97)
    return float(persistence), float(np.clip(near / persistence, 0.2, 1))

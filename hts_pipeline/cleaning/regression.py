"""The arithmetic behind the fills: daily profiles, and a ridge regression on other authorities.

Arrays hold log demand, hours first, with NaN where there is no sound value.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

SLOTS = 48  # the hours of a weekday, then those of a weekend day
RECENT_HOURS = 14 * 24
MOST_DONORS = 14
_RIDGE = 0.05
_PRIOR_STRENGTH = 0.02
_WEEK = 168
_DEMEAN = 0.7


@dataclass(frozen=True)
class Regression:
    """log demand = baseline[slot] + weights @ anomalies[donors] + residual.

    Residuals k hours apart have the correlation `signal_share * persistence ** k`.
    """

    baseline: Floats
    donors: Integers
    weights: Floats
    persistence: float = 0.95
    signal_share: float = 0.99


def slot_of(hour_ids: Integers) -> Integers:
    """The UTC hour, plus 24 at weekends, which begin at 07:00 UTC: night across the country."""
    weekday = ((hour_ids - 7) // 24 + 3) % 7
    return hour_ids % 24 + 24 * (weekday >= 5)


def profile(values: Floats, slots: Integers) -> Floats:
    """The mean of each slot, shrunk towards its hour's mean, and that towards the overall one."""
    level = values.mean()
    totals = np.bincount(slots, values - level, SLOTS).reshape(2, 24)
    counts = np.bincount(slots, minlength=SLOTS).reshape(2, 24)
    by_hour = totals.sum(axis=0) / (counts.sum(axis=0) + 0.1)
    return (level + (totals + 0.5 * by_hour) / (counts + 0.5)).ravel()


def regress(
    target: Floats, anomalies: Floats, slots: Integers, prior: Floats, *, seasonal: bool
) -> Regression:
    """Fit one authority, shaped (hours,), on its possible donors, shaped (hours, donors).

    With few hours the weights stay near `prior`. Unless the fit is `seasonal`, it discounts
    changes from week to week, which the fill takes from the gap's edges instead.
    """
    table = _less_group_means(np.column_stack([anomalies, target]), slots)
    if not seasonal:
        weeks = np.arange(len(table))[::-1] // _WEEK
        table = (1 - _DEMEAN) * table + _DEMEAN * _less_group_means(table, weeks)
    products = table.T @ table
    donors = np.arange(len(prior))
    weights = _ridge(products, donors, prior)
    if len(donors) > MOST_DONORS:
        influence = np.abs(weights) * np.sqrt(products.diagonal()[:-1] + _PRIOR_STRENGTH)
        donors = np.argsort(-influence, kind="stable")[:MOST_DONORS]
        weights = _ridge(products, donors, prior)
    own = target - anomalies[:, donors] @ weights
    shape = profile(own[-4 * RECENT_HOURS :], slots[-4 * RECENT_HOURS :])
    residuals = own - shape[slots]
    baseline = shape + np.median(residuals[-_WEEK:])
    if len(target) < _WEEK:
        return Regression(baseline, donors, weights)
    return Regression(baseline, donors, weights, *_memory(residuals[-2 * RECENT_HOURS :]))


def _less_group_means(table: Floats, groups: Integers) -> Floats:
    members = (groups == np.unique(groups)[:, None]).astype(float)
    return table - members.T @ (members @ table / members.sum(axis=1, keepdims=True))


def _ridge(products: Floats, donors: Integers, prior: Floats) -> Floats:
    gram = products[np.ix_(donors, donors)]
    penalty = np.diag(_RIDGE * gram.diagonal() + _PRIOR_STRENGTH)
    return np.linalg.solve(gram + penalty, products[donors, -1] + _PRIOR_STRENGTH * prior[donors])


def _memory(residuals: Floats) -> tuple[float, float]:
    """Persistence and signal share, from how the typical change grows with the lag."""
    one, three, twelve = (
        np.mean(np.abs(residuals[lag:] - residuals[:-lag])) ** 2 + 1e-12 for lag in (1, 3, 12)
    )
    near, far = np.clip(1 - np.array([one, three]) / (1.3 * twelve), 0.05, 0.995)
    persistence = np.clip(np.sqrt(far / near), 0.5, 0.97)
    return float(persistence), float(np.clip(near / persistence, 0.2, 1))

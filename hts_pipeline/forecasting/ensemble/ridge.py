"""Ridge regressions that resist outliers, and forecast their own training days without seeing them.

Each stage learns from the errors of the one before, so those must be the errors of real forecasts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy import linalg

from hts_pipeline.arrays import Bools, Ints, Singles
from hts_pipeline.forecasting.ensemble.columns import concat_columns

FOLDS = 4
_LONGEST_RUN_DAYS = 28
_FEATURE_LIMIT = 8.0
# A day's weight is the median error over its own, up to this.
_MOST_WEIGHT = 1.5
# An hour's error is clipped at this many times its day's mean absolute error.
_OUTLIER = 2.5
# Divided by the number of training days, and added to each penalty.
_SHORT_HISTORY_PENALTY = 6000
_DAYS_TO_MID_QUARTER = 45


@dataclass(frozen=True)
class Ridge:
    centre: Singles
    coefficients: Singles

    def predict(self, features: Singles) -> Singles:
        return _design(features, self.centre) @ self.coefficients


@dataclass(frozen=True)
class Ridges:
    """One ridge for all series, then one for each on what is left.

    A series with little history of its own thus behaves like the others.
    """

    shared: Ridge
    by_series: tuple[Ridge, ...]

    def predict(self, features: Singles, extras: Iterable[Singles]) -> Singles:
        return self.shared.predict(features) + np.stack(
            [
                ridge.predict(concat_columns(own, extra))
                for ridge, own, extra in zip(self.by_series, features, extras, strict=True)
            ]
        )


def fit_ridges(
    features: Singles,
    extras: Iterable[Singles],
    targets: Singles,
    trust: Singles,
    penalties: tuple[float, float],
) -> tuple[Ridges, Singles]:
    """The fit, and its held-out forecasts of the targets.

    Args:
        features: (series, days, columns).
        targets, trust: (series, days, 24 for each of one or more lead days).
        extras: For each series, (days, columns) that only its own ridge reads.
        penalties: Of the shared ridge, per series, and of each series' own.
    """
    extra_penalty = _SHORT_HISTORY_PENALTY / max(trust.any(axis=(0, 2)).sum(), 1)
    shared, held_out = _fit(
        features, targets, trust, float(penalties[0] * len(features) + extra_penalty)
    )
    by_series = []
    for row, extra in enumerate(extras):
        own, penalty = slice(row, row + 1), float(penalties[1] + extra_penalty)
        columns = concat_columns(features[own], extra)
        ridge, step = _fit(columns, targets[own] - held_out[own], trust[own], penalty)
        by_series.append(ridge)
        held_out[own] += step
    return Ridges(shared, tuple(by_series)), held_out


def folds_of(days: int) -> Ints:
    """Each day's fold. Days go in runs, because one day's outcome is the next one's input."""
    return np.arange(days) // np.clip(days // FOLDS, 1, _LONGEST_RUN_DAYS) % FOLDS


def _fit(
    features: Singles, targets: Singles, trust: Singles, penalty: float
) -> tuple[Ridge, Singles]:
    """Arrays are (series, days, columns)."""
    days = features.shape[1]
    centre = features.reshape(-1, features.shape[-1]).mean(axis=0)
    design = _design(features, centre)
    weights = trust.mean(axis=-1, keepdims=True) ** 2 * _seasonal_weights(days)

    # A first fit finds outliers. Outlying or imputed hours are then pulled towards it.
    credence = np.minimum(2 * trust, 1)
    (rough,) = _solve_folds(design, targets * credence, weights, (), penalty)
    winsorized = design @ rough
    errors, weights = _resisting_outliers((targets - winsorized) * credence, weights)
    winsorized += errors

    held_out = np.empty_like(targets)
    folds = list(folds_of(days) == np.arange(FOLDS)[:, None])
    *without_fold, whole = _solve_folds(design, winsorized, weights, folds, penalty)
    for out, coefficients in zip(folds, without_fold, strict=True):
        for row, own in enumerate(design):
            held_out[row, out] = own[out] @ coefficients
    # The fit is shrunk if the slope of the targets on its held-out forecasts is under a half.
    weighted = (weights * held_out).ravel()
    borne_out = weighted @ winsorized.ravel() / (weighted @ held_out.ravel() + 1e-6)
    share = np.float32(np.clip(borne_out * 2, 0, 1))
    return Ridge(centre, share * whole), share * held_out


def _resisting_outliers(errors: Singles, weights: Singles) -> tuple[Singles, Singles]:
    """The errors with outlying hours clipped, and weights that are lower where errors are large.

    All lead days share a row's weight, so that one system of equations serves them all. Each one's
    errors are scaled by the rest of the weight that it would have had alone.
    """
    if not weights.any():
        return errors, weights
    by_day = errors.reshape(*errors.shape[:-1], -1, 24)
    sizes = np.abs(by_day).mean(axis=-1, keepdims=True) + 1e-6
    alone = np.minimum(np.median(sizes[weights[..., 0] > 0], axis=0) / sizes, _MOST_WEIGHT)
    common = (alone[..., 0, :] + alone.mean(axis=-2)) / 2  # The nearest day matters most.
    by_day = by_day.clip(-_OUTLIER * sizes, _OUTLIER * sizes)
    by_day *= np.minimum(alone / common[..., None], _MOST_WEIGHT)
    return by_day.reshape(errors.shape), weights * common


def _solve_folds(
    design: Singles, targets: Singles, weights: Singles, folds: Sequence[Bools], penalty: float
) -> list[Singles]:
    """The coefficients without each fold in turn, and last with all the days."""
    every = np.ones(design.shape[1], bool)
    if weights.size < design.shape[-1]:
        kept = [*(~fold for fold in folds), every]
        return [solve_ridge(design, targets, weights * days[:, None], penalty) for days in kept]
    # With more rows than columns, the products are most of the work, and the folds share them.
    parts = [_products(design, targets, weights * fold[:, None]) for fold in folds or [every]]
    gram, moment = (reduce(np.add, terms) for terms in zip(*parts, strict=True))
    gram[np.diag_indices(len(gram))] += penalty
    systems = [*((gram - g, moment - m) for g, m in parts[: len(folds)]), (gram, moment)]
    # The transpose of a symmetric matrix is itself, in the order that LAPACK takes without a copy.
    factor = partial(linalg.cho_factor, lower=True, overwrite_a=True, check_finite=False)
    return [linalg.cho_solve(factor(a.T), b, check_finite=False) for a, b in systems]


def _products(design: Singles, targets: Singles, weights: Singles) -> tuple[Singles, Singles]:
    """The two sides of the normal equations, a series at a time so that no large copy is made."""
    each = ((rows.T @ rows, rows.T @ y) for rows, y in map(_weighted, design, targets, weights))
    gram, moment = next(each)
    for own_gram, own_moment in each:
        gram += own_gram
        moment += own_moment
    return gram, moment


def _seasonal_weights(days: int) -> Singles:
    """(days, 1). A fit serves the next quarter, so that time of year counts most."""
    distance = np.arange(days, 0, -1, dtype=np.float32) + _DAYS_TO_MID_QUARTER
    weights = np.exp(np.cos(distance * (2 * np.pi / 365.25)))
    return (weights / weights.mean())[:, None]


def _design(features: Singles, centre: Singles) -> Singles:
    design = concat_columns(features, np.ones(1))
    design[..., :-1] -= centre
    return np.clip(design, -_FEATURE_LIMIT, _FEATURE_LIMIT, out=design)


def solve_ridge(design: Singles, targets: Singles, weights: Singles, penalty: float) -> Singles:
    """The coefficients. Arrays are (..., columns), and `weights` has one column."""
    # Imported here because it takes a second, and most fits do without it.
    from sklearn.linear_model import ridge_regression

    if not weights.any():
        return np.zeros((design.shape[-1], targets.shape[-1]), np.float32)
    rows, outcomes = _weighted(design, targets, weights)
    return ridge_regression(rows, outcomes, penalty, solver="cholesky", check_input=False).T


def _weighted(design: Singles, targets: Singles, weights: Singles) -> tuple[Singles, Singles]:
    used = weights[..., 0] > 0
    roots = np.sqrt(weights[used])
    rows = design[used]
    rows *= roots
    return rows, targets[used] * roots

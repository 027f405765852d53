"""Ridge regression that resists outliers and also forecasts its own training rows honestly."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hts_pipeline.arrays import Ints
from hts_pipeline.forecasting.ensemble.columns import Singles

_FOLDS = 5
_LONGEST_RUN_DAYS = 28
_FEATURE_LIMIT = 8.0


@dataclass(frozen=True)
class Ridge:
    centre: Singles
    coefficients: Singles

    def predict(self, features: Singles) -> Singles:
        return _design(features, self.centre) @ self.coefficients


def folds_of(days: int) -> Ints:
    """Each day's fold. Days go in runs, because one day's outcome is the next one's input."""
    return np.arange(days) // np.clip(days // _FOLDS, 1, _LONGEST_RUN_DAYS) % _FOLDS


def fit_ridge(
    features: Singles, targets: Singles, trust: Singles, folds: Ints, penalty: float
) -> tuple[Ridge, Singles]:
    """The fit, and each row's forecast by a fit that left its fold out.

    Args:
        features: (rows, columns). A column's scale is its prior: the larger, the freer.
        targets, trust: (rows, outputs).
    """
    centre = features.mean(axis=0)
    design = _design(features, centre)
    prior = np.diag(np.full(design.shape[1], penalty))
    weights = trust.mean(axis=1, keepdims=True) ** 2

    rooted = design * np.sqrt(weights)
    first = design @ _solve(rooted.T @ rooted + prior, design.T @ (weights * targets * (trust > 0)))
    errors = (targets - first) * np.minimum(2 * trust, 1)
    sizes = np.abs(errors).mean(axis=1, keepdims=True) + 1e-6
    typical = np.median(sizes[weights > 0]) if weights.any() else np.float32(1)
    roots = np.sqrt(weights * np.minimum(typical / sizes, 1.5))
    rooted = design * roots
    mended = (first + np.clip(errors, -4 * sizes, 4 * sizes)) * roots

    rows = [np.flatnonzero(folds == fold) for fold in range(_FOLDS)]
    parts = [(part.T @ part, part.T @ mended[fold]) for fold in rows for part in [rooted[fold]]]
    gram, moments = prior + sum(g for g, _ in parts), sum(m for _, m in parts)
    held_out = np.empty_like(targets)
    for fold, (fold_gram, fold_moments) in zip(rows, parts, strict=True):
        held_out[fold] = design[fold] @ _solve(gram - fold_gram, moments - fold_moments)
    return Ridge(centre, _solve(gram, moments)), held_out


def _design(features: Singles, centre: Singles) -> Singles:
    design = np.ones((len(features), len(centre) + 1), np.float32)
    np.clip(features - centre, -_FEATURE_LIMIT, _FEATURE_LIMIT, out=design[:, 1:])
    return design


def _solve(gram: np.ndarray, moments: np.ndarray) -> Singles:
    factor = cho_factor(gram.T, check_finite=False)
    return cho_solve(factor, moments, check_finite=False).astype(np.float32)

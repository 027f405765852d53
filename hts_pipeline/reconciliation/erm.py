"""Empirical risk minimisation: regress the leaves' actual values on all earlier base forecasts.

Ben Taieb and Koo (2019), "Regularized regression for hierarchical forecasting without
unbiasedness conditions".
"""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import TooLittleEvidenceError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.bounds import Bounds, move_within
from hts_pipeline.reconciliation.method import Evidence, Requirement

MIN_TIMES = 3
_NEEDS = frozenset({Requirement.HISTORY, Requirement.FITTED})
_PENALTIES = np.logspace(2, -8, 21)


@dataclass(frozen=True)
class Erm:
    """Plain least squares; the smallest solution where there are many."""

    needs: frozenset[Requirement] = _NEEDS

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "_Regression":
        fitted, actual = _complete_times(hierarchy, evidence)
        times, singular, series = np.linalg.svd(fitted.T, full_matrices=False)
        real = singular > 1e-11 * singular[0]
        return _Regression(hierarchy, actual @ times[:, real] / singular[real], series[real], 0.0)


@dataclass(frozen=True)
class RidgeErm:
    """Least squares pulled towards bottom-up by a ridge penalty.

    Each series' forecasts are scaled to length one, so the penalty has no units. By default it is
    the one that best predicts the last third of the times from the rest.
    """

    penalty: float | None = None
    needs: frozenset[Requirement] = _NEEDS

    def fit(self, hierarchy: Hierarchy, evidence: Evidence) -> "_Regression":
        fitted, actual = _complete_times(hierarchy, evidence)
        errors = actual - fitted[hierarchy.n_uppers :]
        lengths = np.linalg.norm(fitted, axis=1)
        lengths[lengths == 0] = np.inf
        inputs = fitted / lengths[:, None]
        penalty = _best_penalty(inputs, errors) if self.penalty is None else self.penalty
        times, singular, series = np.linalg.svd(inputs.T, full_matrices=False)
        weights = errors @ times * (singular / (singular**2 + max(penalty, 1e-20)))
        return _Regression(hierarchy, weights, series / lengths, 1.0)


@dataclass(frozen=True)
class _Regression:
    """The coefficients stay a product of two thin matrices."""

    hierarchy: Hierarchy
    weights: Floats
    directions: Floats
    bottom_up: float

    def leaves(self, base: Floats, bounds: Bounds | None) -> Floats:
        leaves = self.weights @ (self.directions @ base)
        leaves += self.bottom_up * base[self.hierarchy.n_uppers :]
        return leaves if bounds is None else move_within(self.hierarchy, leaves, bounds)


def _best_penalty(inputs: Floats, errors: Floats) -> float:
    cut = 2 * inputs.shape[1] // 3
    times, singular, series = np.linalg.svd(inputs[:, :cut].T, full_matrices=False)
    learned, later = errors[:, :cut] @ times, series @ inputs[:, cut:]
    misses = [
        np.square(errors[:, cut:] - learned * (singular / (singular**2 + penalty)) @ later).sum()
        for penalty in _PENALTIES
    ]
    return float(_PENALTIES[np.argmin(misses)])


def _complete_times(hierarchy: Hierarchy, evidence: Evidence) -> tuple[Floats, Floats]:
    assert evidence.fitted is not None and evidence.history is not None
    fitted, actual = evidence.fitted, evidence.history[hierarchy.n_uppers :]
    complete = ~(np.isnan(fitted).any(axis=0) | np.isnan(actual).any(axis=0))
    if complete.sum() < MIN_TIMES:
        raise TooLittleEvidenceError(
            f"ERM needs {MIN_TIMES} times with a forecast and an actual value of every series, "
            f"and there are {complete.sum()}"
        )
    return fitted.compress(complete, axis=1), actual.compress(complete, axis=1)

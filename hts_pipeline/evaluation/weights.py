"""Reconciliation by what a model's past errors say of each series."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation.metrics import count, winsorised
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import (
    METHODS,
    Reconciler,
    Requirement,
    TooLittleEvidenceError,
    fit,
)

_LARGEST_ERROR = 2


def fit_on_errors(
    hierarchy: Hierarchy,
    method: str,
    history: Floats,
    errors: Floats,
    least_errors: int,
    robust: bool = True,
) -> Reconciler | None:
    """None if the method needs more errors than there are. Arrays are (series, the same steps).

    A series with too few errors, new or long unreported, is held at its base forecast.
    Unless `robust`, one old spike makes a small series take the whole gap to its totals.
    """
    needs, evidence = METHODS[method].needs, {}
    if needs & {Requirement.RESIDUALS, Requirement.FITTED}:
        too_few = count(errors) < least_errors
        if too_few.all():
            return None
        errors = np.where(too_few[:, None], 0.0, errors)
        evidence["residuals"] = winsorised(errors, _LARGEST_ERROR) if robust else errors
    if Requirement.HISTORY in needs:
        evidence["history"] = np.nan_to_num(history)
    if Requirement.FITTED in needs:
        evidence["fitted"] = np.nan_to_num(history) - np.nan_to_num(errors)
    try:
        return fit(hierarchy, method, **evidence)
    except TooLittleEvidenceError:
        return None


def apply_above(reconciler: Reconciler, base: Floats, floors: Floats) -> Floats:
    """Reconciled forecasts with no leaf below its floor. `floors` has one for each leaf."""
    if (floors == 0).all():
        return reconciler.apply(base, nonnegative=True)
    lower = np.concatenate([np.full(reconciler.hierarchy.n_uppers, -np.inf), floors])
    return reconciler.apply(base, lower=lower)

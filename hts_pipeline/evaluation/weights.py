"""Reconciliation by what a model's past errors say of each series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.evaluation.metrics import count
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import METHODS, Need, Reconciler, TooLittleEvidenceError, fit

# The widest credible gap to the leaves, in median errors, and its most growth with the lead.
_WIDEST_GAP, _MOST_GAP_GROWTH = 8, 3
_HARMLESS_GAP_SHARE = 0.01
_NEWCOMER_STEPS = 12


@dataclass(frozen=True)
class ContainingReconciler(Reconciler):
    """Keeps a fault in one series from being shared out among the others.

    A fault shows as a gap between a total's forecast and its leaves' that past errors cannot
    explain. Such a total takes its leaves' sum, which leaves nothing to share out. Base forecasts
    are (nodes, ..., leads).
    """

    usual_errors: Floats
    """(totals,); NaN for one that is never set aside."""

    def apply(self, base: ArrayLike, **bounds: Any) -> Floats:
        base = np.asarray(base, np.float64)
        sums, aside = self.compare(base)
        if aside.any():
            base = base.copy()
            base[: len(sums)][aside] = sums[aside]
        return super().apply(base, **bounds)

    def compare(self, base: Floats) -> tuple[Floats, Bools]:
        """Each total's sum of leaves, and (totals, ...) whether it is too far from that."""
        top = self.hierarchy.n_uppers
        sums = self.hierarchy.aggregate(base[top:])[:top]
        growth = np.minimum(np.sqrt(np.arange(base.shape[-1]) + 1), _MOST_GAP_GROWTH)
        usual = self.usual_errors.reshape(top, *[1] * (base.ndim - 1))
        widest = np.maximum(_WIDEST_GAP * growth * usual, _HARMLESS_GAP_SHARE * abs(sums))
        return sums, (abs(base[:top] - sums) > widest).any(axis=-1)


def fit_on_errors(
    hierarchy: Hierarchy,
    method: str,
    history: Floats,
    errors: Floats,
    least_errors: int,
    *,
    contain: bool = True,
) -> Reconciler | None:
    """None if the method needs more errors than there are. Arrays are (series, the same steps).

    A series with too few errors, new or long unreported, is held at its base forecast.
    """
    needs, evidence = METHODS[method].needs, {}
    usual_errors = _usual_errors(hierarchy, history, errors)
    if needs & {Need.RESIDUALS, Need.FITTED}:
        too_few = count(errors) < least_errors
        if too_few.all():
            return None
        evidence["residuals"] = errors = np.where(too_few[:, None], 0.0, errors)
    if Need.HISTORY in needs:
        evidence["history"] = np.nan_to_num(history)
    if Need.FITTED in needs:
        evidence["fitted"] = np.nan_to_num(history) - np.nan_to_num(errors)
    try:
        reconciler = fit(hierarchy, method, **evidence)
    except TooLittleEvidenceError:
        return None
    if not contain or method == "bottom_up":
        return reconciler
    return ContainingReconciler(hierarchy, reconciler.rule, usual_errors)


def totals_set_aside(reconciler: Reconciler, base: Floats) -> Ints:
    """The rows of (nodes, leads) base forecasts that give way to the sum of their leaves'."""
    if isinstance(reconciler, ContainingReconciler):
        return np.flatnonzero(reconciler.compare(base)[1])
    return np.empty(0, np.int64)


def apply_above(reconciler: Reconciler, base: Floats, floors: Floats) -> Floats:
    """Reconciled forecasts with no leaf below its floor. `floors` has one for each leaf."""
    if (floors == 0).all():
        return reconciler.apply(base, nonnegative=True)
    lower = np.concatenate([np.full(reconciler.hierarchy.n_uppers, -np.inf), floors])
    return reconciler.apply(base, lower=lower)


def _usual_errors(hierarchy: Hierarchy, history: Floats, errors: Floats) -> Floats:
    """Of each total. Its past says nothing of a newcomer, which may be out by its own size."""
    top = hierarchy.n_uppers
    is_new = count(history[top:]) < min(_NEWCOMER_STEPS, history.shape[1])
    sizes = np.zeros(hierarchy.n_leaves)
    sizes[is_new] = np.nan_to_num(_median_sizes(history[top:][is_new]))
    return _median_sizes(errors[:top]) + hierarchy.aggregate(sizes)[:top]


def _median_sizes(errors: Floats) -> Floats:
    """NaN for a row without errors. Unknown errors sort last."""
    sizes = np.sort(np.pad(abs(errors), ((0, 0), (0, 1)), constant_values=np.nan), axis=1)
    return sizes[np.arange(len(sizes)), count(errors) // 2]

"""Keeps a fault in one series from being shared out among the others by reconciliation."""

import numpy as np

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.evaluation.metrics import count
from hts_pipeline.hierarchy import Hierarchy

# The widest credible gap to the leaves, in median errors, and its most growth with the lead.
_WIDEST_GAP, _MOST_GAP_GROWTH = 8, 3
_HARMLESS_GAP_SHARE = 0.01
_NEWCOMER_STEPS = 12


def contained(
    hierarchy: Hierarchy, base: Floats, history: Floats, errors: Floats
) -> tuple[Floats, Bools]:
    """The (nodes, ..., leads) base forecasts to reconcile, and which totals' were set aside.

    A fault shows as a gap between a total's forecast and its leaves' that the one-step `errors`
    cannot explain. Such a total takes its leaves' sum, which leaves nothing to share out.
    """
    top = hierarchy.n_uppers
    sums = hierarchy.aggregate(base[top:])[:top]
    usual = _usual_errors(hierarchy, history, errors).reshape(top, *[1] * (base.ndim - 1))
    growth = np.minimum(np.sqrt(np.arange(base.shape[-1]) + 1), _MOST_GAP_GROWTH)
    widest = np.maximum(_WIDEST_GAP * growth * usual, _HARMLESS_GAP_SHARE * abs(sums))
    aside = (abs(base[:top] - sums) > widest).any(axis=-1)
    return np.concatenate([np.where(aside[..., None], sums, base[:top]), base[top:]]), aside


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

"""Weights for the models of an ensemble, by level, from their pinball loss at earlier origins."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri, softmax

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, cycles_seen
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import MODELS
from hts_pipeline.quantiles import QUANTILES

C = dict(k=10, n0=1.0, share=0.5, prior=1.0, s=0.7)
_SPREAD_STEPS = 32
# In their second cycle, the models of one series cannot see the season yet.
_UNSEASONED_WEIGHT = 0.1


def model_weights(
    panel: Panel, origins: Ints, past: Mapping[str, Floats], issued: Ints
) -> Floats:
    """(models, series, issued): each model's weight, from what was known at each `issued` origin.

    Args:
        panel: The history.
        origins: Where the `past` forecasts were made.
        past: For each model, (series, origins, leads).
        issued: The origins to give weights for.
    """
    levels = [rows for rows in panel.hierarchy.levels.values() if rows.size]
    reach = next(iter(past.values())).shape[2]
    aimed = origins[:, None] + np.arange(reach)
    # A fit that lacked the season says nothing of one that has it.
    alike = cycles_seen(panel.frequency, origins) == cycles_seen(panel.frequency, issued)[:, None]
    counted = (aimed < issued[:, None, None]) & alike[..., None]
    losses = np.einsum("mloh,ioh->mli", _losses(panel, origins, past, levels), counted)
    scores = np.log(np.nan_to_num(metrics.ratio(losses, losses.mean(axis=0)), nan=1) + 1e-3)
    scores = C["share"] * scores + (1 - C["share"]) * scores.mean(axis=1, keepdims=True)
    trials = np.array([np.unique(aimed[known]).size for known in counted]) / reach
    is_pooled = np.array([MODELS[name].is_pooled for name in past])[:, None]
    prior = np.where(is_pooled, C["prior"], 1 / max((~is_pooled).sum(), 1))
    is_unseasoned = ~is_pooled & (cycles_seen(panel.frequency, issued) == 1)
    prior = np.log(prior * np.where(is_unseasoned, _UNSEASONED_WEIGHT, 1))[:, None]
    by_level = softmax(prior - C["k"] * trials / (trials + C["n0"]) * scores, axis=0)
    weights = np.empty((len(past), len(panel.values), len(issued)))
    for place, rows in enumerate(levels):
        weights[:, rows] = by_level[:, place, None]
    return weights


def _losses(panel: Panel, origins: Ints, past: Mapping[str, Floats], levels: list[Ints]) -> Floats:
    """(models, levels, origins, leads). All models get the same normal spread about their own."""
    recent = panel.following(panel.values, origins - _SPREAD_STEPS, _SPREAD_STEPS)
    spread = C["s"] * np.nan_to_num(metrics.mae(np.diff(recent)))[..., None]
    backtest, losses = Backtest.of(panel, origins, next(iter(past.values()))), []
    for forecasts in past.values():
        errors = backtest.actuals - np.maximum(forecasts, panel.floors[:, None, None])
        loss = np.zeros_like(errors)
        for level in QUANTILES.values():
            miss = errors - ndtri(level) * spread
            loss += miss * (level - (miss < 0))
        losses.append([np.nansum(loss[rows], axis=0) for rows in levels])
    return np.array(losses)

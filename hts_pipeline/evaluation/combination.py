"""Weights for the models of an ensemble, by level, from their pinball loss at earlier origins."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, softmax

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, backtest_origins, cycles_seen
from hts_pipeline.forecasting.model import Model
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.registry import MODELS, Recipe
from hts_pipeline.forecasting.rolling import Fold, Task, Weights, distinct_series
from hts_pipeline.quantiles import QUANTILES

# With ample evidence, a loss that is 7% higher halves a model's weight.
_SHARPNESS = 10
_SPREAD_STEPS, _SPREAD_SHARE = 32, 0.7
# In the second cycle, the models of one series cannot see the season yet.
_UNSEASONED_WEIGHT = 0.1
_WEIGHED_ORIGINS, _LEAST_WEIGHED_STEPS = 12, 16


@dataclass(frozen=True)
class Evidence:
    """How the models of a recipe did from some origins.

    Attributes:
        series: How many there are.
        losses: For each level that has several models, (models, origins, leads).
    """

    recipe: Recipe
    frequency: Frequency
    series: int
    origins: Ints
    losses: Mapping[str, Floats]

    @classmethod
    def of(
        cls, recipe: Recipe, panel: Panel, origins: Ints, past: Mapping[str, Floats]
    ) -> "Evidence":
        """From each model's (series, origins, leads) `past` forecasts of `panel` at `origins`."""
        levels = panel.hierarchy.levels
        mixed = {level: names for level, names in recipe.items() if len(names) > 1}
        losses = {}
        if mixed and origins.size:
            actuals = Backtest.of(panel, origins, next(iter(past.values()))).actuals
            recent = panel.following(panel.values, origins - _SPREAD_STEPS, _SPREAD_STEPS)
            spread = _SPREAD_SHARE * np.nan_to_num(metrics.mae(np.diff(recent)))[..., None]
            for level, names in mixed.items():
                rows = levels[level]
                floored = (np.maximum(past[x][rows], panel.floors[rows, None, None]) for x in names)
                losses[level] = np.array([_loss(actuals[rows] - x, spread[rows]) for x in floored])
        return cls(recipe, panel.frequency, len(panel.values), origins, losses)

    def weights(self, origin: int) -> Weights:
        """Each level's weights, from the losses that were known at `origin`."""
        cycles, trust = cycles_seen(self.frequency, origin), 0.0
        scores: dict[str, Floats] = {}
        for level, losses in self.losses.items():
            aimed = self.origins[:, None] + np.arange(losses.shape[2])
            # A fit that lacked the season says nothing of one that has it.
            is_alike = cycles_seen(self.frequency, self.origins) == cycles
            counted = (aimed < origin) & is_alike[:, None]
            if (sums := losses[:, counted].sum(axis=1)).any():
                scores[level] = np.log(sums / sums.mean() + 1e-3)
            steps = np.unique(aimed[counted]).size
            trust = steps / (steps + losses.shape[2])
        # A level has few series, so all levels together count for half.
        overall = np.mean(list(scores.values()), axis=0) if scores else 0
        weights = {}
        for level, names in self.recipe.items():
            score = (scores.get(level, overall) + overall) / 2 if len(names) > 1 else 0
            prior = self._prior(names, is_unseasoned=cycles == 1)
            weights[level] = softmax(np.log(prior) - _SHARPNESS * trust * score)
        return weights

    def _prior(self, names: tuple[str, ...], is_unseasoned: bool) -> Floats:
        """Equal for one series. With more to learn from, the pooled model has up to two thirds."""
        is_pooled = np.array([MODELS[name].is_pooled for name in names])
        others = 1 / max((~is_pooled).sum(), 1)
        pooled = np.clip(np.log10(self.series), others, 2)
        return np.where(is_pooled, pooled, others * (_UNSEASONED_WEIGHT if is_unseasoned else 1))


def weighing_origin(frequency: Frequency, origin: int) -> int:
    """Where a home weighs the models for `origin`: every 8 weeks, or 12 periods of coarser data."""
    every = 56 * frequency.per_day if frequency.days <= 1 else 12
    return origin - origin % every


def weighed_at(
    recipe: Recipe, models: Mapping[str, Model], panel: Panel, stop: int, horizon: int
) -> Evidence:
    """The evidence of one backtest that ends at `stop`, for a home, which forecasts day by day.

    Args:
        recipe: The models of each level.
        models: Those models, by name.
        panel: The history, with its covariates. Nothing from `stop` on is read.
        stop: From `weighing_origin`.
        horizon: The steps that the weights are for.
    """
    names = sorted({name for own in recipe.values() if len(own) > 1 for name in own})
    # Half of what a forecast may read leaves room for the steps since `stop`.
    length = max((models[name].windows(panel.frequency).training for name in names), default=0) // 2
    known = panel.window(stop, length)
    if (steps := known.values.shape[1]) < _LEAST_WEIGHED_STEPS:
        return Evidence(recipe, panel.frequency, 1, np.zeros(0, np.int64), {})
    known = known.select(np.flatnonzero(np.isfinite(known.values[:, -1])))
    origins, reach = backtest_origins(known.frequency, steps, horizon, len(known.values), True)
    origins = known.start + origins
    origins = origins[
        cycles_seen(known.frequency, origins) == cycles_seen(known.frequency, origins[-1])
    ]
    origins = origins[:: -(-len(origins) // _WEIGHED_ORIGINS)]
    kept, places = distinct_series(known.hierarchy)
    folds = [Fold(models[name], int(origins[0]), origins, reach) for name in names]
    _, outcomes = Task(known.select(kept), 0, folds)()
    past = {name: one.forecasts.values[places] for name, one in zip(names, outcomes, strict=True)}
    return Evidence.of(recipe, known, origins, past)


def _loss(errors: Floats, spread: Floats) -> Floats:
    """(origins, leads), summed over series. Every model has the same normal `spread` about it."""
    loss = np.zeros_like(errors)
    for level in QUANTILES.values():
        miss = errors - ndtri(level) * spread
        loss += miss * (level - (miss < 0))
    return np.nansum(loss, axis=0)

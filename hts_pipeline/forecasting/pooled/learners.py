"""The correction to the plain forecast: a ridge regression, and trees on what that leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from hts_pipeline.arrays import AnyFloats
from hts_pipeline.forecasting.pooled.features import Inputs
from hts_pipeline.forecasting.pooled.training import Training

Predictor = Callable[[AnyFloats], AnyFloats]

_RIDGE, _ROBUST_STEPS = 1000, 4
# In usual errors. An intermittent series gets up to a hundred times as much: a sale is no outlier.
_LARGEST_MISS = 2
# On less, trees add nothing to the regression, and importing them takes longer than all the rest.
_LEAST_CELLS_FOR_TREES = 15_000
_TREES, _RATE, _LEAVES, _ROWS_A_LEAF, _SHARE_OF_INPUTS, _BINS, _L2 = 100, 0.1, 31, 100, 0.5, 63, 50


@dataclass(frozen=True)
class Correction:
    """`weights` is (moderators, rivals). `trees` predicts from a table of inputs."""

    weights: AnyFloats
    trees: Predictor | None = None

    @classmethod
    def fit(cls, rows: Training, regressor: Any) -> "Correction":
        """Learn from `rows`. A `regressor`, if any, is cloned and takes the place of the trees."""
        target, weight, stacked = rows.targets, rows.weights, rows.table
        rivals, moderators = stacked(lambda x: x.rivals), stacked(_moderators)
        limit = _LARGEST_MISS / np.square(1 - 0.9 * stacked(lambda x: [x.sparsity])[:, 0])
        terms = (moderators[:, :, None] * rivals[:, None]).reshape(len(target), -1)
        weighted = terms * weight[:, None]
        # The same value may be the target of several rows.
        ridge = _RIDGE * max(len(target) / rows.cells, 1) * np.eye(terms.shape[1])
        inverse, linear = np.linalg.inv(weighted.T @ terms + ridge), np.zeros_like(target)
        for _ in range(_ROBUST_STEPS):
            kept = linear + (target - linear).clip(-limit, limit)
            weights = (inverse @ (weighted.T @ kept)).astype(np.float32)
            linear = terms @ weights
        self = cls(weights.reshape(moderators.shape[1], -1))
        if regressor is None and rows.cells < _LEAST_CELLS_FOR_TREES:
            return self
        table = stacked(lambda x: [self(x), *x.rivals, *x.context])
        left = (target - linear).clip(-limit, limit)
        if regressor is None:
            return cls(self.weights, _boosted(table, left, weight))
        from sklearn.base import clone

        return cls(self.weights, clone(regressor).fit(table, left).predict)

    def __call__(self, inputs: Inputs) -> AnyFloats:
        """(cases, leads), in usual errors. A row's does not depend on the other rows."""
        total = np.zeros_like(inputs.base)
        for moderator, weights in zip(_moderators(inputs), self.weights, strict=True):
            total += moderator * sum(w * x for w, x in zip(weights, inputs.rivals, strict=True))
        if self.trees is None:
            return total
        table = inputs.table([total, *inputs.rivals, *inputs.context])
        return total + self.trees(table).reshape(total.shape)


def _moderators(inputs: Inputs) -> list[AnyFloats]:
    """What a rival's weight may vary with, each of a size near one."""
    lead, ones = inputs.log_lead / 2 - 0.7, np.ones_like(inputs.sparsity)
    return [ones, lead, 3 * inputs.persistence, 2 * inputs.sparsity]


def _boosted(table: AnyFloats, target: AnyFloats, weight: AnyFloats) -> Predictor:
    """LightGBM's trees, which take under a third of the time of scikit-learn's."""
    try:
        import lightgbm
    except (ImportError, OSError):  # It needs the system's OpenMP. scikit-learn brings its own.
        from sklearn.ensemble import HistGradientBoostingRegressor

        trees = HistGradientBoostingRegressor(
            max_iter=_TREES // 2,
            learning_rate=_RATE,
            max_leaf_nodes=_LEAVES // 2,
            min_samples_leaf=_ROWS_A_LEAF,
            max_features=_SHARE_OF_INPUTS,
            max_bins=_BINS,
            l2_regularization=_L2,
            early_stopping=False,
            random_state=0,
        )
        return trees.fit(table, target, sample_weight=weight).predict
    settings = {
        "learning_rate": _RATE,
        "num_leaves": _LEAVES,
        "min_data_in_leaf": _ROWS_A_LEAF,
        "feature_fraction": _SHARE_OF_INPUTS,
        "max_bin": _BINS,
        "lambda_l2": _L2,
        "extra_trees": True,  # Random thresholds, since the rows of one date share its luck.
        "bin_construct_sample_cnt": 10_000,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(table, target, weight=weight), _TREES)
    return cast(Predictor, partial(booster.predict, num_threads=1))

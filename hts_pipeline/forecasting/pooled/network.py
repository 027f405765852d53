"""A small network that learns the quantiles of the plain forecast's error, by pinball loss."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from hts_pipeline.arrays import AnyFloats, Singles
from hts_pipeline.forecasting import perceptron
from hts_pipeline.forecasting.model import SPREAD_SCORES
from hts_pipeline.forecasting.pooled.features import Inputs
from hts_pipeline.forecasting.pooled.training import Training

_HIDDEN, _BATCH_ROWS = (64, 64), 256
_OPTIMIZER = perceptron.Optimizer(rate=0.002, decay=0.3)
# Training takes the most steps on ample history, and fewer on less, which it would overfit.
_MOST_STEPS, _AMPLE_CELLS, _LEAST_CELLS = 2000, 100_000, 1500
# Noise on the inputs keeps it from recognising single dates. Both are in standard deviations.
_INPUT_NOISE, _LARGEST_INPUT = 0.35, 4
_RIVAL_SIZE = 1.5  # In usual errors. Rivals share one scale, so that their sizes still compare.
_LEVELS = ndtr(SPREAD_SCORES).astype(np.float32)
# What an untrained network says: errors with tails a little heavier than the normal's.
_START = (0.8 * SPREAD_SCORES + 0.03 * SPREAD_SCORES**3).astype(np.float32)


@dataclass(frozen=True)
class QuantileNetwork:
    """It reads the rivals and the context, less their `centres` and over their `sizes`."""

    centres: AnyFloats
    sizes: AnyFloats
    network: perceptron.Perceptron

    @classmethod
    def fit(cls, rows: Training) -> "QuantileNetwork | None":
        """None if the history is too small to learn from."""
        if rows.cells < _LEAST_CELLS:
            return None
        table, rivals = rows.table(_columns), len(rows.inputs[0].rivals)
        centres, sizes = table.mean(axis=0), table.std(axis=0) + 1e-3
        centres[:rivals], sizes[:rivals] = 0, _RIVAL_SIZE
        features, random = _standardised(table, centres, sizes), np.random.default_rng(0)
        noise = _INPUT_NOISE * random.standard_normal((8 * _BATCH_ROWS, len(sizes)), np.float32)
        targets = (rows.targets[:, None] - _START).astype(np.float32)

        def batch(drawn: np.ndarray) -> perceptron.Batch:
            noisy = features[drawn] + noise[random.integers(len(noise), size=len(drawn))]
            return perceptron.Inputs(noisy), targets[drawn], np.ones(1, np.float32)

        ampleness = min(rows.cells, 2 * len(table), _AMPLE_CELLS) / _AMPLE_CELLS
        steps, chances = int(_MOST_STEPS * ampleness**0.75) + 1, rows.weights.astype(float)
        draws = random.choice(len(table), (steps, _BATCH_ROWS), p=chances / chances.sum())
        shape = len(sizes), *_HIDDEN, len(_LEVELS)
        network = perceptron.train(map(batch, draws), steps, shape, _OPTIMIZER, random, _LEVELS)
        return cls(centres, sizes, network)

    def __call__(self, inputs: Inputs) -> AnyFloats:
        """(cases, leads, `SPREAD_SCORES`) rising quantiles, in the block's units."""
        features = _standardised(inputs.table(_columns(inputs)), self.centres, self.sizes)
        errors = np.sort(self.network.predict(perceptron.Inputs(features)) + _START)
        errors = errors.reshape(*inputs.base.shape, -1)
        return np.maximum(inputs.base[..., None] + inputs.scale[..., None] * errors, 0)


def _columns(inputs: Inputs) -> list[AnyFloats]:
    return [*inputs.rivals, *inputs.context]


def _standardised(table: AnyFloats, centres: AnyFloats, sizes: AnyFloats) -> Singles:
    features = ((table - centres) / sizes).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
    return np.ascontiguousarray(features, np.float32)

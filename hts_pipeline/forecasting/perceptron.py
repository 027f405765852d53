"""A small perceptron, trained on weighted absolute error or pinball loss."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Ints, Singles

# The loss is Huber's: quadratic for errors under the inverse of this, and absolute beyond.
_HUBER_SLOPE = 10
# The learning rate rises over this share of the steps, then falls linearly to zero.
_WARM_UP_SHARE = 0.05
_BETA1, _BETA2 = 0.9, 0.99  # Adam's decay rates.
# Muon's polynomial, and how often it is applied. Its steps are scaled to be as large as Adam's.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS, _ADAM_STEP_SIZE = (3.4445, -4.775, 2.0315), 3, 0.2

_SERIES_FLAG = 4.0  # The value of the one-hot input that names a row's series.


class Inputs(NamedTuple):
    """Rows of features, each with the number of its series if the network has flags for them."""

    features: Singles
    series: Ints | None = None


Batch = tuple[Inputs, Singles, Singles]


@dataclass(frozen=True)
class Perceptron:
    """Each layer is a matrix whose last row is the bias.

    After its features' rows, the first has one for each series. It stands for a flag among the
    inputs, and is looked up so that the work does not grow with the number of series.
    """

    layers: list[Singles]

    def predict(self, inputs: Inputs) -> Singles:
        return self.activations(inputs)[-1]

    def activations(self, inputs: Inputs) -> list[Singles]:
        values = [inputs.features]
        for layer in self.layers:
            width = values[-1].shape[1]
            value = values[-1] @ layer[:width]
            value += layer[-1]
            if layer is self.layers[0] and inputs.series is not None:
                value += _SERIES_FLAG * layer[width + inputs.series]
            if layer is not self.layers[-1]:
                np.maximum(value, 0, out=value)
            values.append(value)
        return values

    def gradients(
        self, inputs: Inputs, targets: Singles, weights: Singles, levels: Singles | float = 0.5
    ) -> list[Singles]:
        """Of twice the summed, weighted pinball loss at `levels`, with its corner rounded off."""
        *values, outputs = self.activations(inputs)
        slope = (np.clip((outputs - targets) * _HUBER_SLOPE, -1, 1) + (1 - 2 * levels)) * weights
        gradients = [np.empty_like(layer) for layer in self.layers]
        for depth in reversed(range(len(self.layers))):
            width = values[depth].shape[1]
            np.matmul(values[depth].T, slope, out=gradients[depth][:width])
            gradients[depth][-1] = slope.sum(axis=0)
            if depth:
                slope = slope @ self.layers[depth][:-1].T
                slope *= values[depth] > 0
        if inputs.series is None:
            return gradients
        by_series, rows = gradients[0][width:-1], len(slope)
        flags = (np.full(rows, _SERIES_FLAG, slope.dtype), inputs.series, np.arange(rows + 1))
        by_series[:] = sparse.csc_array(flags, shape=(len(by_series), rows)) @ slope
        return gradients


class Optimizer(NamedTuple):
    """AdamW's peak learning rate and weight decay.

    With `muon`, the hidden layers take orthogonalised steps instead (Jordan et al., 2024). Each is
    dearer, but on wide, correlated inputs far fewer are needed.
    """

    rate: float
    decay: float
    muon: bool = False


def train(
    batches: Iterable[Batch],
    steps: int,
    shape: Sequence[int],
    optimizer: Optimizer,
    rng: np.random.Generator,
    levels: Singles | float = 0.5,
) -> Perceptron:
    """Learn from (inputs, targets, weights) batches, from a network that outputs zero.

    `shape` is the number of features plus series, of each hidden layer's units, and of outputs.
    Each output learns the quantile at its one of `levels`.
    """
    layers = [np.zeros((rows + 1, columns), np.float32) for rows, columns in pairwise(shape)]
    for layer in layers[:-1]:
        layer[:-1] = rng.normal(scale=0.7 / np.sqrt(len(layer)), size=layer[:-1].shape)
    network = Perceptron(layers)
    means = [np.zeros_like(layer) for layer in layers]
    squares = [np.zeros_like(layer) for layer in layers]
    for step, batch in enumerate(batches):
        rate = (
            optimizer.rate
            / steps
            * min((step + 1) / _WARM_UP_SHARE, (steps - step) / (1 - _WARM_UP_SHARE))
        )
        unbiased = rate * (1 - _BETA2 ** (step + 1)) ** 0.5
        for layer, gradient, mean, square in zip(
            layers, network.gradients(*batch, levels), means, squares, strict=True
        ):
            gradient += 1e-12  # Keeps idle weights' moments clear of slow subnormal numbers.
            mean *= _BETA1
            mean += gradient
            if optimizer.muon and layer is not layers[-1]:
                update = _orthogonalised(gradient + _BETA1 * mean)
                update *= rate * _ADAM_STEP_SIZE * max(layer.shape) ** 0.5
            else:
                square *= _BETA2
                square += np.square(gradient, out=gradient)
                update = np.divide(mean, np.sqrt(square, out=gradient) + 1e-6, out=gradient)
                update *= unbiased
            layer *= 1 - rate * optimizer.decay
            layer -= update
    return network


def _orthogonalised(matrix: Singles) -> Singles:
    """The matrix with its singular values brought near to one, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    # A gradient of next to nothing, as in the first step, is not worth enlarging.
    matrix = matrix / (np.linalg.norm(matrix) + 1e-4)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = quintic * (gram @ gram) + cubic * gram
        polynomial[np.diag_indices(len(gram))] += linear
        matrix = polynomial @ matrix
    return matrix

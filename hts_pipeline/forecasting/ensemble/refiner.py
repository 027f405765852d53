"""Networks, shared by all series and lead days, that correct the linear forecast."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.forecasting.ensemble.columns import Singles
from hts_pipeline.forecasting.ensemble.features import Origins
from hts_pipeline.forecasting.ensemble.network import Batch, Network, train

_INPUT_LIMIT = 8.0


@dataclass(frozen=True)
class Refiner:
    networks: tuple[Network, ...]

    def predict(self, origins: Origins, linear: Sequence[Singles]) -> Singles:
        """(lead days, series, origins, 24) moves, from the linear ones."""
        inputs = _Inputs(origins, linear)
        rows = inputs.rows(np.arange(len(inputs.ahead)))
        correction = np.mean([network.predict(rows) for network in self.networks], axis=0)
        moves = np.stack(linear)
        return moves + 0.85 * correction.reshape(moves.shape) * origins.spread


def fit_refiner(origins: Origins, held_out: Sequence[Singles], seed: int) -> Refiner:
    """Learn from the errors of the linear forecasts, which must not have seen their outcomes."""
    inputs = _Inputs(origins, held_out)
    moves, trust = np.stack([origins.outcome(day + 1) for day in range(len(held_out))], axis=1)
    targets = ((moves - held_out) / origins.spread).reshape(-1, 24)
    weights = trust.reshape(-1, 24)
    usable = np.flatnonzero(weights.any(axis=1))
    steps = min(5000, 8 * len(usable) // 256)
    rng = np.random.default_rng(seed)

    def batches() -> Iterator[Batch]:
        for rows in np.resize(rng.permutation(usable), (steps, 256)):
            yield inputs.rows(rows), targets[rows], weights[rows]

    return Refiner(tuple(train(batches(), steps, inputs.width, 24, rng) for _ in range(2)))


class _Inputs:
    """A row for each lead day, series and origin. What rows share is stored once."""

    def __init__(self, origins: Origins, linear: Sequence[Singles]) -> None:
        self.origin = _flat(origins.network_origin())
        self.ahead = np.concatenate(
            [_flat(origins.network_ahead(day + 1, move)) for day, move in enumerate(linear)]
        )
        self.identity = np.eye(len(origins.scale), dtype=np.float32)
        self.width = self.origin.shape[1] + self.ahead.shape[1] + len(self.identity)

    def rows(self, rows: Ints) -> Singles:
        origins = rows % len(self.origin)
        series = origins // (len(self.origin) // len(self.identity))
        return np.hstack([self.origin[origins], self.ahead[rows], self.identity[series]])


def _flat(features: Singles) -> Singles:
    return np.clip(features, -_INPUT_LIMIT, _INPUT_LIMIT).reshape(-1, features.shape[-1])

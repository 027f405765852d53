"""Networks, shared by all series and lead days, that correct the linear forecast."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.forecasting.ensemble.columns import Singles, side_by_side
from hts_pipeline.forecasting.ensemble.covariates import any_known, network_columns
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.network import Batch, Network, train
from hts_pipeline.forecasting.ensemble.response import Effects

_INPUT_LIMIT = 8.0


@dataclass(frozen=True)
class Refiner:
    networks: tuple[Network, ...]

    def refine(
        self, features: Features, moves: Singles, effects: Sequence[Effects] = ()
    ) -> Singles:
        """Better (lead days, series, origins, 24) moves."""
        inputs = _Inputs(features, moves, effects).rows(np.arange(moves.size // 24))
        step = np.mean([network.predict(inputs) for network in self.networks], axis=0)
        return moves + 0.85 * step.reshape(moves.shape) * features.origins.spread


def fit_refiner(
    features: Features, held_out: Singles, seed: int, effects: Sequence[Effects] = ()
) -> Refiner:
    """Learn from the linear forecasts' errors; given effects, from the hours that have one."""
    origins = features.origins
    inputs = _Inputs(features, held_out, effects)
    moves, trust = np.stack([origins.outcome(day + 1) for day in range(len(held_out))], axis=1)
    if effects:
        trust *= any_known(effects)
    targets = ((moves - held_out) / origins.spread).reshape(-1, 24)
    weights = trust.reshape(-1, 24)
    usable = np.flatnonzero(weights.any(axis=1))
    steps = min(2200, 4 * len(usable) // 256)
    rng = np.random.default_rng(seed)

    def batches() -> Iterator[Batch]:
        for rows in np.resize(rng.permutation(usable), (steps, 256)):
            yield inputs.rows(rows), targets[rows], weights[rows]

    return Refiner(tuple(train(batches(), steps, inputs.width, 24, rng) for _ in range(3)))


class _Inputs:
    """A row for each lead day, series and origin. What rows share is stored once."""

    def __init__(self, features: Features, moves: Singles, effects: Sequence[Effects]) -> None:
        self._origins = features.origins.count
        self._identity = np.eye(moves.shape[1], dtype=np.float32)
        self._at_origin = _limited(features.at_origin())
        self._at_lead = np.concatenate(
            [
                _limited(
                    side_by_side(features.at_lead(day + 1, move), *network_columns(effects, day))
                )
                for day, move in enumerate(moves)
            ]
        )
        self.width = self._at_origin.shape[1] + self._at_lead.shape[1] + len(self._identity)

    def rows(self, rows: Ints) -> Singles:
        shared = rows % len(self._at_origin)
        series = self._identity[shared // self._origins]
        return np.hstack([self._at_origin[shared], self._at_lead[rows], series])


def _limited(columns: Singles) -> Singles:
    return np.clip(columns, -_INPUT_LIMIT, _INPUT_LIMIT, out=columns).reshape(-1, columns.shape[-1])

"""Two networks, each shared by all series and lead days, and their blend.

The refiner corrects the ridges' forecast. The rival never sees it: alone it is worse, but its
errors differ from the ridges', and so the blend is better than either.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hts_pipeline.arrays import Bools, Ints, Singles
from hts_pipeline.forecasting.ensemble.columns import concat_columns
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.linear import baseline_move
from hts_pipeline.forecasting.perceptron import Batch, Inputs, Optimizer, Perceptron, train

_HIDDEN = (96, 96)


@dataclass(frozen=True)
class _Training:
    """How a network is trained. `share` of its change to the forecast is kept."""

    most_steps: int
    most_passes: int
    decay: float
    share: float


_REFINER = _Training(most_steps=700, most_passes=4, decay=1.0, share=0.85)
_RIVAL = _Training(most_steps=2400, most_passes=6, decay=0.2, share=0.3)
# The ridges have already used the exogenous inputs, so these networks get smaller shares.
_EXOGENOUS_REFINER = replace(_REFINER, share=0.7)
_EXOGENOUS_RIVAL = replace(_RIVAL, most_steps=1500, share=0.2)
_LEARNING_RATE = 0.008
# Few rows go in smaller batches, so that training still takes some hundreds of steps.
_LEAST_BATCH, _MOST_BATCH, _AMPLE_STEPS = 128, 512, 300
_FIRST_DAY_REPEATS = 3
_INPUT_LIMIT = 8.0


@dataclass(frozen=True)
class ExogenousInputs:
    """What the networks read of covariates and guidance.

    Attributes:
        at_origin: (series, origins, columns).
        at_lead: The same for each lead day.
        step: (lead days, series, origins, 24). What the ridges made of it.
        known: (series, origins, 1). Where there is any.
    """

    at_origin: Singles
    at_lead: list[Singles]
    step: Singles
    known: Bools


@dataclass(frozen=True)
class Networks:
    """Moves, in and out, are (lead days, series, origins, 24)."""

    refiner: Perceptron
    rival: Perceptron

    def improve(
        self, features: Features, linear: Singles, exogenous: ExogenousInputs | None = None
    ) -> Singles:
        refiner, rival = _trainings(exogenous)
        refined = linear + refiner.share * _Task(features, linear, exogenous).predict(self.refiner)
        task = _rival_task(features, len(linear), exogenous)
        return refined + rival.share * (task.start + task.predict(self.rival) - refined)


def fit_networks(
    features: Features, held_out: Singles, seed: int, exogenous: ExogenousInputs | None = None
) -> Networks:
    """Given exogenous inputs, the networks learn only from the origins that have some."""
    rng = np.random.default_rng(seed)
    refiner, rival = _trainings(exogenous)
    return Networks(
        _Task(features, held_out, exogenous).fit(refiner, rng),
        _rival_task(features, len(held_out), exogenous).fit(rival, rng),
    )


def _trainings(exogenous: ExogenousInputs | None) -> tuple[_Training, _Training]:
    return (_EXOGENOUS_REFINER, _EXOGENOUS_RIVAL) if exogenous else (_REFINER, _RIVAL)


class _Task:
    """The data for learning corrections to `start`: a row per lead day, series and origin."""

    def __init__(
        self,
        features: Features,
        start: Singles,
        exogenous: ExogenousInputs | None,
        *extras: Singles,
    ) -> None:
        self.start, self._origins, self._exogenous = start, features.origins, exogenous
        at_origin = [features.at_origin(), *extras]
        at_leads = [[features.at_lead(day + 1, move)] for day, move in enumerate(start)]
        if exogenous:
            at_origin.append(exogenous.at_origin)
            for parts, columns in zip(at_leads, exogenous.at_lead, strict=True):
                parts.append(columns)
        self._at_origin = _limited(*at_origin)
        self._at_lead = np.concatenate([_limited(*parts) for parts in at_leads])

    def predict(self, network: Perceptron) -> Singles:
        inputs = self._inputs(np.arange(len(self._at_lead)))
        return network.predict(inputs).reshape(self.start.shape) * self._origins.spread

    def fit(self, training: _Training, rng: np.random.Generator) -> Perceptron:
        origins = self._origins
        moves, trust = np.stack([origins.outcome(d + 1) for d in range(len(self.start))], axis=1)
        if self._exogenous:
            trust *= self._exogenous.known
        targets = ((moves - self.start) / origins.spread).reshape(-1, 24)
        # Errors are judged in the series' own units, so hours of high demand count for more.
        size = origins.spread * np.exp(np.clip(origins.above_year * origins.scale, -0.6, 0.6))
        weights = (trust * size).reshape(-1, 24)
        usable = np.flatnonzero(weights.any(axis=1))
        samples = training.most_passes * len(usable)
        batch = min(max(samples // _AMPLE_STEPS, _LEAST_BATCH), _MOST_BATCH)
        steps = min(training.most_steps, samples // batch)
        pool = np.repeat(usable, np.where(usable < len(self._at_origin), _FIRST_DAY_REPEATS, 1))

        def batches() -> Iterator[Batch]:
            for rows in np.resize(rng.permutation(pool), (steps, batch)):
                yield self._inputs(rows), targets[rows], weights[rows]

        shape = self._inputs(usable[:0]).features.shape[1] + self.start.shape[1], *_HIDDEN, 24
        optimizer = Optimizer(_LEARNING_RATE, training.decay, muon=True)
        return train(batches(), steps, shape, optimizer, rng)

    def _inputs(self, rows: Ints) -> Inputs:
        """Put together on demand, so that what the lead days share is stored once."""
        shared = rows % len(self._at_origin)
        features = np.hstack([self._at_origin[shared], self._at_lead[rows]])
        return Inputs(features, shared // self._origins.count)


def _rival_task(features: Features, lead_days: int, exogenous: ExogenousInputs | None) -> _Task:
    guesses = [baseline_move(features.origins, day + 1) for day in range(lead_days)]
    start = np.stack(guesses) + (exogenous.step if exogenous else 0)
    return _Task(features, start, exogenous, *features.surroundings())


def _limited(*parts: Singles) -> Singles:
    columns = concat_columns(*parts)
    return np.clip(columns, -_INPUT_LIMIT, _INPUT_LIMIT, out=columns).reshape(-1, columns.shape[-1])

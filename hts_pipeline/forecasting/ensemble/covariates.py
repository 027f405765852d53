"""Covariates, one after another, each correcting the forecast so far where it is known.

So a covariate that is missing for a series, a day or an hour is simply skipped there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Bools
from hts_pipeline.forecasting.ensemble.columns import Singles, blocks, side_by_side
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.response import Effects, Response, fit_response
from hts_pipeline.forecasting.ensemble.ridge import Ridges, fit_ridges, solve_ridge

_PENALTIES = (0.3, 100.0)
_TERMS_PENALTY = 50.0


@dataclass(frozen=True)
class _Correction:
    """For one lead day: a few weights for each series, which need little data, then ridges."""

    weights: Singles
    ridges: Ridges

    def predict(self, features: Features, effects: Effects, day: int, move: Singles) -> Singles:
        rough = _weighted(_hourly_terms(features, effects, day, move), self.weights)
        return rough + self.ridges.predict(*_columns(features, effects, day, move))


@dataclass(frozen=True)
class Covariate:
    """One covariate's response curves, and the ridges that apply them on each lead day."""

    name: str
    response: Response
    corrections: tuple[_Correction, ...]

    def correct(self, features: Features, moves: Singles) -> tuple[Singles, Effects]:
        """The corrected (lead days, series, origins, 24) moves, and the effects behind them."""
        origins = features.origins
        absent = np.full((len(origins.scale), len(origins.panel.days), 1), np.nan)
        values = origins.panel.covariates.get(self.name, absent)
        effects = self.response.effects(values, origins.count)
        steps = [
            correction.predict(features, effects, day, moves[day])
            for day, correction in enumerate(self.corrections)
        ]
        return moves + effects.known * np.stack(steps), effects


def fit_covariates(
    features: Features, moves: Singles
) -> tuple[tuple[Covariate, ...], Singles, list[Effects]]:
    """The covariates that can be learnt, the held-out moves after them, and their effects."""
    origins = features.origins
    unexplained, moves = origins.change, moves.copy()
    covariates, all_effects = [], []
    for name, values in sorted(origins.panel.covariates.items(), key=lambda item: _rank(item[0])):
        response, effects = fit_response(values, origins, unexplained, len(moves))
        if not effects.known.any():
            continue
        fitted = []
        for day, (move, known) in enumerate(zip(moves, effects.known, strict=True)):
            correction, step = _fit_correction(features, effects, day, move)
            fitted.append(correction)
            move += known * step
        unexplained = unexplained - effects.change
        covariates.append(Covariate(name, response, tuple(fitted)))
        all_effects.append(effects)
    return tuple(covariates), moves, all_effects


def any_known(all_effects: Sequence[Effects]) -> Bools:
    """(lead days, series, origins, 24): where at least one covariate applies."""
    return np.logical_or.reduce([effects.known for effects in all_effects])


def network_columns(all_effects: Sequence[Effects], day: int) -> Iterator[Singles]:
    """What the networks read of each covariate on a lead day (from 0). Zero where it is unknown."""
    for effects in all_effects:
        yield effects.known[day].any(axis=-1, keepdims=True) * side_by_side(
            np.ones(1),
            blocks(effects.moves[day], 2),
            blocks(effects.change, 6),
            effects.change[..., -1:],
            blocks(effects.readings[0], 6),
            blocks(effects.readings[day + 1], 4),
            blocks(effects.readings[day + 1] - effects.readings[0], 4) * 2,
        )


def _rank(name: str) -> tuple[bool, str]:
    """Temperature goes first, so that others explain only what it does not."""
    return name != "temperature_c", name


def _fit_correction(
    features: Features, effects: Effects, day: int, move: Singles
) -> tuple[_Correction, Singles]:
    outcome, trust = features.origins.outcome(day + 1)
    errors, trust = outcome - move, trust * effects.known[day]
    terms = _hourly_terms(features, effects, day, move)
    weights = np.stack(
        [
            solve_ridge(x, y[..., None], w[..., None], _TERMS_PENALTY).ravel()
            for x, y, w in zip(terms, errors, trust, strict=True)
        ]
    )
    rough = _weighted(terms, weights)
    del terms
    ridges, step = fit_ridges(
        *_columns(features, effects, day, move), errors - rough, trust, _PENALTIES
    )
    return _Correction(weights, ridges), rough + step


def _weighted(terms: Singles, weights: Singles) -> Singles:
    return np.einsum("sdht,st->sdh", terms, weights)


def _hourly_terms(features: Features, effects: Effects, day: int, move: Singles) -> Singles:
    """(series, origins, 24, terms): the effect to come, and the guesses that it replaces."""
    origins = features.origins
    fading = 0.95 ** np.arange(24, dtype=np.float32)
    terms = [
        effects.moves[day],
        move,
        origins.usual_move(day + 1),
        origins.anomaly,
        effects.anomaly,
        origins.change[..., -1:] * fading,
        effects.change[..., -1:] * fading,
    ]
    return np.stack(terms, axis=-1)


def _columns(
    features: Features, effects: Effects, day: int, move: Singles
) -> tuple[Singles, Iterator[Singles]]:
    """The covariate's past matters too: what it did to the last days will not simply go on."""
    own = side_by_side(
        features.own(day + 1) * 0.75,
        move,
        effects.moves[day],
        blocks(effects.readings[day + 1] - effects.readings[0], 3) * 2,
        effects.anomaly,
        blocks(effects.above_month, 3),
        blocks(effects.change_before, 6),
        blocks(effects.change, 3),
        effects.change[..., -6:],
        np.diff(effects.change[..., -5:]) * 2,
    )
    rest = features.origins.change - effects.change
    news = side_by_side(blocks(effects.moves[day], 12), blocks(rest, 12), rest[..., -1:])
    news *= effects.known[day].any(axis=-1, keepdims=True) * np.float32(0.5)
    return own, (side_by_side(*news[rows]) for rows in features.neighbours)

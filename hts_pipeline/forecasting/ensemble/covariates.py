"""Covariates, one after another, each correcting the forecast so far where it is known.

So a covariate that is missing for a series, a day or an hour is simply skipped there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Bools
from hts_pipeline.forecasting.ensemble.columns import (
    Singles,
    block_means,
    concat_columns,
    interactions,
)
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.origins import WEEK, Origins
from hts_pipeline.forecasting.ensemble.response import Effects, Response, fit_response
from hts_pipeline.forecasting.ensemble.ridge import Ridges, fit_ridges, solve_ridge

_PENALTIES = (10.0, 200.0)  # Of the shared ridge, and of each series' own.
# Hours are far from independent, so a few weeks of them must not move a series' weights much.
_SHARED_PENALTY, _OWN_PENALTY = 500.0, 3000.0
# The share of the unexplained day-on-day change that a covariate's curves must explain on held-out
# days, for it to be used at all, and to be worth the time of its own ridges.
_LEAST_SHARE, _SHARE_FOR_RIDGES = 0.003, 0.05
# Past a covariate's reach, this much of its correction lasts from one day to the next.
_DAILY_CARRY = 0.55


@dataclass(frozen=True)
class _Correction:
    """For one lead day: a few weights for each series, which need little data, then ridges."""

    weights: Singles
    ridges: Ridges | None

    def predict(self, features: Features, effects: Effects, day: int, move: Singles) -> Singles:
        rough = _weighted(_hourly_terms(features, effects, day, move), self.weights)
        if not self.ridges:
            return rough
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
        return moves + _carried(np.stack(steps), effects.known), effects


def apply_covariates(
    covariates: Sequence[Covariate], features: Features, moves: Singles
) -> tuple[Singles, list[Effects]]:
    all_effects = []
    for covariate in covariates:
        moves, effects = covariate.correct(features, moves)
        all_effects.append(effects)
    return moves, all_effects


def fit_covariates(
    features: Features, moves: Singles, seed: int
) -> tuple[tuple[Covariate, ...], Singles, list[Effects]]:
    """The covariates that can be learnt, the held-out moves after them, and their effects."""
    origins = features.origins
    unexplained, moves = _less_weekly_cycle(origins), moves.copy()
    covariates, all_effects = [], []
    for name, values in sorted(origins.panel.covariates.items(), key=lambda item: _rank(item[0])):
        # A short history is cut out, so that its folds are even and the years before cost nothing.
        given = np.isfinite(values[:, -origins.count :]).sum(axis=(0, 2)) > 0
        if not given.any():
            continue
        lately = features.of_last(count := len(given) - int(given.argmax()))
        response, effects, share = fit_response(
            name,
            values[:, -count - WEEK :],
            lately.origins,
            unexplained[:, -count:],
            len(moves),
            seed,
        )
        if share < _LEAST_SHARE or not effects.known.any():
            continue
        has_ridges = share >= _SHARE_FOR_RIDGES
        fitted, steps = zip(
            *(
                _fit_correction(lately, effects, day, move[:, -count:], has_ridges)
                for day, move in enumerate(moves)
            ),
            strict=True,
        )
        moves[:, :, -count:] += _carried(np.stack(steps), effects.known)
        unexplained[:, -count:] -= effects.change
        covariates.append(Covariate(name, response, fitted))
        all_effects.append(effects.padded(origins.count))
    return tuple(covariates), moves, all_effects


def network_columns(all_effects: Sequence[Effects], day: int) -> Iterator[Singles]:
    """What the networks read of each covariate on a lead day (from 0). Zero where it is unknown."""
    for effects in all_effects:
        yield effects.known[day].any(axis=-1, keepdims=True) * concat_columns(
            block_means(effects.known[day].astype(np.float32), 12),
            block_means(effects.moves[day], 2),
            block_means(effects.change, 6),
            effects.change[..., -1:],
            block_means(effects.readings[0], 6),
            block_means(effects.readings[day + 1], 4),
            block_means(effects.readings[day + 1] - effects.readings[0], 4) * 2,
        )


def _rank(name: str) -> tuple[bool, str]:
    """Temperature goes first, so that others explain only what it does not."""
    return name != "temperature_c", name


def _less_weekly_cycle(origins: Origins) -> Singles:
    """The day-on-day changes, less what is the calendar's to explain."""
    change = origins.change.copy()
    for weekday in range(WEEK):
        same, trust = change[:, weekday::WEEK], origins.trust[:, weekday::WEEK]
        same -= (same * trust).sum(axis=1, keepdims=True) / (trust.sum(axis=1, keepdims=True) + 2)
    return change


def _carried(steps: Singles, known: Bools) -> Singles:
    """The steps where the covariate is known. Elsewhere, part of the day before's."""
    steps = steps * known
    for day in range(1, len(steps)):
        steps[day] += ~known[day] * _DAILY_CARRY * steps[day - 1]
    return steps


def _fit_correction(
    features: Features, effects: Effects, day: int, move: Singles, has_ridges: bool
) -> tuple[_Correction, Singles]:
    outcome, trust = features.origins.outcome(day + 1)
    errors, trust = outcome - move, trust * effects.known[day]
    terms = _hourly_terms(features, effects, day, move)
    # Each series' weights are drawn towards those that fit all series.
    shared = solve_ridge(terms, errors[..., None], trust[..., None], _SHARED_PENALTY).ravel()
    weights = shared + np.stack(
        [
            solve_ridge(x, (y - x @ shared)[..., None], w[..., None], _OWN_PENALTY).ravel()
            for x, y, w in zip(terms, errors, trust, strict=True)
        ]
    )
    rough = _weighted(terms, weights)
    del terms
    if not (has_ridges and trust.any()):
        return _Correction(weights, None), rough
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
        effects.usual_moves[day],
        origins.anomaly,
        effects.anomaly,
        origins.change[..., -1:] * fading,
        effects.change[..., -1:] * fading,
        origins.above_month,
        effects.above_month,
    ]
    # One place's forecast is noisy, so the effects nearby tell something too.
    for effect in (effects.moves[day] * effects.known[day], effects.anomaly):
        terms += [effect[features.neighbours[:, :3]].mean(axis=1), effect[features.parents]]
    return np.stack(terms, axis=-1)


def _columns(
    features: Features, effects: Effects, day: int, move: Singles
) -> tuple[Singles, Iterator[Singles]]:
    """The ridges' shared columns, and each series' extra ones. Multipliers act as in `features`.

    They include the covariate's past effects, which would otherwise be taken to persist.
    """
    origins = features.origins
    nearby = concat_columns(
        block_means(effects.moves[day] * effects.known[day], 6) * 2,
        block_means(effects.change, 6) * 2,
        block_means(move, 12),
        block_means(origins.change, 6),
    )[features.neighbours[:, :5]].mean(axis=1)
    # Demand is more sensitive in some seasons than in others.
    seasons = concat_columns(features.season[:, :4], origins.spread * 2 - 2)
    own = concat_columns(
        features.own(day + 1) * 0.75,
        nearby,
        interactions(block_means(effects.moves[day], 8), seasons) * 1.5,
        block_means(effects.moves[0], 4) * 2,
        block_means(effects.moves[max(day - 1, 0)], 6) * 2,
        move,
        effects.moves[day],
        block_means(effects.usual_moves[day], 4),
        block_means(effects.readings[day + 1] - effects.readings[0], 3) * 2,
        effects.anomaly,
        block_means(effects.above_month, 3),
        block_means(effects.change_before, 6),
        block_means(effects.change, 3),
        effects.change[..., -6:],
        np.diff(effects.change[..., -5:]) * 2,
    )
    rest = origins.change - effects.change
    shared = concat_columns(
        block_means(effects.moves[day], 12), block_means(rest, 12), rest[..., -1:]
    )
    shared *= effects.known[day].any(axis=-1, keepdims=True) * np.float32(0.8)
    return own, (concat_columns(*shared[rows]) for rows in features.neighbours)

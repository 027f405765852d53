"""The stages that read exogenous inputs: covariates, then guidance, then networks of their own.

Either input can fail on any day, so each has to work without the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Bools, Singles
from hts_pipeline.forecasting.ensemble.columns import concat_columns
from hts_pipeline.forecasting.ensemble.covariates import (
    Covariate,
    apply_covariates,
    fit_covariates,
    network_columns,
)
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.guidance import (
    GuidanceGaps,
    GuidanceRidges,
    fit_guidance_ridges,
    is_learnable,
    read_guidance,
)
from hts_pipeline.forecasting.ensemble.networks import ExogenousInputs, Networks, fit_networks
from hts_pipeline.forecasting.ensemble.response import Effects
from hts_pipeline.forecasting.ensemble.seams import without_seams

# Given both inputs, each is hidden from the networks on one training day in this many.
_INPUT_DROPOUT_DAYS = 8
# The weight of days without covariates, when fitting guidance's correction on top of covariates.
_TRUST_WITHOUT_COVARIATES = 0.25


@dataclass(frozen=True)
class _Branch:
    """(lead days, series, origins, 24) moves, before guidance and after it."""

    unguided: Singles
    guided: Singles
    gaps: GuidanceGaps | None = None


@dataclass(frozen=True)
class ExogenousStages:
    """`guided` has ridges for the linear forecast, then any for the one after covariates."""

    covariates: tuple[Covariate, ...]
    guided: tuple[GuidanceRidges, ...]
    networks: Networks

    def improve(self, features: Features, linear: Singles, demand_only: Singles) -> Singles:
        """The corrected moves. A series and origin with neither input keeps `demand_only`."""
        moves, effects = apply_covariates(self.covariates, features, linear)
        branches = [_Branch(start, start) for start in (linear, moves)]
        if self.guided:
            guidance, branches = read_guidance(features.origins), []
            for guided, start in zip(self.guided, (linear, moves), strict=False):
                gaps = GuidanceGaps(features, guidance, start)
                branches.append(_Branch(start, guided.correct(gaps, start), gaps))
        moves, exogenous = _select_branches(branches, effects)
        if not exogenous.known.any():
            return demand_only
        # A jump between lead days that a covariate causes is real, and is not smoothed.
        caused = sum((one.moves + one.anomaly) * _has_covariates(moves, [one]) for one in effects)
        best = without_seams(
            self.networks.improve(features, moves, exogenous), features.origins, caused
        )
        return np.where(exogenous.known, best, demand_only)


def fit_exogenous(features: Features, linear: Singles, seed: int) -> ExogenousStages | None:
    """From the held-out linear moves. None if there is nothing to learn from."""
    origins = features.origins
    covariates, moves, effects = fit_covariates(features, linear, seed)
    branches, fits = [_Branch(start, start) for start in (linear, moves)], []
    if is_learnable(origins):
        guidance, branches = read_guidance(origins), []
        emphasis = np.where(_has_covariates(linear, effects), 1, _TRUST_WITHOUT_COVARIATES)
        starts = [(linear, np.ones(1, np.float32))]
        if covariates:
            starts.append((moves, emphasis.astype(np.float32)))
        for start, trust in starts:
            gaps = GuidanceGaps(features, guidance, start)
            guided, held_out = fit_guidance_ridges(origins, gaps, start, trust)
            fits.append(guided)
            branches.append(_Branch(start, held_out, gaps))
    elif not covariates:
        return None
    turn = np.arange(origins.count)[:, None] % _INPUT_DROPOUT_DAYS
    hidden = (turn == 0, turn == _INPUT_DROPOUT_DAYS // 2) if covariates and fits else ()
    moves, exogenous = _select_branches(branches, effects, *hidden)
    return ExogenousStages(covariates, tuple(fits), fit_networks(features, moves, seed, exogenous))


def _has_covariates(moves: Singles, effects: Sequence[Effects]) -> Bools:
    """(series, origins, 1): where any covariate is known at any lead."""
    known = np.zeros((*moves.shape[1:3], 1), bool)
    for one in effects:
        known |= one.known.sum(axis=(0, 3))[..., None] > 0
    return known


def _select_branches(
    branches: Sequence[_Branch],
    effects: Sequence[Effects],
    hide_covariates: Bools | np.bool = np.False_,
    hide_guidance: Bools | np.bool = np.False_,
) -> tuple[Singles, ExogenousInputs]:
    """Each series' and origin's moves, from the branch that suits the inputs that it has."""
    without, with_ = branches[0], branches[-1]
    has_covariates = _has_covariates(without.unguided, effects) & ~hide_covariates
    moves = np.where(has_covariates, with_.unguided, without.unguided)
    known, at_origin = has_covariates, concat_columns(np.zeros(0))
    if without.gaps and with_.gaps:
        has_guidance = without.gaps.known & ~hide_guidance
        moves = np.where(
            has_guidance, np.where(has_covariates, with_.guided, without.guided), moves
        )
        columns = with_.gaps.network_columns, without.gaps.network_columns
        at_origin = np.where(has_guidance, np.where(has_covariates, *columns), 0)
        known = known | has_guidance
    at_lead = [
        has_covariates * concat_columns(np.zeros(0), *network_columns(effects, day))
        for day in range(len(moves))
    ]
    return moves, ExogenousInputs(at_origin, at_lead, moves - without.unguided, known)

"""The stages that read more than demand: covariates, then guidance, then networks of their own.

Either input can fail on any day, so each has to work without the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Bools
from hts_pipeline.forecasting.ensemble.columns import Singles, side_by_side
from hts_pipeline.forecasting.ensemble.covariates import (
    Covariate,
    apply_covariates,
    fit_covariates,
    network_columns,
)
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.guidance import (
    Gaps,
    Guided,
    fit_guided,
    is_learnable,
    read_guidance,
)
from hts_pipeline.forecasting.ensemble.networks import Evidence, Networks, fit_networks
from hts_pipeline.forecasting.ensemble.response import Effects
from hts_pipeline.forecasting.ensemble.seams import without_seams

# Given both inputs, the networks practise without each on one training day in this many.
_PRACTICE_DAYS = 8
# To learn how guidance adds to covariates, days without those count little, but they are many.
_TRUST_WITHOUT_COVARIATES = 0.25


@dataclass(frozen=True)
class _Branch:
    """(lead days, series, origins, 24) moves, before guidance and after it."""

    unguided: Singles
    guided: Singles
    gaps: Gaps | None = None


@dataclass(frozen=True)
class Informed:
    """`guided` corrects the linear forecast, and then, if there are covariates, theirs."""

    covariates: tuple[Covariate, ...]
    guided: tuple[Guided, ...]
    networks: Networks

    def improve(self, features: Features, linear: Singles, uninformed: Singles) -> Singles:
        """`uninformed` stands for each series and origin that has neither input."""
        moves, effects = apply_covariates(self.covariates, features, linear)
        branches = [_Branch(start, start) for start in (linear, moves)]
        if self.guided:
            guidance, branches = read_guidance(features.origins), []
            for guided, start in zip(self.guided, (linear, moves), strict=False):
                gaps = Gaps(features, guidance, start)
                branches.append(_Branch(start, guided.correct(gaps, start), gaps))
        moves, evidence = _joined(branches, effects)
        if not evidence.known.any():
            return uninformed
        # A jump that a covariate makes is no seam.
        caused = sum((one.moves + one.anomaly) * _has_covariates(moves, [one]) for one in effects)
        best = without_seams(
            self.networks.improve(features, moves, evidence), features.origins, caused
        )
        return np.where(evidence.known, best, uninformed)


def fit_informed(features: Features, linear: Singles, seed: int) -> Informed | None:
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
            gaps = Gaps(features, guidance, start)
            guided, held_out = fit_guided(origins, gaps, start, trust)
            fits.append(guided)
            branches.append(_Branch(start, held_out, gaps))
    elif not covariates:
        return None
    turn = np.arange(origins.count)[:, None] % _PRACTICE_DAYS
    hidden = (turn == 0, turn == _PRACTICE_DAYS // 2) if covariates and fits else ()
    moves, evidence = _joined(branches, effects, *hidden)
    return Informed(covariates, tuple(fits), fit_networks(features, moves, seed, evidence))


def _has_covariates(moves: Singles, effects: Sequence[Effects]) -> Bools:
    """(series, origins, 1)."""
    known = np.zeros((*moves.shape[1:3], 1), bool)
    for one in effects:
        known |= one.known.sum(axis=(0, 3))[..., None] > 0
    return known


def _joined(
    branches: Sequence[_Branch],
    effects: Sequence[Effects],
    hide_covariates: Bools | np.bool = np.False_,
    hide_guidance: Bools | np.bool = np.False_,
) -> tuple[Singles, Evidence]:
    """Each series' and origin's moves, from the branch that suits the inputs that it has."""
    without, with_ = branches[0], branches[-1]
    has_covariates = _has_covariates(without.unguided, effects) & ~hide_covariates
    moves = np.where(has_covariates, with_.unguided, without.unguided)
    known, at_origin = has_covariates, side_by_side(np.zeros(0))
    if without.gaps and with_.gaps:
        has_guidance = without.gaps.known & ~hide_guidance
        moves = np.where(
            has_guidance, np.where(has_covariates, with_.guided, without.guided), moves
        )
        columns = with_.gaps.network_columns, without.gaps.network_columns
        at_origin = np.where(has_guidance, np.where(has_covariates, *columns), 0)
        known = known | has_guidance
    at_lead = [
        has_covariates * side_by_side(np.zeros(0), *network_columns(effects, day))
        for day in range(len(moves))
    ]
    return moves, Evidence(at_origin, at_lead, moves - without.unguided, known)

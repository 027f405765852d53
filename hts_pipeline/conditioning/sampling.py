"""Bottom-up importance sampling (BUIS), with Markov chains behind it if its weights collapse."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.chains import run_chains
from hts_pipeline.conditioning.errors import ConflictError, check_limit
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.importance import importance_sample
from hts_pipeline.conditioning.target import Marginal, Target
from hts_pipeline.conditioning.tilting import centred

MAX_PARTICLE_VALUES = 150_000_000
LEAST_ESS = 200
_COLLAPSED_SHARE = 0.05
_INSPECTED = 500


def buis(forecasts: Forecasts, request: Request) -> Accumulator:
    hierarchy, top = forecasts.hierarchy, forecasts.hierarchy.n_uppers
    check_particles(hierarchy.n_nodes, request.particles)
    is_count = forecasts.sums_counts
    results = Accumulator(forecasts.layout, request, counts=bool(is_count.all()))
    forecasts = centred(forecasts)
    summing = hierarchy.summing.astype(np.int8)  # So that the sums keep the leaves' type.
    for slot in range(forecasts.layout.slots):
        margins = [Marginal.of(forecasts, row, slot) for row in range(top, hierarchy.n_nodes)]
        target = Target.of(forecasts, slot, hierarchy.aggregation, margins)
        leaves, results.ess[slot] = sample(target, request.particles, results)
        results.add_particles(slot, summing @ leaves, is_count[:, slot])
    return results


def check_particles(nodes: int, particles: int) -> None:
    remedy = "ask for fewer particles and draws"
    check_limit(nodes * particles, MAX_PARTICLE_VALUES, "sampled values a time", remedy)


def sample(target: Target, size: int, results: Accumulator) -> tuple[Floats, float]:
    """Equally likely (leaves, particles) in random order, and their effective number."""
    leaves, ess = _sample(target, size, results)
    if target.may_have_valleys:
        surprise, rows = target.surprise(leaves[:, :_INSPECTED])
        if surprise > results.surprise:
            results.surprise, results.surprising = surprise, target.name(rows)
    return leaves, ess


def _sample(target: Target, size: int, results: Accumulator) -> tuple[Floats, float]:
    request = results.request
    weighed = importance_sample(target, size, request.random)
    if weighed.ess >= max(LEAST_ESS, _COLLAPSED_SHARE * request.particles):
        return weighed.leaves, weighed.ess
    name = target.name(weighed.hardest)
    chained = run_chains(target, request.particles, request.random)
    if chained is not None and chained[1] > max(weighed.ess, LEAST_ESS):
        if not results.notes:
            results.notes.append(f"The weights collapsed at {name}, so Markov chains took over")
        return chained
    if weighed.ess >= LEAST_ESS:
        return weighed.leaves, weighed.ess
    raise ConflictError(
        f"{name} conflicts with the other forecasts, or is too narrow to sample: the effective "
        f"sample size is {np.floor(weighed.ess):.0f} of {size:,}, and Markov chains did not mix"
    )

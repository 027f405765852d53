"""Projection of samples and the joint bootstrap, which move draws instead of weighing them."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.gaussian import conditioned_means, noise
from hts_pipeline.conditioning.sampling import check_particles
from hts_pipeline.errors import InputError
from hts_pipeline.reconciliation import fit
from hts_pipeline.reconciliation.bootstrap import consecutive_blocks, sample_paths


def project(forecasts: Forecasts, request: Request) -> Accumulator:
    """Each joint sample is reconciled by MinT. The nodes' nth samples make the nth joint one."""
    layout, hierarchy, random = forecasts.layout, forecasts.hierarchy, request.random
    lengths = {len(values): cell for cell, values in forecasts.samples.items()}
    if len(lengths) > 1:
        name = hierarchy.name(cell // layout.slots for cell in lengths.values())
        raise InputError(f"project needs equally many samples of every node, unlike {name}")
    size = next(iter(lengths), request.particles)
    check_particles(hierarchy.n_nodes, size)
    # One choice for all slots, so that sample paths stay whole.
    picked = np.resize(random.permutation(size), request.draws)
    results = Accumulator(layout, request, counts=False)
    results.ess[:] = size
    for slots, projection, _ in conditioned_means(forecasts):
        reconciler = fit(hierarchy, "mint_custom", covariance=projection.covariance)
        for slot in slots:
            base = _joint_samples(forecasts, slot, size, random)
            values = reconciler.apply(base, nonnegative=request.nonnegative)
            results.add_particles(slot, values, np.zeros(len(values), bool))
            results.draws[:, slot] = values[:, picked]
    return results


def bootstrap(forecasts: Forecasts, request: Request) -> Accumulator:
    """The means plus every run of residuals as long as the slots, reconciled by shrunk MinT."""
    layout, residuals = forecasts.layout, request.residuals
    assert residuals is not None
    errors = consecutive_blocks(residuals, layout.slots)
    blocks = int(np.isfinite(errors.sum(axis=(0, 1))).sum()) or 1
    check_particles(errors[..., 0].size, blocks)
    results = Accumulator(layout, request, counts=False)
    results.ess[:] = blocks
    paths = sample_paths(
        fit(forecasts.hierarchy, "mint_shrink", residuals=residuals),
        forecasts.moments[0],
        errors,
        blocks,
        seed=request.random,
        nonnegative=request.nonnegative,
    )
    for slot in range(layout.slots):
        results.add_particles(slot, paths[:, slot], np.zeros(len(paths), bool))
    paths.take(np.arange(request.draws), axis=-1, mode="wrap", out=results.draws)
    return results


def _joint_samples(
    forecasts: Forecasts, slot: int, size: int, random: np.random.Generator
) -> Floats:
    """Nodes without samples are drawn, and follow any correlation through their ranks."""
    values = forecasts.moments[0, :, slot, None] + noise(forecasts.covariance(slot), size, random)
    for row in np.flatnonzero(~forecasts.is_normal[:, slot]).tolist():
        if (cell := row * forecasts.layout.slots + slot) in forecasts.samples:
            values[row] = forecasts.samples[cell]
        else:
            family, member = forecasts.member(row, slot)
            values[row, values[row].argsort()] = np.sort(family.draw(member, size, random))
    return values

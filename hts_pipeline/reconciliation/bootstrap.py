"""Coherent sample paths by the joint bootstrap.

Panagiotelis, Gamakumara, Athanasopoulos and Hyndman (2023), "Probabilistic forecast
reconciliation: properties, evaluation and score optimisation".
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.reconciliation.reconciler import Reconciler

Seed = int | Sequence[int] | np.random.Generator


def sample_paths(
    reconciler: Reconciler,
    base: Floats,
    errors: Floats,
    draws: int,
    *,
    seed: Seed = 0,
    nonnegative: bool = False,
) -> Floats:
    """Coherent (nodes, steps, draws): `base` (nodes, steps) plus past errors, reconciled.

    `errors` is (nodes, steps, blocks), actual minus forecast; a block is one past forecast. Each
    path takes one whole block, which keeps the dependence between series and between steps.
    Blocks with a NaN are left out. The rest are drawn equally often, to within one.
    """
    if errors.shape[:-1] != base.shape:
        raise InputError(f"Errors of shape {errors.shape} do not fit forecasts of {base.shape}")
    if draws < 1:
        raise InputError(f"The number of draws must be at least 1, not {draws}")
    complete = np.flatnonzero(~np.isnan(errors).any(axis=tuple(range(base.ndim))))
    if not complete.size:
        raise TooLittleEvidenceError("No past forecast has an error for every series and step")
    random = np.random.default_rng(seed)
    drawn = random.permutation(np.resize(random.permutation(complete), draws))
    distinct, copies = np.unique(drawn, return_inverse=True)
    paths = reconciler.apply(base[..., None] + errors[..., distinct], nonnegative=nonnegative)
    return paths[..., copies]


def consecutive_blocks(residuals: Floats, steps: int) -> Floats:
    """(nodes, steps, blocks) from residuals of (nodes, times): every run of `steps` times.

    One-step residuals do not grow with the lead, so prefer the errors of a backtest.
    """
    if residuals.shape[1] < steps:
        raise TooLittleEvidenceError(
            f"Paths of {steps:,} steps need as many residuals, and there are {residuals.shape[1]:,}"
        )
    return sliding_window_view(residuals, steps, axis=1).transpose(0, 2, 1)

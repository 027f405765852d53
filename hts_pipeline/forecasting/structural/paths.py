"""Posterior predictive paths, one component at a time."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.structural.banded import filtered, lines_between, unfiltered
from hts_pipeline.forecasting.structural.design import LEVEL, LONGEST_LAG, NOISE
from hts_pipeline.forecasting.structural.fitting import Chain
from hts_pipeline.forecasting.structural.inputs import Inputs
from hts_pipeline.forecasting.structural.sampler import Sweep

_RUN_IN = 2 * LONGEST_LAG  # Periods after which the noise has forgotten how it started.


def paths(chain: Chain, future: Inputs | None, random: np.random.Generator) -> dict[str, Floats]:
    """Each component's scaled (periods, draws), over `future` or else replicating the history."""
    known, step = len(chain.y), chain.design.level_step
    inputs = chain.inputs if future is None else chain.inputs.then(future)
    regressors = chain.regressors(inputs)
    shown = regressors if future is None else regressors[known:]
    recent = slice(max(known - _RUN_IN, 0), known)
    coefficients = np.hstack([sweep.coefficients[:, 1:] for sweep in chain.sweeps])
    lines = lines_between(known, step)
    levels, noises = [], []
    for sweep in chain.sweeps:
        level = lines @ sweep.knots[:, 1:]
        if future is None:
            noise = _continued(sweep, np.empty((0, level.shape[1])), _RUN_IN + known, random)
            noise = noise[_RUN_IN:]
        else:
            effects = regressors[recent] @ sweep.coefficients[:, 1:]
            so_far = chain.y[recent, None] - level[recent] - effects
            noise = _continued(sweep, so_far, len(future), random)
            steps = random.normal(0, sweep.level_scale, (-(-len(future) // step), level.shape[1]))
            level = level[-1] + np.repeat(steps / step, step, axis=0)[: len(future)].cumsum(axis=0)
        levels.append(level)
        noises.append(noise)
    parts = {
        name: shown[:, chain.names == name] @ coefficients[chain.names == name]
        for name in dict.fromkeys(chain.names.tolist())
    }
    return {LEVEL: np.hstack(levels), **parts, NOISE: np.hstack(noises)}


def _continued(sweep: Sweep, noise: Floats, count: int, random: np.random.Generator) -> Floats:
    """`count` more periods of (periods, draws) noise. Gaps before them are drawn too."""
    order, known = len(sweep.polynomial) - 1, len(noise)
    shocks = sweep.scale * random.standard_t(sweep.freedom, (known + count, noise.shape[1]))
    noise = np.pad(noise, ((order, 0), (0, 0)))
    for period in np.flatnonzero(np.isnan(noise[order:, 0])):
        carried = sweep.polynomial[:0:-1] @ noise[period : period + order]
        noise[period + order] = shocks[period] - carried
    shocks[:known] = filtered(sweep.polynomial, noise[order:])
    return unfiltered(sweep.polynomial, shocks)[known:]

"""Posterior predictive paths, one component at a time."""

import numpy as np
from scipy.signal import lfilter

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.structural.banded import lines_between
from hts_pipeline.forecasting.structural.design import LEVEL, NOISE
from hts_pipeline.forecasting.structural.fitting import Chain
from hts_pipeline.forecasting.structural.inputs import Inputs
from hts_pipeline.forecasting.structural.sampler import Sweep

_RUN_IN = 500  # Periods of noise before a replicate starts, so that it starts in its stride.


def paths(chain: Chain, future: Inputs | None, random: np.random.Generator) -> dict[str, Floats]:
    """Each component's scaled (periods, draws), over `future` or else replicating the history."""
    known, step = len(chain.y), chain.design.level_step
    regressors = chain.regressors(chain.inputs if future is None else chain.inputs.then(future))
    past, shown = regressors[:known], regressors if future is None else regressors[known:]
    coefficients = np.hstack([sweep.coefficients[:, 1:] for sweep in chain.sweeps])
    lines = lines_between(known, step)
    levels, noises = [], []
    for sweep in chain.sweeps:
        level = lines @ sweep.knots[:, 1:]
        if future is None:
            noise = _continued(sweep, np.full((_RUN_IN, level.shape[1]), np.nan), known, random)
        else:
            so_far = chain.y[:, None] - level - past @ sweep.coefficients[:, 1:]
            noise = _continued(sweep, so_far, len(future), random)
            steps = random.normal(0, sweep.level_scale, (-(-len(future) // step), level.shape[1]))
            level = level[-1] + np.repeat(steps / step, step, axis=0)[: len(future)].cumsum(axis=0)
        levels.append(level)
        noises.append(noise)
    effects = {
        name: shown[:, chain.names == name] @ coefficients[chain.names == name]
        for name in dict.fromkeys(chain.names.tolist())
    }
    return {LEVEL: np.hstack(levels), **effects, NOISE: np.hstack(noises)}


def _continued(sweep: Sweep, noise: Floats, count: int, random: np.random.Generator) -> Floats:
    """`count` more periods of (periods, draws) noise. Unknown values before them are drawn too."""
    order = len(sweep.polynomial) - 1
    noise = np.vstack([np.zeros((order, noise.shape[1])), noise[-_RUN_IN:]])
    shocks = sweep.scale * random.standard_t(sweep.freedom, (len(noise) + count, noise.shape[1]))
    for period in np.flatnonzero(np.isnan(noise[:, 0])):
        noise[period] = shocks[period] - sweep.polynomial[:0:-1] @ noise[period - order : period]
    shocks[: len(noise)] = lfilter(sweep.polynomial, [1.0], noise, axis=0)
    return lfilter([1.0], sweep.polynomial, shocks, axis=0)[-count:]

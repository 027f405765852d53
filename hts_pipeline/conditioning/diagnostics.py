"""Warnings about suspicious inputs: a total far from its leaves, or a result in a thin tail."""

import numpy as np

from hts_pipeline.conditioning.accumulator import Accumulator
from hts_pipeline.conditioning.forecasts import Forecasts

_FAR_SDS = 6
_FEW_SAMPLES, _RARE = 10, 0.02


def diagnose(forecasts: Forecasts, results: Accumulator) -> list[str]:
    return [note for note in (_far_apart(forecasts), _in_the_tail(forecasts, results)) if note]


def _far_apart(forecasts: Forecasts) -> str | None:
    constraints = forecasts.hierarchy.constraints
    mean, variance = forecasts.moments
    spread = np.sqrt((constraints * constraints) @ variance)
    apart = abs(constraints @ mean) / np.where(spread > 0, spread, np.inf)
    if not (apart > _FAR_SDS).any():
        return None
    row, slot = divmod(int(apart.argmax()), apart.shape[1])
    return (
        f"The forecast of {forecasts.layout.name([row], slot)} is {apart.max():,.0f} standard "
        "deviations from the sum of its leaves'"
    )


def _in_the_tail(forecasts: Forecasts, results: Accumulator) -> str | None:
    """Samples say little about their own tails, and nothing of what lies beyond them."""
    for cell, samples in forecasts.samples.items():
        mean, sd = results.mean.flat[cell], np.sqrt(results.variance.flat[cell])
        beyond = min((samples >= mean - sd / 2).sum(), (samples <= mean + sd / 2).sum())
        if sd and beyond < min(_FEW_SAMPLES, _RARE * len(samples)):
            return (
                f"The result for {forecasts.layout.name_cells(np.array([cell]))} lies where only "
                f"{beyond} of its {len(samples):,} samples do; give parameters or more samples"
            )
    return None

"""The quantiles that forecasts come with."""

import numpy as np

from hts_pipeline.arrays import Floats

QUANTILES = {f"q{percent:02}": percent / 100 for percent in (3, 10, 25, 50, 75, 90, 97)}
INTERVALS = {50: ("q25", "q75"), 80: ("q10", "q90"), 94: ("q03", "q97")}


def quantiles_of(paths: Floats) -> dict[str, Floats]:
    """Along the last axis. A new outcome falls below the k-th of n paths with chance k / (n + 1).

    This is `np.quantile` with Weibull's positions, which takes several times as long as a sort.
    """
    ordered = np.sort(paths, axis=-1)
    count = ordered.shape[-1]
    columns = {}
    for name, level in QUANTILES.items():
        rank = np.clip(level * (count + 1) - 1, 0, count - 1)
        below, above = ordered[..., int(np.floor(rank))], ordered[..., int(np.ceil(rank))]
        columns[name] = np.minimum(below + (above - below) * (rank % 1), above)
    return columns

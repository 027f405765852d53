"""Errors for sample paths."""

import numpy as np

from hts_pipeline.arrays import Floats

LOOKBACK_DAYS = 120
LEAST_ORIGINS = 10


def path_errors(errors: Floats, trusted: Floats, size: Floats) -> Floats:
    relative = errors / size[:, :, None]
    complete = ~np.isnan(relative[0]).any(axis=1)
    z = relative[:, complete]
    z = np.where(np.isnan(z), z[0], z)
    z = np.concatenate([z, -z], axis=1)
    return (z * size[:, -1:, None]).transpose(0, 2, 1)

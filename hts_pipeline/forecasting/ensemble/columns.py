"""Small array operations from which features are built. Single precision doubles the speed."""

import numpy as np
from numpy.typing import NDArray

from hts_pipeline.arrays import Singles


def concat_columns(*parts: NDArray) -> Singles:
    """Columns joined along the last axis; the other axes are broadcast."""
    rows = np.broadcast_shapes(*{part.shape[:-1] for part in parts})
    joined = np.empty((*rows, sum(part.shape[-1] for part in parts)), np.float32)
    start = 0
    for part in parts:
        joined[..., start : start + part.shape[-1]] = part
        start += part.shape[-1]
    return joined


def block_means(hourly: Singles, hours: int) -> Singles:
    """Means over blocks of that many hours, along the last axis."""
    averaging = np.repeat(np.eye(hourly.shape[-1] // hours, dtype=np.float32), hours, axis=0)
    return hourly @ (averaging / np.float32(hours))


def interactions(left: Singles, right: Singles) -> Singles:
    """Every column of one times every column of the other."""
    return concat_columns(*(left * right[..., [column]] for column in range(right.shape[-1])))


def trailing_mean(daily: NDArray, days: int) -> Singles:
    """The mean over up to that many days that end with each day, along the second axis."""
    totals = np.cumsum(daily, axis=1, dtype=np.float64)
    totals[:, days:] -= totals[:, :-days].copy()
    counts = np.minimum(np.arange(1, daily.shape[1] + 1), days)
    return (totals / counts.reshape(-1, *[1] * (daily.ndim - 2))).astype(np.float32)

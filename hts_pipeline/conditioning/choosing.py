"""Exact draws from many small pmfs at once, at the cost of a table look-up each."""

import numpy as np

from hts_pipeline.arrays import Floats

_MAX_BITS = 14


def choose(weights: Floats, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of the int32 `rows`, a column drawn in proportion to that row of `weights`.

    Each row gets a table in which a column fills as many whole places as its share allows. The
    few draws that land on a place left over are settled by a search among the remainders.
    """
    height, width = weights.shape
    bits = min((len(rows) // height).bit_length(), _MAX_BITS)
    shares = weights * ((1 << bits) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))
    places = np.empty((height, width + 1), np.int64)
    places[:, :-1] = shares
    places[:, -1] = (1 << bits) - places[:, :-1].sum(axis=1)
    columns = np.empty(places.shape, np.int32)
    columns[:] = np.arange(width + 1)
    table = columns.repeat(places.ravel())

    noise = random.bit_generator.random_raw(len(rows) // 4 + 1).view(np.uint16)[: len(rows)]
    noise >>= 16 - bits
    index = rows << bits
    index |= noise
    chosen = table.take(index, mode="clip")

    if (unsettled := (chosen == width).nonzero()[0]).size:
        shares -= places[:, :-1]
        running = np.zeros(shares.size + 1)
        shares.cumsum(out=running[1:])
        first = rows[unsettled].astype(np.int64) * width
        low, high = running[first], running[first + width]
        # The factor keeps rounding from reaching the next row.
        points = np.minimum(low + random.random(len(first)) * (high - low), high * (1 - 1e-15))
        chosen[unsettled] = running.searchsorted(points, side="right") - 1 - first
    return chosen

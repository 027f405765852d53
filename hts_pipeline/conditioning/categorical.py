"""Exact draws from many small pmfs at once, at the cost of a table look-up each."""

import numpy as np

from hts_pipeline.arrays import Floats

_LEAST_BITS, _MAX_BITS = 5, 14


def narrowest_int(largest: int) -> type[np.signedinteger]:
    return np.int16 if largest < 2**15 else np.int32 if largest < 2**31 else np.int64


def draw_categorical(weights: Floats, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of `rows`, a column drawn in proportion to that row of `weights`.

    Each row gets a table in which a column fills as many whole places as its share allows. The
    few draws that land on a place left over are settled by a search among the remainders.
    """
    height, width = weights.shape
    bits = min((len(rows) // height).bit_length(), _MAX_BITS)
    shares = weights * ((1 << bits) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))
    if bits < _LEAST_BITS or 1 << bits < width // 4:
        return _search(shares, rows, random).astype(narrowest_int(width))
    places = np.empty((height, width + 1), np.int64)
    places[:, :-1] = shares
    places[:, -1] = (1 << bits) - places[:, :-1].sum(axis=1)
    columns = np.empty(places.shape, narrowest_int(width))
    columns[:] = np.arange(width + 1)
    table = columns.repeat(places.ravel())

    noise = random.bit_generator.random_raw(len(rows) // 4 + 1).view(np.uint16)[: len(rows)]
    noise &= (1 << bits) - 1
    index: np.ndarray = rows.astype(np.uint16 if len(table) <= 2**16 else np.uint32)
    index *= 1 << bits
    index |= noise
    chosen = table.take(index, mode="clip")
    if (unsettled := (chosen == width).nonzero()[0]).size:
        shares -= places[:, :-1]
        chosen[unsettled] = _search(shares, rows[unsettled], random)
    return chosen


def _search(shares: Floats, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    running = np.zeros(shares.size + 1)
    shares.cumsum(out=running[1:])
    first = np.multiply(rows, shares.shape[1], dtype=np.int64)
    low, high = running[first], running[first + shares.shape[1]]
    # The factor keeps rounding from reaching the next row.
    points = np.minimum(low + random.random(len(first)) * (high - low), high * (1 - 1e-15))
    return running.searchsorted(points, side="right") - 1 - first

"""Independent draws of the terms of a sum, given draws of the sum."""

from collections.abc import Iterator

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.choosing import choose
from hts_pipeline.conditioning.sums import Sum

_TABLE_CELLS = 1_000_000


def draw(pmf: Floats, size: int, random: np.random.Generator) -> np.ndarray:
    """(slots, size) positions in the rows of `pmf`."""
    rows = np.arange(len(pmf), dtype=np.int32).repeat(size)
    return choose(pmf, rows, random).reshape(len(pmf), size)


def split(
    top: Sum, places: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[Sum, np.ndarray]]:
    """Each node in the tree with its draws. Draws are (slots, size), counted from a sum's `low`."""
    waiting = [(top, places)]
    while waiting:
        total, places = waiting.pop()
        if total.row is not None:
            yield total, places
        if not total.parts:
            continue
        if shift := total.low - sum(part.low for part in total.parts):
            places = places + shift
        if len(total.parts) == 1:
            waiting.append((total.parts[0], places))
        else:
            narrow, wide = total.parts
            first = _first_term(narrow.mass, wide.mass, places, random)
            waiting += [(wide, places - first), (narrow, first)]


def _first_term(
    first: Floats, second: Floats, totals: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A draw of k in proportion to first[k] × second[total - k], for each total."""
    slots, span = len(totals), int(totals.max()) + 1
    first = first[:, :span]
    width = first.shape[1]
    padded = np.zeros((slots, span + width - 1))
    padded[:, width - 1 : width - 1 + second.shape[1]] = second[:, :span]
    # rest[slot, total, k] is second[slot, total - k].
    row_stride, stride = padded.strides
    rest = np.ndarray(
        (slots, span, width), float, padded, (width - 1) * stride, (row_stride, stride, -stride)
    )
    keys = totals
    if slots > 1:
        keys = totals + np.arange(0, slots * span, span, dtype=np.int32)[:, None]
    keys = keys.ravel()
    if 8 * rest.size <= keys.size:
        weights = (first[:, None] * rest).reshape(-1, width)
        return choose(weights, keys, random).reshape(totals.shape)

    # Tabulate only the totals that were drawn, a block at a time.
    seen = np.zeros(slots * span, bool)
    seen[keys] = True
    rows = (seen.cumsum(dtype=np.int32) - 1).take(keys)
    slot, total = np.divmod(seen.nonzero()[0], span)
    height = max(_TABLE_CELLS // width, 1)
    chosen = np.empty_like(keys)
    for start in range(0, len(slot), height):
        block = slice(start, start + height)
        own = slice(None) if len(slot) <= height else (rows // height == start // height)
        weights = rest[slot[block], total[block]]
        weights *= first if slots == 1 else first[slot[block]]
        chosen[own] = choose(weights, rows[own] - start, random)
    return chosen.reshape(totals.shape)

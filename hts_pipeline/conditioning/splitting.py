"""Independent draws of the terms of a sum, given draws of the sum."""

from collections.abc import Iterator

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.categorical import draw_categorical, narrowest_int
from hts_pipeline.conditioning.sums import Sum

_TABLE_CELLS = 200_000
_ROUNDS = 10


def draw(pmf: Floats, size: int, random: np.random.Generator) -> np.ndarray:
    """(slots, size) positions in the rows of `pmf`."""
    rows = np.arange(len(pmf), dtype=narrowest_int(len(pmf))).repeat(size)
    return draw_categorical(pmf, rows, random).reshape(len(pmf), size)


def split(
    top: Sum, places: np.ndarray, random: np.random.Generator, slots: slice = slice(None)
) -> Iterator[tuple[Sum, np.ndarray]]:
    """Each node in the tree with its draws. Draws are (slots, size), counted from a sum's `low`."""
    waiting = [(top, places.astype(narrowest_int(top.low + top.width), copy=False))]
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
            first = _first_term(narrow.mass[slots], wide.mass[slots], places, random)
            first = first.astype(places.dtype, copy=False)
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
        keys = totals + np.arange(0, slots * span, span, dtype=narrowest_int(slots * span))[:, None]
    keys = keys.ravel()
    if rest.size <= max(keys.size // 2, 2_000):
        chosen = draw_categorical((first[:, None] * rest).reshape(-1, width), keys, random)
    elif slots == 1 and rest.size > 4 * keys.size:
        chosen, left = _by_rejection(first[0], second[0, :span], keys, random)
        if left.size:
            chosen[left] = _by_table(first, rest, keys[left], random)
    else:
        chosen = _by_table(first, rest, keys, random)
    return chosen.reshape(totals.shape)


def _by_table(
    first: Floats, rest: Floats, keys: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Tabulates only the totals that were drawn, a block at a time."""
    slots, span, width = rest.shape
    keys = keys.astype(np.int64)
    seen = np.zeros(slots * span, bool)
    seen[keys] = True
    rows = (seen.cumsum(dtype=np.int32) - 1).take(keys)
    slot, total = np.divmod(seen.nonzero()[0], span)
    height = max(_TABLE_CELLS // width, 1)
    chosen = np.empty(len(keys), narrowest_int(width))
    for start in range(0, len(slot), height):
        block = slice(start, start + height)
        own = slice(None) if len(slot) <= height else (rows // height == start // height)
        weights = rest[slot[block], total[block]]
        weights *= first if slots == 1 else first[slot[block]]
        chosen[own] = draw_categorical(weights, rows[own] - start, random)
    return chosen


def _by_rejection(
    first: Floats, second: Floats, totals: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Proposes the more peaked term alone. Returns the draws, and which are still to be made."""
    if second.max() > first.max():
        others, left = _by_rejection(second, first, totals, random)
        return totals - others, left
    chances = np.concatenate([[0], second / second.max(), [0]], dtype=np.float64)
    chosen, left, ends = np.empty_like(totals), np.arange(len(totals)), totals + np.int64(1)
    for _ in range(_ROUNDS):
        chosen[left] = proposed = draw(first[None], len(left), random)[0]
        refused = chances.take(ends - proposed, mode="clip") <= random.random(len(left))
        left, ends = left.compress(refused), ends.compress(refused)
        if not 0 < len(left) < 0.9 * len(proposed):
            break
    return chosen, left

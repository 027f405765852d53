"""Many short lists of numbers, laid end to end."""

import numpy as np

from hts_pipeline.arrays import Ints


def starts_of(lengths: Ints) -> Ints:
    return np.cumsum(lengths) - lengths


def ranges(lows: Ints, lengths: Ints) -> Ints:
    """low, low + 1, ... for each list."""
    return np.arange(lengths.sum()) + np.repeat(lows - starts_of(lengths), lengths)


def runs(labels: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal labels starts, and its length."""
    is_edge = np.ones(len(labels) + 1, bool)
    is_edge[1:-1] = labels[1:] != labels[:-1]
    edges = is_edge.nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]


def frequencies(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values, and how often each occurs."""
    low = values.min()
    if values.max() - low > len(values):
        return np.unique(values, return_counts=True)
    counts = np.bincount(values - low if low else values)
    seen = counts.nonzero()[0]
    return seen + low, counts[seen]

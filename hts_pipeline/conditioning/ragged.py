"""Many short lists of numbers, laid end to end."""

import numpy as np

from hts_pipeline.arrays import Ints


def starts_of(lengths: Ints) -> Ints:
    return np.cumsum(lengths) - lengths


def ranges(lows: Ints, lengths: Ints) -> Ints:
    """low, low + 1, ... for each list."""
    return np.arange(lengths.sum()) + np.repeat(lows - starts_of(lengths), lengths)


def runs(labels: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal, non-negative labels starts, and its length."""
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    return starts, np.diff(starts, append=len(labels))


def frequencies(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values, and how often each occurs."""
    low = values.min()
    if values.max() - low > len(values):
        return np.unique(values, return_counts=True)
    counts = np.bincount(values - low if low else values)
    seen = counts.nonzero()[0]
    return seen + low, counts[seen]

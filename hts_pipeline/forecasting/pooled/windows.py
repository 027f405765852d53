"""Moving means and shifts along the steps of (series, steps) arrays, in which NaN is unknown."""

import numpy as np

from hts_pipeline.arrays import Floats


def shifted(values: Floats, steps: int) -> Floats:
    """What `values` were so many steps earlier, or later if `steps` is negative."""
    moved, kept = np.full_like(values, np.nan), max(values.shape[1] - abs(steps), 0)
    if kept and steps >= 0:
        moved[:, steps:] = values[:, :kept]
    elif kept:
        moved[:, :kept] = values[:, -steps:]
    return moved


def trailing_mean(values: Floats, length: int, least: int = 1) -> Floats:
    """Of each of `values` and those before it, `length` in all. NaN if under `least` are known."""
    known = np.isfinite(values)
    sums = np.where(known, values, 0).cumsum(axis=1, dtype=np.float64)
    counts = known.cumsum(axis=1, dtype=np.int32)
    for running in (sums, counts):
        running[:, length:] -= running[:, :-length].copy()
    return quotient(sums.astype(values.dtype), np.where(counts < least, 0, counts))


def quotient(above: Floats, below: np.ndarray, otherwise: float = np.nan) -> Floats:
    """`above` over `below` where that is positive, and `otherwise` elsewhere."""
    return np.divide(above, below, out=np.full_like(above, otherwise), where=below > 0)


def known_mean(values: Floats) -> Floats:
    """Along the last axis of `values`; zero where nothing is known."""
    return quotient(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1), 0)


def filled(values: Floats, otherwise: Floats | float = 0.0) -> Floats:
    """`values`, with `otherwise` where they are unknown."""
    return np.where(np.isnan(values), otherwise, values)

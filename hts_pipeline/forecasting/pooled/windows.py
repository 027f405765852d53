"""Moving means and shifts along the steps of (series, steps) arrays, in which NaN is unknown."""

import numpy as np

from hts_pipeline.arrays import AnyFloats


def shifted(values: AnyFloats, steps: int) -> AnyFloats:
    """What `values` were so many steps earlier, or later if `steps` is negative."""
    moved, kept = np.full_like(values, np.nan), max(values.shape[1] - abs(steps), 0)
    if kept and steps >= 0:
        moved[:, steps:] = values[:, :kept]
    elif kept:
        moved[:, :kept] = values[:, -steps:]
    return moved


def trailing_mean(values: AnyFloats, length: int, least: int = 1) -> AnyFloats:
    """Of each of `values` and those before it, `length` in all. NaN if under `least` are known."""
    known = np.isfinite(values)
    sums = np.where(known, values, 0).cumsum(axis=1, dtype=np.float64)
    counts = known.cumsum(axis=1, dtype=np.int32)
    for running in (sums, counts):
        running[:, length:] -= running[:, :-length].copy()
    return quotient(sums.astype(values.dtype), np.where(counts < least, 0, counts))


def quotient(above: AnyFloats, below: np.ndarray, otherwise: float = np.nan) -> AnyFloats:
    """`above` over `below` where that is positive, and `otherwise` elsewhere."""
    return np.divide(above, below, out=np.full_like(above, otherwise), where=below > 0)


def known_mean(values: AnyFloats) -> AnyFloats:
    """Along the last axis of `values`; zero where nothing is known."""
    return quotient(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1), 0)


def filled(values: AnyFloats, otherwise: AnyFloats | float = 0.0) -> AnyFloats:
    """`values`, with `otherwise` where they are unknown."""
    return np.where(np.isnan(values), otherwise, values)

"""Error measures. Each reduces the last axis, and skips the NaNs in it."""

from collections.abc import Sequence

import numpy as np

from hts_pipeline.arrays import Floats, Ints


def count(values: Floats) -> Ints:
    return (~np.isnan(values)).sum(axis=-1)


def total(values: Floats) -> Floats:
    # A contiguous copy is always summed in the same order, whatever it was cut from.
    return np.ascontiguousarray(np.where(np.isnan(values), 0.0, values)).sum(axis=-1)


def ratio(numerator: Floats, denominator: Floats | Ints) -> Floats:
    """NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def mean(values: Floats) -> Floats:
    return ratio(total(values), count(values))


def mae(errors: Floats) -> Floats:
    return mean(np.abs(errors))


def rmse(errors: Floats) -> Floats:
    return np.sqrt(mean(np.square(errors)))


def trailing_mean(hourly: Floats, days: int) -> Floats:
    """(series, days) from (series, days, steps): the mean of each day and those before it."""

    def trailing(daily: Floats | Ints) -> Floats:
        padded = np.pad(daily.astype(float), ((0, 0), (days - 1, 0)))
        return np.array(
            [padded[:, day : day + days].sum(axis=1) for day in range(daily.shape[1])]
        ).T

    return ratio(trailing(total(hourly)), trailing(count(hourly)))


def crps(actual: Floats, quantiles: Sequence[Floats], levels: Sequence[float]) -> Floats:
    """The CRPS of each value: twice the pinball loss, integrated over levels by trapezoids.

    The loss is zero at levels 0 and 1, which close the integral.
    """
    grid = np.array([0, *levels, 1])
    losses = (
        (grid[index + 2] - grid[index]) * (level - (actual < quantile)) * (actual - quantile)
        for index, (level, quantile) in enumerate(zip(levels, quantiles, strict=True))
    )
    return sum(losses, np.zeros_like(actual))


def covered(actual: Floats, lower: Floats, upper: Floats) -> Floats:
    """1 inside the interval, 0 outside, NaN where either is unknown."""
    return np.where(np.isnan(actual + lower), np.nan, (lower <= actual) & (actual <= upper))


def winsorised(errors: Floats, factor: float) -> Floats:
    """Each row, limited to `factor` times the size that nine in ten of its values stay within.

    A row that is nearly all zeros is kept whole.
    """
    sizes = np.sort(np.pad(abs(errors), ((0, 0), (0, 1)), constant_values=np.nan))
    high = sizes[np.arange(len(sizes)), (0.9 * count(errors)).astype(int), None]
    limits = np.where(high > 0, factor * high, np.inf)
    return errors.clip(-limits, limits)

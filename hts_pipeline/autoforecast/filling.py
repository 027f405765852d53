"""Complete each series: late starts, gaps and early ends."""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Bools, Floats, Ints

MISSING = ("auto", "zero", "fill")
_SHORTEST_END = 4


@dataclass(frozen=True)
class Filled:
    """Arrays of (series, periods). `values` is NaN only before a series starts."""

    values: Floats
    zeroed: Bools
    estimated: Bools
    ended: Bools
    """(series,): stopped for good, and zero since."""


def fill_history(values: Floats, has_row: Bools, seasons: tuple[int, ...], missing: str) -> Filled:
    """Fill the NaNs of `values` from earlier values only, so that a backtest sees no future.

    A row with an empty value is unknown. A period without a row is zero or unknown, as `missing`
    says; "auto" takes it for zero in a series that comes near zero, if the data never write one.
    """
    known = np.isfinite(values)
    started = np.logical_or.accumulate(known, axis=1)
    stopped = ~np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]
    absent = started & ~has_row
    sparse = np.full(len(values), missing == "zero")
    if missing == "auto" and np.nanmin(values) > 0 and absent.sum() > 0.02 * started.sum():
        sparse = np.nanmin(values, axis=1) <= np.maximum(np.nanmean(values, axis=1) / 3, 1)
    zeroed = absent & sparse[:, None]
    silence = stopped.sum(axis=1)
    longest_wait = max(seasons[0] if seasons else 0, _SHORTEST_END)
    ended = ~sparse & (silence >= longest_wait) & (missing != "fill")
    closed = stopped & ended[:, None]
    estimated = started & ~known & ~zeroed & ~closed
    values = np.where(zeroed | closed, 0.0, values)
    lowest = np.fmin.accumulate(values, axis=1)
    for period in np.flatnonzero(estimated.any(axis=0)):
        rows = np.flatnonzero(estimated[:, period])
        guess = _next_value(values[:, :period], rows, seasons)
        values[rows, period] = np.where(lowest[rows, period] < 0, guess, np.maximum(guess, 0))
    return Filled(values, zeroed, estimated, ended)


def _next_value(past: Floats, rows: Ints, seasons: tuple[int, ...]) -> Floats:
    """The value one cycle earlier, moved by half the change between the last two cycles."""
    guess = past[rows, -1]
    for season in seasons:
        if past.shape[1] >= season:
            last, before = past[rows, -season:], past[rows, -2 * season : -season]
            change = last.mean(axis=1) - before.mean(axis=1) if before.shape == last.shape else 0
            seasonal = last[:, 0] + np.nan_to_num(change) / 2
            guess = np.where(np.isnan(seasonal), guess, seasonal)
    return guess


def carry_forward(values: Floats) -> Floats:
    """Each NaN along the last axis takes the value before it, or the first one if there is none."""
    known = np.isfinite(values)
    first = known.argmax(axis=-1)[..., None]
    latest = np.maximum.accumulate(np.where(known, np.arange(values.shape[-1]), first), axis=-1)
    return np.take_along_axis(values, latest, axis=-1)

"""Whether the data at an origin is too doubtful for its forecast to be final."""

import numpy as np

from hts_pipeline.evaluation import MOST_FILLED, metrics
from hts_pipeline.evaluation.backtest import in_blocks
from hts_pipeline.forecasting.panel import Panel

# Weather and holidays move series together too, but not this many this far out of their range.
_MOVED_SHARE, _MOVED_FACTOR, _LEAST_SERIES = 0.8, 1.25, 3
_RANGE_DAYS, _LEAST_RANGE_PERIODS = 28, 4
# A move stays in doubt for this long, and last year's range reaches this far on either side.
_WEEK, _YEAR = 7, 365


def provisional_reason(recent: Panel) -> str | None:
    """Judges the panel's last period, which for data within a day is its last day."""
    steps, top = recent.frequency.per_day, recent.hierarchy.n_uppers
    values, trust = abs(recent.values[top:, -steps:]), recent.trust[top:, -steps:]
    filled, whole = np.nansum(values * (1 - trust)), np.nansum(values)
    if filled > MOST_FILLED * whole or not trust[np.isfinite(values)].any():
        return f"{filled / whole if whole else 1:.0%} of the newest data was filled in"

    means = metrics.mean(in_blocks(recent.observed[top:, recent.values.shape[1] % steps :], steps))
    days = recent.frequency.days * steps
    age = np.arange(means.shape[1])[::-1] * days
    span = max(_RANGE_DAYS, 2 * recent.frequency.season * recent.frequency.days, 12 * days)
    is_usual = ((age >= _WEEK) & (age < _WEEK + span)) | (abs(age - _YEAR) <= _WEEK)
    usual, newest = means[:, is_usual], means[:, -1]
    if usual.shape[1] < _LEAST_RANGE_PERIODS:
        return None
    lowest, highest = np.fmin.reduce(usual, axis=1), np.fmax.reduce(usual, axis=1)
    judged = np.isfinite(newest) & (highest > 0)
    for verb, moved in (
        ("rose above", newest > highest * _MOVED_FACTOR),
        ("fell below", (newest < lowest / _MOVED_FACTOR) & (lowest > 0)),
    ):
        if (count := (moved & judged).sum()) >= max(_MOVED_SHARE * judged.sum(), _LEAST_SERIES):
            return f"{count:,} of {judged.sum():,} series {verb} their usual range at once"
    return None

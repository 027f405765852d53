"""Replaces a failed, non-finite or absurd forecast with the naive one."""

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.panel import Panel

REASONS = (None, "failed", "non_finite", "absurd")
_FAILED, _NON_FINITE, _ABSURD = 1, 2, 3
_RECENT_DAYS = 14
# Demand stays within this factor of its recent range. Other data is only kept from running away.
_ABSURD_FACTOR, _RUNAWAY_FACTOR = 3.0, 100
# Far enough to dominate any score, and near enough that covariances can still be solved.
_MOST_SHOWN_FACTOR = 1000.0


def guarded(
    forecast: Floats | None, recent: Panel, horizon: int, is_demand: bool, keep_absurd: bool
) -> tuple[Floats, Ints]:
    """The (series, horizon) forecast to use, and each series' place in `REASONS`.

    `recent` ends at the forecast's origin. A forecast of None is one that failed.
    """
    if forecast is None:
        return _naive(recent, horizon), np.full(len(recent.values), _FAILED)
    lately = recent.values[:, -_RECENT_DAYS * recent.frequency.per_day if is_demand else 0 :]
    lowest, highest = np.fmin.reduce(lately, axis=1), np.fmax.reduce(lately, axis=1)
    largest = np.maximum(-lowest, highest)
    if is_demand:
        lowest, highest = lowest / _ABSURD_FACTOR, highest * _ABSURD_FACTOR
    else:
        highest = largest * (_RUNAWAY_FACTOR + horizon)
        lowest = -highest
    finite = np.isfinite(forecast).all(axis=1)
    plausible = (forecast.max(axis=1) <= highest) & (forecast.min(axis=1) >= lowest)
    if keep_absurd:
        limit = largest[:, None] * _MOST_SHOWN_FACTOR
        forecast, plausible = forecast.clip(-limit, limit), finite & np.isfinite(largest)
    if not plausible.all():
        forecast = np.where(plausible[:, None], forecast, _naive(recent, horizon))
    return forecast, np.where(plausible, 0, np.where(finite, _ABSURD, _NON_FINITE))


def _naive(recent: Panel, horizon: int) -> Floats:
    """The last day again, or else the last value. Zero for a series that has not begun."""
    repeated = recent.naive(np.array([recent.stop]), horizon, recent.frequency.per_day)[:, 0]
    return np.nan_to_num(np.where(np.isnan(repeated), recent.values[:, -1:], repeated))

"""Lines up hourly values with the forecasts that aimed at them."""

from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.arrays import Floats


def by_origin(hourly: Floats, horizon: int) -> Floats:
    """(series, origins, horizon) from (series, days, 24): what followed the end of each day."""
    flat = hourly.reshape(len(hourly), -1)[:, 24:]
    padded = np.pad(flat, ((0, 0), (0, horizon)), constant_values=np.nan)
    return sliding_window_view(padded, horizon, axis=1)[:, ::24]


def naive_by_origin(hourly: Floats, horizon: int) -> Floats:
    """The seasonal naive forecast from the end of each day."""
    return hourly[..., np.arange(horizon) % 24]


def by_lead_day(values: Floats) -> Floats:
    """(..., lead days, 24) from (..., horizon), with NaN beyond the horizon."""
    horizon = values.shape[-1]
    padding = [(0, 0)] * (values.ndim - 1) + [(0, ceil(horizon / 24) * 24 - horizon)]
    return np.pad(values, padding, constant_values=np.nan).reshape(*values.shape[:-1], -1, 24)


def by_target_day(scores: Floats) -> Floats:
    """(series, origins, lead days) moved to the day aimed at, on the same axis of days."""
    moved = np.full(scores.shape, np.nan)
    for lead_day in range(1, scores.shape[2] + 1):
        moved[:, lead_day:, lead_day - 1] = scores[:, :-lead_day, lead_day - 1]
    return moved

"""Simulated panels for the ensemble's tests, and errors on them."""

from datetime import date

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from hts_pipeline.days import DAY
from hts_pipeline.forecasting.hourly import Days, Series

FIRST = date(2019, 1, 1)
ZONE = "America/Chicago"
SERIES = (Series("all", None, ZONE), Series("a", "all", ZONE), Series("b", "all", ZONE))


def local_hours(days):
    return pd.date_range(FIRST, periods=days * 24, freq="h", tz="UTC").tz_convert(ZONE)


def simulate(days, log_effect=0.0, seed=0):
    """Two towns and their total: a working day on the local clock, weekends and 0.5% of noise."""
    local = local_hours(days)
    shape = 0.2 * np.isin(local.hour, range(8, 18)) - 0.1 * (local.weekday >= 5)
    noise = np.random.default_rng(seed).normal(0, 0.005, (2, days * 24))
    towns = np.array([[100.0], [300.0]]) * np.exp(shape + noise + log_effect)
    values = np.vstack([towns.sum(axis=0), towns]).reshape(3, days, 24)
    return Days(SERIES, FIRST, values, np.ones_like(values))


def wander(days, seed):
    """An hourly signal of unit variance that lasts a day or two, as weather does."""
    return lfilter([0.243], [1, -0.97], np.random.default_rng(seed).normal(size=days * 24))


def foreseen(hourly, horizon=24):
    padded = np.pad(hourly, (0, horizon), constant_values=np.nan)
    return np.tile(sliding_window_view(padded, 24 + horizon)[::24], (3, 1, 1))


def up_to(panel, day):
    """The panel up to a date, or its first so many days."""
    return panel.window(day if isinstance(day, date) else FIRST + (day - 1) * DAY, 10_000)


def log_errors(forecaster, panel, last_days, horizon=24):
    """(series, origins, leads), from the panel cut after each of these numbers of days."""
    actual = panel.values.reshape(len(panel.series), -1)
    return np.stack(
        [
            np.log(forecaster.forecast(up_to(panel, n), horizon) / actual[:, n * 24 :][:, :horizon])
            for n in last_days
        ],
        axis=1,
    )


def error(*args, **kwargs):
    return np.abs(log_errors(*args, **kwargs)).mean()

"""Forecasts from past origins beside what followed: what selection, intervals and scores read."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.panel import Frequency, Panel

UNRECONCILED = "base"
_MOST_ORIGINS, _FEWEST_ORIGINS = 60, 8
# Large hierarchies get fewer origins, so that each model keeps about this many forecasts.
_FORECAST_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Backtest:
    """Arrays are (series, origins, leads). NaN marks what was not forecast, or is not scored."""

    panel: Panel
    origins: Ints
    forecasts: Floats
    actuals: Floats

    @classmethod
    def of(cls, panel: Panel, origins: Ints, forecasts: Floats) -> "Backtest":
        """Nothing after the panel's end is known, and no series is scored before it has begun."""
        actuals = panel.following(panel.observed, origins, forecasts.shape[2])
        actuals[np.isnan(panel.following(panel.values, origins - 1, 1))[..., 0]] = np.nan
        return cls(panel, origins, forecasts, actuals)

    @property
    def horizon(self) -> int:
        return self.forecasts.shape[2]

    @cached_property
    def errors(self) -> Floats:
        return self.actuals - self.forecasts

    def using(self, forecasts: Floats) -> "Backtest":
        """Another candidate's forecasts from the same origins."""
        return replace(self, forecasts=forecasts)


def cycles_seen(frequency: Frequency, origins: Ints | int) -> Ints:
    """0, 1 or 2 for each of `origins`: the whole cycles before it, as far as models differ by them.

    The pooled model has a season after one cycle, and the models of one series after two.
    """
    return np.minimum(origins // frequency.season, 2)


def judged_span(frequency: Frequency, steps: int, horizon: int) -> int:
    """The last steps of a history on which forecasts are judged: half of it at most.

    Where there is room, two seasons come before them, so that the first fit can see the season.
    """
    span = min(steps // 2, frequency.backtest_span(horizon))
    seasoned = steps - 2 * frequency.season
    return min(span, seasoned) if seasoned >= max(span // 2, 4) else span


def backtest_origins(
    frequency: Frequency, steps: int, horizon: int, series: int, whole_days: bool = False
) -> tuple[Ints, int]:
    """Origins spread over the end of a history of so many steps, and how far each can be tested.

    With `whole_days`, or where there is room, all have the time of day of the history's end, so
    that each lead has the errors of its own hour.
    """
    span, per_day = judged_span(frequency, steps, horizon), frequency.per_day
    reach = min(horizon, max(2 * span // 3, 1))
    every = per_day if whole_days or span - reach >= 2 * _FEWEST_ORIGINS * per_day else 1
    nearest = ceil(reach / every) * every
    origins = steps - np.arange(nearest, max(span, nearest) + 1, every)
    most = np.clip(_FORECAST_CELLS // (series * reach), _FEWEST_ORIGINS, _MOST_ORIGINS)
    return np.unique(origins[np.linspace(0, len(origins) - 1, most).round().astype(int)]), reach


def in_blocks(values: Floats, steps: int) -> Floats:
    """(..., blocks, steps) from (..., leads), such as lead days from hours. NaN fills the last."""
    if short := -values.shape[-1] % steps:
        padding = [(0, 0)] * (values.ndim - 1) + [(0, short)]
        values = np.pad(values, padding, constant_values=np.nan)
    return values.reshape(*values.shape[:-1], -1, steps)

"""Lets a model that counts steps follow the wall clock, which gains and loses an hour.

The model sees the series on a grid without clock changes. There the hour that is skipped has the
next value, and the hour that is repeated has its first.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.forecasting.model import Forecaster, Forecasts
from hts_pipeline.forecasting.panel import Frequency, Panel

# Models share their work on a history only if it is the very same panel.
_on_wall_grid: WeakKeyDictionary[Panel, Panel] = WeakKeyDictionary()


def has_clock_changes(frequency: Frequency) -> bool:
    """Whether a cycle of whole days may come to begin at another step."""
    return (
        frequency.time_zone not in (None, "UTC")
        and not frequency.open_slots
        and frequency.per_day > 1
        and frequency.season % frequency.per_day == 0
    )


@dataclass(frozen=True)
class OnLocalClock(Forecaster):
    stop: int
    fitted: Forecaster

    @classmethod
    def fit(cls, fit: Callable[[Panel], Forecaster], history: Panel) -> "OnLocalClock":
        if history not in _on_wall_grid:
            _on_wall_grid[history] = _regridded(history, history.stop)
        return cls(history.stop, fit(_on_wall_grid[history]))

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        end = int(origins[-1]) + horizon
        walls, unseen = _wall_steps(panel.frequency, panel.start, end)
        places = origins - panel.start
        leads = (walls[places[:, None] + np.arange(horizon)] - unseen[places, None]).clip(min=0)
        made = self.fitted.backtest(_regridded(panel, end), unseen[places], int(leads.max()) + 1)
        assert made.residuals is not None
        fitted = self.stop - panel.start
        ages = unseen[fitted] - walls[:fitted]
        return Forecasts(
            np.take_along_axis(made.values, leads[None], axis=2),
            made.residuals[:, -ages[ages <= made.residuals.shape[1]]],
            None if made.spread is None else made.spread[:, leads[-1]],
        )


@lru_cache(maxsize=16)
def _wall_steps(frequency: Frequency, start: int, stop: int) -> tuple[Ints, Ints]:
    """Each step's number on the wall clock, and for each origin the first not yet reached."""
    # A day earlier, in case `start` lies in a repeated hour.
    steps = np.arange(start - frequency.per_day, stop)
    local = frequency.stamps(np.append(0, steps)).dt.replace_time_zone(None).dt.epoch("us")
    walls = (local[1:] - local[0]).to_numpy() / frequency.step
    walls = steps + np.trunc(walls - steps).astype(np.int64)
    return walls[frequency.per_day :], np.maximum.accumulate(walls)[frequency.per_day - 1 :] + 1


def _regridded(panel: Panel, end: int) -> Panel:
    """With covariates up to the step `end`."""
    frequency, unseen = panel.frequency, _wall_steps(panel.frequency, panel.start, end)[1]
    sources = np.repeat(np.arange(end - panel.start), np.diff(unseen))
    past = sources[sources < panel.values.shape[1]]
    return replace(
        panel,
        frequency=replace(
            frequency, first=frequency.first.replace(tzinfo=None), dtype=pl.Datetime("us")
        ),
        values=panel.values.take(past, axis=1),
        trust=panel.trust.take(past, axis=1),
        covariates={
            name: x.take(sources[sources < x.shape[1]], axis=1)
            for name, x in panel.covariates.items()
        },
        start=int(unseen[0]),
    )

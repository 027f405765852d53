"""Lets a model forecast the rate per day, where a calendar's periods are of unequal length."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.model import Forecaster, Forecasts
from hts_pipeline.forecasting.panel import Panel


@dataclass(frozen=True)
class PerDay(Forecaster):
    """`measures` has each series' row of `_lengths`."""

    stop: int
    measures: Ints
    fitted: Forecaster

    @classmethod
    def fit(cls, fit: Callable[[Panel], Forecaster], history: Panel) -> "PerDay":
        """Each series takes the measure that leaves it smoothest. A stock or a price takes none."""
        lengths = _lengths(history, history.stop)
        roughness = [
            np.nansum(abs(np.diff(history.values * (length.mean() / length), 2)), axis=1)
            for length in lengths
        ]
        measures = np.argmin(roughness, axis=0)
        rates = replace(history, values=history.values / lengths[measures])
        return cls(history.stop, measures, fit(rates))

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        lengths = _lengths(panel, max(int(origins[-1]) + horizon, panel.stop))[self.measures]
        rates = replace(panel, values=panel.values / lengths[:, : panel.values.shape[1]])
        made = self.fitted.backtest(rates, origins, horizon)
        ahead = panel.following(lengths, origins, horizon)
        assert made.residuals is not None
        behind = lengths[:, : self.stop - panel.start][:, -made.residuals.shape[1] :]
        spread = None if made.spread is None else made.spread * ahead[:, -1, :, None]
        return Forecasts(made.values * ahead, made.residuals * behind, spread)


def _lengths(panel: Panel, stop: int) -> Floats:
    """(measures, steps) from the panel's start. By the first measure, all periods are alike."""
    assert panel.frequency.calendar
    steps = np.arange(panel.start, stop)
    return np.vstack([np.ones(len(steps)), panel.frequency.calendar.lengths(steps)])

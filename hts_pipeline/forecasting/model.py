"""The one protocol that every forecast model follows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.panel import Frequency, Panel

SPREAD_SCORES = np.linspace(-3, 3, 17)


class Windows(NamedTuple):
    """The most steps of history that a fit is given, and that a forecast is given."""

    training: int
    context: int


class Refit(NamedTuple):
    """An origin to fit at, provided that so many steps of history lie before it."""

    origin: int
    least_steps: int


@dataclass(frozen=True)
class Forecasts:
    """One fit's forecasts from several origins.

    Attributes:
        values: (series, origins, horizon). NaN where the model has none.
        residuals: (series, steps): its one-step errors on the last steps that it was fitted to.
        spread: (series, horizon, `SPREAD_SCORES`): the last forecast's own quantiles at these
            normal scores. NaN for a series that has none.
    """

    values: Floats
    residuals: Floats | None = None
    spread: Floats | None = None


class OwnSpread(NamedTuple):
    """Models' `Forecasts.spread` about a base `forecast`, and how much it counts in each series."""

    quantiles: Floats
    forecast: Floats
    shares: Floats


class Forecaster(Protocol):
    """A fitted model. It can be pickled, and forecasting does not change it."""

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        """Each origin's forecast, to the last bit a function of the values before it.

        The panel has the series that were fitted. The origins rise, from the fit's own.
        """
        ...

    def forecast(self, recent: Panel, horizon: int) -> Floats:
        """(series, horizon) values for the steps after the panel's last."""
        return self.backtest(recent, np.array([recent.stop]), horizon).values[:, 0]


class Model(Protocol):
    """A model's settings, as a frozen dataclass. Learned state lives in its `Forecaster`."""

    def windows(self, frequency: Frequency) -> Windows: ...

    def refits(self, frequency: Frequency, origin: int) -> Iterable[Refit]:
        """The fits that may serve an origin, oldest first. The calendar fixes them."""
        ...

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        """Learn from history. Any randomness is seeded by the panel."""
        ...


def first_step_read(model: Model, frequency: Frequency, origin: int) -> int:
    """The oldest step on which the forecast from an origin can depend."""
    training, context = model.windows(frequency)
    fitted_at = min((refit.origin for refit in model.refits(frequency, origin)), default=origin)
    return max(min(fitted_at - training, origin - context), 0)

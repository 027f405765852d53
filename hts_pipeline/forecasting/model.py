"""The one protocol that every forecast model follows."""

from datetime import date
from typing import Protocol

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.panel import Panel

MIN_HISTORY_DAYS = 14
MAX_LEAD_DAYS = 7
MAX_HORIZON = 24 * MAX_LEAD_DAYS


class Forecaster(Protocol):
    """A fitted model. It can be pickled, and forecasting does not change it."""

    def forecast(self, recent: Panel, horizon: int) -> Floats:
        """(series, horizon) values for the hours after the panel's last.

        The panel has the series that were fitted, in the same order.
        """
        ...


class Model(Protocol):
    """A model's settings, as a frozen dataclass. Learned state lives in its `Forecaster`.

    Both panels hold at least `MIN_HISTORY_DAYS` days, and may be shorter than asked for.
    """

    @property
    def training_days(self) -> int:
        """The most days of history that `fit` is given."""
        ...

    @property
    def context_days(self) -> int:
        """The most days of history that `forecast` is given."""
        ...

    def refit_day(self, day: date) -> date:
        """The last training day of the fit that serves `day`: set by the calendar, not later."""
        ...

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        """Learn from history. Any randomness is seeded by the panel's last day."""
        ...

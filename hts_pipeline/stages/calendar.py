"""Which days can be forecast, and how long ranges are cut up."""

from collections.abc import Collection, Iterable
from datetime import date
from itertools import groupby

from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.model import MIN_HISTORY_DAYS

RECENT_DAYS = 28


def forecastable(days: Iterable[date], held: Collection[date]) -> list[date]:
    """The held days with enough history: `MIN_HISTORY_DAYS` of the last `RECENT_DAYS`."""
    return [
        day
        for day in days
        if day in held
        and sum(earlier in held for earlier in DayRange(day, day).with_lookback(RECENT_DAYS - 1))
        >= MIN_HISTORY_DAYS
    ]


def in_batches(days: Iterable[date], months: int) -> list[list[date]]:
    """Days in order, grouped by calendar periods, so that memory does not grow with the range."""
    periods = groupby(sorted(days), lambda day: (day.year * 12 + day.month - 1) // months)
    return [list(batch) for _, batch in periods]

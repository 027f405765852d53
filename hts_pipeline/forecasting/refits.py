"""When models are refitted. The dates come from the calendar, never from the start of a run."""

from collections.abc import Callable
from datetime import date

from hts_pipeline.days import DAY
from hts_pipeline.forecasting.model import MIN_HISTORY_DAYS, Model


def last_month_end(day: date) -> date:
    """The newest month's end on or before a day."""
    return (day + DAY).replace(day=1) - DAY


def last_sunday(day: date) -> date:
    """The newest Sunday on or before a day."""
    return day - (day.isoweekday() % 7) * DAY


def refit_day(model: Model, day: date, days_held: Callable[[date], int]) -> date:
    """The model's own date, or a fresher one while history is short and each week adds much.

    `days_held` counts the days of history in the training window that ends on a date.
    """
    usual = model.refit_day(day)
    for candidate, enough in (
        (usual, 365),
        (last_month_end(day), 28),
        (last_sunday(day), MIN_HISTORY_DAYS),
    ):
        if candidate >= usual and days_held(candidate) >= min(enough, model.training_days):
            return candidate
    return day


def first_day_read(model: Model, day: date) -> date:
    """The oldest day on which the forecast issued at the end of `day` can depend."""
    return min(
        model.refit_day(day) - (model.training_days - 1) * DAY, day - (model.context_days - 1) * DAY
    )

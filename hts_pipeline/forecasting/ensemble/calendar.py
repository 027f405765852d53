"""What the calendar and the local clock say about each day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from zoneinfo import ZoneInfo

import holidays
import numpy as np
from dateutil.easter import easter

from hts_pipeline.arrays import Singles
from hts_pipeline.days import DAY, HOUR, DayRange, end_of

# Public holidays on which most businesses stay open.
_MINOR = dict.fromkeys(
    ("US", "USA"), ("Martin Luther King", "Washington", "Juneteenth", "Columbus", "Veterans")
)
_HARMONICS = 3
_MONDAY, _THURSDAY, _FRIDAY = 0, 3, 4

# The first columns of `Calendar.occasions`: those frequent enough to learn from one series.
COMMON_OCCASIONS = 3


@dataclass(frozen=True)
class Calendar:
    """Features by day.

    Attributes:
        weekday: (days, 7), one-hot.
        season: (days, 6). Sine and cosine of one, two and three cycles a year.
        occasions: (days, kinds). Flags for holidays and the days around them.
        utc_offset: (series, days, 1). Hours ahead of UTC at the day's end.
    """

    weekday: Singles
    season: Singles
    occasions: Singles
    utc_offset: Singles


def calendar(days: DayRange, time_zones: Sequence[str], country: str) -> Calendar:
    ordinals = np.arange(days.first.toordinal(), days.last.toordinal() + 1)
    angles = np.outer(ordinals * 2 * np.pi / 365.2425, np.arange(1, _HARMONICS + 1))
    offsets = {zone: [_utc_offset(day, zone) for day in days] for zone in set(time_zones)}
    return Calendar(
        weekday=np.eye(7, dtype=np.float32)[ordinals % 7],
        season=np.dstack([np.sin(angles), np.cos(angles)]).reshape(len(days), -1).astype("f4"),
        occasions=np.array([_occasions(day, country) for day in days], np.float32),
        utc_offset=np.array([offsets[zone] for zone in time_zones], np.float32)[..., None],
    )


def _utc_offset(day: date, time_zone: str) -> float:
    end = end_of(day)
    return (end.astimezone(ZoneInfo(time_zone)).replace(tzinfo=end.tzinfo) - end) / HOUR


def _occasions(day: date, country: str) -> list[bool]:
    major, minor = _holidays(country, day.year)
    weekday, month_day = day.weekday(), (day.month, day.day)
    on_workday = weekday <= _FRIDAY
    bridge = (weekday == _FRIDAY and day - DAY in major) or (
        weekday == _MONDAY and day + DAY in major
    )
    return [
        on_workday and day in major,
        on_workday and day in minor,
        on_workday and day not in major and (bridge or not (1, 2) < month_day < (12, 23)),
        not on_workday and day in major,
        bridge,
        # Thanksgiving and Black Friday, unlike other holidays and bridges, come every year.
        weekday == _THURSDAY and day in major,
        weekday == _FRIDAY and bridge,
        month_day == (12, 25),
        month_day in ((12, 24), (12, 31)),
        day == easter(day.year),
        day == easter(day.year) - 2 * DAY,
    ]


@cache
def _holidays(country: str, year: int) -> tuple[frozenset[date], frozenset[date]]:
    """The major and the minor holidays in and around a year, observed days included."""
    named = holidays.country_holidays(country, years=range(year - 1, year + 2), language="en_US")
    minor = {day for name in _MINOR.get(country, ()) for day in named.get_named(name)}
    return frozenset(named.keys() - minor), frozenset(minor)

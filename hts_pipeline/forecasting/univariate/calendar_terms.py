"""Regressors that come from the calendar: holidays and the time of year."""

from collections import defaultdict
from datetime import date
from functools import lru_cache

import holidays
import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.frequency import Frequency

_ANNUAL_HARMONICS = 6

Terms = dict[str, Floats]


@lru_cache(maxsize=16)
def calendar_terms(
    place: str | None, frequency: Frequency, start: int, stop: int
) -> tuple[Terms, Terms]:
    """A place's holidays and the yearly cycle, by name, over the steps from `start` to `stop`."""
    steps = np.arange(start, stop)
    return (
        _holiday_counts(place, frequency, steps) if place else {},
        _annual_waves(frequency, steps) if frequency.days == 1 else {},
    )


def days_off(place: str, frequency: Frequency, steps: Ints) -> Floats:
    """The holidays in each of these periods."""
    first = int(steps.min())
    holidays, _ = calendar_terms(place, frequency, first, int(steps.max()) + 1)
    return holidays["on any holiday"][steps - first]


def _holiday_counts(place: str, frequency: Frequency, steps: Ints) -> Terms:
    """The days of each holiday in each period, and the days around it. All holidays come first.

    `place` is a country's code, with or without a subdivision: "CN", "AU-VIC". The run-up and the
    aftermath are terms of their own, since trade often rises before a holiday and falls after it.
    """
    if frequency.unit == "number":
        raise InputError("Holidays need dates, and the time column holds plain numbers.")
    starts, ends = (days.to_physical().to_numpy() for days in frequency.spans(steps))
    first, last = np.array([starts[0] - 31, ends[-1] + 31], "datetime64[D]").tolist()
    country, _, subdivision = place.strip().upper().partition("-")
    try:
        calendar = holidays.country_holidays(
            country,
            subdiv=subdivision or None,
            years=range(first.year, last.year + 2),
            observed=frequency.days <= 1,
            language="en_US",  # Names group the days, and would otherwise follow the host's locale.
        )
    except NotImplementedError:
        raise InputError(
            f"No holidays are known for {place!r}. Give a country's code, such as US, CN or AU-VIC."
        ) from None
    by_name: dict[str, set[date]] = defaultdict(set)
    for day in calendar:
        for name in calendar.get_list(day):
            by_name[name.partition(" (")[0]].add(day)  # "Christmas Day (observed)"
    recurring = {name: days for name, days in by_name.items() if len({d.year for d in days}) > 1}
    around = np.arange(1, (1 if frequency.days <= 1 else 7 if frequency.days < 28 else 14) + 1)
    terms = {}
    for name, group in ({"any holiday": set(calendar)} | recurring).items():
        days = np.array(sorted(group), "datetime64[D]").astype(np.int64)
        before, after = (np.setdiff1d(days[:, None] + side * around, days) for side in (-1, 1))
        for when, marked in (("on", days), ("before", before), ("after", after)):
            counts = np.searchsorted(marked, ends, "right") - np.searchsorted(marked, starts)
            terms[f"{when} {name}"] = counts.astype(np.float64)
    return terms


def _annual_waves(frequency: Frequency, steps: Ints) -> Terms:
    """The yearly cycle of daily data, whose models only know the weekly one."""
    angles = 2 * np.pi * frequency.spans(steps)[0].to_physical().to_numpy() / 365.25
    return {
        f"{wave.__name__} {harmonic}": wave(harmonic * angles)
        for wave in (np.cos, np.sin)
        for harmonic in range(1, _ANNUAL_HARMONICS + 1)
    }

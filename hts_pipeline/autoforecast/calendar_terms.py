"""Regressors that come from the calendar: holidays and the time of year."""

from collections import defaultdict
from datetime import date

import holidays
import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.frequency import Frequency
from hts_pipeline.errors import InputError

_ANNUAL_HARMONICS = 6


def holiday_counts(place: str, frequency: Frequency, count: int) -> Floats:
    """(terms, periods): the days of each holiday in each period, and the days around it.

    `place` is a country's code, with or without a subdivision: "CN", "AU-VIC". The run-up and the
    aftermath are terms of their own, since trade often rises before a holiday and falls after it.
    """
    if frequency.unit == "number":
        raise InputError("Holidays need dates, and the time column holds plain numbers.")
    starts, ends = (days.to_physical().to_numpy() for days in frequency.spans(count))
    first, last = np.array([starts[0] - 31, ends[-1] + 31], "datetime64[D]").tolist()
    country, _, subdivision = place.strip().upper().partition("-")
    try:
        calendar = holidays.country_holidays(
            country,
            subdiv=subdivision or None,
            years=range(first.year, last.year + 1),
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
    recurring = [days for days in by_name.values() if len({day.year for day in days}) > 1]
    around = np.arange(1, (1 if frequency.days <= 1 else 7 if frequency.days < 28 else 14) + 1)
    terms = []
    for group in [set(calendar), *recurring]:
        days = np.array(sorted(group), "datetime64[D]").astype(np.int64)
        before, after = (np.setdiff1d(days[:, None] + side * around, days) for side in (-1, 1))
        for marked in (days, before, after):
            terms.append(np.searchsorted(marked, ends, "right") - np.searchsorted(marked, starts))
    return np.array(terms, dtype=np.float64)


def annual_waves(frequency: Frequency, count: int) -> Floats:
    """(terms, periods): the yearly cycle of daily data, whose models only know the weekly one."""
    days = frequency.spans(count)[0].to_physical().to_numpy()
    angles = 2 * np.pi * np.arange(1, _ANNUAL_HARMONICS + 1)[:, None] * days / 365.25
    return np.vstack([np.cos(angles), np.sin(angles)])

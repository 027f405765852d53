"""From sample paths, the chance that a day's peak passes a level or ranks among the highest."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from math import isfinite
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError

MONTH = "month"
_DAY_OF_YEAR = re.compile(r"\d\d-\d\d")


@dataclass(frozen=True)
class Event:
    """A day's peak is `above` a level, or among the `top` daily peaks `since` a day.

    `since` is a date, a day of each year such as "06-01", or "month" for each month's first day.
    """

    above: float | None = None
    top: int | None = None
    since: date | str | None = None

    def __post_init__(self) -> None:
        if (self.above is None) == (self.top is None) or (self.top is None) != (self.since is None):
            raise InputError("Give either `above`, or both `top` and `since`.")
        if self.above is not None and not isfinite(self.above):
            raise InputError(f"`above` must be a finite number, not {self.above}.")
        if self.top is not None and (self.top < 1 or self.top % 1):
            raise InputError(f"`top` must be a whole number from 1 up, not {self.top}.")
        try:
            self.start(date.max)
        except (TypeError, ValueError):
            raise InputError(
                "`since` must be a day like 2023-06-01, a day of each year like 06-01, or month, "
                f"not {self.since!r}."
            ) from None

    def start(self, day: date) -> date:
        """The first of the days among which `day` is ranked."""
        if self.since is None or isinstance(self.since, date):
            return self.since.date() if isinstance(self.since, datetime) else self.since or day
        if self.since == MONTH:
            return day.replace(day=1)
        if not _DAY_OF_YEAR.fullmatch(self.since):
            return date.fromisoformat(self.since)
        start = date.fromisoformat(f"{day.year:04}-{self.since}")
        return start if start <= day else start.replace(year=day.year - 1)

    def __str__(self) -> str:
        if self.top is None:
            return f"above {self.above:,.12g}"
        period = "of the month so far" if self.since == MONTH else f"since {self.since}"
        rank = "the highest" if self.top == 1 else f"among the {self.top} highest"
        return f"{rank} {period}"


class DayChance(NamedTuple):
    """`level` is the one to pass, as far as it is known. `step` is likeliest to hold the peak."""

    day: date
    chance: float
    level: float | None
    peak: float
    step: int
    step_chance: float


def day_chances(
    event: Event, known: Floats, paths: Floats, days: NDArray[np.datetime64]
) -> list[DayChance]:
    """The chance of the event on each day that the paths reach, from its period's start on.

    Within a path, a day is ranked against the known days and that path's earlier ones, and a tie
    goes to the earlier. Only known values can make a chance 1. Where all paths agree it stays half
    a path short of 0 or 1.

    Args:
        event: What is asked.
        known: (steps,) up to the origin. NaN for values that do not count.
        paths: (horizon, paths) from the origin on.
        days: (steps + horizon,) the day of each, in order.
    """
    count, origin = paths.shape[1], len(known)
    dates, starts = np.unique(days, return_index=True)
    known = np.pad(np.fmax(known, -np.inf), (0, len(paths)), constant_values=-np.inf)
    reached = np.maximum.reduceat(known, starts)
    peaks, stops = np.repeat(reached[:, None], count, axis=1), [*starts[1:], len(days)]
    first, found = int(dates.searchsorted(days[origin])), []
    for at in range(first, len(dates)):
        day, start, stop = dates[at].item(), starts[at], stops[at]
        ahead = paths[max(start - origin, 0) : stop - origin]
        values = np.vstack([np.repeat(known[start:origin, None], count, axis=1), ahead])
        peaks[at] = values.max(axis=0)
        if day < event.start(day):
            continue
        if event.top is None:
            level = event.above
            happens, is_certain = peaks[at] > level, reached[at] > level
        else:
            rivals = slice(int(dates.searchsorted(np.datetime64(event.start(day)))), at)
            happens = (peaks[rivals] >= peaks[at]).sum(axis=0) < event.top
            # A rival that is still to come may turn out to be of any height.
            is_open = np.arange(len(dates))[rivals] >= first
            has_peak = np.isfinite(reached[rivals])
            could_lead = is_open | (has_peak & (reached[rivals] >= reached[at]))
            is_certain = could_lead.sum() < event.top
            highest = np.sort(reached[rivals][has_peak])
            level = highest[-int(event.top)] if len(highest) >= event.top else None
        chance = 1.0 if is_certain else np.clip(happens.mean(), 0.5 / count, 1 - 0.5 / count)
        holds_peak = (values == peaks[at]).mean(axis=1)
        step = int(start + holds_peak.argmax())
        found.append(DayChance(day, chance, level, np.median(peaks[at]), step, holds_peak.max()))
    return found

"""Partition days. By default, day D holds the UTC hours ending D 01:00 to D+1 00:00."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from hts_pipeline.errors import InputError

DAY = timedelta(days=1)
HOUR = timedelta(hours=1)


def start_of(day: date) -> datetime:
    """The instant at which a day begins; its first hour ends an hour later."""
    return datetime.combine(day, time(), UTC)


def end_of(day: date) -> datetime:
    """The stamp of a day's last hour, which is also the origin of its forecast."""
    return start_of(day + DAY)


@dataclass(frozen=True)
class DayRange:
    """Consecutive days, both ends included."""

    first: date
    last: date

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise InputError(f"The range is reversed: {self.first} is after {self.last}.")

    @classmethod
    def spanning(cls, days: Iterable[date]) -> "DayRange":
        """The shortest range that holds all of these days."""
        ordered = sorted(days)
        return cls(ordered[0], ordered[-1])

    def with_lookback(self, days: int) -> "DayRange":
        """The same range, starting that many days earlier."""
        return DayRange(self.first - days * DAY, self.last)

    def __iter__(self) -> Iterator[date]:
        return (self.first + offset * DAY for offset in range(len(self)))

    def __len__(self) -> int:
        return (self.last - self.first).days + 1

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def __str__(self) -> str:
        return str(self.first) if len(self) == 1 else f"{self.first} to {self.last}"


def _next_day(day: date) -> date:
    return day + DAY


def ranges_of(days: Iterable[date], after: Callable[[date], date] = _next_day) -> list[DayRange]:
    """Days grouped into runs in which each comes `after` the one before, oldest first."""
    runs: list[DayRange] = []
    for day in sorted(set(days)):
        if runs and after(runs[-1].last) == day:
            runs[-1] = DayRange(runs[-1].first, day)
        else:
            runs.append(DayRange(day, day))
    return runs


def describe(days: Iterable[date], most: int = 5, after: Callable[[date], date] = _next_day) -> str:
    """Days as a short phrase for a message: `2023-01-01 to 2023-01-05, 2023-02-01`."""
    runs = ranges_of(days, after)
    rest = f" and {len(runs) - most} more ranges" if len(runs) > most else ""
    return ", ".join(map(str, runs[:most])) + rest

"""When a day is due, and when its absence makes a table stale."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from hts_pipeline.days import DAY, HOUR, DayRange, end_of

# EIA's files have been seen to change between 14:39 and 15:42 UTC.
DUE_AT = time(16, 15)
# The next day is due 40 hours after an origin. The other 8 are for EIA to be late in.
STALE_HOURS = 48


def last_due_time() -> datetime:
    """The latest moment at which a new day fell due."""
    now = datetime.now(UTC)
    todays = datetime.combine(now.date(), DUE_AT, UTC)
    return todays if todays <= now else todays - DAY


def day_due() -> date:
    """The newest day that EIA should have published by now."""
    return last_due_time().date() - DAY


@dataclass(frozen=True)
class Freshness:
    """The age of a table's newest day, counted from that day's end."""

    newest: date

    @property
    def hours(self) -> int:
        return (datetime.now(UTC) - end_of(self.newest)) // HOUR

    @property
    def is_stale(self) -> bool:
        return self.hours >= STALE_HOURS

    @property
    def overdue(self) -> list[date]:
        return list(DayRange(self.newest + DAY, day_due())) if self.is_stale else []

    def __str__(self) -> str:
        return (
            f"{'stale' if self.is_stale else 'fresh'}: the newest day, {self.newest}, "
            f"ended {self.hours:,} h ago"
        )

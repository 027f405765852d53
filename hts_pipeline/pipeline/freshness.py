"""When a partition is due, and when its absence makes a table stale."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from hts_pipeline.days import DAY, HOUR, DayRange
from hts_pipeline.pipeline.dataset import Dataset


def last_due_time(dataset: Dataset) -> datetime:
    """The latest issue time that has passed."""
    now = datetime.now(UTC).astimezone(ZoneInfo(dataset.partitions.time_zone))
    todays = datetime.combine(now.date(), dataset.issue_time, now.tzinfo)
    return todays if todays <= now else todays - DAY


def day_due(dataset: Dataset) -> date:
    """The newest partition that the source should have by now."""
    return dataset.partitions.newest_ended(last_due_time(dataset))


@dataclass(frozen=True)
class Freshness:
    """A table is stale once two more partitions have ended, which gives the source time."""

    dataset: Dataset
    newest: date

    @property
    def stale_hours(self) -> int:
        end, shift = self.dataset.partitions.end, self.dataset.partitions.shift
        return (end(shift(self.newest, 2)) - end(self.newest)) // HOUR

    @property
    def hours(self) -> int:
        return (datetime.now(UTC) - self.dataset.partitions.end(self.newest)) // HOUR

    @property
    def is_stale(self) -> bool:
        return self.hours >= self.stale_hours

    @property
    def overdue(self) -> list[date]:
        if not self.is_stale:
            return []
        return self.dataset.partitions.days(DayRange(self.newest + DAY, day_due(self.dataset)))

    def __str__(self) -> str:
        noun = self.dataset.partitions.noun
        age = f"{self.hours:,} h" if noun == "day" else f"{self.hours // 24:,} days"
        state = "stale" if self.is_stale else "fresh"
        return f"{state}: the newest {noun}, {self.newest}, ended {age} ago"

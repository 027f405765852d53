"""A dataset's partitions: one a period for daily and coarser data, and one a day for finer.

A partition is named by its first day, and numbered from the dataset's first.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from itertools import groupby
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.days import DAY, HOUR, DayRange, describe, ranges_of
from hts_pipeline.forecasting.frequency import DAY as DAY_TICKS
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.warehouse.table import PARTITION_DAY

_THURSDAY = 3  # A frequency's weeks start on the weekday of 1970-01-01.
_NOUNS = {(0, 1): "day", (0, 7): "week", (1, 0): "month", (3, 0): "quarter", (12, 0): "year"}


@dataclass(frozen=True)
class Partitions:
    """The frequency's first step opens `first_day`. Partitions turn at `hour` in `time_zone`."""

    frequency: Frequency
    first_day: date
    time_zone: str = "UTC"
    hour: int = 0

    @property
    def steps(self) -> int:
        """The steps in each partition."""
        return self.frequency.per_day

    @property
    def months(self) -> int:
        return self.frequency.step if self.frequency.unit == "month" else 0

    @property
    def stride(self) -> int:
        """The open days from one partition to the next, unless they are months."""
        return 0 if self.months else max(self.frequency.step // DAY_TICKS, 1)

    @property
    def noun(self) -> str:
        return _NOUNS.get((self.months, self.stride), "period")

    @cached_property
    def weekmask(self) -> list[bool]:
        """The open days of the week, from Monday."""
        opened = {(slot // DAY_TICKS + _THURSDAY) % 7 for slot in self.frequency.open_slots}
        return [not opened or weekday in opened for weekday in range(7)]

    def number(self, day: date) -> int:
        """Of the last partition that begins on or before a day."""
        first = self.first_day
        if self.months:
            return ((day.year - first.year) * 12 + day.month - first.month) // self.months
        weeks, rest = divmod((day - first).days, 7)
        opened = sum(self.weekmask[(first.weekday() + later) % 7] for later in range(1, rest + 1))
        return (weeks * sum(self.weekmask) + opened) // self.stride

    def day(self, number: int) -> date:
        first = self.first_day
        if self.months:
            years, month = divmod(first.month - 1 + number * self.months, 12)
            return date(first.year + years, month + 1, 1)
        if not self.frequency.open_slots:
            return first + number * self.stride * DAY
        return cast(date, np.busday_offset(first, number, weekmask=self.weekmask).item())

    def shift(self, day: date, count: int) -> date:
        return self.day(self.number(day) + count)

    def back(self, days: DayRange | date, count: int) -> DayRange:
        """The range, or the one partition, with so many more before it."""
        first, last = (days, days) if isinstance(days, date) else (days.first, days.last)
        return DayRange(self.shift(first, -count), last)

    def numbers(self, days: DayRange) -> range:
        return range(self.number(days.first - DAY) + 1, self.number(days.last) + 1)

    def days(self, days: DayRange) -> list[date]:
        return list(map(self.day, self.numbers(days)))

    def origin(self, day: date) -> int:
        """The number of the first step after a partition."""
        return (self.number(day) + 1) * self.steps

    def origins(self, days: DayRange) -> Ints:
        return (np.array(self.numbers(days)) + 1) * self.steps

    def end(self, day: date) -> datetime:
        return datetime.combine(self.shift(day, 1), time(self.hour), ZoneInfo(self.time_zone))

    def newest_ended(self, moment: datetime) -> date:
        return self.shift(
            (moment.astimezone(ZoneInfo(self.time_zone)) - self.hour * HOUR).date(), -1
        )

    def assign(self, rows: pl.DataFrame, stamp: str) -> pl.DataFrame:
        """The rows, each with the partition that holds its stamp."""
        numbers = rows.select(self.frequency.steps(pl.col(stamp)) // self.steps).to_series()
        days = {number: self.day(number) for number in numbers.unique()}
        return rows.with_columns(
            numbers.replace_strict(days, return_dtype=pl.Date).cast(pl.Date).alias(PARTITION_DAY)
        )

    def ranges(self, days: Iterable[date]) -> list[DayRange]:
        return ranges_of(days, lambda day: self.shift(day, 1))

    def describe(self, days: Iterable[date], most: int = 5) -> str:
        return describe(days, most, lambda day: self.shift(day, 1))

    def batches(self, days: Iterable[date], months: int, most: int = 10_000) -> list[list[date]]:
        """Partitions in order, grouped so that memory does not grow with the range.

        A batch is so many calendar months of days, or years of longer periods, and at `most` long.
        """
        length = months * (1 if self.stride == 1 else 12)
        periods = groupby(sorted(days), lambda day: (day.year * 12 + day.month - 1) // length)
        whole = (list(batch) for _, batch in periods)
        return [batch[at : at + most] for batch in whole for at in range(0, len(batch), most)]

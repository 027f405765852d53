"""The regular steps of a history: inferred from its times, and continued into the future."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Ints
from hts_pipeline.errors import InputError

MAX_PERIODS = 1_000_000
DAY = 86_400_000_000  # Clock time is counted in microseconds.
_HOUR, _WEEK = DAY // 24, 7 * DAY
_MOSTLY = 0.8
_MONTH_NAMES = {1: "monthly", 3: "quarterly", 6: "half-yearly", 12: "yearly"}
_CLOCK_NAMES = {_HOUR: "hourly", DAY: "daily", _WEEK: "weekly"}

MonthEnd = Literal["day", "weekday"] | None


@dataclass(frozen=True)
class Frequency:
    """Periods that start at `first` and are `step` units apart.

    `open_slots` lists the times of the week that have periods, if not all do (business days,
    opening hours). With `month_end`, stamps mark the last day or weekday of their period.
    """

    first: Any
    dtype: pl.DataType
    unit: Literal["number", "month", "clock"]
    step: int
    open_slots: tuple[int, ...] = ()
    month_end: MonthEnd = None

    @property
    def days(self) -> float:
        """The usual length of a period in days; NaN for numbered periods."""
        return self.step * {"number": np.nan, "month": 365.25 / 12, "clock": 1 / DAY}[self.unit]

    @property
    def name(self) -> str:
        if self.unit == "number":
            return "numbered"
        if self.unit == "month":
            return _MONTH_NAMES.get(self.step, f"{self.step}-monthly")
        name = _CLOCK_NAMES.get(self.step, f"{timedelta(microseconds=self.step)}-step")
        return f"{name} ({len(self.open_slots)} a week)" if self.open_slots else name

    @property
    def seasons(self) -> tuple[int, ...]:
        """Cycle lengths in periods, shortest first."""
        if self.unit == "number":
            return ()
        if self.unit == "month":
            cycles = [12 / self.step]
        elif self.step > DAY:
            cycles = [364 * DAY / self.step]
        else:
            week = len(self.open_slots) or _WEEK / self.step
            cycles = [week / (len({slot // DAY for slot in self.open_slots}) or 7), week]
        return tuple(sorted({int(cycle) for cycle in cycles if cycle > 1 and cycle % 1 == 0}))

    def times(self, count: int) -> pl.Series:
        """The stamps of the first `count` periods."""
        if self.unit == "number":
            return pl.Series(self.first + self.step * np.arange(count))
        first = pl.Series([self.first], dtype=self.dtype)
        if self.unit == "month":
            months = pl.Series(self.step * np.arange(count)).cast(pl.String) + "mo"
            stamps = first.new_from_index(0, count).dt.offset_by(months)
            return _month_ends(stamps, self.month_end) if self.month_end else stamps
        on_wall_clock = self.step >= DAY or bool(self.open_slots)
        start = _ticks(first, on_wall_clock)[0]
        if self.open_slots:
            week = np.sort((np.array(self.open_slots) - start) % _WEEK)
            weeks, slots = np.divmod(np.arange(count), len(week))
            ticks = start + weeks * _WEEK + week[slots]
        else:
            ticks = start + self.step * np.arange(count)
        stamps = pl.Series(ticks).cast(pl.Datetime("us"))
        if on_wall_clock and (zone := getattr(self.dtype, "time_zone", None)):
            return stamps.dt.replace_time_zone(zone, ambiguous="earliest")
        return stamps.cast(self.dtype)

    def spans(self, count: int) -> tuple[pl.Series, pl.Series]:
        """The first and last local date of each of the first `count` periods."""
        dates = self.times(count).dt.date()
        if self.unit == "month":
            starts = dates.dt.month_start()
            if self.month_end:
                starts = starts.dt.offset_by(f"-{self.step - 1}mo")
            return starts, starts.dt.offset_by(f"{self.step - 1}mo").dt.month_end()
        return dates, dates.dt.offset_by(f"{max(self.step // DAY - 1, 0)}d")


def infer_frequency(times: pl.Series) -> tuple[Frequency, Ints]:
    """The frequency of `times`, and the number of each one's period, counted from zero."""
    distinct = times.unique().sort()
    if len(distinct) < 2:
        raise InputError(f"Column {times.name!r} holds one time only, and a history needs more.")
    frequency, ticks = _frequency(distinct)
    places = (ticks - ticks[0]) % frequency.step
    values, counts = np.unique(places, return_counts=True)
    _refuse_strays(distinct, places == values[counts.argmax()])
    periods = (ticks - ticks[0]) // frequency.step
    if frequency.open_slots:
        weeks, within = np.divmod(ticks - ticks[0], _WEEK)
        periods = weeks * len(frequency.open_slots) + np.unique(within, return_inverse=True)[1]
    widest = int(np.diff(periods).argmax())
    if periods[-1] >= MAX_PERIODS or periods[widest + 1] - periods[widest] > 2 * len(distinct):
        raise InputError(
            f"Column {times.name!r} spans {periods[-1] + 1:,} periods, with no rows between "
            f"{distinct[widest]} and {distinct[widest + 1]}. The limit is {MAX_PERIODS:,} periods, "
            "and no gap may take up two thirds of them. Is a date mistyped?"
        )
    return frequency, periods[distinct.search_sorted(times).to_numpy()]


def _frequency(distinct: pl.Series) -> tuple[Frequency, Ints]:
    first = distinct[0]
    if distinct.dtype.is_integer():
        ticks = distinct.to_numpy()
        return Frequency(first, distinct.dtype, "number", _usual_step(ticks)), ticks
    local = _ticks(distinct, on_wall_clock=True)
    whole_days = np.ptp(local % DAY) == 0
    dates = distinct.dt.date()
    anchors: dict[MonthEnd, pl.Series] = {
        "day": dates == _month_ends(dates, "day"),
        None: dates.dt.day() == dates.dt.day().mode().min(),
        "weekday": dates == _month_ends(dates, "weekday"),
    }
    month_end = max(anchors, key=lambda anchor: anchors[anchor].sum())
    if whole_days and anchors[month_end].sum() > _MOSTLY * len(dates):
        _refuse_strays(distinct, anchors[month_end].to_numpy())
        ticks = (dates.dt.year().cast(pl.Int64) * 12 + dates.dt.month()).to_numpy()
        return Frequency(first, distinct.dtype, "month", _usual_step(ticks), (), month_end), ticks
    ticks = _ticks(distinct, whole_days)
    step = _usual_step(ticks)
    seen = np.unique(local % _WEEK)
    if DAY % step == 0 and np.ptp(ticks) >= 2 * _WEEK and len(seen) < _WEEK // step:
        return Frequency(first, distinct.dtype, "clock", step, tuple(seen.tolist())), local
    return Frequency(first, distinct.dtype, "clock", step), ticks


def _refuse_strays(distinct: pl.Series, in_step: Bools) -> None:
    if not in_step.all():
        raise InputError(
            f"Column {distinct.name!r} is not regular: {distinct[int(in_step.argmin())]} is out of "
            "step with the other times. Correct it, or total the data by day, week or month first."
        )


def _month_ends(times: pl.Series, kind: str) -> pl.Series:
    ends = times.dt.month_end()
    return ends if kind == "day" else ends.dt.add_business_days(0, roll="backward")


def _usual_step(ticks: Ints) -> int:
    """The shortest gap that is common, so that one stray time does not set the frequency."""
    gaps, counts = np.unique(np.diff(ticks), return_counts=True)
    return int(gaps[np.argmax(counts >= counts.max() / 4)])


def _ticks(times: pl.Series, on_wall_clock: bool) -> Ints:
    if on_wall_clock and times.dtype != pl.Date:
        times = times.dt.replace_time_zone(None)
    return times.dt.epoch("us").to_numpy()

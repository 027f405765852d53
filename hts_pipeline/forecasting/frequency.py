"""The time grid of a history: inferred from its times, and continued into the future."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Bools, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.business_calendars import YEAR_DAYS, BusinessCalendar, match_calendar

MAX_PERIODS = 1_000_000
DAY = 86_400_000_000  # Clock time is counted in microseconds.
_HOUR, _WEEK = DAY // 24, 7 * DAY
_MOSTLY = 0.8
_LEAST_SPAN = 60
_MONTH_NAMES = {1: "monthly", 3: "quarterly", 6: "half-yearly", 12: "yearly"}
_CLOCK_UNITS = {
    "day": DAY,
    "hour": DAY // 24,
    "minute": 60_000_000,
    "second": 1_000_000,
    "microsecond": 1,
}
_CLOCK_NAMES = {_HOUR: "hourly", DAY: "daily", _WEEK: "weekly"}

MonthEnd = Literal["day", "weekday"] | None


@dataclass(frozen=True)
class Frequency:
    """Periods that start at `first` and are `step` units apart.

    `open_slots` lists the times of the week that have periods, if not all do (business days,
    opening hours). With `month_end`, stamps mark the last day or weekday of their period. A `cycle`
    takes the place of the calendar's seasons. The unit "business" is a period of the `calendar`.
    """

    first: Any
    dtype: pl.DataType
    unit: Literal["number", "month", "clock", "business"]
    step: int
    open_slots: tuple[int, ...] = ()
    month_end: MonthEnd = None
    cycle: int | None = None
    calendar: BusinessCalendar | None = None

    @classmethod
    def of(cls, times: Any) -> "Frequency":
        """The frequency of these dates, times or numbers."""
        return infer_frequency(pl.Series("time", times))[0]

    @property
    def time_zone(self) -> str | None:
        return getattr(self.dtype, "time_zone", None)

    @cached_property
    def per_day(self) -> int:
        """The steps in a day, if it has several and always as many; otherwise 1."""
        if self.unit != "clock" or DAY % self.step:
            return 1
        counts = set(np.unique(np.array(self.open_slots) // DAY, return_counts=True)[1].tolist())
        return DAY // self.step if not counts else counts.pop() if len(counts) == 1 else 1

    @property
    def days(self) -> float:
        """The usual length of a period in days; NaN for numbered periods."""
        if self.calendar:
            return YEAR_DAYS / self.calendar.rule.per_year
        return self.step * {"number": np.nan, "month": YEAR_DAYS / 12, "clock": 1 / DAY}[self.unit]

    @property
    def name(self) -> str:
        if self.unit == "number":
            return "numbered"
        if self.calendar:
            return self.calendar.rule.name
        if self.unit == "month":
            return _MONTH_NAMES.get(self.step, f"{self.step}-monthly")
        unit, size = next(item for item in _CLOCK_UNITS.items() if self.step % item[1] == 0)
        name = _CLOCK_NAMES.get(self.step, f"{self.step // size}-{unit}")
        return f"{name} ({len(self.open_slots)} a week)" if self.open_slots else name

    @property
    def seasons(self) -> tuple[int, ...]:
        """Cycle lengths in periods, shortest first."""
        return (self.cycle,) if self.cycle else self.calendar_seasons

    @property
    def season(self) -> int:
        return max(self.seasons, default=1)

    @cached_property
    def calendar_seasons(self) -> tuple[int, ...]:
        if self.unit == "number":
            return ()
        if self.calendar:
            cycles: list[float] = [self.calendar.rule.per_year]
        elif self.unit == "month":
            cycles = [12 / self.step]
        elif self.step > DAY:
            cycles = [364 * DAY / self.step]
        else:
            week = len(self.open_slots) or _WEEK / self.step
            cycles = [week / (len({slot // DAY for slot in self.open_slots}) or 7), week]
        return tuple(sorted({int(cycle) for cycle in cycles if cycle > 1 and cycle % 1 == 0}))

    def backtest_span(self, horizon: int) -> int:
        """The recent steps on which forecasts are judged, if the history has them twice over."""
        return max(_LEAST_SPAN, 5 * horizon, 6 * self.season)

    def times(self, count: int) -> pl.Series:
        """The stamps of the first `count` periods."""
        return self.stamps(np.arange(count))

    def stamps(self, steps: ArrayLike) -> pl.Series:
        """The stamps of the periods with these numbers. The first is 0."""
        steps = np.asarray(steps, dtype=np.int64)
        if self.unit == "number":
            return pl.Series(self.first + self.step * steps)
        first = pl.Series([self.first], dtype=self.dtype)
        if self.unit == "month":
            months = pl.Series(self.step * steps).cast(pl.String) + "mo"
            stamps = first.new_from_index(0, len(steps)).dt.offset_by(months)
            return _month_ends(stamps, self.month_end) if self.month_end else stamps
        start = self._first_tick
        if self.calendar:
            ticks = self.calendar.dates(steps).astype(np.int64) * DAY + start % DAY
        elif self.open_slots:
            week = np.sort((np.array(self.open_slots) - start) % _WEEK)
            weeks, slots = np.divmod(steps, len(week))
            ticks = start + weeks * _WEEK + week[slots]
        else:
            ticks = start + self.step * steps
        stamps = pl.Series(ticks).cast(pl.Datetime("us"))
        if self._is_on_wall_clock and self.time_zone:
            # A time that the clocks skip comes an hour later.
            exact, later = (
                times.dt.replace_time_zone(
                    self.time_zone, ambiguous="earliest", non_existent="null"
                )
                for times in (stamps, stamps.dt.offset_by("1h"))
            )
            return exact.fill_null(later)
        return stamps.cast(self.dtype)

    def steps(self, stamps: pl.Expr) -> pl.Expr:
        """The number of each stamp's period. Stamps with a zone may come in any zone."""
        assert not self.calendar, "Only homes number their stamps so, and they refuse these."
        if self.time_zone and (self.unit == "month" or self._is_on_wall_clock):
            stamps = stamps.dt.convert_time_zone(self.time_zone).dt.replace_time_zone(None)
        if self.unit == "month":
            months = (stamps.dt.year().cast(pl.Int64) - self.first.year) * 12 + stamps.dt.month()
            return (months - self.first.month) // self.step
        ticks = stamps.dt.epoch("us") - self._first_tick
        if not self.open_slots:
            return ticks // self.step
        week = sorted((slot - self._first_tick) % _WEEK for slot in self.open_slots)
        slots = pl.lit(pl.Series(week)).search_sorted(ticks % _WEEK, side="right").cast(pl.Int64)
        return ticks // _WEEK * len(week) + slots - 1

    @property
    def _is_on_wall_clock(self) -> bool:
        return self.step >= DAY or bool(self.open_slots or self.calendar)

    @cached_property
    def _first_tick(self) -> int:
        return int(_ticks(pl.Series([self.first], dtype=self.dtype), self._is_on_wall_clock)[0])

    def spans(self, steps: ArrayLike) -> tuple[pl.Series, pl.Series]:
        """The first and last local date of each of these periods."""
        if self.calendar:
            firsts, lasts = self.calendar.spans(np.asarray(steps, dtype=np.int64))
            return pl.Series(firsts), pl.Series(lasts)
        dates = self.stamps(steps).dt.date()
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
    try:
        frequency, periods = _even_periods(distinct)
    except InputError:
        if (found := _business_periods(distinct)) is None:
            raise
        frequency, periods = found
    widest = int(np.diff(periods).argmax())
    if periods[-1] >= MAX_PERIODS or periods[widest + 1] - periods[widest] > 2 * len(distinct):
        raise InputError(
            f"Column {times.name!r} spans {periods[-1] + 1:,} periods, with no rows between "
            f"{distinct[widest]} and {distinct[widest + 1]}. The limit is {MAX_PERIODS:,} periods, "
            "and no gap may take up two thirds of them. Is a date mistyped?"
        )
    return frequency, periods[distinct.search_sorted(times).to_numpy()]


def _even_periods(distinct: pl.Series) -> tuple[Frequency, Ints]:
    frequency, ticks = _frequency(distinct)
    places = (ticks - ticks[0]) % frequency.step
    values, counts = np.unique(places, return_counts=True)
    _refuse_strays(distinct, places == values[counts.argmax()])
    if not frequency.open_slots:
        return frequency, (ticks - ticks[0]) // frequency.step
    weeks, within = np.divmod(ticks - ticks[0], _WEEK)
    slots = np.sort((np.array(frequency.open_slots) - ticks[0]) % _WEEK)
    return frequency, weeks * len(slots) + np.searchsorted(slots, within)


def _business_periods(distinct: pl.Series) -> tuple[Frequency, Ints] | None:
    if distinct.dtype.is_integer() or np.ptp(_ticks(distinct, on_wall_clock=True) % DAY):
        return None
    if (found := match_calendar(distinct.dt.date().to_numpy())) is None:
        return None
    return Frequency(distinct[0], distinct.dtype, "business", 1, calendar=found[0]), found[1]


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
    if DAY % step == 0 and np.ptp(ticks % step) and not np.ptp(local % step):
        # Shifts or blocks of hours keep to the wall clock, so one is cut short when it changes.
        slots = tuple(range(int(local[0] % step), _WEEK, step))
        return Frequency(first, distinct.dtype, "clock", step, slots), local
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

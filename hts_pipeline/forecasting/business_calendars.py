"""Calendars whose periods are regular but of unequal length, and how dates are matched to one."""

from calendar import MONDAY, SATURDAY, SUNDAY, month_name
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain, combinations, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hts_pipeline.arrays import Ints

Days = NDArray[np.datetime64]
Roll = Literal["forward", "backward"]

YEAR_DAYS = 365.25
_FEWEST_DATES, _FEWEST_DATES_IF_MOVED = 4, 10
_SHORTEST_PERIOD_DAYS = 9
_EVERY_DAY, _WEEKDAYS = "1111111", "1111100"
_LAST = 31
# Of the rules that fit equally well, the one with the more usual day is taken.
_USUAL_DAYS = (1, _LAST, 15, 16, 8, 22)
_MOST_COUNTED_WEEKDAYS = 10
# A holiday moves this share of a rule's dates at most, and by this many days.
_MOST_MOVED_SHARE, _LONGEST_MOVE = 0.3, 4
_WEEK_PATTERNS = (
    *((4, 4, 5) * 4, (4, 5, 4) * 4, (5, 4, 4) * 4, (4,) * 13),
    *((13,) * 4, (12, 12, 12, 16), (16, 12, 12, 12), (26, 26), (52,)),
)
# A retail year ends on a month's last Saturday, say, or on the nearest to the month's end: at most
# 0 or 3 days past it. Stamps mark the first or last day of a period, or of its first or last week.
_SLACK_OF_STARTS, _SLACK_OF_ENDS = (4, 1, 7, 10), (3, 0, -3, -6)
_USUAL_YEAR_ENDS = (12, 1)
# Weekday, month and slack of the ends and starts of the US retail year, and of the ISO year.
_STANDARD_YEARS = {(SATURDAY, 1, 3), (SUNDAY, 1, 4), (SUNDAY, 12, 3), (MONDAY, 12, 4)}


@dataclass(frozen=True)
class MonthDays:
    """Certain `days` of every `months`th month. Period 0 is in the month `phase` of 1970.

    A day that the `weekmask` or a `closed` (month, day) rules out is rolled to an open one, and
    `skipped` more are counted from there. The last Friday is the 31st rolled back to a Friday.
    """

    days: tuple[int, ...]
    weekmask: str
    roll: Roll
    skipped: int
    months: int
    phase: int
    closed: tuple[tuple[int, int], ...] = ()

    @property
    def per_year(self) -> int:
        return 12 * len(self.days) // self.months

    @property
    def marks_ends(self) -> bool:
        return self.days[0] > 1 and self.days[-1] > 22

    @property
    def name(self) -> str:
        names = {1: "yearly", 2: "half-yearly", 4: "quarterly", 12: "monthly", 24: "half-monthly"}
        return names.get(self.per_year, "ten-day" if len(self.days) > 1 else "2-monthly")

    def dates(self, periods: Ints) -> Days:
        cycles, places = np.divmod(periods, len(self.days))
        months = (cycles * self.months + self.phase).astype("M8[M]")
        days = np.minimum(months.astype("M8[D]") + np.take(self.days, places), months + 1) - 1
        years = np.unique(months.astype("M8[Y]")) if self.closed else ()
        closed = [f"{year}-{month:02}-{day:02}" for year in years for month, day in self.closed]
        offset = self.skipped if self.roll == "forward" else -self.skipped
        return np.busday_offset(days, offset, self.roll, self.weekmask, closed)


@dataclass(frozen=True)
class RetailYear:
    """Periods of whole `weeks`, in years of 52 or 53. Period 0 is the first after 1970's turn.

    A year turns on the last `weekday` (Monday is 0) that is at most `slack` days past the end of
    `month`. A 53rd week goes to the period `stretched`; with None, every year has 52.
    """

    weeks: tuple[int, ...]
    weekday: int
    month: int
    slack: int
    stretched: int | None

    @property
    def per_year(self) -> int:
        return len(self.weeks)

    @property
    def marks_ends(self) -> bool:
        return self.slack in _SLACK_OF_ENDS

    @property
    def name(self) -> str:
        pattern = "-".join(map(str, self.weeks[: 3 if self.per_year == 12 else 4]))
        pattern = pattern if len(set(self.weeks)) > 1 else f"{self.weeks[0]}-week"
        if self.stretched is None:
            return pattern
        return f"{pattern} (years to {month_name[self.month]})"

    def dates(self, periods: Ints) -> Days:
        years, places = np.divmod(periods, self.per_year)
        weeks = np.cumsum([0, *self.weeks])[places]
        if self.stretched is None:
            return self._turns(np.zeros_like(years)) + 7 * (52 * years + weeks)
        turns = self._turns(years)
        is_long = (self._turns(years + 1) - turns).astype(np.int64) > 7 * 52
        return turns + 7 * (weeks + (is_long & (places > self.stretched)))

    def _turns(self, years: Ints) -> Days:
        latest = (12 * years + self.month).astype("M8[M]").astype("M8[D]") - 1 + self.slack
        return latest - (_weekdays(latest) - self.weekday) % 7


@dataclass(frozen=True)
class BusinessCalendar:
    """A rule from its period `first` on. `moved` has the periods that a holiday moved, by days."""

    rule: MonthDays | RetailYear
    first: int
    moved: tuple[tuple[int, int], ...] = ()

    def dates(self, steps: Ints) -> Days:
        dates = self.rule.dates(self.first + steps)
        for step, days in self.moved:
            dates[steps == step] += days
        return dates

    def spans(self, steps: Ints) -> tuple[Days, Days]:
        """The first and last day of each period."""
        if self.rule.marks_ends:
            return self.dates(steps - 1) + 1, self.dates(steps)
        return self.dates(steps), self.dates(steps + 1) - 1

    def is_year_end_guessed(self, count: int) -> bool:
        """Whether the first `count` dates lack the 53rd week that would show when years end."""
        dates, year = self.dates(np.arange(count)).astype(np.int64), self.rule.per_year
        return isinstance(self.rule, RetailYear) and all(dates[year:] - dates[:-year] == 7 * 52)

    def lengths(self, steps: Ints) -> Ints:
        """(measures, steps). Dates alone do not say if a stamp opens its period or closes it."""
        before, stamps, after = (self.dates(steps + shift) for shift in (-1, 0, 1))
        spans = [(stamps, after), (before + 1, stamps + 1)]
        if isinstance(self.rule, MonthDays) and self.rule.per_year == 12:
            months = (self.first + steps).astype("M8[M]")
            spans.append((months.astype("M8[D]"), (months + 1).astype("M8[D]")))
        masks = (_EVERY_DAY, _WEEKDAYS)
        return np.array([np.busday_count(*span, mask) for mask in masks for span in spans])


def match_calendar(dates: Days) -> tuple[BusinessCalendar, Ints] | None:
    """The calendar that these rising dates follow, if any, and each one's step in it."""
    gap = float(np.median(np.diff(dates).astype(np.int64)))
    if len(dates) < _FEWEST_DATES or gap < _SHORTEST_PERIOD_DAYS:
        return None
    nearly: list[tuple[int, MonthDays]] = []
    rules: Iterator[MonthDays | RetailYear] = chain(
        _month_rules(dates, gap), _retail_rules(dates, gap)
    )
    for rule in rules:
        periods, misses = _nearest(rule, dates)
        if (np.diff(periods) == 0).any() or np.median(np.diff(periods)) > 1:
            continue
        if not misses.any():
            return BusinessCalendar(rule, int(periods[0])), periods - periods[0]
        if isinstance(rule, MonthDays) and _may_be_holidays(rule, dates, misses):
            nearly.append((int(np.count_nonzero(misses)), rule))
    if not nearly:
        return None
    best = _with_closures(min(nearly, key=lambda pair: pair[0])[1], dates)
    periods, misses = _nearest(best, dates)
    steps = periods - periods[0]
    moved = zip(steps[misses != 0].tolist(), misses[misses != 0].tolist(), strict=True)
    return BusinessCalendar(best, int(periods[0]), tuple(moved)), steps


def _nearest(rule: MonthDays | RetailYear, dates: Days) -> tuple[Ints, Ints]:
    """The rule's period that is nearest to each date, and the days by which the date is later."""
    years = dates[[0, -1]].astype("M8[Y]").astype(np.int64)
    periods = np.arange((years[0] - 3) * rule.per_year, (years[1] + 3) * rule.per_year)
    own = rule.dates(periods)
    places = np.searchsorted(own[:-1] + np.diff(own) // 2, dates)
    return periods[places], (dates - own[places]).astype(np.int64)


def _may_be_holidays(rule: MonthDays, dates: Days, misses: Ints) -> bool:
    return bool(
        len(dates) >= _FEWEST_DATES_IF_MOVED
        and rule.weekmask != _EVERY_DAY
        and np.is_busday(dates).all()
        and abs(misses).max() <= _LONGEST_MOVE
        and np.mean(misses != 0) <= _MOST_MOVED_SHARE
    )


def _with_closures(rule: MonthDays, dates: Days) -> MonthDays:
    """A day of the year that was always passed over, as New Year's Day is, will be again."""
    if rule.weekmask != _WEEKDAYS:
        return rule
    misses = _nearest(rule, dates)[1]
    used, passed = (
        {(day.month, day.day) for day in days.tolist()}
        for days in (dates, (dates - misses)[misses != 0])
    )
    return replace(rule, closed=tuple(sorted(passed - used - {(2, 29)})))


def _month_rules(dates: Days, gap: float) -> Iterator[MonthDays]:
    count = max(round(YEAR_DAYS / 12 / gap), 1)
    months = min((1, 2, 3, 6, 12), key=lambda months: abs(months * YEAR_DAYS / 12 - gap))
    # The commonest, since a date that is rolled may leave its month.
    phase = int(np.bincount(dates.astype("M8[M]").astype(np.int64) % months).argmax())
    seen = np.bincount([day.day for day in dates.tolist()], minlength=_LAST + 1)
    others = range(1, _LAST) if count == 1 else np.argsort(-seen)[: count + 1].tolist()
    weekday = np.bincount(_weekdays(dates)).argmax()
    masks = (_EVERY_DAY, _WEEKDAYS, "".join(str(int(day == weekday)) for day in range(7)))
    choices = combinations(dict.fromkeys([*_USUAL_DAYS, *filter(None, others)]), count)
    # Usually a month's last day is rolled back, and its other days forward.
    for is_usual, days, mask in product((True, False), choices, masks):
        roll: Roll = "backward" if is_usual == (_LAST in days) else "forward"
        is_counted = is_usual and mask == _WEEKDAYS and days in ((1,), (_LAST,))
        for skipped in range(_MOST_COUNTED_WEEKDAYS if is_counted else 1):
            yield MonthDays(tuple(sorted(days)), mask, roll, skipped, months, phase)


def _retail_rules(dates: Days, gap: float) -> Iterator[RetailYear]:
    """Until a 53rd week has been seen many rules fit, so the likeliest come first."""
    if np.ptp(weekdays := _weekdays(dates)):
        return
    weekday, first = int(weekdays[0]), dates[:1]
    patterns = [weeks for weeks in _WEEK_PATTERNS if abs(np.median(weeks) - gap / 7) <= 1]
    rules = [
        RetailYear(weeks, weekday, month, slack, stretched % len(weeks))
        for stretched, month, slack, weeks in product(
            (-1, -2, 0), (12, *range(1, 12)), (*_SLACK_OF_STARTS, *_SLACK_OF_ENDS), patterns
        )
    ]

    def likelihood(rule: RetailYear) -> tuple[bool, bool]:
        """Whether the history opens with a year's first period, and the year is a standard one."""
        place = int(_nearest(rule, first)[0][0]) - rule.marks_ends
        return place % rule.per_year == 0, (weekday, rule.month, rule.slack) in _STANDARD_YEARS

    usual = [rule for rule in rules if rule.month in _USUAL_YEAR_ENDS]
    yield from sorted(usual, key=likelihood, reverse=True)
    # Years of 52 weeks throughout, of which one opens on any of the first dates.
    for weeks, turn in product(patterns, dates[:13]):
        slack = int((turn - np.datetime64(date(1970, 12, 31))).astype(np.int64) % (7 * 52))
        yield RetailYear(weeks, weekday, 12, slack, None)
    yield from (rule for rule in rules if rule.month not in _USUAL_YEAR_ENDS)


def _weekdays(dates: Days) -> Ints:
    return (dates.astype(np.int64) + date(1970, 1, 1).weekday()) % 7

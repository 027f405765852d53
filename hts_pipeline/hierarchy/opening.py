"""Business days and opening hours: the steps that a table's times always skip."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.calendar import WEEKDAYS, Grain
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.structure import check_size

_DAY = Grain.named("day").seconds
_WEEKEND = {6, 7}
_STEP = pl.col("step")


@dataclass(frozen=True)
class Opening:
    grain: Grain
    closed: tuple[pl.Expr, ...] = ()
    """Each is true of some closed steps."""
    description: str = ""

    @classmethod
    def seen_in(cls, grain: Grain, steps: pl.Series, dates: Iterable[date] = ()) -> "Opening":
        """Closed on `dates`, and at the times of the week that `steps` skip twice and never have.

        One skipped weekend is enough. Any other step that is skipped once is only missing.
        """
        dates = list(dates)
        if _DAY % grain.seconds:
            if dates:
                raise InputError(f"Closed dates need days or finer steps, not {grain.name}")
            return cls(grain)
        if not all(isinstance(day, date) for day in dates):
            raise InputError(f"Closed dates must be dates, unlike some of {first_few(dates)}")
        closed = [_STEP.dt.date().is_in(pl.Series(dates).cast(pl.Date).implode())] if dates else []
        if (clashing := steps.filter(~cls(grain, tuple(closed)).is_open(steps))).len():
            raise InputError(f"There are rows on closed dates: {first_few(clashing)}")
        steps = steps.unique().sort()
        if not (grain.next(steps[:-1]) == steps[1:]).any():
            return cls(grain, tuple(closed))  # Mondays alone are more likely weeks than days.
        span = int((steps[-1] - steps[0]).total_seconds()) // grain.seconds
        check_size(span, span)
        every = grain.between(steps[:1], grain.next(steps[-1:]))[0]
        table = every.to_frame("step").with_columns(seen=_STEP.is_in(steps.implode()))

        def never(key: pl.Expr, times: int = 2) -> list[int]:
            unseen = ~pl.col("seen").any() & (_STEP.dt.date().n_unique() >= times)
            return sorted(table.group_by(key=key).agg(unseen=unseen).filter("unseen")["key"])

        weekday = _STEP.dt.weekday().cast(pl.Int64)
        days = sorted({*never(weekday), *(_WEEKEND if set(never(weekday, 1)) >= _WEEKEND else ())})
        closed += [weekday.is_in(days)] if days else []
        names = [f"{WEEKDAYS[day - 1].title()}s" for day in days]
        if grain.seconds < _DAY:
            clock = _STEP.dt.time().cast(pl.Int64)
            table = table.filter(~weekday.is_in(days))
            hours = [key.is_in(own) for key in (clock, 8 * clock + weekday) if (own := never(key))]
            closed += hours
            names += ["the hours that never have a row"] if hours else []
        return cls(grain, tuple(closed), ", ".join(names))

    def is_open(self, steps: pl.Series) -> pl.Series:
        is_closed = pl.any_horizontal(_STEP.is_null(), *self.closed)
        return steps.to_frame("step").select(~is_closed).to_series()

    def between(self, starts: pl.Series, ends: pl.Series) -> tuple[pl.Series, Ints]:
        """As `Grain.between`, without the closed steps."""
        steps, owners = self.grain.between(starts, ends)
        is_open = self.is_open(steps)
        return steps.filter(is_open), owners[is_open.to_numpy()]

    def after(self, steps: pl.Series) -> pl.Series:
        """The open step that follows these, which are sorted and must skip no open one."""
        end = self.grain.next(steps[-1:])
        expected = self.between(steps[:1], end)[0]
        if (lacking := expected.filter(~expected.is_in(steps.implode()))).len():
            raise InputError(
                f"The times are not consecutive at the grain {self.grain.name}: they skip "
                f"{first_few(lacking)}. Add those rows, or name holidays with --closed"
            )
        while self.closed and not self.is_open(end).item():
            ahead = self.between(end, end.dt.offset_by("1w"))[0]
            end = ahead[:1] if len(ahead) else end.dt.offset_by("1w")
        return end

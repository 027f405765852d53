"""Calendar grains: where the period that holds a time begins, and where the next one does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.naming import first_few

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED = {
    "minute": "1m",
    "hour": "1h",
    "day": "1d",
    "week": "1w",
    "month": "1mo",
    "quarter": "1q",
    "year": "1y",
}
SEASONS = ("hour", "weekday", "day", "week", "month", "quarter")
_DAY = 86_400
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_SECONDS |= {"mo": 30 * _DAY, "q": 90 * _DAY, "y": 360 * _DAY}


@dataclass(frozen=True)
class Grain:
    name: str
    every: str
    """Its length as Polars writes it."""
    seconds: int
    """Its rough length, which only orders grains."""
    shift_days: int | None = None
    """How long after Monday a week begins; None if nobody said, which means Monday."""

    @classmethod
    def named(cls, name: str, week_start: str | None = None) -> "Grain":
        every = _NAMED.get(name, name)
        parts = re.fullmatch(r"([1-9]\d{0,3})(s|m|h|d|w|mo|q|y)", str(every))
        if parts is None:
            raise InputError(
                f"Unknown grain {name!r}; use {', '.join(_NAMED)}, or a length such as 6h or 6mo"
            )
        if week_start is not None and week_start.lower() not in WEEKDAYS:
            raise InputError(f"A week cannot start on {week_start!r}; use {', '.join(WEEKDAYS)}")
        shift = WEEKDAYS.index(week_start.lower()) if week_start and parts[2] == "w" else None
        return cls(name, every, int(parts[1]) * _SECONDS[parts[2]], shift)

    def floor(self, times: pl.Series) -> pl.Series:
        """The start of the period that holds each time."""
        if times.dtype not in (pl.Date, pl.Datetime):
            raise InputError(f"The grain {self.name} needs dates or times, not {times.dtype}")
        if self.seconds < _DAY and times.dtype == pl.Date:
            raise InputError(f"The grain {self.name} needs times of day, not dates")
        if not self.shift_days:
            return times.dt.truncate(self.every)
        shifted = times.dt.offset_by(f"-{self.shift_days}d").dt.truncate(self.every)
        return shifted.dt.offset_by(f"{self.shift_days}d")

    def next(self, starts: pl.Series) -> pl.Series:
        """The start of the period after each of these."""
        return starts.dt.offset_by(self.every)

    def between(self, starts: pl.Series, ends: pl.Series) -> tuple[pl.Series, Ints]:
        """The steps from each start up to its end, and the position of each step's start."""
        ranges = pl.date_ranges if starts.dtype == pl.Date else pl.datetime_ranges
        steps = pl.select(ranges(starts, ends, self.every, closed="left")).to_series()
        return steps.explode(), np.repeat(np.arange(len(starts)), steps.list.len().to_numpy())

    def starts(self, stamps: pl.Series) -> pl.Series:
        """The periods that sorted stamps stand for, one stamp each."""
        starts = self.floor(stamps)
        if (repeated := starts.is_duplicated()).any():
            offenders = first_few(stamps.filter(repeated))
            raise InputError(f"Several times fall in one period of {self.name}: {offenders}")
        if self.shift_days is None and self.every.endswith("w") and (starts != stamps).any():
            # A Sunday begins some people's weeks and ends others'.
            stamp = stamps.filter(starts != stamps)[0]
            raise InputError(
                f"The week of {stamp} is not stamped on a Monday; give the week's start"
            )
        return starts

    def check_fits(self, coarser: "Grain", starts: pl.Series) -> None:
        """Refuse a coarser grain whose periods begin in the middle of these."""
        if (self.floor(starts) != starts).any():
            raise InputError(
                f"Periods of the grain {self.name} do not fit into those of {coarser.name}; "
                "use a finer grain that does, such as day"
            )


def parse_grains(names: Sequence[str], week_start: str | None = None) -> list[Grain]:
    """The grains, coarsest first."""
    grains = sorted((Grain.named(name, week_start) for name in names), key=lambda g: -g.seconds)
    if not grains or len({grain.seconds for grain in grains}) < len(grains):
        raise InputError(f"Name each grain once: {', '.join(names)}")
    return grains


def seasons(times: pl.Series, by: Sequence[str]) -> Ints:
    """A number for each time, the same for times alike in all of `by`, such as month and hour."""
    codes = np.zeros(len(times), np.int64)
    for part in by:
        if part not in SEASONS:
            raise InputError(f"Cannot take shares by {part!r}; use {', '.join(SEASONS)}")
        if times.dtype != pl.Datetime and (part == "hour" or times.dtype != pl.Date):
            raise InputError(f"Shares by {part} need dates or times, not {times[0]!r}")
        codes = codes * 60 + getattr(times.dt, part)().to_numpy()
    return codes

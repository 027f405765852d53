"""Calendar grains: where the period that holds a time begins, and where the next one does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hts_pipeline.errors import InputError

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
    shift_days: int = 0
    """How long after Monday a week begins."""

    @classmethod
    def named(cls, name: str, week_start: str = "monday") -> "Grain":
        every = _NAMED.get(name, name)
        parts = re.fullmatch(r"([1-9]\d{0,3})(s|m|h|d|w|mo|q|y)", str(every))
        if parts is None:
            raise InputError(
                f"Unknown grain {name!r}; use {', '.join(_NAMED)}, or a length such as 6h or 6mo"
            )
        if week_start.lower() not in WEEKDAYS:
            raise InputError(f"A week cannot start on {week_start!r}; use {', '.join(WEEKDAYS)}")
        shift = WEEKDAYS.index(week_start.lower()) if parts[2] == "w" else 0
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


def parse_grains(names: Sequence[str], week_start: str = "monday") -> list[Grain]:
    """The grains, coarsest first."""
    grains = sorted((Grain.named(name, week_start) for name in names), key=lambda g: -g.seconds)
    if not grains or len({grain.seconds for grain in grains}) < len(grains):
        raise InputError(f"Name each grain once: {', '.join(names)}")
    return grains

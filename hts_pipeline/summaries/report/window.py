"""What the sections share: the days that the report covers, their demand, and its wording."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.days import HOUR, DayRange, end_of, start_of
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline.arrays import LEAD, read_demand, scored, with_positions
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.tables import PUBLISHED_FORECASTS

SIMULATED = "Simulated data"
FORESIGHT = "Perfect-foresight weather"
# Two weeks of origins, and the week before them.
RECENT_DAYS = 21
# Beyond this many days, a chart over time has a point for each week.
_MOST_DAILY_POINTS = 92


@dataclass(frozen=True)
class Window:
    """`run.days` ends with the origin that the report is about. Nothing later is read."""

    run: Run

    @property
    def last(self) -> date:
        return self.run.days.last

    def recent(self, days: int) -> DayRange:
        return DayRange(self.last, self.last).with_lookback(days - 1)

    @cached_property
    def demand(self) -> Panel:
        return read_demand(self.run, self.recent(max(len(self.run.days) + 1, RECENT_DAYS)))

    @cached_property
    def observed(self) -> Floats:
        """(nodes, days, 24): the demand that counts as an actual."""
        return scored(self.demand)

    @cached_property
    def published(self) -> pl.DataFrame:
        """The recent published forecasts, each with its place in a (nodes, days, steps) array."""
        days = self.recent(RECENT_DAYS)
        rows = self.run.store.scan(PUBLISHED_FORECASTS, days)
        return with_positions(rows, self.run, days, LEAD - 1).collect()

    @cached_property
    def newest(self) -> pl.DataFrame:
        return self.published.filter(pl.col("origin") == end_of(self.last))

    @cached_property
    def shown(self) -> Bools:
        """The nodes with a recent forecast, which are the report's series."""
        return np.isin(np.arange(self.run.nodes.height), self.published["node"].unique())

    @cached_property
    def nodes(self) -> pl.DataFrame:
        return self.run.nodes.filter(self.shown)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {series: position for position, series in enumerate(self.nodes["series_id"])}

    @cached_property
    def names(self) -> dict[str, str]:
        return dict(self.run.nodes.select("series_id", "name").iter_rows())

    def labels(self, weather: Iterable[str | None] = ()) -> list[str]:
        """The caveats of a section whose rows have these values in their `weather` column."""
        applies = {
            SIMULATED: self.run.settings.simulated,
            FORESIGHT: "perfect_foresight" in set(weather),
        }
        return [label for label, is_so in applies.items() if is_so]


def wall_clock(first: date, hours: int, time_zone: str) -> list[str]:
    """The local ends of the hours from the start of partition `first`."""
    start = start_of(first)
    stamps = pl.datetime_range(start + HOUR, start + hours * HOUR, "1h", eager=True)
    return stamps.dt.convert_time_zone(time_zone).dt.strftime("%Y-%m-%d %H:%M").to_list()


def days_pooled(days: DayRange) -> tuple[int, str]:
    """How many days make one point of a chart over time, and what such a point is called."""
    return (7, "week") if len(days) > _MOST_DAILY_POINTS else (1, "day")


def day_text(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def span_text(days: DayRange) -> str:
    return " to ".join(map(day_text, sorted({days.first, days.last})))


def origin_text(origin: datetime) -> str:
    return f"{day_text(origin)}, {origin:%H:%M} UTC"

"""What the models know at each origin, and about each day that they forecast from it.

Demand is in logs, divided by the series' typical day-on-day change, so that all series look alike.
Arrays are (series, origins, columns). A lead day is the 24 hours of one UTC day; the first is 1.
"""

from functools import cached_property

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.forecasting.ensemble.calendar import COMMON_OCCASIONS, calendar
from hts_pipeline.forecasting.ensemble.columns import (
    Singles,
    blocks,
    products,
    side_by_side,
    trailing_mean,
)
from hts_pipeline.forecasting.panel import Panel

YEAR = 365
_WEEKS = 4
_MONTH = 7 * _WEEKS
_LEAST_SCALE = 1e-3


def typical_change(panel: Panel) -> Singles:
    """(series, 1, 1): the mean absolute day-on-day change of the logs, on measured hours."""
    change = np.abs(np.diff(np.log(panel.values), axis=1))
    weight = panel.trust[:, 1:] * panel.trust[:, :-1] + 1e-6
    typical = np.average(change, axis=(1, 2), weights=weight, keepdims=True)
    return (typical + _LEAST_SCALE).astype(np.float32)


class Origins:
    """The ends of a panel's last `count` days, which leave at least a week before them."""

    def __init__(self, panel: Panel, count: int, scale: Singles, country: str) -> None:
        self.panel, self.scale = panel, scale
        held = panel.values.shape[1]
        self.days: Ints = np.arange(held - count, held)
        # Where the panel starts too late for a lag, its first week stands in.
        read = np.arange(held - count - _MONTH, held)
        logs = np.log(panel.values[:, np.where(read < 0, read % 7, read)]).astype(np.float32)
        self._logs = logs / scale
        self._calendar = calendar(
            DayRange(panel.days.last - (count + 6) * DAY, panel.days.last + 8 * DAY),
            [series.time_zone for series in panel.series],
            country,
        )
        self.today = self._lag(0)
        self.change = self.today - self._lag(1)
        self._week = trailing_mean(self._logs, 7)[:, _MONTH:]
        self.anomaly = self.today - self._week
        self.trust = panel.trust[:, self.days].astype(np.float32)
        volatility = np.abs(np.diff(self._logs, axis=1)).mean(axis=2, keepdims=True)
        self.spread = np.sqrt(trailing_mean(volatility, _MONTH)[:, -count:] + 0.02)

    def _lag(self, days: int) -> Singles:
        return self._logs[:, _MONTH - days : self._logs.shape[1] - days]

    def _on(self, by_day: Singles, lead_day: int) -> Singles:
        """A calendar feature on the day that many days after each origin's."""
        return by_day[..., 7 + lead_day : 7 + lead_day + len(self.days), :]

    def usual_move(self, lead_day: int) -> Singles:
        """How the lead day's weekday differed from the origin's in the last weeks."""
        weeks = range(1, _WEEKS + 1)
        moves = sum(self._lag(7 * week - lead_day) - self._lag(7 * week) for week in weeks)
        return moves / np.float32(_WEEKS)

    def outcome(self, lead_day: int) -> tuple[Singles, Singles]:
        """The move from the origin's day to the lead day, and how far each hour can be trusted."""
        known = max(len(self.days) - lead_day, 0)
        move, trust = np.zeros_like(self.today), np.zeros_like(self.today)
        move[:, :known] = self.today[:, lead_day:] - self.today[:, :known]
        trust[:, :known] = self.trust[:, lead_day:] * blocks(self.trust[:, :known], 24)
        return move, trust

    @cached_property
    def _history(self) -> Singles:
        month = trailing_mean(self._logs, _MONTH)[:, _MONTH:]
        level = np.log(self.panel.values.mean(axis=2, keepdims=True)) / self.scale
        above_year = (trailing_mean(level, 7) - trailing_mean(level, YEAR))[:, self.days]
        return side_by_side(
            self.anomaly,
            blocks(self._lag(1) - self._lag(2), 6),
            blocks(self._week - month, 3),
            np.diff(self.today[..., -5:]) * 2,
            np.diff(self.change[..., -5:]) * 2,
            above_year / 2,
        )

    @cached_property
    def _shape(self) -> Singles:
        return self._week - blocks(self._week, 24)

    @cached_property
    def own(self) -> Singles:
        """The series' own recent history, and what its meaning owes to the season."""
        season = self._on(self._calendar.season, 0)
        weekday = self._on(self._calendar.weekday, 0)
        latest = self.change[..., -1:]
        summary = side_by_side(latest, blocks(self.change, 8), blocks(self.anomaly, 6), weekday * 2)
        return side_by_side(
            self._history,
            self.change[..., -6:],
            blocks(self.change, 3),
            blocks(self._shape, 2) / 2,
            weekday * 3,
            season,
            products(summary, season[:, :4]) * 0.25 * 1.4,
        )

    @cached_property
    def neighbours(self) -> Singles:
        """(origins, columns): the latest changes everywhere. Weather travels."""
        parents = self.panel.parents
        regions = np.flatnonzero((parents >= 0) & (parents[parents] < 0))
        change = self.change[regions]
        changes = side_by_side(blocks(change, 12), blocks(change[..., -3:], 3))
        slope = (change[..., -1:] - change[..., -4:-3]) * 2
        winter = self._on(self._calendar.season, 0)[:, 1:2]
        by_region = side_by_side(
            changes, changes * winter * 1.4, blocks(self.anomaly[regions], 12), slope
        )
        latest = blocks(self.change[..., -4:], 4)
        return side_by_side(*by_region * 0.25, *latest * 0.25)

    def ahead(self, lead_day: int) -> Singles:
        """What is particular to one lead day, for the ridges."""
        occasions = self._calendar.occasions
        days = sorted({-1, 0, lead_day - 1, lead_day, lead_day + 1})
        return side_by_side(
            blocks(self.usual_move(lead_day), 2),
            blocks(self._lag(7 - lead_day) - self._lag(7), 4),
            *(self._on(occasions[:, :COMMON_OCCASIONS], day) * 5 for day in days),
            *(self._on(occasions[:, COMMON_OCCASIONS:], day) * 3 for day in days),
            self._clock_changes(lead_day) * 5,
        )

    def _clock_changes(self, lead_day: int) -> Singles:
        """Hours that the clock moved on the origin's day, before the lead day, and on it."""
        offsets = [self._on(self._calendar.utc_offset, d) for d in (-1, 0, lead_day - 1, lead_day)]
        return np.diff(side_by_side(*offsets))

    def network_origin(self) -> Singles:
        """The networks' inputs that all lead days share."""
        parents = self.panel.parents
        parents = np.where(parents < 0, np.arange(len(parents)), parents)
        return side_by_side(
            side_by_side(self._history, self.change) / self.spread,
            self._shape * self.scale * 4,
            blocks(self.change, 6)[parents],
            blocks(self.anomaly, 12)[parents],
            np.log(self.spread) * 2,
            np.log(self.scale) + 3,
            (self._on(self._calendar.utc_offset, 0) + 6) / 2,
            1 - blocks(self.trust, 12),
            1 - self.trust[..., -1:],
            self._on(self._calendar.weekday, 0) * 2,
            self._on(self._calendar.season, 0)[:, :4],
            *(self._on(self._calendar.occasions, day) * 2 for day in (-1, 0)),
        )

    def network_ahead(self, lead_day: int, ridge: Singles) -> Singles:
        """The networks' inputs for one lead day, given the ridges' forecast of its move."""
        parents = self.panel.parents
        parents = np.where(parents < 0, np.arange(len(parents)), parents)
        return side_by_side(
            ridge / self.spread,
            blocks(ridge, 12)[parents],
            blocks(self.usual_move(lead_day), 2) / self.spread,
            np.array([np.log(lead_day), lead_day == 1]),
            self._on(self._calendar.weekday, lead_day) * 2,
            *(self._on(self._calendar.occasions, lead_day + day) * 2 for day in (-1, 0, 1)),
            self._clock_changes(lead_day) * 2,
        )

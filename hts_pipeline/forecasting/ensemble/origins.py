"""A panel as seen from many origins at once, one at the end of each day.

Demand is in logs, divided by the series' typical day-on-day change, so that all series look alike.
Arrays are (series, origins, 24). A lead day is one UTC day after an origin; the first is 1. A move
is a lead day less the origin's own day, hour by hour, and is what every stage forecasts.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hts_pipeline.arrays import Singles
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.forecasting.ensemble.calendar import calendar
from hts_pipeline.forecasting.ensemble.columns import block_means, trailing_mean
from hts_pipeline.forecasting.hourly import Days

WEEK, MONTH, YEAR = 7, 28, 365
_LEAST_SCALE = 1e-3


@dataclass(frozen=True)
class Scales:
    """What is normal for each series, as (series, 1, 1), in logs.

    Attributes:
        change: The mean absolute day-on-day change, on measured hours.
        season: About the furthest that the seasons take a week's level from the year's.
    """

    change: Singles
    season: Singles


def measure_scales(panel: Days) -> Scales:
    change = np.abs(np.diff(np.log(panel.values), axis=1))
    weight = panel.trust[:, 1:] * panel.trust[:, :-1] + 1e-6
    typical = np.average(change, axis=(1, 2), weights=weight, keepdims=True) + _LEAST_SCALE
    week, year = _levels(panel)
    season = 1.5 * np.quantile(np.abs(week - year), 0.9, axis=1, keepdims=True) + typical
    return Scales(typical.astype(np.float32), season.astype(np.float32))


def _levels(panel: Days) -> tuple[Singles, Singles]:
    """(series, days, 1): the log level of the week and of the year that end with each day."""
    daily = np.log(panel.values.mean(axis=2, keepdims=True))
    return trailing_mean(daily, WEEK), trailing_mean(daily, YEAR)


class Origins:
    """The ends of a panel's last `count` days, which must leave a week before them.

    Attributes:
        change: The origin's day less the day before.
        week: Each hour's mean over the last 7 days.
        anomaly: The origin's day less `week`.
        above_month: `week` less each hour's mean over the last 28 days.
        above_year: The origin's day less the level of the last 365 days.
        spread: (series, origins, 1). Above 1 after an unsettled month, below after a calm one.
    """

    def __init__(self, panel: Days, count: int, scales: Scales, country: str) -> None:
        self.panel, self.count, self.scale = panel, count, scales.change
        self._scales, self._country, held = scales, country, len(panel.days)
        # Where the panel starts too late for a lag, its first week stands in.
        read = np.arange(held - count - MONTH, held)
        logs = np.log(panel.values[:, np.where(read < 0, read % WEEK, read)])
        self._logs = (logs / self.scale).astype(np.float32)
        self.calendar = calendar(
            DayRange(panel.days.last - count * DAY, panel.days.last + (WEEK + 1) * DAY),
            [series.time_zone for series in panel.series],
            country,
        )
        self.today = self.lag(0)
        self.trust = panel.trust[:, -count:].astype(np.float32)
        self.change = self.today - self.lag(1)
        self.week = trailing_mean(self._logs, WEEK)[:, -count:]
        self.anomaly = self.today - self.week
        # A week far outside the seasons' range marks a break: older levels will not come back.
        week, year = (level[:, -count:] for level in _levels(panel))
        unbroken = np.clip(2 - np.abs(week - year) / scales.season, 0, 1)
        self.above_year = self.today - (week + unbroken * (year - week)) / self.scale
        self.above_month = unbroken * (self.week - trailing_mean(self._logs, MONTH)[:, -count:])
        unrest = block_means(np.abs(np.diff(self._logs, axis=1)), 24)
        self.spread = np.sqrt(trailing_mean(unrest, MONTH)[:, -count:] + 0.02)

    def last(self, count: int) -> "Origins":
        return Origins(self.panel, count, self._scales, self._country)

    def lag(self, days: int) -> Singles:
        """The day that many before each origin's, up to 28."""
        return self._logs[:, MONTH - days :][:, : self.count]

    def on(self, by_day: Singles, lead_day: int) -> Singles:
        """One of `calendar`'s arrays, from the day before each origin's (-1) to lead day 8."""
        return by_day[..., 1 + lead_day : 1 + lead_day + self.count, :]

    def usual_move(self, lead_day: int) -> Singles:
        """The mean move between the same two weekdays in the last four weeks."""
        lags = range(WEEK, MONTH + 1, WEEK)
        return reduce(np.add, (self.lag(days - lead_day) - self.lag(days) for days in lags)) / 4

    def outcome(self, lead_day: int) -> tuple[Singles, Singles]:
        """The move that came, and each hour's trust, which is 0 past the panel's end."""
        known = max(self.count - lead_day, 0)
        move, trust = np.zeros_like(self.today), np.zeros_like(self.today)
        move[:, :known] = self.today[:, lead_day:] - self.today[:, :known]
        trust[:, :known] = self.trust[:, lead_day:] * block_means(self.trust[:, :known], 24)
        return move, trust

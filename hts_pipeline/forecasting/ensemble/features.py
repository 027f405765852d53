"""The columns that the ridges and the networks read, as (series, origins, columns).

Nothing is standardised afterwards: a column's multiplier is its prior. The larger it is, the less
a ridge shrinks that column's coefficients.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.forecasting.ensemble.calendar import COMMON_OCCASIONS
from hts_pipeline.forecasting.ensemble.columns import (
    Singles,
    block_means,
    concat_columns,
    interactions,
)
from hts_pipeline.forecasting.ensemble.origins import WEEK, Origins
from hts_pipeline.forecasting.hourly import Days

_NEIGHBOURS, _NEAR, _NEAREST = 10, 5, 4
_MOST_REGIONS = 16
# The ridges would shrink the other principal components of a series' state to nothing.
_STATE_COMPONENTS = 12

# The multipliers in the ridges.
_WEEKDAY, _COMMON_OCCASION, _RARE_OCCASION, _CLOCK_CHANGE = 3, 3, 2, 5
_REGIONS_STATE, _NEIGHBOURS_STATE = 0.25, 0.18
_BY_SEASON, _BY_REGIME = 0.45, 0.4
# The networks want columns of about one size, so flags, slopes and logs of demand are enlarged.
_FLAG, _SLOPE, _LOG_DEMAND = 2, 2, 4
_REGIONS_SUMMARY = 0.3
_CENTRAL_UTC_OFFSET, _USUAL_LOG_SCALE = -6, -3

# In typical day-on-day changes: one series' outage or glitch must not upset all the others.
_MOST_SHARED_CHANGE, _MOST_SHARED_LEVEL = 4, 12
# The columns of `_shared_state` that sum it up.
_SUMMARY = {
    "change in the last hour": 0,
    "change in the last 6 hours": 4,
    "anomaly in the last 8 hours": 7,
    "slope of the change over 3 hours": 10,
    "level in hours 9 to 12": 14,
    "level in the last 4 hours": 17,
}


class Features:
    """Columns for a set of origins.

    Args:
        neighbours: (series, nearest first), as row numbers.
        regions: Row numbers too.
        state_axes: The principal axes of what series read of each other. By default, those of
            these origins.
    """

    def __init__(
        self, origins: Origins, neighbours: Ints, regions: Ints, state_axes: Singles | None = None
    ) -> None:
        self.origins, self.neighbours, self.regions = origins, neighbours, regions
        self._weekday = origins.on(origins.calendar.weekday, 0)
        self.season = origins.on(origins.calendar.season, 0)
        parents = origins.panel.parents
        self.parents = np.where(parents < 0, np.arange(len(parents)), parents)
        self.state_axes = _principal_axes(self._shared_state) if state_axes is None else state_axes

    def of_last(self, count: int) -> "Features":
        """Those of the last so many origins."""
        if count == self.origins.count:
            return self
        return Features(self.origins.last(count), self.neighbours, self.regions, self.state_axes)

    def own(self, *lead_days: int) -> Singles:
        """For the ridges of consecutive lead days: the series' own past, and its calendar."""
        origins = self.origins
        common, rare = np.split(origins.calendar.occasions, [COMMON_OCCASIONS], axis=1)
        days = sorted({-1, 0, lead_days[0] - 1, *lead_days, lead_days[-1] + 1})
        last_weeks_moves = (origins.lag(WEEK - day) - origins.lag(WEEK) for day in lead_days)
        # Each lead day has use for only its own moves, so the more there are, the more they shrink.
        share = len(lead_days) ** (-2 / 3)
        return concat_columns(
            self._own_past,
            *(block_means(origins.usual_move(day), hours=2) * share for day in lead_days),
            *(block_means(move, hours=4) * share for move in last_weeks_moves),
            *(origins.on(common, day) * _COMMON_OCCASION for day in days),
            *(origins.on(rare, day) * _RARE_OCCASION for day in days),
            self._clock_changes(*lead_days) * _CLOCK_CHANGE,
        )

    def elsewhere(self) -> Iterator[Singles]:
        """For each series' own ridge: the state of every region and of its neighbours."""
        states = (self._shared_state @ self.state_axes).swapaxes(0, 1)
        regions = states[:, self.regions].reshape(len(states), -1) * _REGIONS_STATE
        for rows in self.neighbours:
            neighbours = states[:, rows].reshape(len(states), -1) * _NEIGHBOURS_STATE
            yield concat_columns(regions, neighbours)

    def at_origin(self) -> Singles:
        """For the networks: what all lead days share."""
        origins, calendar = self.origins, self.origins.calendar
        profile = concat_columns(self._daily_shape, block_means(origins.above_year, hours=4))
        imputed = 1 - concat_columns(block_means(origins.trust, hours=12), origins.trust[..., -1:])
        return concat_columns(
            concat_columns(self._departures, origins.change) / origins.spread,
            profile * origins.scale * _LOG_DEMAND,
            block_means(origins.change, hours=6)[self.parents],
            block_means(origins.anomaly, hours=12)[self.parents],
            self._shared_state[self.neighbours[:, :_NEAR]].mean(axis=1),
            np.log(origins.spread) * 2,
            np.log(origins.scale) - _USUAL_LOG_SCALE,
            imputed,
            (origins.on(calendar.utc_offset, 0) - _CENTRAL_UTC_OFFSET) / 2,
            self._weekday * _FLAG,
            self.season[:, :4],
            *(origins.on(calendar.occasions, day) * _FLAG for day in (-1, 0)),
        )

    def surroundings(self) -> Iterator[Singles]:
        """For the network that does without the ridges: a summary of `elsewhere`."""
        origins, nearest = self.origins, self.neighbours[:, :_NEAREST]
        yield concat_columns(origins.change, origins.anomaly)[nearest].mean(axis=1)
        yield from self._shared_state[self.regions][..., list(_SUMMARY.values())] * _REGIONS_SUMMARY

    def at_lead(self, lead_day: int, move: Singles) -> Singles:
        """For the networks: one lead day's calendar, and the forecast of its move so far."""
        origins, calendar = self.origins, self.origins.calendar
        return concat_columns(
            move / origins.spread,
            block_means(move, hours=12)[self.parents],
            block_means(origins.usual_move(lead_day), hours=2) / origins.spread,
            np.array([np.log(lead_day), lead_day == 1]),
            origins.on(calendar.weekday, lead_day) * _FLAG,
            *(origins.on(calendar.occasions, lead_day + day) * _FLAG for day in (-1, 0, 1)),
            self._clock_changes(lead_day) * _FLAG,
        )

    @cached_property
    def regime(self) -> Singles:
        """The day's level and shape. They tell heating from cooling, which fade differently."""
        origins = self.origins
        level = block_means(origins.above_year, hours=24)
        late_shape = block_means(origins.above_year - level, hours=6)[..., 2:]
        return np.tanh(concat_columns(level, late_shape * 2) * _LOG_DEMAND * origins.scale)

    @cached_property
    def _own_past(self) -> Singles:
        origins, time_of_year = self.origins, self.season[:, :2]
        varies_by_season = concat_columns(
            origins.change[..., -1:],
            block_means(origins.change, hours=8),
            block_means(origins.anomaly, hours=6),
            self._weekday * _FLAG,
        )
        varies_by_regime = concat_columns(self._last_hours, self.regime * 2)
        return concat_columns(
            self._departures,
            origins.change[..., -6:],
            block_means(origins.change, hours=3),
            block_means(self._daily_shape, hours=2) / 2,
            self._weekday * _WEEKDAY,
            self.season,
            interactions(varies_by_season, time_of_year * _BY_SEASON),
            interactions(varies_by_regime, self.regime * _BY_REGIME),
        )

    @cached_property
    def _departures(self) -> Singles:
        """How the day, the week and the last hours stand apart from what came before each."""
        origins = self.origins
        yesterdays_change = origins.lag(1) - origins.lag(2)
        week_above_year = origins.above_year - origins.anomaly
        return concat_columns(
            origins.anomaly,
            block_means(yesterdays_change, hours=6),
            block_means(origins.above_month, hours=3),
            np.diff(origins.today[..., -5:]) * _SLOPE,
            np.diff(origins.change[..., -5:]) * _SLOPE,
            block_means(week_above_year, hours=24) / 2,
        )

    @cached_property
    def _daily_shape(self) -> Singles:
        return self.origins.week - block_means(self.origins.week, hours=24)

    @cached_property
    def _last_hours(self) -> Singles:
        """The day's change and anomaly, and where they were heading as it ended."""
        change, anomaly = self.origins.change, self.origins.anomaly
        over_one_hour = ((day[..., -1:] - day[..., -2:-1]) * 3 for day in (change, anomaly))
        over_three = ((day[..., -1:] - day[..., -4:-3]) * _SLOPE for day in (change, anomaly))
        return concat_columns(
            change[..., -1:],
            block_means(change, hours=6),
            block_means(anomaly, hours=8),
            *over_one_hour,
            *over_three,
        )

    @cached_property
    def _shared_state(self) -> Singles:
        """What other series read of each one."""
        level = block_means(self.origins.above_year, hours=4)
        return concat_columns(
            np.clip(self._last_hours, -_MOST_SHARED_CHANGE, _MOST_SHARED_CHANGE),
            np.clip(level, -_MOST_SHARED_LEVEL, _MOST_SHARED_LEVEL),
        )

    def _clock_changes(self, *lead_days: int) -> Singles:
        """Hours that the clock moved on the origin's day, before the lead days, and on each."""
        offsets = self.origins.calendar.utc_offset
        days = (-1, 0, lead_days[0] - 1, *lead_days)
        return np.diff(concat_columns(*(self.origins.on(offsets, day) for day in days)))


def find_regions(panel: Days) -> Ints:
    """The largest series directly under a root."""
    parents = panel.parents
    rows = np.flatnonzero((parents >= 0) & (parents[parents] < 0))
    return rows[np.argsort(-panel.values[rows].mean(axis=(1, 2)), kind="stable")[:_MOST_REGIONS]]


def find_neighbours(origins: Origins) -> Ints:
    """For each series, those whose changes come with its own or a day before. Weather travels."""
    change = block_means(origins.change * origins.trust, hours=6)
    change = np.clip(change, -_MOST_SHARED_CHANGE, _MOST_SHARED_CHANGE)
    whole, late, last = map(_unit_rows, (change, change[:, 1:, 2:].sum(axis=2), change[:, :-1, -1]))
    similarity = whole @ whole.T + late @ last.T
    np.fill_diagonal(similarity, -np.inf)
    # A series alone is its own neighbour, so that there always is one.
    return np.argsort(-similarity, kind="stable")[:, : np.clip(len(change) - 1, 1, _NEIGHBOURS)]


def _unit_rows(values: Singles) -> Singles:
    rows = values.reshape(len(values), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-12))


def _principal_axes(states: Singles) -> Singles:
    rows = states.reshape(-1, states.shape[-1])
    _, axes = np.linalg.eigh(np.cov(rows, rowvar=False, bias=True))
    return axes[:, -_STATE_COMPONENTS:].astype(np.float32)

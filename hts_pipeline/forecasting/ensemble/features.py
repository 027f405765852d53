"""The columns that the ridges and the networks read, as (series, origins, columns).

Nothing is standardised afterwards: a column's multiplier is its prior. The larger it is, the less
a ridge shrinks that column's coefficients.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.forecasting.ensemble.calendar import COMMON_OCCASIONS
from hts_pipeline.forecasting.ensemble.columns import Singles, blocks, products, side_by_side
from hts_pipeline.forecasting.ensemble.origins import Origins
from hts_pipeline.forecasting.hourly import Days

_NEIGHBOURS = 10
_MOST_REGIONS = 16
# Of the news: the last hour's and last hours' change, anomaly and slope, and two levels.
_HEADLINES = [0, 4, 7, 10, 14, 17]


class Features:
    """Columns for a set of origins. `neighbours` is (series, nearest first), as row numbers."""

    def __init__(self, origins: Origins, neighbours: Ints, regions: Ints) -> None:
        self.origins, self.neighbours, self.regions = origins, neighbours, regions
        self._weekday = origins.on(origins.calendar.weekday, 0)
        self.season = origins.on(origins.calendar.season, 0)
        parents = origins.panel.parents
        self.parents = np.where(parents < 0, np.arange(len(parents)), parents)

    def of_last(self, count: int) -> "Features":
        """Those of the last so many origins."""
        if count == self.origins.count:
            return self
        return Features(self.origins.last(count), self.neighbours, self.regions)

    def own(self, lead_day: int) -> Singles:
        """For the ridges: the series' own past, and its calendar."""
        origins, occasions = self.origins, self.origins.calendar.occasions
        days = sorted({-1, 0, lead_day - 1, lead_day, lead_day + 1})
        return side_by_side(
            self._own_past,
            blocks(origins.usual_move(lead_day), 2),
            blocks(origins.lag(7 - lead_day) - origins.lag(7), 4),
            *(origins.on(occasions[:, :COMMON_OCCASIONS], day) * 3 for day in days),
            *(origins.on(occasions[:, COMMON_OCCASIONS:], day) * 2 for day in days),
            self._clock_changes(lead_day) * 5,
        )

    def elsewhere(self) -> Iterator[Singles]:
        """For each series' own ridge: the news from every region and from its neighbours."""
        news = self._news.swapaxes(0, 1)
        regions = news[:, self.regions].reshape(len(news), -1) * 0.25
        for rows in self.neighbours:
            yield side_by_side(regions, news[:, rows].reshape(len(news), -1) * 0.18)

    def at_origin(self) -> Singles:
        """For the networks: what all lead days share."""
        origins = self.origins
        return side_by_side(
            side_by_side(self._history, origins.change) / origins.spread,
            side_by_side(self._shape, blocks(origins.above_year, 4)) * origins.scale * 4,
            blocks(origins.change, 6)[self.parents],
            blocks(origins.anomaly, 12)[self.parents],
            self._news[self.neighbours[:, :5]].mean(axis=1),
            np.log(origins.spread) * 2,
            np.log(origins.scale) + 3,
            1 - blocks(origins.trust, 12),
            1 - origins.trust[..., -1:],
            (origins.on(origins.calendar.utc_offset, 0) + 6) / 2,
            self._weekday * 2,
            self.season[:, :4],
            *(origins.on(origins.calendar.occasions, day) * 2 for day in (-1, 0)),
        )

    def surroundings(self) -> Iterator[Singles]:
        """For the networks that do without the ridges: a digest of `elsewhere`."""
        origins = self.origins
        yield side_by_side(origins.change, origins.anomaly)[self.neighbours[:, :4]].mean(axis=1)
        yield from self._news[self.regions][..., _HEADLINES] * 0.3

    def at_lead(self, lead_day: int, move: Singles) -> Singles:
        """For the networks: one lead day's calendar, and the forecast of its move so far."""
        origins = self.origins
        return side_by_side(
            move / origins.spread,
            blocks(move, 12)[self.parents],
            blocks(origins.usual_move(lead_day), 2) / origins.spread,
            np.array([np.log(lead_day), lead_day == 1]),
            origins.on(origins.calendar.weekday, lead_day) * 2,
            *(origins.on(origins.calendar.occasions, lead_day + day) * 2 for day in (-1, 0, 1)),
            self._clock_changes(lead_day) * 2,
        )

    @cached_property
    def regime(self) -> Singles:
        """The day's level and shape. They tell heating from cooling, which fade differently."""
        origins = self.origins
        level = blocks(origins.above_year, 24)
        shape = blocks(origins.above_year - level, 6)[..., 2:]
        return np.tanh(side_by_side(level * 4, shape * 8) * origins.scale)

    @cached_property
    def _own_past(self) -> Singles:
        origins = self.origins
        lately = side_by_side(
            origins.change[..., -1:],
            blocks(origins.change, 8),
            blocks(origins.anomaly, 6),
            self._weekday * 2,
        )
        return side_by_side(
            self._history,
            origins.change[..., -6:],
            blocks(origins.change, 3),
            blocks(self._shape, 2) / 2,
            self._weekday * 3,
            self.season,
            products(lately, self.season[:, :2] * 0.45),
            products(side_by_side(self._latest, self.regime * 2), self.regime * 0.4),
        )

    @cached_property
    def _history(self) -> Singles:
        origins = self.origins
        return side_by_side(
            origins.anomaly,
            blocks(origins.lag(1) - origins.lag(2), 6),
            blocks(origins.above_month, 3),
            np.diff(origins.today[..., -5:]) * 2,
            np.diff(origins.change[..., -5:]) * 2,
            blocks(origins.above_year - origins.anomaly, 24) / 2,
        )

    @cached_property
    def _shape(self) -> Singles:
        return self.origins.week - blocks(self.origins.week, 24)

    @cached_property
    def _latest(self) -> Singles:
        change, anomaly = self.origins.change, self.origins.anomaly
        return side_by_side(
            change[..., -1:],
            blocks(change, 6),
            blocks(anomaly, 8),
            *((day[..., -1:] - day[..., -2:-1]) * 3 for day in (change, anomaly)),
            *((day[..., -1:] - day[..., -4:-3]) * 2 for day in (change, anomaly)),
        )

    @cached_property
    def _news(self) -> Singles:
        # Limited, so that one series' outage or glitch does not upset all the others.
        latest = np.clip(self._latest, -4, 4)
        return side_by_side(latest, np.clip(blocks(self.origins.above_year, 4), -12, 12))

    def _clock_changes(self, lead_day: int) -> Singles:
        """Hours that the clock moved on the origin's day, before the lead day, and on it."""
        offsets = self.origins.calendar.utc_offset
        days = (-1, 0, lead_day - 1, lead_day)
        return np.diff(side_by_side(*(self.origins.on(offsets, day) for day in days)))


def find_regions(panel: Days) -> Ints:
    """The largest series directly under a root."""
    parents = panel.parents
    rows = np.flatnonzero((parents >= 0) & (parents[parents] < 0))
    return rows[np.argsort(-panel.values[rows].mean(axis=(1, 2)), kind="stable")[:_MOST_REGIONS]]


def find_neighbours(origins: Origins) -> Ints:
    """For each series, those whose changes come with its own or a day before. Weather travels."""
    # Imported here because it takes longer than a day's forecast, which does without it.
    from sklearn.metrics.pairwise import cosine_similarity

    change = np.clip(blocks(origins.change * origins.trust, 6), -4, 4)
    whole = change.reshape(len(change), -1)
    kinship = cosine_similarity(whole) + cosine_similarity(
        change[:, 1:, 2:].sum(axis=2), change[:, :-1, -1]
    )
    np.fill_diagonal(kinship, -np.inf)
    # A series alone is its own neighbour, so that there always is one.
    return np.argsort(-kinship, kind="stable")[:, : np.clip(len(change) - 1, 1, _NEIGHBOURS)]

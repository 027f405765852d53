"""Corrects a forecast by guidance: somebody else's forecast, such as a grid operator's own.

What counts is the gap between theirs and ours: it carries what they know and we do not, such as a
weather forecast. Theirs is first rid of its last week's bias at each hour of the day, which also
mends a forecast of other load, or one whose clock is out. Every column is zero where there is no
guidance, so the correction fades with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hts_pipeline.arrays import Bools
from hts_pipeline.forecasting.ensemble.columns import (
    Singles,
    block_means,
    concat_columns,
    interactions,
    trailing_mean,
)
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.linear import baseline_move
from hts_pipeline.forecasting.ensemble.origins import MONTH, WEEK, Origins
from hts_pipeline.forecasting.ensemble.ridge import Ridges, fit_ridges
from hts_pipeline.forecasting.panel import GUIDANCE_DAYS

_PENALTIES = (0.3, 100.0)  # Of the shared ridge, and of each series' own.
# In typical day-on-day changes. A value further than this from what was expected is a fault.
_FAULT_SIZE = 8.0
# Guidance whose recent errors are this large, in the same unit, counts half.
_HALF_CREDIBILITY_ERROR = 0.6
_REACH_HOURS = 24 * GUIDANCE_DAYS
# Guidance with more faulty hours than this at one origin is ignored there.
_MOST_FAULTY_HOURS = 3
_LEAST_DAYS = 10
# A fit is spared the work if guidance ended longer ago than this.
_LAPSED_DAYS = 92


@dataclass(frozen=True)
class Guidance:
    """Somebody else's forecast at each origin, in the units of `Origins`.

    Attributes:
        moves: (series, origins, 48). From the origin's day, less the bias. NaN where unknown.
        miss: (series, origins, 24). Its error on the origin's day, less the bias.
        weekly_miss: The same on the coming day's weekday, in the last four weeks.
        drift: The last week's bias less the last month's.
        credibility: (series, origins, 1). From 1 if it has lately been exact, to 0 if useless.
    """

    moves: Singles
    miss: Singles
    weekly_miss: Singles
    drift: Singles
    credibility: Singles


def read_guidance(origins: Origins) -> Guidance:
    panel, count = origins.panel, origins.count
    days = slice(-count - MONTH - WEEK, None)
    absent = np.broadcast_to(np.nan, (*panel.values.shape[:2], 24 + _REACH_HOURS))
    given = (absent if panel.guidance is None else panel.guidance)[:, days].astype(np.float32)
    stated = np.log(np.where((given > 0) & (given < np.inf), given, np.nan), dtype="f4")
    stated /= origins.scale
    actual = np.log(panel.values[:, days]) / origins.scale
    errors = (stated[..., :24] - actual).astype(np.float32)
    sound = ~np.isnan(errors) & (panel.trust[:, days] > 0.5)
    # Wild errors are judged against the day before's, since a steady one is only a bias.
    jumps = np.abs(np.diff(errors, axis=1, prepend=np.float32(np.nan)))
    steady = sound & (jumps < _FAULT_SIZE)
    bias = _known_mean(errors, steady, WEEK)
    misses = errors - np.pad(bias[:, :-1], ((0, 0), (1, 0), (0, 0)), constant_values=np.nan)
    sound &= ~np.isnan(misses)
    sizes = np.minimum(np.abs(misses), _FAULT_SIZE)
    size = _known_mean(sizes, sound, WEEK, 24) / 2 + _known_mean(sizes, sound, MONTH, 24) / 2
    credibility = 1 / (1 + (size[:, -count:] / (_HALF_CREDIBILITY_ERROR * origins.spread**2)) ** 2)
    misses = np.where(sound & (sizes < _FAULT_SIZE), misses, 0)
    earlier = np.pad(misses, ((0, 0), (MONTH, 0), (0, 0)))
    same_weekday = [earlier[:, : 1 - back][:, -count:] for back in range(WEEK, MONTH + 1, WEEK)]
    return Guidance(
        moves=stated[:, -count:, 24:] - np.tile(bias[:, -count:] + origins.today, 2),
        miss=np.nan_to_num(errors - bias)[:, -count:] * (misses[:, -count:] != 0),
        weekly_miss=np.mean(same_weekday, axis=0),
        drift=np.nan_to_num(bias - _known_mean(errors, steady, MONTH))[:, -count:].clip(-3, 3),
        credibility=np.nan_to_num(credibility),
    )


def is_learnable(origins: Origins) -> bool:
    if origins.panel.guidance is None:
        return False
    days = (origins.panel.guidance[:, -origins.count :, 24:] > 0).sum(axis=(0, 2)) > 0
    return bool(days.sum() >= _LEAST_DAYS and days[-_LAPSED_DAYS:].any())


class GuidanceGaps:
    """Guidance less our own (lead days, series, origins, 24) moves, times its credibility.

    Attributes:
        first: (series, origins, 24). On lead day 1.
        latest: At each hour of the day, on the last lead day that has it.
        last: (series, origins, 4). In the last eight hours that guidance reaches, newest first.
        credibility: (series, origins, 1). Zero where it is absent or faulty.
        known: (series, origins, 1). Whether a series or any that it reads has guidance.
    """

    def __init__(self, features: Features, guidance: Guidance, moves: Singles) -> None:
        self._features, self._moves = features, moves
        gaps = guidance.moves - np.concatenate([moves[0], moves[min(1, len(moves) - 1)]], axis=-1)
        given, sound = ~np.isnan(gaps), np.abs(gaps) < _FAULT_SIZE
        credibility = guidance.credibility * sound.any(axis=-1, keepdims=True)
        credibility *= (given & ~sound).sum(axis=-1, keepdims=True) <= _MOST_FAULTY_HOURS
        gaps = np.where(sound, gaps, 0)
        reach = _REACH_HOURS - 1 - sound[..., ::-1].argmax(axis=-1, keepdims=True)
        ending = np.take_along_axis(gaps, np.maximum(reach - np.arange(8), 0), axis=-1)
        own = credibility * concat_columns(
            gaps[..., :24],
            np.where(sound[..., 24:], gaps[..., 24:], gaps[..., :24]),
            block_means(ending, 2),
            block_means(guidance.miss, 4),
            guidance.miss[..., -2:],
            block_means(guidance.weekly_miss, 6),
            block_means(guidance.drift, 6),
            np.ones(1),
        )
        own = _with_totals(own, features.origins)
        self.first, self.latest, self.last, self._past, self.credibility = np.split(
            own, [24, 48, 52, -1], axis=-1
        )
        has = self.credibility > 0
        self.known: Bools = has | has[features.neighbours].any(axis=1)

    def own(self, day: int) -> Singles:
        """For the ridges of a lead day, from 0."""
        features, credibility = self._features, self.credibility
        origins, gap = features.origins, self.latest if day else self.first
        ours = concat_columns(
            block_means(self._moves[0], 6),
            block_means(origins.anomaly, 6),
            block_means(origins.change, 12),
        )
        summary = concat_columns(block_means(gap, 6), self.last[..., :2], self._past[..., 7:8])
        return concat_columns(
            gap * 2,
            block_means(self.first if day else self.latest, 3)[..., :3] * 2,
            self.last * 2,
            self._past * 2,
            ours * credibility,
            interactions(
                summary, concat_columns(features.season[:, :2], features.regime, credibility - 0.5)
            ),
            self._shared_gaps[features.parents],
            self._shared_gaps[features.neighbours[:, :5]].mean(axis=1),
            self._own_forecast_columns(day),
        )

    def elsewhere(self) -> Iterator[Singles]:
        """For each series' own ridge: the gaps of every region and of its neighbours."""
        features, shared = self._features, self._shared_gaps.swapaxes(0, 1)
        regions = shared[:, features.regions].reshape(len(shared), -1)
        for rows in features.neighbours:
            yield concat_columns(regions, shared[:, rows].reshape(len(shared), -1) * 0.7)

    @cached_property
    def network_columns(self) -> Singles:
        features = self._features
        return 2 * concat_columns(
            self.credibility,
            block_means(self.first, 3),
            block_means(self.latest, 3)[..., :3],
            self.last,
            self._past[..., :8],
            self._shared_gaps[features.parents],
            self._shared_gaps[features.neighbours[:, :5]].mean(axis=1),
            *self._shared_gaps[features.regions][..., [1, 3]] / 2,
        )

    def _own_forecast_columns(self, day: int) -> Singles:
        """Our forecast and its features, so that the ridges can discount them under guidance."""
        features, credibility = self._features, self.credibility
        origins, nearest = features.origins, features.neighbours[:, :5]
        first, move = self._moves[0], self._moves[day]
        columns = concat_columns(
            block_means(move, 3),
            block_means(baseline_move(origins, day + 1), 6),
            block_means(self._moves[min(1, len(self._moves) - 1)] - first, 6),
            block_means(first, 3),
            first[..., -2:],
            block_means(move, 12) * (2 * credibility - 1),
            block_means(move, 12)[features.parents],
            *(block_means(moves, 12)[nearest].mean(axis=1) for moves in (first, move)),
            features.own(day + 1) * 0.3,
        )
        return columns * np.tanh(
            4 * np.maximum(credibility, credibility[features.neighbours].mean(axis=1))
        )

    @cached_property
    def _shared_gaps(self) -> Singles:
        """What other series read of each one's gaps: late on lead day 1, and at their end."""
        parts = block_means(self.first, 6)[..., 2:], block_means(self.last, 2)[..., ::-1]
        return np.clip(concat_columns(*parts), -3, 3)


@dataclass(frozen=True)
class GuidanceRidges:
    """The ridges that turn gaps into a correction, one set for each lead day."""

    ridges: tuple[Ridges, ...]

    def correct(self, gaps: GuidanceGaps, moves: Singles) -> Singles:
        steps = [
            own.predict(gaps.own(day), gaps.elsewhere()) for day, own in enumerate(self.ridges)
        ]
        return moves + gaps.known * np.stack(steps)


def fit_guidance_ridges(
    origins: Origins, gaps: GuidanceGaps, moves: Singles, emphasis: Singles
) -> tuple[GuidanceRidges, Singles]:
    """The fit, and the held-out moves after it. `emphasis` scales each origin's trust."""
    fitted, steps = [], []
    for day, move in enumerate(moves):
        outcome, trust = origins.outcome(day + 1)
        ridges, step = fit_ridges(
            gaps.own(day),
            gaps.elsewhere(),
            outcome - move,
            trust * gaps.known * emphasis,
            _PENALTIES,
        )
        fitted.append(ridges)
        steps.append(step)
    return GuidanceRidges(tuple(fitted)), moves + gaps.known * np.stack(steps)


def _known_mean(hourly: Singles, known: Bools, days: int, hours: int = 1) -> Singles:
    """The trailing mean of the known values, in blocks of hours. NaN where there is none."""
    total, share = (
        trailing_mean(block_means(x.astype(np.float32), hours), days)
        for x in (np.where(known, hourly, 0), known)
    )
    share[share < 1e-6] = np.nan
    return total / share


def _with_totals(columns: Singles, origins: Origins) -> Singles:
    """A total without guidance gets its children's columns, weighted by load. Credit is last."""
    panel, scale = origins.panel, origins.scale
    parents, load = panel.parents, panel.values[:, -origins.count :].mean(axis=2, keepdims=True)
    for total in sorted(set(parents) - {-1}, reverse=True):
        children = parents == total
        shares = (load[children] / load[total]).astype(np.float32)
        mean = (columns[children] * (shares * scale[children] / scale[total])).sum(axis=0)
        mean[:, -1] = (columns[children, :, -1] * shares[..., 0]).sum(axis=0)
        columns[total] = np.where(columns[total, :, -1:] > 0, columns[total], mean)
    return columns

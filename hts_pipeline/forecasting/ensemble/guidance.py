"""Corrects a forecast by somebody else's, which reaches a day or so past the origin.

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
    blocks,
    products,
    side_by_side,
    trailing_mean,
)
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.linear import rule_of_thumb
from hts_pipeline.forecasting.ensemble.origins import MONTH, WEEK, Origins
from hts_pipeline.forecasting.ensemble.ridge import Ridges, fit_ridges
from hts_pipeline.forecasting.panel import GUIDANCE_DAYS

_PENALTIES = (0.3, 100.0)
# In typical day-on-day changes. A value further than this from what was expected is a fault.
_FAULT = 8.0
# Guidance whose recent errors are this large, in the same unit, counts half.
_HALF_CREDIT_ERROR = 0.6
_REACH = 24 * GUIDANCE_DAYS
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
        credit: (series, origins, 1). From 1 if it has lately been exact, to 0 if useless.
    """

    moves: Singles
    miss: Singles
    weekly_miss: Singles
    drift: Singles
    credit: Singles


def read_guidance(origins: Origins) -> Guidance:
    panel, count = origins.panel, origins.count
    days = slice(-count - MONTH - WEEK, None)
    absent = np.broadcast_to(np.nan, (*panel.values.shape[:2], 24 + _REACH))
    given = (absent if panel.guidance is None else panel.guidance)[:, days].astype(np.float32)
    stated = np.log(np.where((given > 0) & (given < np.inf), given, np.nan), dtype="f4")
    stated /= origins.scale
    actual = np.log(panel.values[:, days]) / origins.scale
    errors = (stated[..., :24] - actual).astype(np.float32)
    sound = ~np.isnan(errors) & (panel.trust[:, days] > 0.5)
    # Wild errors are judged against the day before's, since a steady one is only a bias.
    jumps = np.abs(np.diff(errors, axis=1, prepend=np.float32(np.nan)))
    steady = sound & (jumps < _FAULT)
    bias = _known_mean(errors, steady, WEEK)
    misses = errors - np.pad(bias[:, :-1], ((0, 0), (1, 0), (0, 0)), constant_values=np.nan)
    sound &= ~np.isnan(misses)
    sizes = np.minimum(np.abs(misses), _FAULT)
    size = _known_mean(sizes, sound, WEEK, 24) / 2 + _known_mean(sizes, sound, MONTH, 24) / 2
    credit = 1 / (1 + (size[:, -count:] / (_HALF_CREDIT_ERROR * origins.spread**2)) ** 2)
    misses = np.where(sound & (sizes < _FAULT), misses, 0)
    earlier = np.pad(misses, ((0, 0), (MONTH, 0), (0, 0)))
    same_weekday = [earlier[:, : 1 - back][:, -count:] for back in range(WEEK, MONTH + 1, WEEK)]
    return Guidance(
        moves=stated[:, -count:, 24:] - np.tile(bias[:, -count:] + origins.today, 2),
        miss=np.nan_to_num(errors - bias)[:, -count:] * (misses[:, -count:] != 0),
        weekly_miss=np.mean(same_weekday, axis=0),
        drift=np.nan_to_num(bias - _known_mean(errors, steady, MONTH))[:, -count:].clip(-3, 3),
        credit=np.nan_to_num(credit),
    )


def is_learnable(origins: Origins) -> bool:
    if origins.panel.guidance is None:
        return False
    days = (origins.panel.guidance[:, -origins.count :, 24:] > 0).sum(axis=(0, 2)) > 0
    return bool(days.sum() >= _LEAST_DAYS and days[-_LAPSED_DAYS:].any())


class Gaps:
    """Guidance less our own (lead days, series, origins, 24) moves, times its credit.

    Attributes:
        first: (series, origins, 24). On lead day 1.
        latest: At each hour of the day, on the last lead day that has it.
        last: (series, origins, 4). In the last eight hours that guidance reaches, newest first.
        credit: (series, origins, 1). Zero where it is absent or faulty.
        known: (series, origins, 1). Whether a series or any that it reads has guidance.
    """

    def __init__(self, features: Features, guidance: Guidance, moves: Singles) -> None:
        self._features, self._moves = features, moves
        gaps = guidance.moves - np.concatenate([moves[0], moves[min(1, len(moves) - 1)]], axis=-1)
        given, sound = ~np.isnan(gaps), np.abs(gaps) < _FAULT
        # A day with several faults is not to be believed in its other hours either.
        credit = guidance.credit * sound.any(axis=-1, keepdims=True)
        credit *= (given & ~sound).sum(axis=-1, keepdims=True) <= 3
        gaps = np.where(sound, gaps, 0)
        reach = _REACH - 1 - sound[..., ::-1].argmax(axis=-1, keepdims=True)
        ending = np.take_along_axis(gaps, np.maximum(reach - np.arange(8), 0), axis=-1)
        own = credit * side_by_side(
            gaps[..., :24],
            np.where(sound[..., 24:], gaps[..., 24:], gaps[..., :24]),
            blocks(ending, 2),
            blocks(guidance.miss, 4),
            guidance.miss[..., -2:],
            blocks(guidance.weekly_miss, 6),
            blocks(guidance.drift, 6),
            np.ones(1),
        )
        own = _with_totals(own, features.origins)
        self.first, self.latest, self.last, self._past, self.credit = np.split(
            own, [24, 48, 52, -1], axis=-1
        )
        has = self.credit > 0
        self.known: Bools = has | has[features.neighbours].any(axis=1)

    def own(self, day: int) -> Singles:
        """For the ridges of a lead day, from 0."""
        features, credit = self._features, self.credit
        origins, gap = features.origins, self.latest if day else self.first
        ours = side_by_side(
            blocks(self._moves[0], 6), blocks(origins.anomaly, 6), blocks(origins.change, 12)
        )
        digest = side_by_side(blocks(gap, 6), self.last[..., :2], self._past[..., 7:8])
        return side_by_side(
            gap * 2,
            blocks(self.first if day else self.latest, 3)[..., :3] * 2,
            self.last * 2,
            self._past * 2,
            ours * credit,
            products(digest, side_by_side(features.season[:, :2], features.regime, credit - 0.5)),
            self._news[features.parents],
            self._news[features.neighbours[:, :5]].mean(axis=1),
            self._superseded(day),
        )

    def elsewhere(self) -> Iterator[Singles]:
        """For each series' own ridge: the gaps of every region and of its neighbours."""
        features, news = self._features, self._news.swapaxes(0, 1)
        regions = news[:, features.regions].reshape(len(news), -1)
        for rows in features.neighbours:
            yield side_by_side(regions, news[:, rows].reshape(len(news), -1) * 0.7)

    @cached_property
    def network_columns(self) -> Singles:
        features = self._features
        return 2 * side_by_side(
            self.credit,
            blocks(self.first, 3),
            blocks(self.latest, 3)[..., :3],
            self.last,
            self._past[..., :8],
            self._news[features.parents],
            self._news[features.neighbours[:, :5]].mean(axis=1),
            *self._news[features.regions][..., [1, 3]] / 2,
        )

    def _superseded(self, day: int) -> Singles:
        """Our forecast so far and its grounds, so that guesses give way to what guidance knows."""
        features, credit = self._features, self.credit
        origins, nearest = features.origins, features.neighbours[:, :5]
        first, move = self._moves[0], self._moves[day]
        columns = side_by_side(
            blocks(move, 3),
            blocks(rule_of_thumb(origins, day + 1), 6),
            blocks(self._moves[min(1, len(self._moves) - 1)] - first, 6),
            blocks(first, 3),
            first[..., -2:],
            blocks(move, 12) * (2 * credit - 1),
            blocks(move, 12)[features.parents],
            *(blocks(moves, 12)[nearest].mean(axis=1) for moves in (first, move)),
            features.own(day + 1) * 0.3,
        )
        return columns * np.tanh(4 * np.maximum(credit, credit[features.neighbours].mean(axis=1)))

    @cached_property
    def _news(self) -> Singles:
        parts = blocks(self.first, 6)[..., 2:], blocks(self.last, 2)[..., ::-1]
        return np.clip(side_by_side(*parts), -3, 3)


@dataclass(frozen=True)
class Guided:
    """The ridges that turn gaps into a correction, one set for each lead day."""

    ridges: tuple[Ridges, ...]

    def correct(self, gaps: Gaps, moves: Singles) -> Singles:
        steps = [
            own.predict(gaps.own(day), gaps.elsewhere()) for day, own in enumerate(self.ridges)
        ]
        return moves + gaps.known * np.stack(steps)


def fit_guided(
    origins: Origins, gaps: Gaps, moves: Singles, emphasis: Singles
) -> tuple[Guided, Singles]:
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
    return Guided(tuple(fitted)), moves + gaps.known * np.stack(steps)


def _known_mean(hourly: Singles, known: Bools, days: int, hours: int = 1) -> Singles:
    """The trailing mean of the known values, in blocks of hours. NaN where there is none."""
    total, share = (
        trailing_mean(blocks(x.astype(np.float32), hours), days)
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

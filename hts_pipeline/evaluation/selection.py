"""Chooses a model and method on their past errors.

The score is RMSSE: a series' root mean squared error over that of repeating the last season,
averaged within each level and then over levels. Squared error rewards means, which add up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics

if TYPE_CHECKING:
    from hts_pipeline.forecasting.panel import Panel

SCORE = "rmsse"
# Scores that agree this closely come from the same forecast, and the first candidate keeps it.
DIGITS = 9
# A change over a season counts as nil below this share of the change over one period. Otherwise a
# series that repeats to within a cent would choose the model for all the others.
_NIL_CHANGE = 0.01


class Margin(NamedTuple):
    """How far ahead a challenger must be: as a share, in standard errors, and for how long."""

    gain: float = 0.0
    standard_errors: float = 0.0
    least_periods: int = 1


class Contest(NamedTuple):
    """Each candidate's score over a window, and (candidates, periods) for each period of it."""

    when: str
    scores: Floats
    by_period: Floats


@dataclass(frozen=True)
class Choice:
    candidate: int
    reason: str


def error_scales(panel: "Panel") -> Floats:
    """Each series' mean squared change over a season, or over one period where that is nil."""

    def mean_square(lag: int) -> Floats:
        return metrics.mean(np.square(panel.values[:, lag:] - panel.values[:, :-lag]))

    seasonal, stepwise = mean_square(panel.frequency.season), mean_square(1)
    return np.where(seasonal > _NIL_CHANGE**2 * np.nan_to_num(stepwise), seasonal, stepwise)


def rmsse(mean_squares: Floats, scales: Floats, panel: "Panel") -> Floats:
    """(..., levels) from (..., series). NaN for a level in which no series can be scored."""
    scores = np.sqrt(metrics.ratio(mean_squares, scales))
    by_level = [metrics.mean(scores[..., rows]) for rows in panel.hierarchy.levels.values()]
    return np.stack(by_level, axis=-1)


def choose(contests: Sequence[Contest], names: Sequence[str], margin: Margin) -> Choice:
    """The candidate that holds the place after these contests, the oldest first.

    The first candidate starts. A challenger takes over, and then keeps its place, once its score
    is lower by the margin. With no margin, the lowest score of the last contest wins.
    """
    if len(names) == 1:
        return Choice(0, "the only candidate")
    choice = Choice(0, "the default; no challenger was clearly better")
    for contest in contests:
        scores = contest.scores.round(DIGITS)
        periods = contest.by_period[:, ~np.isnan(contest.by_period).any(axis=0)]
        if periods.shape[1] < margin.least_periods:
            if contest is contests[-1] and choice.candidate == 0:
                return Choice(0, "the default; too few past errors to compare")
            continue
        gains = periods[choice.candidate] - periods
        share = metrics.ratio(scores[choice.candidate] - scores, scores[choice.candidate])
        clear = share > margin.gain
        if margin.standard_errors:
            clear &= gains.mean(axis=1) > margin.standard_errors * _standard_error(gains)
        # The default needs no proof to return, so one bad spell does not bar it for weeks.
        clear[0] = share[0] > 0
        if clear.any():
            best = int(np.where(clear, share, 0).argmax())
            choice = Choice(
                best,
                f"its error was {share[best]:.1%} below {names[choice.candidate]}'s {contest.when}",
            )
    return choice


def _standard_error(values: Floats) -> Floats:
    """Of each row's mean, allowing for one day's weather carrying into the next."""
    centred = values - values.mean(axis=1, keepdims=True)
    carried = np.maximum((centred[:, 1:] * centred[:, :-1]).mean(axis=1), 0)
    return np.sqrt((np.square(centred).mean(axis=1) + 2 * carried) / values.shape[1])

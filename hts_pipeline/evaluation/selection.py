"""Chooses among forecasts on their trailing errors, with inertia."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.alignment import by_lead_day, by_target_day

WINDOW_DAYS = 56
SCALE_DAYS = 28
# The choice is replayed from the first of last month, which is at most 61 days ago.
LOOKBACK_DAYS = 61 + WINDOW_DAYS
_LEAST_DAYS = 14
_LEAST_GAIN = 0.01
_LEAST_STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Choice:
    candidate: int
    reason: str


def loss_scale(actual: Floats) -> Floats:
    """(series, days) from (series, days, 24): how hard each series has been to forecast lately."""
    return metrics.daily_change(actual, SCALE_DAYS)


def daily_loss(errors: Floats, scale: Floats, levels: Sequence[Ints]) -> Floats:
    """One number for each day aimed at, in which every level and lead day counts alike.

    `errors` is (series, origins, horizon) and `scale` is (series, days), on the same days.
    """
    scaled = metrics.ratio(metrics.mean(by_target_day(metrics.mae(by_lead_day(errors)))), scale)
    return metrics.mean(np.array([metrics.mean(scaled[rows].T) for rows in levels]).T)


def choose(losses: Floats, names: Sequence[str], day: date) -> Choice:
    """The candidate to use on `day`. `losses` is (candidates, days), and ends with that day.

    The first candidate starts. A challenger takes over, and then keeps its place, once its loss
    over the window is lower by a margin that is both material and well beyond the noise. The
    contest restarts on a calendar date, so the choice does not depend on when a run began.
    """
    if len(names) == 1:
        return Choice(0, "the only candidate")
    restart = (day.replace(day=1) - DAY).replace(day=1)
    choice = Choice(0, "the default; no challenger was clearly better")
    for today in DayRange(restart, day):
        stop = max(losses.shape[1] - (day - today).days, 0)
        window = losses[:, max(stop - WINDOW_DAYS, 0) : stop]
        window = window[:, ~np.isnan(window).any(axis=0)]
        if window.shape[1] < _LEAST_DAYS:
            if today == day and choice.candidate == 0:
                return Choice(0, "the default; too few past errors to compare")
            continue
        gains = window[choice.candidate] - window
        share = metrics.ratio(gains.mean(axis=1), window[choice.candidate].mean())
        clear = (share > _LEAST_GAIN) & (
            gains.mean(axis=1) > _LEAST_STANDARD_ERRORS * _standard_error(gains)
        )
        # The default needs no proof to return, so one bad spell does not bar it for weeks.
        clear[0] = share[0] > 0
        if clear.any():
            best = int(np.where(clear, share, 0).argmax())
            choice = Choice(
                best,
                f"its error was {share[best]:.1%} below {names[choice.candidate]}'s over the "
                f"{window.shape[1]} days to {today}",
            )
    return choice


def _standard_error(values: Floats) -> Floats:
    """Of each row's mean, allowing for one day's weather carrying into the next."""
    centred = values - values.mean(axis=1, keepdims=True)
    carried = np.maximum((centred[:, 1:] * centred[:, :-1]).mean(axis=1), 0)
    return np.sqrt((np.square(centred).mean(axis=1) + 2 * carried) / values.shape[1])

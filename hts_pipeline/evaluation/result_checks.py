"""The last checks of a forecast and its quantiles, and what stands in where they fail."""

from collections.abc import Mapping

import numpy as np

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.quantiles import QUANTILES, quantiles_of

# A forecast may pass the history's range, carried on by its trend, by this factor.
_PLAUSIBLE_FACTOR = 5
# Demand stays within this factor of its highest sound hour in recent months. Fills stand in for
# a series that has hardly reported, with less room, since they may be too high themselves.
_ABOVE_RECORD, _ABOVE_FILLS = 1.45, 1.2
# Quantiles that miss their forecast by less than this share of it are only widened.
_TOLERATED_MISS = 0.01
_CLOSED_WEEKS = 12


def closed_days(panel: Panel, horizon: int) -> Bools:
    """(leaves, horizon): weekdays on which a daily series that mostly sells has never sold."""
    leaves, week = panel.values[panel.hierarchy.n_uppers :], panel.frequency.season
    recent = leaves[:, -_CLOSED_WEEKS * week :]
    if panel.frequency.days != 1 or week == 1 or recent.shape[1] < _CLOSED_WEEKS * week:
        return np.zeros((len(leaves), horizon), bool)
    weeks = recent.reshape(len(leaves), _CLOSED_WEEKS, week)
    is_closed = (weeks == 0).all(axis=1) & ((recent > 0).mean(axis=1, keepdims=True) > 0.5)
    for day in np.flatnonzero(is_closed.any(axis=0)):
        is_closed[:, day] &= ~(abs(leaves[:, day - week :: -week]) > 0).any(axis=1)
    return is_closed[:, np.arange(horizon) % week]


def plausible_forecast(backtest: Backtest, forecast: Floats) -> tuple[Backtest, Floats, Ints]:
    """The backtest and coherent forecast to use, and the leaves that became seasonal naive ones.

    Such a leaf's past forecasts are replaced too, so that its intervals are the stand-in's.
    """
    panel, top = backtest.panel, backtest.panel.hierarchy.n_uppers
    if (is_closed := closed_days(panel, forecast.shape[1])).any():
        forecast = panel.hierarchy.aggregate(np.where(is_closed, 0, forecast[top:]))
    least, most = _plausible_range(panel.values[top:], forecast.shape[1])
    failed = top + np.flatnonzero(
        ~((least <= forecast[top:]) & (forecast[top:] <= most)).all(axis=1)
    )
    if not failed.size:
        return backtest, forecast, failed

    def with_naive(values: Floats, origins: Ints) -> Floats:
        seasonal, last = (
            panel.naive(origins, values.shape[2], season)[failed]
            for season in (panel.frequency.season, 1)
        )
        naive = np.nan_to_num(np.where(np.isnan(seasonal), last, seasonal))
        values = values.copy()
        values[failed] = np.maximum(naive, panel.floors[failed, None, None])
        return panel.hierarchy.aggregate(values[top:])

    past = with_naive(backtest.forecasts, backtest.origins)
    future = with_naive(forecast[:, None], np.array([panel.stop]))[:, 0]
    return backtest.using(past), future, failed


def checked_quantiles(
    panel: Panel,
    forecast: Floats,
    paths: Floats,
    levels: Mapping[str, float] = QUANTILES,
    *,
    round_counts: bool = True,
) -> tuple[dict[str, Floats], Ints]:
    """Finite, rising quantiles around the forecast, and the series whose own had to be moved."""
    # The checks read the usual quantiles, whichever were asked for.
    every = dict(sorted({**QUANTILES, **levels}.items(), key=lambda item: item[1]))
    low, middle, high = map(list(every).index, ("q03", "q50", "q97"))
    named = quantiles_of(paths, every)
    quantiles = np.stack(list(named.values()))
    is_finite = np.isfinite(quantiles).all(axis=0)
    quantiles = np.where(is_finite, quantiles, forecast)
    miss = np.maximum(quantiles[low] - forecast, forecast - quantiles[high])
    # The mean of rare sales rightly lies above nearly all of their outcomes.
    astray = (miss > _TOLERATED_MISS * abs(forecast)) & ~panel.is_intermittent[:, None]
    quantiles += np.where(astray, forecast - quantiles[middle], 0)
    # A coarser grain's forecast is a sum of steps, and so can be far above the history.
    most = _plausible_range(panel.values, forecast.shape[1])[1]
    most = np.maximum(most, _PLAUSIBLE_FACTOR * abs(forecast))
    quantiles = quantiles.clip(-most, most)
    is_whole = panel.is_count[:, None] & round_counts
    quantiles = np.where(is_whole, quantiles.round(), quantiles)
    quantiles = np.maximum(quantiles, panel.floors[:, None])
    # The band of a count reaches the whole number that is nearest to its forecast.
    inside = np.where(is_whole, forecast.round(), forecast)
    quantiles[: low + 1] = np.minimum(quantiles[: low + 1], inside)
    quantiles[high:] = np.maximum(quantiles[high:], inside)
    moved = np.flatnonzero((astray | ~is_finite).any(axis=1))
    return {name: x for name, x in zip(every, quantiles, strict=True) if name in levels}, moved


def below_ceilings(recent: Panel, values: Floats) -> Floats:
    """Demand's coherent forecasts or paths, with the leaves under any impossible value lowered."""
    hierarchy, top = recent.hierarchy, recent.hierarchy.n_uppers
    record, filled = (np.fmax.reduce(x, axis=1) for x in (recent.observed, recent.values))
    ceilings = np.fmax(_ABOVE_RECORD * record, _ABOVE_FILLS * filled)
    highest = values.reshape(len(values), -1).max(axis=1)
    if not (over := np.flatnonzero((highest > ceilings) & (ceilings > 0))).size:
        return values
    leaves = values[top:].copy()
    # Leaves go first, so that a total is only lowered for what they leave.
    for row in over[::-1]:
        under = hierarchy.aggregation[[row]].indices if row < top else [row - top]
        leaves[under] *= ceilings[row] / np.maximum(leaves[under].sum(axis=0), ceilings[row])
    return hierarchy.aggregate(leaves)


def _plausible_range(history: Floats, horizon: int) -> tuple[Floats, Floats]:
    """(series, horizon) bounds: each series' range, widened by how fast the series has moved."""
    lowest, highest = np.fmin.reduce(history, axis=1), np.fmax.reduce(history, axis=1)
    age = np.maximum(metrics.count(history), 1)
    lately = np.maximum(age // 4, 1)
    earlier = history[np.arange(len(history)), np.maximum(history.shape[1] - 1 - lately, 0)]
    slope = np.fmax((highest - lowest) / age, abs(history[:, -1] - earlier) / lately)
    drift = slope[:, None] * np.arange(1, horizon + 1)
    size = np.maximum(highest, -lowest)[:, None]
    most, least = _PLAUSIBLE_FACTOR * (size + drift), (lowest[:, None] - drift) / _PLAUSIBLE_FACTOR
    # A history of nothing but zeros says nothing of a launch's size.
    most = np.where(size > 0, most, np.finfo(np.float64).max)
    return np.where(least > 0, least, -most), most

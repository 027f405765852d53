"""Splits the forecast of an hourly total among parts whose own history may end earlier.

A part's share of the total is modelled in two steps, both fitted afresh at every origin:

    share[t] = beta . log(loads[t]) + rest[t]

The loads are the total's and its neighbours', whose forecasts stand in for the hours ahead. They
tell where the weather is, and which parts follow it most. The rest is forecast from its own recent
days. Both steps are linear and alike for all parts, so the shares add up to one.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import gammaincinv

from hts_pipeline.arrays import Bools, Floats

HISTORY_DAYS = 84

_WEEK = 168
# Parts that lie east or west of the total's middle follow it early or late.
_OWN_LAGS = np.array([0, 1, -1, 3, -3])
_OWN_PENALTY, _NEIGHBOUR_PENALTY = 1e-4, 1e-3
_LOADS_HALF_LIFE, _ERRORS_HALF_LIFE = 21, 10
_LAG_DAYS = 14
_FADING = np.exp(-np.arange(24, dtype=np.float32) / 5)
# Neighbouring hours say much the same, so the fit reads every third.
_FITTED_HOURS = slice(1, None, 3)
# With little history the rest is halfway between its last day and its last week.
_PRIOR_WEIGHTS = np.array([0.5, *[0.0] * 9])
_PRIOR_HOURS = 100
# A part without errors yet is expected to miss by this much of itself, with a day's weight.
_PRIOR_MISS, _PRIOR_DAYS = 0.04, 0.3
_LARGEST_MISS, _SMALLEST_SHARE = 6, 1e-7
# From mean absolute errors in sample to the scale of those to come, which grows with each day.
_WIDENING, _WIDENING_POWER = 1.08, 0.07
# How much of the neighbours' effect their forecasts miss.
_NEIGHBOURS_MISS = 0.5
_PERSISTENCE, _DEGREES_OF_FREEDOM = 0.95, 5


@dataclass(frozen=True, eq=False)
class Split:
    """A total's forecast by part. The last part is what the others leave, and may be negative.

    Attributes:
        forecast: (parts, horizon), adding up to the total's.
        response: (parts, horizon). Each part's share of an error in the total.
        spread: (parts, horizon). The scale of a part's error if the total has none.
        mixing: (parts, parts). A root of those errors' correlations.
    """

    forecast: Floats
    response: Floats
    spread: Floats
    mixing: Floats

    def paths(self, total: Floats, seed: int) -> Floats:
        """(parts, horizon, paths) that add up to the `total`'s (horizon, paths).

        The same `seed` gives the same paths.
        """
        noise = _noise(len(self.mixing), *total.shape, seed)
        paths = np.tensordot(self.mixing, noise, 1)
        paths *= self.spread[..., None]
        # The errors must cancel. The widest parts take up most of what they leave.
        excess = paths.sum(axis=0)
        weights = np.square(self.spread) / np.maximum(np.square(self.spread).sum(axis=0), 1e-300)
        shared = np.stack(
            [np.ones_like(total), total - self.forecast.sum(axis=0)[:, None], -excess], 1
        )
        by_hour = np.stack([self.forecast.T, self.response.T, weights.T], axis=2) @ shared
        paths += by_hour.swapaxes(0, 1)
        return _closed(paths, total)


def split_total(parts: Floats, is_measured: Bools, loads: Floats, horizon: int) -> Split:
    """Share out the last `horizon` hours of a total.

    Args:
        parts: (parts, hours) over `HISTORY_DAYS`, without the remainder. NaN where unknown.
        is_measured: Which of those values were reported, rather than filled in.
        loads: (1 + neighbours, hours), the total first. They start with `parts`, go on to the
            origin, and end with their forecasts.
        horizon: The hours forecast.
    """
    known = parts.shape[1]
    shares = parts / np.where(loads[0, :known] > 0, loads[0, :known], np.nan)
    is_known = ~np.isnan(shares)
    shares = _filled(shares)
    shares = np.vstack([shares, 1 - shares.sum(axis=0)])
    is_mostly = is_measured.mean(axis=0) >= 0.5
    is_measured = np.vstack([is_measured & is_known, is_mostly & is_known.any(axis=0)])

    followed, slope, by_neighbours = _follow_loads(shares, is_measured[-1], loads)
    rest, scale, correlation = _forecast_rest(
        shares - followed[:, :known],
        is_measured,
        range(loads.shape[1] - known)[-horizon:],
        _PRIOR_MISS * abs(shares[:, -_WEEK:]).mean(axis=1, keepdims=True),
    )
    total, coming = loads[0, -horizon:], rest + followed[:, -horizon:]
    scale = np.hypot(scale, _NEIGHBOURS_MISS * by_neighbours[:, None])
    values, vectors = np.linalg.eigh(correlation)
    return Split(
        _closed(coming * total, total),
        coming + slope[:, None],
        scale * total,
        (vectors * np.sqrt(values.clip(0))) @ vectors.T,
    )


def _closed(parts: Floats, total: Floats) -> Floats:
    """No part is negative but the last, which makes up the total."""
    np.maximum(parts[:-1], 0, out=parts[:-1])
    parts[-1] = total - parts[:-1].sum(axis=0)
    return parts


def _filled(values: Floats) -> Floats:
    """Each gap takes the same hour of the nearest day before it, or else after it, or the mean."""
    if not np.isnan(values).any():
        return values
    days = np.pad(values, ((0, 0), (0, -values.shape[1] % 24)), constant_values=np.nan)
    days = days.reshape(len(values), -1, 24)
    is_known = ~np.isnan(days)
    latest = np.maximum.accumulate(np.where(is_known, np.arange(days.shape[1])[:, None], -1), 1)
    nearest = np.where(latest < 0, is_known.argmax(axis=1, keepdims=True), latest)
    filled = np.take_along_axis(days, nearest, 1).reshape(len(values), -1)[:, : values.shape[1]]
    means = np.nansum(values, axis=1) / np.maximum(is_known.sum(axis=(1, 2)), 1)
    return np.where(np.isnan(filled), means[:, None], filled)


def _week_means(days: Floats) -> Floats:
    """(rows, days - 6, 24): each hour's mean over every seven days in a row."""
    return _averaging(days.shape[1]).astype(days.dtype) @ days


@lru_cache(maxsize=2)
def _averaging(days: int) -> Floats:
    return (np.tri(days - 6, days, 6) - np.tri(days - 6, days, -1)) / 7


def _news(hourly: Floats) -> Floats:
    """From the eighth day on: each value less a blend of the day before and the week before."""
    days = hourly.reshape(len(hourly), -1, 24)
    return (days[:, 7:] - (days[:, 6:-1] + _week_means(days)[:, :-1]) / 2).reshape(len(days), -1)


def _follow_loads(shares: Floats, counts: Bools, loads: Floats) -> tuple[Floats, Floats, Floats]:
    """What the loads explain of the shares at every hour, each share's slope on the log of the
    total alone, and the usual size of what the neighbours add to that."""
    known, hours = shares.shape[1], np.arange(loads.shape[1])
    logs = _filled(np.log(np.where(loads > 0, loads, np.nan)))
    inputs = np.vstack([logs[0].take(hours - _OWN_LAGS[:, None], mode="clip"), logs[1:]])
    x, y = _news(inputs[:, :known]), _news(shares)
    weights = 0.5 ** (hours[: known - _WEEK][::-1] / 24 / _LOADS_HALF_LIFE)
    weights = weights / weights.sum() * (counts[_WEEK:] & counts[_WEEK - 24 : -24])
    penalties = np.where(np.arange(len(x)) < len(_OWN_LAGS), _OWN_PENALTY, _NEIGHBOUR_PENALTY)
    weighted = x * weights
    gram = weighted @ x.T
    betas = np.linalg.solve(gram + np.diag(penalties), weighted @ y.T).T
    slope = betas @ gram[0] / (gram[0, 0] + _OWN_PENALTY)
    return betas @ inputs, slope, abs(betas @ x - slope[:, None] * x[0]) @ weights


def _forecast_rest(
    rest: Floats, is_measured: Bools, ahead: range, prior_miss: Floats
) -> tuple[Floats, Floats, Floats]:
    """The rest in those hours after its end, the scale of its errors, and their correlations."""
    count = len(rest)
    days, is_measured = rest.reshape(count, -1, 24), is_measured.reshape(count, -1, 24)
    level = days[:, -1:].mean(axis=2, keepdims=True)
    days = (days - level).astype(np.float32)  # Single precision halves the time.
    # Every day from the 14th ends a past origin, and the last ends this one.
    weeks = _week_means(days)
    usual = weeks[:, _LAG_DAYS - 7 :]

    def back(lag: int) -> Floats:
        return days[:, _LAG_DAYS - lag : days.shape[1] + 1 - lag] - usual

    last = back(1)
    end, turn = last[..., -1:], last[..., -1:] - last[..., -3:-2]
    known = (last, back(2), back(8), weeks[:, :-7] - usual, last.mean(axis=2, keepdims=True), end)
    # The last two are the target's own weekday, which each day ahead puts in.
    inputs = np.stack(np.broadcast_arrays(*known, end * _FADING, turn * _FADING, last, last))
    had_begun = is_measured.any(axis=2, keepdims=True).cumsum(axis=1)[:, _LAG_DAYS - 1 :] > 0
    recency = 0.5 ** (np.arange(usual.shape[1], dtype=np.float32)[::-1] / _ERRORS_HALF_LIFE)
    forecasts, scales, products = [], [], np.eye(count)
    for later in range(ahead.start // 24, (ahead.stop - 1) // 24 + 1):
        inputs[-2], inputs[-1] = back(7 - later % 7), back(14 - later % 7)
        past, outcomes = np.s_[:, : -later - 1], np.s_[:, _LAG_DAYS + later :]
        counts = (is_measured[outcomes] & had_begun[past]).astype(days.dtype)
        targets = days[outcomes] - usual[past]
        weights, size = _fit_rest(inputs[:, *past], targets, counts)
        fitted = np.tensordot(weights, inputs, 1)
        forecasts.append(level[:, 0] + usual[:, -1] + fitted[:, -1])

        errors = ((targets - fitted[past]) / size).clip(-_LARGEST_MISS, _LARGEST_MISS) * counts
        recent = recency[later + 1 :]
        seen = recent @ counts
        doubt = (_PRIOR_DAYS - seen).clip(0)
        misses = (size[:, 0] * (recent @ abs(errors)) + doubt * prior_miss) / (seen + doubt)
        scales.append(_WIDENING * (1 + later) ** _WIDENING_POWER * _smooth(misses))
        if len(scales) == 1:  # The nearest day's errors give the correlations.
            errors = (errors * np.sqrt(recent)[:, None]).reshape(count, -1)
            products += errors @ errors.T
    sizes, hours = np.sqrt(np.diag(products)), np.array(ahead) - ahead.start // 24 * 24
    correlations = products / np.outer(sizes, sizes)
    return np.hstack(forecasts)[:, hours], np.hstack(scales)[:, hours], correlations


def _fit_rest(inputs: Floats, targets: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """One set of weights for all parts, and the size of each one's targets, by which it counts."""
    inputs, targets, counts = (x[..., _FITTED_HOURS] for x in (inputs, targets, counts))
    sizes = abs(targets)
    size = (sizes * counts).sum(axis=(1, 2)) / np.maximum(counts.sum(axis=(1, 2)), 1)
    size = np.maximum(size, _SMALLEST_SHARE)[:, None, None]
    trust = counts / np.maximum(size, sizes / _LARGEST_MISS)
    x = (inputs * trust).reshape(len(inputs), -1)
    weights = np.linalg.solve(
        x @ x.T + _PRIOR_HOURS * np.eye(len(x)),
        x @ (targets * trust).ravel() + _PRIOR_HOURS * _PRIOR_WEIGHTS,
    )
    return weights.astype(np.float32), size


def _smooth(hourly: Floats) -> Floats:
    """The mean of each hour and the two beside it."""
    return hourly[:, np.clip(np.add.outer([-1, 0, 1], np.arange(24)), 0, 23)].mean(axis=1)


@lru_cache(maxsize=16)
def _noise(parts: int, horizon: int, paths: int, seed: int) -> Floats:
    """Student's t, persistent from hour to hour. A wild path is so for all parts at once."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((horizon, parts, paths))
    for hour in range(1, horizon):
        noise[hour] = _PERSISTENCE * noise[hour - 1] + np.sqrt(1 - _PERSISTENCE**2) * noise[hour]
    half, levels = _DEGREES_OF_FREEDOM / 2, (random.permutation(paths) + 0.5) / paths
    return np.ascontiguousarray((noise / np.sqrt(gammaincinv(half, levels) / half)).swapaxes(0, 1))

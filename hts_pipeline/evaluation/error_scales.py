"""The size of error to expect of each forecast, by one regression across all series.

It starts from a series' own past errors, and learns how they change with the lead, the size of the
forecast, the time of the cycle and the latest turbulence.
"""

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, cycles_seen

_RECENT_STEPS = 48
_MOST_ROWS, _RIDGE, _NEWTON_STEPS = 40_000, 60, 5
# An error counts for at most this many expected ones. A rare sale is no outlier.
_LARGEST_RATIO, _LARGEST_INTERMITTENT_RATIO = 5, 20
_SIZE_POWER = 0.6
# The weight of an origin whose fit saw fewer cycles than the last one does.
_UNSEASONED_WEIGHT = 0.1


def error_scales(backtest: Backtest, forecast: Floats) -> tuple[Floats, Floats]:
    """The expected absolute errors of the `backtest`, and of the (series, horizon) `forecast`."""
    panel, reach, count = backtest.panel, backtest.horizon, len(backtest.origins)
    own = _OwnErrors(backtest)
    past = _terms(own, backtest.origins, np.nan_to_num(backtest.forecasts))
    ahead = _terms(own, np.array([panel.stop]), forecast[:, None])
    anchor, terms, slopes = past
    ratios, weights = metrics.ratio(abs(backtest.errors), anchor), importance(backtest, anchor)
    at, share = sample_of(ratios, _MOST_ROWS)
    if at[0].size:
        table = np.column_stack([np.broadcast_to(x, ratios.shape)[at] for x in terms])
        # Each value is the target of several forecasts, whose errors are much alike.
        weights = np.broadcast_to(weights, ratios.shape)[at]
        weights = weights / weights.mean() * min(1 / (share * min(reach, count)), 1)
        limits = np.where(panel.is_intermittent, _LARGEST_INTERMITTENT_RATIO, _LARGEST_RATIO)
        slopes = _gamma_regression(table, ratios[at], weights, limits[at[0]], slopes)
    before, after = (
        first * np.exp(np.clip(sum(w * x for w, x in zip(slopes, xs, strict=True)), -3, 3))
        for first, xs, _ in (past, ahead)
    )
    # Past the backtest's reach, errors grow as a random walk's do.
    leads = np.arange(forecast.shape[1]) + 1
    return before, after[:, 0] * np.sqrt(np.maximum(leads / reach, 1))


def importance(backtest: Backtest, scales: Floats) -> Floats:
    """(series, origins, 1) weights for the `backtest`'s errors, which have these expected `scales`.

    Each level counts alike, and within it large errors and late origins count for more.
    """
    shares = scales.mean(axis=(1, 2))
    for rows in backtest.panel.hierarchy.levels.values():
        shares[rows] /= shares[rows].sum() or 1
    return (shares[:, None] ** _SIZE_POWER * _relevance(backtest))[..., None]


def sample_of(values: Floats, most: int) -> tuple[tuple[np.ndarray, ...], float]:
    """The places of at `most` so many of the finite `values`, and what share of them that is."""
    cells = np.flatnonzero(np.isfinite(values))
    share = min(most / max(cells.size, 1), 1)
    if share < 1:
        cells = np.random.default_rng(0).choice(cells, most, replace=False, shuffle=False)
    return np.unravel_index(cells, values.shape), share


def _gamma_regression(
    table: Floats, ratios: Floats, weights: Floats, limits: Floats, prior: Floats
) -> Floats:
    """Slopes for the log of the mean of `ratios`, shrunk towards the `prior`."""
    inverse = np.linalg.inv((table.T * weights) @ table + _RIDGE * np.eye(len(prior)))
    slopes = prior
    for _ in range(_NEWTON_STEPS):
        misses = np.minimum(ratios / np.exp(table @ slopes), limits) - 1
        slopes = slopes + inverse @ (table.T @ (weights * misses) - _RIDGE * (slopes - prior))
    return slopes


def _cycles_lacking(backtest: Backtest, origins: Ints) -> Ints:
    frequency = backtest.panel.frequency
    return cycles_seen(frequency, backtest.panel.stop) - cycles_seen(frequency, origins)


def _relevance(backtest: Backtest) -> Floats:
    ages = backtest.panel.stop - backtest.origins
    lacking = _cycles_lacking(backtest, backtest.origins)
    return _UNSEASONED_WEIGHT**lacking * np.exp2(-ages / max(ages[0], 1))


class _OwnErrors:
    """Each series' absolute errors in a backtest, to be averaged with weights for each cell."""

    def __init__(self, backtest: Backtest) -> None:
        self.backtest = backtest
        self.aimed = backtest.origins[:, None] + np.arange(backtest.horizon)
        sizes = abs(backtest.errors).reshape(len(backtest.errors), -1)
        # One wild value must not set the size of all the others.
        sizes = np.where(
            backtest.panel.is_intermittent[:, None], sizes, metrics.winsorised(sizes, 3)
        )
        self._known, self.sizes = np.isfinite(sizes).astype(float), np.nan_to_num(sizes)
        self.forecasts = abs(np.nan_to_num(backtest.forecasts)).reshape(sizes.shape) * self._known

    def mean(self, values: Floats, weights: Floats) -> Floats:
        """(series, n, 1) for (n, origins, leads) `weights`. NaN where nothing has any."""
        flat = weights.reshape(len(weights), -1).T
        return metrics.ratio(values @ flat, self._known @ flat)[..., None]

    def by_phase(self, weights: Floats, origins: Ints, steps: int, cycle: int) -> Floats:
        """(series, origins, steps): the mean size at each target's own time of the cycle."""
        phases, aimed = (origins[:, None] + np.arange(steps)) % cycle, self.aimed.ravel() % cycle
        flat, means = weights.reshape(len(weights), -1).T, []
        for phase in range(cycle):
            own = np.flatnonzero(aimed == phase)
            means.append(metrics.ratio(*(x[:, own] @ flat[own] for x in (self.sizes, self._known))))
        return np.take_along_axis(np.stack(means, axis=2), phases[None], axis=2)


def _terms(
    own: _OwnErrors, origins: Ints, forecasts: Floats
) -> tuple[Floats, list[Floats], Floats]:
    """A first guess at the errors' size, the terms that amend its log, and their usual slopes."""
    backtest, size = own.backtest, abs(forecasts)
    panel, reach, steps = backtest.panel, backtest.horizon, forecasts.shape[2]
    recent = panel.following(panel.values, origins - _RECENT_STEPS, _RECENT_STEPS)[..., ::-1]
    changes = abs(np.diff(recent))
    rough, fresh, level = _faded(changes, 16), _faded(changes, 2), _faded(abs(recent), 8)
    span, ages = panel.stop - backtest.origins[0], origins[:, None, None] - own.aimed
    # An origin's own errors, and others' at the same steps, are what is to be foretold.
    apart = ((ages > 0) | (ages <= -reach)) * _relevance(backtest)[:, None]
    usual, then = own.mean(own.sizes, apart), own.mean(own.forecasts, apart)
    lately = own.mean(own.sizes, np.where(ages > 0, np.exp2(-10 * abs(ages) / max(span, 1)), 0))
    # With nothing to learn from, a forecast may be out by its own size.
    mean_size = size.mean(axis=2, keepdims=True)
    guess = np.where(np.isnan(rough), mean_size, rough)
    least = 0.3 * np.maximum(guess, mean_size) * panel.is_intermittent[:, None, None]
    anchor = np.maximum(np.where(np.isnan(usual), guess, usual), least)

    def log_ratio(above: Floats, below: Floats) -> Floats:
        ratio = metrics.ratio(above + anchor / 5, below + anchor / 5)
        return np.log(np.where(ratio > 0, ratio, 1).clip(0.08, 12), dtype=np.float32)

    has_floor = (panel.floors == 0)[:, None, None]
    lead = np.log(np.minimum(np.arange(steps) + 1, reach)) - np.log(np.arange(reach) + 1).mean()
    lead = lead.astype(np.float32)
    persistence = log_ratio(_faded(abs(recent[..., 6:] - recent[..., :-6]), 24), rough)
    grown, stirred = has_floor * log_ratio(size, then), log_ratio(fresh, rough)
    noisy = np.nan_to_num(metrics.ratio(anchor, anchor + size)).astype(np.float32)
    swing = abs(forecasts - forecasts.mean(axis=2, keepdims=True))
    terms: list[tuple[np.ndarray, float]] = [
        (np.ones(1), 0.0),
        (lead, 0.15),
        (lead * persistence, 0.3),
        (lead * noisy, -0.2),
        (lead * stirred, 0.0),
        (log_ratio(rough, anchor), 0.2),
        (stirred, 0.1),
        (log_ratio(lately, anchor), 0.15),
        (grown, 0.5),
        (grown * noisy, 0.0),
        (has_floor * log_ratio(size, mean_size), 0.1),
        (noisy, 0.0),
        (log_ratio(abs(size - level) + anchor, anchor) - 0.5, 0.05),
        (log_ratio(swing + anchor, anchor) - 0.3, 0.05),
        (1.0 * np.isnan(usual), 0.0),
        (1.0 * (_cycles_lacking(backtest, origins) > 0)[:, None], 0.0),
    ]
    if 1 < (cycle := min(panel.frequency.seasons, default=1)) <= span / 3:
        terms.append((log_ratio(own.by_phase(apart, origins, steps, cycle), anchor), 0.2))
    for rows in panel.hierarchy.levels.values():
        terms.append((np.isin(np.arange(len(size)), rows)[:, None, None] * np.float32(0.5), 0.0))
    return anchor, [x for x, _ in terms], np.array([slope for _, slope in terms])


def _faded(values: Floats, half_life: float) -> Floats:
    """A mean along the last axis, which has the newest first, and is kept."""
    weights, known = np.exp2(-np.arange(values.shape[-1]) / half_life), np.isfinite(values)
    return metrics.ratio(np.where(known, values, 0) @ weights, known @ weights)[..., None]

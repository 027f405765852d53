"""The size of error to expect of each forecast, by one regression across all series."""

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, cycles_seen

S = dict(ridge=60.0, slow=1.0, fast=0.1, cap=4.0, wp=0.7, drop=-1, rec=1.0, old=0.1)
_RECENT_STEPS = 48
_MOST_ROWS = 40_000
_NEWTON_STEPS = 5


def error_scales(backtest: Backtest, forecast: Floats) -> tuple[Floats, Floats]:
    """The expected absolute errors of the backtest's forecasts, and of (series, horizon) `forecast`.
    """
    panel, reach, horizon = backtest.panel, backtest.horizon, forecast.shape[1]
    origins, sizes = backtest.origins, abs(backtest.errors)
    past = _terms(backtest, origins, np.nan_to_num(backtest.forecasts))
    ahead = _terms(backtest, np.array([panel.stop]), forecast[:, None])
    (anchor, terms, prior), weight = past, importance(backtest, past[0])
    cells = np.flatnonzero(np.isfinite(sizes) & (anchor > 0) & (weight > 0))
    slopes = prior
    if cells.size:
        cells = cells[np.random.default_rng(0).permutation(cells.size)[:_MOST_ROWS]]
        at = np.unravel_index(cells, sizes.shape)
        table = np.column_stack([np.broadcast_to(x, sizes.shape)[at] for x in terms])
        ratios, weight = (np.broadcast_to(x, sizes.shape)[at] for x in (metrics.ratio(sizes, anchor), weight))
        # Each value is the target of up to `reach` forecasts, whose errors are much alike.
        weight = weight / weight.mean() * min(np.isfinite(sizes).sum() / min(reach, len(origins)) / len(cells), 1)
        limit = S["cap"] * np.where(panel.is_intermittent[at[0]], 3, 1)
        gram = (table.T * weight) @ table + S["ridge"] * np.eye(len(prior))
        for _ in range(_NEWTON_STEPS):
            misses = np.minimum(ratios / np.exp(table @ slopes), limit) - 1
            slopes = slopes + np.linalg.solve(gram, table.T @ (weight * misses) - S["ridge"] * (slopes - prior))
    S["last"] = slopes
    before, after = (
        anchor * np.exp(sum(slope * x for slope, x in zip(slopes, terms, strict=True)).clip(-3, 3))
        for anchor, terms, _ in (past, ahead)
    )
    # Past the backtest's reach, errors grow as a random walk's do.
    return before, after[:, 0] * np.sqrt(np.maximum(np.arange(1, horizon + 1) / reach, 1))


def importance(backtest: Backtest, scales: Floats) -> Floats:
    """(series, origins, 1) weights for errors of these (series, origins, ...) expected `scales`.

    Each level counts alike, and within it large errors and late origins count for more.
    """
    panel, origins = backtest.panel, backtest.origins
    shares = scales.mean(axis=(1, 2))
    for rows in panel.hierarchy.levels.values():
        shares[rows] /= shares[rows].sum() or 1
    return (shares[:, None] ** S["wp"] * _relevance(backtest))[..., None]


def _relevance(backtest: Backtest) -> Floats:
    panel, origins = backtest.panel, backtest.origins
    lacking = cycles_seen(panel.frequency, np.array(panel.stop)) - cycles_seen(panel.frequency, origins)
    return S["old"] ** lacking * np.exp2((origins - panel.stop) / (S["rec"] * (panel.stop - origins[0])))


def _terms(backtest: Backtest, origins: Ints, forecasts: Floats) -> tuple[Floats, list[Floats], Floats]:
    """A first guess at the errors' size, the terms that amend its log, and their usual slopes."""
    panel, reach = backtest.panel, backtest.horizon
    leads = np.minimum(np.arange(forecasts.shape[2]), reach - 1)
    recent = panel.following(panel.values, origins - _RECENT_STEPS, _RECENT_STEPS)[..., ::-1]

    def faded(values: Floats, half_life: float) -> Floats:
        weights = np.exp2(-np.arange(values.shape[-1]) / half_life) * np.isfinite(values)
        return metrics.ratio((np.nan_to_num(values) * weights).sum(-1), weights.sum(-1))[..., None]

    changes = abs(np.diff(recent))
    rough, fresh, level = faded(changes, 16), faded(changes, 2), faded(abs(recent), 8)
    sizes = abs(backtest.errors)
    # One wild value must not set the size of all the others.
    typical = np.sort(sizes.reshape(len(sizes), -1), axis=1)
    typical = typical[np.arange(len(sizes)), (0.9 * metrics.count(typical)).astype(int)]
    typical = np.where(panel.is_intermittent | ~(typical > 0), np.inf, 3 * typical)
    sizes = np.minimum(sizes, typical[:, None, None])
    known, sizes = np.isfinite(sizes), np.nan_to_num(sizes)
    aimed = backtest.origins[:, None] + np.arange(reach)
    span, ages = panel.stop - backtest.origins[0], origins[:, None, None] - aimed
    # An origin's own errors, and those at the same steps, are what is to be foretold.
    is_apart = (ages > 0) | (ages <= -reach)
    slow = is_apart * _relevance(backtest)[:, None]
    fast = (ages > 0) * np.exp2(-abs(ages) / (S["fast"] * span))

    def mean(values: Floats, weights: Floats) -> Floats:
        flat = weights.reshape(len(weights), -1).T
        above, below = (x.reshape(len(x), -1) @ flat for x in (values * known, 1.0 * known))
        return metrics.ratio(above, below)[..., None]

    own, lately = mean(sizes, slow), mean(sizes, fast)
    then = mean(abs(np.nan_to_num(backtest.forecasts)), slow)
    size = abs(forecasts)
    # With nothing to learn from, a forecast may be out by its own size.
    guess = np.where(np.isnan(rough), size.mean(axis=2, keepdims=True), rough)
    anchor = np.where(np.isnan(own), guess, own)
    anchor = np.where(panel.is_intermittent[:, None, None], np.maximum(anchor, 0.3 * np.maximum(guess, size.mean(axis=2, keepdims=True))), anchor)

    def log_ratio(above: Floats, below: Floats) -> Floats:
        return np.nan_to_num(np.log(metrics.ratio(above + 0.2 * anchor, below + 0.2 * anchor))).clip(-2.5, 2.5)

    has_floor = (panel.floors == 0)[:, None, None]
    growth = np.log(leads + 1) - np.log(np.arange(reach) + 1).mean()
    growth = growth[None, None]
    persistence = log_ratio(faded(abs(recent[..., 6:] - recent[..., :-6]), 24), rough)
    grown = has_floor * log_ratio(size, then)
    within = has_floor * log_ratio(size, size.mean(axis=2, keepdims=True))
    noisy = np.nan_to_num(metrics.ratio(anchor, anchor + size))
    terms = [
        (np.ones((1, 1, 1)), 0.0),
        (growth, 0.15),
        (growth * persistence, 0.3),
        (growth * noisy, -0.2),
        (log_ratio(rough, anchor), 0.1),
        (log_ratio(fresh, rough), 0.1),
        (log_ratio(fresh, rough) * growth, 0.0),
        (log_ratio(lately, anchor), 0.15),
        (grown, 0.5),
        (within, 0.1),
        (grown * noisy, 0.0),
        (noisy, 0.0),
        (log_ratio(abs(size - level) + anchor, anchor) - 0.5, 0.0),
        (log_ratio(abs(forecasts - forecasts.mean(axis=2, keepdims=True)) + anchor, anchor) - 0.3, 0.0),
        (1.0 * np.isnan(own), 0.0),
        ((cycles_seen(panel.frequency, origins) < cycles_seen(panel.frequency, np.array(panel.stop)))[None, :, None] * 1.0, 0.0),
    ]
    if (cycle := min(panel.frequency.seasons, default=1)) > 1:
        phases = (origins[:, None] + np.arange(forecasts.shape[2])) % cycle
        usual = np.full(forecasts.shape, np.nan)
        for phase in np.unique(phases) if span >= 3 * cycle else ():
            usual = np.where(phases == phase, mean(sizes, slow * (aimed % cycle == phase)), usual)
        terms.append((log_ratio(usual, anchor), 0.2))
    for rows in panel.hierarchy.levels.values():
        terms.append((np.isin(np.arange(len(sizes)), rows)[:, None, None] * 0.5, 0.0))
    if S["drop"] >= 0: del terms[S["drop"]]
    return anchor, [x for x, _ in terms], np.array([slope for _, slope in terms])

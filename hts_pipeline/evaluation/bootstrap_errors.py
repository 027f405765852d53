"""Errors for sample paths of any data, from origins spread over a backtest."""

import numpy as np
from scipy.special import betainc, chdtri, ndtri, stdtrit

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.error_scales import error_scales, importance
from hts_pipeline.forecasting.model import SPREAD_SCORES
from hts_pipeline.reconciliation import fit

B = dict(bins=8, centre=1.0, clip=2.0, wide=1.0, n0=30, nb=0, rec=0.5, t=6, mean=False, own=0.1, raw=False, tw=0.0,it=2,fin=2,rnd=0,mix=0.5,nbk=1.0)
_PATHS, _PATH_CELLS = 400, 20_000_000
_FEWEST_PATHS = 16
_MOST_ERRORS = 200_000


def bootstrap_errors(
    backtest: Backtest, forecast: Floats, random: np.random.Generator, spread: Floats | None
) -> Floats:
    panel, (count, horizon) = backtest.panel, forecast.shape
    hierarchy, paths = panel.hierarchy, max(min(_PATHS, _PATH_CELLS // forecast.size), _FEWEST_PATHS)
    levels = np.arange(1, paths + 1) / (paths + 1)
    before, scales = error_scales(backtest, forecast)
    scores = metrics.ratio(backtest.errors, before)
    floored = panel.floors == 0
    trials = 1 + (backtest.origins[-1] - backtest.origins[0]) / backtest.horizon
    knots, shapes = _shapes(backtest, scores, _noisiness(before, backtest.forecasts, floored), importance(backtest, before), levels)
    places = np.interp(_noisiness(scales, forecast, floored), knots, np.arange(len(knots)))
    scales = scales * B["wide"] * (1 + B["tw"] / trials)
    leaves = panel.observed[hierarchy.n_uppers :]
    is_count = floored & (hierarchy.aggregate((abs(leaves - leaves.round()) > 0).any(axis=1)) == 0)
    mixes = random.standard_normal((scores.shape[1], paths // 2))
    stretch = np.sqrt(B["t"] / chdtri(B["t"], random.random(paths // 2)))
    own = B["own"] * random.standard_normal((count, paths // 2))
    errors = np.empty((count, horizon, paths))
    for step in range(horizon):
        low = places[:, step].astype(int)
        share = (places[:, step] - low)[:, None]
        shape = (1 - share) * shapes[low] + share * shapes[np.minimum(low + 1, len(shapes) - 1)]
        ordered = np.maximum(scales[:, step, None] * shape, (panel.floors - forecast[:, step])[:, None])
        small = is_count & (forecast[:, step] < B["nb"])
        if small.any():
            mean = forecast[small, step]
            ordered[small] += B['mix'] * (_counts(mean, scales[small, step], levels) - mean[:, None] - ordered[small])
        if B['rnd']: ordered[is_count] = (ordered + forecast[:, step, None])[is_count].round() - forecast[is_count, step, None]
        if spread is not None:
            weights = np.array([np.interp(ndtri(levels), SPREAD_SCORES, one) for one in np.eye(spread.shape[2])])
            has_own = np.isfinite(spread[:, 0, 0])
            ordered[has_own] = spread[has_own, step] @ weights
        past = scores[:, :, min(step, backtest.horizon - 1)].clip(-3, 3)
        unknown = np.sqrt(np.isnan(past).mean(axis=1, keepdims=True) + B["own"] ** 2) / B["own"]
        draws = (np.nan_to_num(past) @ mixes / np.sqrt(past.shape[1]) + unknown * own) * stretch
        np.put_along_axis(errors[:, step], np.hstack([draws, -draws]).argsort(axis=1), ordered, axis=1)
    if B["mean"]: errors -= errors.mean(axis=2, keepdims=True)
    if B["raw"]: return errors
    variances = np.einsum("shp,shp->s", errors, errors) / hierarchy.sizes ** B["rec"]
    reconciler = fit(hierarchy, "mint_custom", covariance=variances)
    ordered = np.sort(errors, axis=2)
    for _ in range(B["it"]):
        np.put_along_axis(errors, reconciler.apply(errors).argsort(axis=2), ordered, axis=2)
    if B["fin"] == 0:
        return errors[hierarchy.n_uppers :]
    if B["fin"] == 2:
        top = hierarchy.n_uppers
        moves = (reconciler.apply(errors) - errors)[top:]
        values = np.where(floored[top:, None, None], errors[top:] + forecast[top:, :, None], 1)
        out = errors[top:] + moves * np.nan_to_num(metrics.ratio(values, values.mean(axis=2, keepdims=True)))
        if B['rnd'] == 2:
            c = is_count[top:]; f = forecast[top:][c][..., None]
            out[c] = np.diff(np.floor((out[c] + f).clip(0).cumsum(axis=0) + random.random(paths)), axis=0, prepend=0) - f
        return out
    return reconciler.apply(errors)[hierarchy.n_uppers :]


def _noisiness(scales: Floats, forecasts: Floats, floored: np.ndarray) -> Floats:
    ratios = np.nan_to_num(metrics.ratio(scales, scales + abs(forecasts)))
    return (ratios.T * floored).T


def _shapes(backtest: Backtest, scores: Floats, noisiness: Floats, weights: Floats, levels: Floats) -> tuple[Floats, Floats]:
    usual = stdtrit(5, levels) / 0.95
    cells = np.flatnonzero(np.isfinite(scores))
    if not cells.size:
        return np.zeros(1), usual[None]
    overlap = min(backtest.horizon, len(backtest.origins)) ** 0.5 * min(_MOST_ERRORS / cells.size, 1)
    cells = cells[np.random.default_rng(0).permutation(cells.size)[:_MOST_ERRORS]]
    at = np.unravel_index(cells, scores.shape)
    scores, noisiness, weights = scores[at], noisiness[at], np.broadcast_to(weights, scores.shape)[at]
    bins = int(np.clip(len(cells) / overlap // 300, 1, B["bins"]))
    knots, shapes = [], []
    for part in np.array_split(noisiness.argsort(), bins):
        part = part[scores[part].argsort()]
        own, weight = scores[part], weights[part] / weights[part].sum()
        knots.append(noisiness[part] @ weight)
        limit = B["clip"] / (1 - min(knots[-1], 0.9)) ** 2
        shape = np.interp(levels, weight.cumsum() - weight / 2, own) - B["centre"] * (own.clip(-limit, limit) @ weight)
        evidence = 1 / np.square(weight).sum() / overlap
        shapes.append(usual + (shape - usual) * evidence / (evidence + B["n0"]))
    return np.array(knots), np.array(shapes)


def _counts(means: Floats, scales: Floats, levels: Floats) -> Floats:
    means = np.maximum(means, 1e-9)[:, None]
    sizes = np.geomspace(0.03, 300, 25)
    from scipy.stats import nbinom
    chance = sizes / (sizes + means)
    m = np.floor(means) + 1
    mad = 2 * m * nbinom.pmf(m, sizes, chance) / chance
    size = sizes[abs(np.log(mad / (B["nbk"] * scales[:, None] + 1e-12))).argmin(axis=1)][:, None]
    cdf = betainc(size, np.arange(1, 61), size / (size + means))
    return (cdf[:, None] < levels[:, None]).sum(axis=2)

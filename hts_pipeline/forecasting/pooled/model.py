"""A ridge regression and boosted trees, each trained across all series, levels and leads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.model import Forecaster, Forecasts, Refit, Windows
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.pooled.decomposition import Decomposition
from hts_pipeline.forecasting.pooled.features import Rows, describe
from hts_pipeline.forecasting.pooled.windows import quotient, shifted, trailing_mean
from hts_pipeline.forecasting.univariate.local_clock import OnLocalClock, has_clock_changes
from hts_pipeline.forecasting.univariate.period_lengths import PerDay

P = dict(rows=60000, clip=2.0, rounds=100, lr=0.1, leaves=31, minleaf=100, ridge=1000., ff=0.5, power=0.7, half=0.5, lib="lgb", extra=True, trees=1.0, wn=0.8,first=1)
_TRAINING_STEPS, _TRAINING_CYCLES = 1100, 12
_LEAST_STEPS = 8
_LEADS_A_CASE = 3
_TRAINING_CELLS, _ROWS_AT_ONCE = 3_000_000, 200_000
_LEAST_CELLS_FOR_TREES = 5_000
_RESIDUAL_STEPS = 700


@dataclass(frozen=True)
class Pooled:
    def windows(self, frequency: Frequency) -> Windows:
        cycles = _TRAINING_CYCLES * frequency.season if frequency.days < 1 else 0
        training = max(_TRAINING_STEPS, cycles, 3 * frequency.season)
        return Windows(training, training + _refit_steps(frequency))

    def refits(self, frequency: Frequency, origin: int) -> Iterator[Refit]:
        for every in (_refit_steps(frequency), frequency.per_day):
            yield Refit(origin - origin % every, 4 * every)

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        if has_clock_changes(history.frequency):
            return OnLocalClock.fit(lambda panel: _fit(panel, horizon), history)
        if history.frequency.calendar:
            return PerDay.fit(lambda panel: _fit(panel, horizon), history)
        return _fit(history, horizon)


def _refit_steps(frequency: Frequency) -> int:
    """Four weeks of daily data, a week of finer data, and otherwise four periods."""
    return 28 if frequency.days == 1 else 7 * frequency.per_day if frequency.days < 1 else 4


@dataclass(frozen=True)
class FittedPooled(Forecaster):
    parts: Decomposition
    weights: Floats | None
    trees: Any

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        parts, last = self.parts, int(origins[-1])
        panel = panel.window(last, last - parts.start, horizon)
        known, fitted, count = last - parts.start, parts.stop - parts.start, len(panel.values)
        values = np.empty((count, len(origins), horizon))
        residuals = np.empty((count, min(fitted, _RESIDUAL_STEPS)))
        cost = max(known + horizon, 5 * len(origins) * horizon)
        for rows in parts.chunks(np.arange(count), cost):
            block = parts.block(panel, rows, known, known + horizon)
            series = np.repeat(block.places, len(origins))
            at = np.tile(origins - parts.start, len(rows))
            inputs = describe(parts, block, panel.frequency, series, at, np.arange(horizon)[None])
            made = np.maximum(inputs.base + inputs.scale * self._correction(inputs), 0)
            values[rows] = parts.restored(made.reshape(len(rows), -1), rows).reshape(
                len(rows), -1, horizon
            )
            shape = (block.index * block.effect)[block.places, :fitted]
            past = block.values[block.places, :fitted]
            level = sum(
                quotient(trailing_mean(past, n), trailing_mean(shape + 0 * past, n)) for n in (1, 4, 16)
            )
            expected = parts.restored(shifted(level, 1) / 3 * shape, rows)
            residuals[rows] = (panel.values[rows, :fitted] - expected)[:, -_RESIDUAL_STEPS:]
        return Forecasts(values, residuals)

    def _correction(self, inputs: Rows) -> Floats:
        if self.weights is None:
            return np.zeros_like(inputs.base)
        linear = _linear(inputs, self.weights)
        if self.trees is None:
            return linear
        return linear + P["trees"] * self.trees.predict(_table(inputs, linear), **({"num_threads":1} if P["lib"]=="lgb" else {})).reshape(linear.shape)


def _moderators(inputs: Rows) -> list[Floats]:
    """What a rival's weight may vary with."""
    return [np.ones_like(inputs.sparsity), inputs.context[0] / 2 - 0.7, 3 * inputs.persistence, 2 * inputs.sparsity]


def _linear(inputs: Rows, weights: Floats) -> Floats:
    total = np.zeros_like(inputs.base)
    for moderator, own in zip(_moderators(inputs), weights, strict=True):
        total += moderator * sum(w * x for w, x in zip(own, inputs.rivals, strict=True))
    return total


def _columns(columns: list[Floats], shape: tuple[int, ...]) -> Floats:
    table = np.empty((len(columns), *shape), np.float32)
    for place, column in enumerate(columns):
        table[place] = column
    return table.reshape(len(columns), -1).T


def _table(inputs: Rows, linear: Floats) -> Floats:
    return _columns([linear, *inputs.rivals, *inputs.context], linear.shape)


def _fit(history: Panel, horizon: int) -> FittedPooled:
    parts, steps = Decomposition.of(history), history.values.shape[1]
    if steps < _LEAST_STEPS:
        return FittedPooled(parts, None, None)
    series, origins, leads, counts = _cases(history, parts, horizon)
    described, targets = [], []
    for rows in parts.chunks(np.unique(series), steps):
        block, chosen = parts.block(history, rows, steps, steps + horizon), np.isin(series, rows)
        own, at = block.rows.searchsorted(series[chosen]), origins[chosen]
        inputs = describe(parts, block, history.frequency, own, at, leads[chosen])
        aimed = at[:, None] + leads[chosen]
        errors = (block.values[own[:, None], aimed] - inputs.base) / inputs.scale
        is_measured = history.trust[series[chosen, None], aimed.clip(max=steps - 1)] > 0.5
        has_begun = np.isfinite(block.values[own, at - 1])[:, None]
        described.append(inputs)
        targets.append(np.where(is_measured & has_begun, errors, np.nan))
    target = np.concatenate(targets).ravel()
    used = np.isfinite(target)
    if not used.any():
        return FittedPooled(parts, None, None)

    def stacked(tables: Iterator[Floats]) -> Floats:
        return np.concatenate(list(tables))[used]

    rivals = stacked(_columns(x.rivals, x.base.shape) for x in described)
    moderators = stacked(_columns(_moderators(x), x.base.shape) for x in described)
    scale = stacked(x.scale.ravel() for x in described)
    target, weight = target[used], np.repeat(counts, leads.shape[1])[used]
    weight = weight * np.minimum(scale, 3) ** P["wn"]
    weight = (weight / weight.mean()).astype(np.float32)
    limit = P["clip"] / np.square(1 - 0.45 * moderators[:, 3])
    terms = (moderators[:, :, None] * rivals[:, None]).reshape(len(target), -1)
    weighted = terms * weight[:, None]
    # The same value is the target of several rows.
    cells = int(np.isfinite(history.values).sum())
    ridge = P["ridge"] * max(len(target) / cells, 1)
    gram = (weighted.T @ terms).astype(float) + ridge * np.eye(terms.shape[1])
    linear = np.zeros_like(target)
    for _ in range(4):
        kept = linear + (target - linear).clip(-limit, limit)
        weights = np.linalg.solve(gram, weighted.T @ kept).astype(np.float32)
        linear = terms @ weights
    weights = weights.reshape(moderators.shape[1], -1)
    if cells < _LEAST_CELLS_FOR_TREES or not P["rounds"]:
        return FittedPooled(parts, weights, None)
    table = stacked(_table(x, _linear(x, weights)) for x in described)
    left = (target - linear).clip(-limit, limit)
    if P["lib"] == "lgb":
        import lightgbm
        trees = lightgbm.train(dict(objective="l2", learning_rate=P["lr"], num_leaves=P["leaves"], min_data_in_leaf=P["minleaf"], feature_fraction=P["ff"], max_bin=63, bin_construct_sample_cnt=10000, lambda_l2=50, extra_trees=P["extra"], num_threads=1, deterministic=True, force_col_wise=True, verbose=-1), lightgbm.Dataset(table, left, weight=weight), P["rounds"])
    else:
        from sklearn.ensemble import HistGradientBoostingRegressor as H
        trees = H(learning_rate=P["lr"], max_iter=P["rounds"], max_leaf_nodes=P["leaves"], min_samples_leaf=P["minleaf"], max_features=P["ff"], max_bins=63, l2_regularization=50, early_stopping=False, random_state=0).fit(table, left, sample_weight=weight)
    return FittedPooled(parts, weights, trees)


def _cases(history: Panel, parts: Decomposition, horizon: int) -> tuple[Ints, Ints, Ints, Ints]:
    """Series in rising order, origins, (cases, leads) leads, and how often each case was drawn.

    Every level counts alike in the score, so large series are drawn more often, as are late origins.
    """
    random, (count, steps) = np.random.default_rng(0), history.values.shape
    level = parts.family.level
    shares = quotient(parts.units, np.bincount(level, parts.units)[level], 0) ** P["power"] + 1e-9
    pool = np.arange(count)
    if count * steps > _TRAINING_CELLS:
        pool = random.choice(count, _TRAINING_CELLS // steps + 1, p=shares / shares.sum())
        shares = np.ones(count)
    season = max(parts.cycles, default=1)
    first = season + 2 if P['first'] and 2 * steps >= 3 * season + 8 else 3
    origins = np.arange(min(first, steps - 1), steps)
    recency = np.exp2((origins - steps) / (P["half"] * max(steps, 120)))
    per_case = min(_LEADS_A_CASE, horizon)
    draws = min(P["rows"] // per_case, 2 * count * len(origins))
    series = random.choice(pool, draws, p=shares[pool] / shares[pool].sum())
    at = random.choice(origins, draws, p=recency / recency.sum())
    cases, counts = np.unique(series * steps + at, return_counts=True)
    spread = (np.arange(per_case) + random.random((len(cases), 1))) * horizon / per_case
    return *np.divmod(cases, steps), spread.astype(np.int64), counts

"""What a practised user builds instead: MLForecast with LightGBM, then hierarchicalforecast.

It needs the `bench` extra. It cross-validates on our origins and folds, picks its reconciliation
there, and takes its quantiles from those errors.
"""

import numpy as np
import pandas as pd
from hierarchicalforecast.methods import BottomUp, MinTrace
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExponentiallyWeightedMean, RollingMean, SeasonalRollingMean
from mlforecast.target_transforms import Differences, LocalStandardScaler

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.backtest import Plan
from hts_pipeline.forecasting.panel import Panel

TRAINING_STEPS = 1100
_WANDERING = 0.95  # The autocorrelation above which a series is differenced.


def recipe_quantiles(panel: Panel, horizon: int, levels: list[float]) -> Floats:
    """(series, horizon, levels) for the steps after the `panel`, whose covariates reach there."""
    plan, hierarchy = Plan.of(panel, horizon, whole_days=False), panel.hierarchy
    values, table = np.nan_to_num(panel.values), _table(panel, horizon)
    pieces = []
    for origins in (*plan.folds, np.array([panel.stop])):
        model, steps = _model(panel, origins[0]), plan.reach if origins[0] < panel.stop else horizon
        known = table[table["ds"].between(origins[0] - TRAINING_STEPS, origins[0] - 1)]
        model.fit(known, static_features=["level", "series"])
        seen = origins[0]
        for origin in origins:
            if origin > seen:
                model.update(table[table["ds"].between(seen, origin - 1)])
            ahead = table[table["ds"].between(origin, origin + steps - 1)]
            made = model.predict(steps, X_df=ahead.drop(columns=["y", "level", "series"]))
            pieces.append(made["trees"].to_numpy().reshape(len(values), steps))
            seen = origin
    *past, future = pieces
    past = np.stack(past, axis=1)
    actuals = panel.following(values, np.concatenate(plan.folds), plan.reach)
    base = np.hstack([past.reshape(len(past), -1), future])
    given = {"S": hierarchy.summing.toarray(), "y_hat": base}
    # A little noise keeps the variance of a series without errors above zero.
    jitter = np.random.default_rng(0).normal(0, 1e-3, past.shape[:2])
    errors = {"y_insample": actuals[..., 0], "y_hat_insample": past[..., 0] + jitter}
    candidates = [
        BottomUp().fit_predict(**given),
        MinTrace("wls_struct").fit_predict(**given),
        MinTrace("mint_shrink").fit_predict(**given, **errors),
    ]

    def errors_of(reconciled: dict) -> Floats:
        return actuals - reconciled["mean"][:, :-horizon].reshape(past.shape).clip(0)

    def loss(reconciled: dict) -> float:
        sizes = abs(errors_of(reconciled))
        return sum(sizes[rows].sum() / actuals[rows].sum() for rows in hierarchy.levels.values())

    best = min(candidates, key=loss)
    # Conformal offsets, pooled over each series' leads and then scaled for the lead.
    misses = errors_of(best)
    growth = np.nanmean(abs(misses) / (abs(misses).mean(axis=(1, 2), keepdims=True) + 1e-9), (0, 1))
    scores = (misses / growth).reshape(len(misses), -1)
    offsets = np.quantile(scores - scores.mean(axis=1, keepdims=True), levels, axis=1).T
    growth = growth[np.minimum(np.arange(horizon), plan.reach - 1)]
    return (best["mean"][:, -horizon:, None].clip(0) + growth[:, None] * offsets[:, None]).clip(0)


def _table(panel: Panel, horizon: int) -> pd.DataFrame:
    """Every node, with zeros before it began."""
    count, steps = len(panel.values), panel.stop + horizon
    series, step = np.indices((count, steps)).reshape(2, -1)
    level = np.zeros(count, int)
    for number, rows in enumerate(panel.hierarchy.levels.values()):
        level[rows] = number
    dates = panel.frequency.stamps(np.arange(steps)).dt
    calendar = {"month": dates.month()}
    if panel.frequency.days == 1:
        calendar |= {"weekday": dates.weekday(), "day": dates.day()}
    elif panel.frequency.days == 7:
        calendar |= {"week": dates.week()}
    columns = {name: x.to_numpy()[step] for name, x in calendar.items()}
    for name, x in panel.covariates.items():
        usual = np.nanmean(x[:, : panel.stop // 2], axis=1, keepdims=True)
        columns[name] = (x[:, :steps] - usual).ravel()
    y = np.pad(np.nan_to_num(panel.values), ((0, 0), (0, horizon))).ravel()
    keys = {"unique_id": series, "ds": step, "y": y, "level": level[series], "series": series}
    return pd.DataFrame(keys | columns)


def _model(panel: Panel, steps: int) -> MLForecast:
    season, y = panel.frequency.season, panel.values[0]
    lags = {1, 2, 3, 4, *(lag for lag in (season, 2 * season) if lag + 4 < steps)}
    windows = [RollingMean(n, min_samples=1) for n in (4, 13, 28)]
    transforms = {1: [*windows, ExponentiallyWeightedMean(0.3)]}
    if season + 4 < steps:
        transforms[season] = [SeasonalRollingMean(season, 4, min_samples=1)]
    is_wandering = np.corrcoef(y[1:], y[:-1])[0, 1] > _WANDERING
    trees = LGBMRegressor(
        n_estimators=300,
        learning_rate=0.05,
        num_leaves=31,
        min_child_samples=50,
        colsample_bytree=0.8,
        objective="huber",
        alpha=2.0,
        n_jobs=1,
        verbose=-1,
    )
    return MLForecast(
        {"trees": trees},
        freq=1,
        lags=sorted(lags),
        lag_transforms=transforms,
        target_transforms=[*[Differences([1])] * int(is_wandering), LocalStandardScaler()],
    )

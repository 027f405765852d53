"""Score every model under every method on the rolling origins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.autoforecast.backtest import Plan, Run
from hts_pipeline.autoforecast.base import Progress
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import Reconciler, TooLittleEvidenceError, fit
from hts_pipeline.reconciliation.covariance import MIN_RESIDUALS

UNRECONCILED = "base"
SCORE = "rmsse"


@dataclass(frozen=True)
class Backtest:
    """A history at every node, and the origins that it is forecast from."""

    hierarchy: Hierarchy
    values: Floats
    """(nodes, periods), NaN before a series starts."""
    observed: Bools
    """False where a value was filled in, wholly or in good part."""
    nonnegative: bool
    plan: Plan

    def actuals(self) -> Floats:
        """(nodes, reach, past origins): what followed each origin; NaN where it is not scored."""
        origins = self.plan.past_origins
        actuals = np.where(self.observed, self.values, np.nan)
        actuals = actuals[:, np.arange(self.plan.reach)[:, None] + origins]
        return np.where(np.isnan(self.values[:, None, origins - 1]), np.nan, actuals)

    def reconciler(self, run: Run, method: str, fold: int) -> Reconciler:
        """`method` fitted on what was known at the fold's first origin."""
        cutoff = self.plan.folds[fold][0]
        recent = slice(max(cutoff - self.plan.residuals, 0), cutoff)
        history = np.nan_to_num(self.values[:, recent])
        residuals = run.residuals[:, fold, -history.shape[1] :]
        residuals = np.where(self.observed[:, recent], residuals, np.nan)
        # A series too new to have errors keeps its forecast, rather than stopping the method.
        residuals[np.isfinite(residuals).sum(axis=1) < MIN_RESIDUALS] = 0
        fitted = history - np.nan_to_num(residuals)
        return fit(self.hierarchy, method, residuals=residuals, history=history, fitted=fitted)

    def reconciled(self, run: Run, method: str) -> Floats:
        """(nodes, reach, past origins)"""
        return np.concatenate(list(self._by_fold(run, method)), axis=2)

    def _by_fold(self, run: Run, method: str) -> Iterator[Floats]:
        ends = np.cumsum([len(origins) for origins in self.plan.folds[:-1]])
        for fold, base in enumerate(np.split(run.past, ends[:-1], axis=2)):
            yield self.reconciler(run, method, fold).apply(base)


def compare(
    backtest: Backtest, runs: Mapping[str, Run], methods: Sequence[str], progress: Progress
) -> pl.DataFrame:
    """One row for each model and method, best first: the mean RMSSE of each level, and of those.

    Squared error rewards means, which add up. Absolute error rewards medians, which do not.
    A method that lacks the evidence it needs in some fold gets no score.
    """
    actuals = backtest.actuals()
    scored = np.isfinite(actuals)
    scales = _scales(backtest.values, backtest.plan.season) * scored.sum(axis=(1, 2))
    levels = backtest.hierarchy.levels
    pairs = list(product(runs, [*methods, UNRECONCILED]))
    scores = np.full((len(pairs), len(levels)), np.nan)
    for row, (model, method) in enumerate(pairs):
        run = runs[model]
        try:
            forecasts = run.past if method == UNRECONCILED else backtest.reconciled(run, method)
        except TooLittleEvidenceError:
            continue
        finally:
            progress("Comparing methods", row + 1, len(pairs))
        if backtest.nonnegative:
            forecasts = np.maximum(forecasts, 0)
        squares = np.square(actuals - forecasts).sum(axis=(1, 2), where=scored)
        for column, rows in enumerate(levels.values()):
            rows = rows[scales[rows] > 0]
            scores[row, column] = np.sqrt(squares[rows] / scales[rows]).mean() if rows.size else 0
    table = pl.DataFrame(pairs, ["model", "method"], orient="row").with_columns(
        pl.Series(SCORE, scores.mean(axis=1)),
        *(pl.Series(f"{SCORE}_{level}", scores[:, i]) for i, level in enumerate(levels)),
    )
    # Rounding keeps the order given for ties, such as all methods on forecasts that add up.
    return table.fill_nan(None).sort(pl.col(SCORE).round(9), nulls_last=True, maintain_order=True)


def _scales(values: Floats, season: int) -> Floats:
    """Each series' mean squared change over a season, or over one period where that is nil."""

    def mean_square(lag: int) -> Floats:
        squares = np.square(values[:, lag:] - values[:, :-lag])
        return np.nansum(squares, axis=1) / np.maximum(np.isfinite(squares).sum(axis=1), 1)

    seasonal = mean_square(season)
    return seasonal if seasonal.all() else np.where(seasonal > 0, seasonal, mean_square(1))

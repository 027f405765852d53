"""One grain's forecast: fit, compare, choose and reconcile."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.backtest import Run, make_plan
from hts_pipeline.autoforecast.base import Progress, base_forecasts
from hts_pipeline.autoforecast.calendar_terms import annual_waves, holiday_counts
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.intervals import error_blocks, paths_around
from hts_pipeline.autoforecast.models import BASELINE
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.autoforecast.selection import SCORE, UNRECONCILED, Backtest, compare
from hts_pipeline.errors import InputError
from hts_pipeline.reconciliation import Reconciler
from hts_pipeline.reconciliation.bootstrap import sample_paths

_MOST_FILLED_SHARE = 0.1


@dataclass(frozen=True)
class Session:
    """What stays the same from one grain to the next."""

    request: Request
    random: np.random.Generator
    jobs: int | None
    notify: Callable[[str], None]
    progress: Progress


@dataclass(frozen=True)
class Choice:
    """The winning model and method. Arrays are (nodes, horizon, ...)."""

    history: History
    comparison: pl.DataFrame
    reconciler: Reconciler
    base: Floats
    point: Floats
    errors: Floats
    backtest: Backtest
    run: Run
    baseline: Run | None
    """The seasonal naive run, if it was a candidate."""

    def paths(self, point: Floats, random: np.random.Generator) -> Floats:
        """Coherent paths around `point`, which other grains may have moved from this one's."""
        draws = self.errors.shape[2]
        paths = sample_paths(self.reconciler, self.base, self.errors, draws, seed=random)
        return paths_around(point, paths, self.history)


def choose(history: History, covariates: Floats, horizon: int, session: Session) -> Choice:
    """Forecast with the best model and method. `covariates` are those of the leaves."""
    request, hierarchy, frequency = session.request, history.hierarchy, history.frequency
    candidates = request.candidates(hierarchy, frequency.days)
    methods = request.methods_for(hierarchy)
    backtest = _backtest(history, horizon, request.holidays)
    runs, fallbacks = base_forecasts(
        hierarchy,
        backtest.values,
        _node_covariates(history, covariates, request),
        candidates,
        backtest.plan,
        session.jobs,
        session.progress,
    )
    for model, rows in sorted(fallbacks.items()):
        session.notify(
            f"{model} failed or had too little {frequency.name} history, so the naive forecast "
            f"stands in for it at {hierarchy.name(sorted(rows))}."
        )
    comparison = compare(backtest, runs, methods, session.progress)
    eligible = (pl.col("method") != UNRECONCILED) & pl.col(SCORE).is_not_null()
    comparison = comparison.with_columns(chosen=eligible & (eligible.cum_sum() == 1))
    if not comparison["chosen"].any():
        raise InputError(f"The history is too short for {', '.join(methods)}; try mint_shrink.")
    model, method = comparison.filter("chosen").select("model", "method").row(0)
    _describe(backtest, model, method, session.notify)

    run = runs[model]
    errors = error_blocks(backtest, run, session.random)
    ended = hierarchy.aggregate(~history.ended) == 0
    run.future[ended] = run.residuals[ended, -1] = errors[ended] = 0
    reconciler = backtest.reconciler(run, method, fold=-1)
    point = history.settle(reconciler.apply(run.future, nonnegative=history.nonnegative))
    baseline = runs.get(BASELINE)
    return Choice(
        history, comparison, reconciler, run.future, point, errors, backtest, run, baseline
    )


def _backtest(history: History, horizon: int, place: str | None) -> Backtest:
    hierarchy, frequency, count = history.hierarchy, history.frequency, history.periods + horizon
    nothing = np.empty((0, count))
    plan = make_plan(
        frequency,
        history.seasons,
        history.periods,
        horizon,
        hierarchy.n_nodes,
        holiday_counts(place, frequency, count) if place else nothing,
        annual_waves(frequency, count) if frequency.days == 1 else nothing,
    )
    values = hierarchy.aggregate(history.values)
    observed = np.ones(values.shape, bool)
    if history.estimated.any():
        size = abs(history.values)
        filled = hierarchy.aggregate(size * history.estimated)
        observed = filled <= _MOST_FILLED_SHARE * hierarchy.aggregate(size)
        observed[hierarchy.n_uppers :] &= ~history.estimated
    return Backtest(hierarchy, values, observed, history.nonnegative, plan)


def _node_covariates(history: History, leaves: Floats, request: Request) -> Floats:
    hierarchy = history.hierarchy
    if not request.covariates:
        return np.empty((hierarchy.n_nodes, *leaves.shape[1:]))
    totals = hierarchy.aggregate(leaves)
    for index, is_summed in enumerate(request.covariates.values()):
        if not is_summed:
            totals[:, index] /= np.maximum(hierarchy.aggregate(np.isfinite(leaves[:, index])), 1)
    return totals


def _describe(backtest: Backtest, model: str, method: str, notify: Callable[[str], None]) -> None:
    plan = backtest.plan
    how = f" with {method}" if backtest.hierarchy.n_uppers else ""
    notify(
        f"Chose {model}{how} for {plan.frequency.name} periods, on {len(plan.past_origins)} past "
        f"origins and {plan.reach:,} steps ahead."
    )
    if plan.reach < plan.horizon:
        notify(
            f"The history is too short to test all {plan.horizon:,} steps. Beyond step "
            f"{plan.reach:,}, intervals widen as a random walk's do."
        )

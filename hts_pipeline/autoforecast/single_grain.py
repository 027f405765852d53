"""One grain's forecast: fit, compare, choose and reconcile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.backtest import Candidate, Plan, Progress, base_forecasts
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation import metrics, selection
from hts_pipeline.evaluation.backtest import UNRECONCILED, Backtest
from hts_pipeline.evaluation.containment import contained
from hts_pipeline.evaluation.paths import admit_shifts, path_errors, sample_paths
from hts_pipeline.evaluation.result_checks import plausible_forecast
from hts_pipeline.evaluation.selection import SCORE
from hts_pipeline.evaluation.weights import apply_above
from hts_pipeline.forecasting.panel import Panel, node_covariate
from hts_pipeline.forecasting.registry import BASELINE, ENSEMBLE, MODELS, contenders, short_name
from hts_pipeline.hierarchy.keys import node_rows

# Early origins lack cycles that the last fit has, which flatters the baseline beside the ensemble.
_BASELINE_HANDICAP = 1.5
# It moves a small series as far as a large one, which is not worth risking for a near tie.
_OLS_HANDICAP = 1.005


@dataclass(frozen=True)
class Session:
    """What stays the same from one grain to the next."""

    request: Request
    random: np.random.Generator
    jobs: int | str | None
    """The most processes, or the address of a Dask scheduler."""
    notify: Callable[[str], None]
    progress: Progress


@dataclass(frozen=True)
class Choice:
    """The winning model and method: its forecast, and its leaves' errors for each path."""

    history: History
    comparison: pl.DataFrame
    candidate: Candidate
    backtest: Backtest
    point: Floats
    errors: Floats

    def paths(self, point: Floats) -> Floats:
        """Coherent paths around `point`, which other grains may have moved from this one's."""
        history, paths = self.history, sample_paths(self.backtest, point, self.errors)
        return admit_shifts(
            history.hierarchy, paths, _last_reported(history), history.values[:, -1]
        )


def choose(history: History, covariates: Floats, horizon: int, session: Session) -> Choice:
    """Forecast with the best model and method. `covariates` are those of the leaves."""
    request, panel = session.request, _panel(history, covariates, session.request)
    hierarchy, frequency = panel.hierarchy, panel.frequency
    recipes, methods = request.recipes(hierarchy, frequency), request.methods_for(hierarchy)
    fitted = {name for recipe in recipes.values() for names in recipe.values() for name in names}
    plan = Plan.of(panel, horizon, whole_days=any(MODELS[name].is_hourly for name in fitted))
    candidates, fallbacks = base_forecasts(plan, recipes, session.jobs, session.progress)
    for model, rows in sorted(fallbacks.items()):
        if rows.size:
            session.notify(
                f"{short_name(model)} failed or had too little {frequency.name} history, so the "
                f"naive forecast stands in for it at {hierarchy.name(rows)}."
            )
    comparison = compare(candidates, methods, session.progress, contenders(recipes))
    model, method = comparison.filter("chosen").select("model", "method").row(0)
    _describe(plan, model, method, session.notify)

    chosen = candidates[model]
    # Methods were compared without containment, so that one which spreads faults loses by it.
    evidence = panel.values[:, -plan.residuals :], chosen.residuals[:, -1]
    past = replace(chosen, past=contained(hierarchy, chosen.past, *evidence)[0]).reconciled(method)
    backtest = chosen.backtest().using(np.asarray(past))
    ended = hierarchy.aggregate(~history.ended) == 0
    chosen.future[ended] = chosen.residuals[ended, -1] = 0
    reconciler = chosen.reconciler(method, fold=-1)
    assert reconciler  # The end of the history has no fewer errors than any fold.
    base, aside = contained(hierarchy, np.maximum(chosen.future, panel.floors[:, None]), *evidence)
    if aside.any() and method != "bottom_up":
        session.notify(
            f"The {frequency.name} forecast of {hierarchy.name(np.flatnonzero(aside))} is further "
            "from the sum of its parts than past errors explain, so that sum stands in for it."
        )
    point = history.settle(apply_above(reconciler, base, history.floors))
    backtest, point, failed = plausible_forecast(backtest, point)
    if failed.size:
        session.notify(
            f"The {frequency.name} forecast of {hierarchy.name(failed)} is implausible against "
            "the history, so the seasonal naive forecast stands in."
        )
    point = history.settle(point)
    exact = backtest.using(np.where(ended[:, None, None], backtest.actuals, backtest.forecasts))
    errors = path_errors(exact, point, session.random, spread=chosen.own_spread(without=failed))
    errors[history.ended] = 0
    return Choice(history, comparison, chosen, backtest, point, errors)


def compare(
    candidates: Mapping[str, Candidate],
    methods: Sequence[str],
    progress: Progress,
    reconciled: Sequence[str] = (),
) -> pl.DataFrame:
    """One row for each model and method, best first, with its RMSSE overall and by level.

    A method that lacks the evidence it needs in some fold gets no score. If some models are named
    as `reconciled`, the others are only shown as they stand.
    """
    backtest = next(iter(candidates.values())).backtest()
    panel, pairs = backtest.panel, list(product(candidates, [*methods, UNRECONCILED]))
    pairs = [x for x in pairs if x[0] in (reconciled or candidates) or x[1] == UNRECONCILED]
    scales = selection.error_scales(panel)
    scores = np.full((len(pairs), len(panel.hierarchy.levels)), np.nan)
    for row, (model, method) in enumerate(pairs):
        candidate = candidates[model]
        past = candidate.past if method == UNRECONCILED else candidate.reconciled(method)
        if past is not None:
            floored = backtest.using(np.maximum(past, panel.floors[:, None, None]))
            squares = np.square(floored.errors)
            mean_squares = metrics.mean(squares.reshape(len(squares), -1))
            scores[row] = np.nan_to_num(selection.rmsse(mean_squares, scales, panel))
        progress("Comparing methods", row + 1, len(pairs))
    overall = scores.mean(axis=1)
    eligible = np.flatnonzero(
        np.isfinite(overall) & [method != UNRECONCILED for _, method in pairs]
    )
    if not eligible.size:
        raise InputError(f"The history is too short for {', '.join(methods)}; try mint_shrink.")
    is_baseline = np.array([model == BASELINE and ENSEMBLE in candidates for model, _ in pairs])
    is_ols = np.array([method == "ols" for _, method in pairs])
    judged = (overall * _BASELINE_HANDICAP**is_baseline * _OLS_HANDICAP**is_ols)[eligible]
    contest = selection.Contest("", judged, judged[:, None])
    names = ["/".join(pairs[row]) for row in eligible]
    winner = eligible[selection.choose([contest], names, selection.Margin()).candidate]
    table = pl.DataFrame(pairs, ["model", "method"], orient="row").with_columns(
        pl.Series(SCORE, overall),
        *map(pl.Series, (f"{SCORE}_{level}" for level in panel.hierarchy.levels), scores.T),
        chosen=np.arange(len(pairs)) == winner,
    )
    order = pl.col(SCORE).round(selection.DIGITS)
    return table.fill_nan(None).sort(order, nulls_last=True, maintain_order=True)


def _panel(history: History, covariates: Floats, request: Request) -> Panel:
    hierarchy = history.hierarchy
    return replace(
        Panel.from_leaves(hierarchy, history.frequency, history.values, history.estimated),
        covariates={
            name: node_covariate(
                hierarchy, covariates[:, place], request.covariates.get(name, False)
            )
            for place, name in enumerate(history.covariates)
        },
        holidays=request.holidays,
    )


def _last_reported(history: History) -> Floats:
    """(leaves,): the last period's value where cleaning replaced it, and otherwise NaN."""
    hierarchy, replaced = history.hierarchy, history.replaced
    values = np.full(hierarchy.n_nodes, np.nan)
    if replaced.height:
        # By position, since these columns give up their names to any of the user's.
        *keys, times, reported, _, _ = replaced.get_columns()
        is_last = times == history.frequency.times(history.periods)[-1:]
        rows = node_rows(hierarchy, replaced.filter(is_last)) if keys else [0] * is_last.any()
        values[rows] = reported.filter(is_last).to_numpy()
    return values[hierarchy.n_uppers :]


def _describe(plan: Plan, model: str, method: str, notify: Callable[[str], None]) -> None:
    how = f" with {method}" if plan.panel.hierarchy.n_uppers else ""
    notify(
        f"Chose {model}{how} for {plan.panel.frequency.name} periods, on "
        f"{sum(map(len, plan.folds))} past origins and {plan.reach:,} steps ahead."
    )
    if plan.reach < plan.horizon:
        notify(
            f"The history is too short to test all {plan.horizon:,} steps. Beyond step "
            f"{plan.reach:,}, intervals widen as a random walk's do."
        )

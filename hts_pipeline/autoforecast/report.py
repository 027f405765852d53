"""The report of one `forecast`, from what it holds in memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.autoforecast.single_grain import Choice
from hts_pipeline.evaluation.backtest import UNRECONCILED
from hts_pipeline.evaluation.selection import SCORE
from hts_pipeline.hierarchy.keys import node_rows
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.report.builder import Builder, Compared, Issued, usual_lookback
from hts_pipeline.report.content import Accuracy, LevelScores, Report
from hts_pipeline.report.curves import errors_by_level
from hts_pipeline.report.glossary import explain_scores
from hts_pipeline.report.quality import quality
from hts_pipeline.report.tables import Cell, Column, Table, Tile, change, counted, score
from hts_pipeline.report.wording import Wording, axis_times, length_text


def build_report(
    choice: Choice, forecasts: pl.DataFrame, request: Request, notes: Sequence[str]
) -> Report:
    """`forecasts` are the result's rows at the data's own grain, by node and then period."""
    panel, wording = choice.backtest.panel, Wording(request.value)
    nodes, labels = panel.hierarchy.n_nodes, [wording.foresight[0]] * bool(request.covariates)
    horizon = forecasts.height // nodes
    model, method = choice.comparison.filter("chosen").select("model", "method").row(0)
    maker = f"{model} with {method}" if nodes > 1 else model
    values = {n: forecasts[n].to_numpy().reshape(nodes, 1, -1) for n in ("forecast", *QUANTILES)}
    builder = Builder(
        panel,
        Issued(np.array([panel.stop]), values, [maker], labels),
        Compared(int(choice.backtest.origins[-1]), {model: _last_backtest(choice)}, labels),
        wording,
        usual_lookback(panel.frequency, horizon),
    )
    report = builder.report(
        f"Forecast of {request.value}",
        f"{counted(nodes, 'series', 'series')}, "
        f"{counted(horizon, f'{panel.frequency.name} period')} ahead, by {maker}",
        _accuracy(choice, wording, labels),
        quality(builder, _imputed(choice.history), panel.start),
        notes,
    )
    glance = replace(report.glance, warnings_title="Notes on the data and the forecast")
    return replace(report, glance=glance)


def _imputed(history: History) -> pl.DataFrame:
    hierarchy, replaced = history.hierarchy, history.replaced
    # By position, since these columns give up their names to any of the user's.
    *keys, times, reported, _, reason = replaced.get_columns()
    rows = node_rows(hierarchy, replaced) if keys else np.zeros(replaced.height, np.int64)
    steps = history.frequency.times(history.periods).search_sorted(times).cast(pl.Int64)
    found = pl.DataFrame({"row": rows, "step": steps, "reason": reason, "reported": reported})
    return found.filter(history.estimated[rows - hierarchy.n_uppers, steps])


def _as_scored(choice: Choice, forecasts: Floats) -> Floats:
    return np.maximum(forecasts.T, choice.backtest.panel.floors).T


def _last_backtest(choice: Choice) -> dict[str, Floats]:
    """The chosen model's forecasts from the last past origin, by method."""
    candidate = choice.candidate
    forecasts = {UNRECONCILED: candidate.past[:, -1]}
    for method in sorted(set(choice.comparison["method"]) - {UNRECONCILED}):
        if reconciler := candidate.reconciler(method, len(candidate.plan.folds) - 1):
            forecasts[method] = reconciler.apply(forecasts[UNRECONCILED])
    return {method: _as_scored(choice, values) for method, values in forecasts.items()}


def _accuracy(choice: Choice, wording: Wording, labels: list[str]) -> Accuracy:
    backtest, panel = choice.backtest, choice.backtest.panel
    backtests = {"Chosen": backtest.using(_as_scored(choice, backtest.forecasts))}
    naive = panel.naive(backtest.origins, backtest.horizon, panel.frequency.season)
    if np.isfinite(naive[0]).all():
        backtests["Seasonal naive"] = backtest.using(naive)
    chosen, alone = choice.comparison.filter("chosen").row(0, named=True), len(panel.values) == 1
    origins, levels = axis_times(panel.frequency, backtest.origins), []
    for level, errors in errors_by_level(backtests, wording).items():
        count, own = int(errors.counts.sum()), score(chosen[f"{SCORE}_{level}"])
        tiles = [
            Tile("Chosen", chosen["model"], "", "" if alone else f"with {chosen['method']}"),
            Tile("Its RMSSE here", own, "", f"On {counted(count, 'period')}"),
            Tile("Series at this level", f"{len(panel.hierarchy.levels[level]):,}"),
        ]
        board = _leaderboard(choice.comparison, level, count, alone)
        over_time = errors.over_time(origins, slice(None), 1, ", by each forecast's start.")
        levels.append(LevelScores(level, tiles, board, over_time, errors.by_lead()))
    scores = ["RMSSE", "Lead", "Interval", *["Against base"] * (not alone)]
    season = length_text(panel.frequency, panel.frequency.season, wording.step)
    methods = () if alone else choice.comparison["method"]
    return Accuracy(
        title="Accuracy",
        summary=f"Cross-validation from {counted(len(origins), 'past origin')}, "
        f"{counted(backtest.horizon, 'period')} ahead. The choice comes from these same errors, so "
        "the winner's score is a little hopeful. The intervals draw on them too, so calibration "
        "is not shown.",
        labels=labels,
        terms=explain_scores(scores, season, choice.comparison["model"], methods),
        levels=levels,
    )


def _leaderboard(comparison: pl.DataFrame, level: str, count: int, alone: bool) -> Table:
    """A single series has a row for each model, since every method leaves it as it is."""
    here, is_base = pl.selectors.by_name(f"{SCORE}_{level}"), pl.col("method") == UNRECONCILED
    base = here.filter(is_base).first().over("model")
    ranked = comparison.select(
        "model", "method", "chosen", SCORE, here=here, base=base, share=here / here.max()
    ).drop_nulls("here")
    if alone:
        ranked = ranked.with_columns(pl.col("chosen").any().over("model")).filter(is_base)
    rows = [
        [
            Cell(model if alone else f"{model} · {method}", badge="chosen" * chosen),
            Cell(score(own), bar=share),
            Cell("" if method == UNRECONCILED else change(own, unreconciled)),
            Cell(score(overall)),
            Cell(f"{count:,}"),
        ]
        for model, method, chosen, overall, own, unreconciled, share in ranked.fill_nan(0)
        .sort("here", maintain_order=True)
        .iter_rows()
    ]
    name = Column("Model" if alone else "Model and method", is_number=False)
    others = Column("Against base"), Column("All levels", on_phones=False)
    columns = [name, Column("RMSSE"), *others, Column("Periods")]
    if alone:
        return Table(columns, rows, "Lowest RMSSE first.").without(*others)
    note = (
        "Lowest RMSSE first. The lowest mean over all levels is chosen, but an ensemble's parts do "
        "not compete with it, and seasonal naive must be a third better than it. The origins "
        "overlap too much to test differences."
    )
    return Table(columns, rows, note)

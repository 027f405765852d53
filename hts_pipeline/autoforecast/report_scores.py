"""A report's sections on the cross-validation: each method from one origin, and the scores."""

from contextlib import suppress
from math import ceil

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.selection import SCORE, UNRECONCILED
from hts_pipeline.autoforecast.single_grain import Choice
from hts_pipeline.reconciliation import TooLittleEvidenceError
from hts_pipeline.report.content import Accuracy, LevelScores, Times
from hts_pipeline.report.curves import Errors
from hts_pipeline.report.tables import Cell, Column, Table, Tile, change, counted, score

MOST_LEVELS = 16
_MOST_LEADS = 200
_COLUMNS = (
    Column("Model and method", is_number=False),
    Column("RMSSE"),
    Column("Against base"),
    Column("All levels", on_phones=False),
    Column("Periods"),
)


def last_backtest(choice: Choice, rows: Ints) -> dict[str, Floats]:
    """The chosen model's forecasts of those rows from the last past origin, by method."""
    backtest, base = choice.backtest, choice.run.past[:, :, -1]
    forecasts = {UNRECONCILED: base}
    methods = set(choice.comparison["method"]) - {UNRECONCILED}
    for method in sorted(methods):
        with suppress(TooLittleEvidenceError):
            forecasts[method] = backtest.reconciler(choice.run, method, fold=-2).apply(base)
    return {method: _as_scored(choice, values[rows]) for method, values in forecasts.items()}


def accuracy(choice: Choice, times: Times, labels: list[str]) -> Accuracy:
    """`times` names each period of the history."""
    backtest, plan = choice.backtest, choice.backtest.plan
    method = choice.comparison.filter("chosen")["method"][0]
    forecasts = {"Chosen": backtest.reconciled(choice.run, method)}
    if choice.baseline is not None:
        forecasts["Seasonal naive"] = choice.baseline.past
    actuals = backtest.actuals().swapaxes(1, 2)
    forecasts = {name: _as_scored(choice, past).swapaxes(1, 2) for name, past in forecasts.items()}
    origins: Times = np.array(times)[plan.past_origins].tolist()
    every_level = list(backtest.hierarchy.levels.items())
    alone = backtest.hierarchy.n_nodes == 1
    levels = []
    for level, rows in every_level[:-1][: MOST_LEVELS - 1] + every_level[-1:]:
        errors = Errors.of(actuals, forecasts, rows)
        count = int(errors.counts.sum())
        measure = f"Absolute error as a share of what was observed, on {counted(count, 'period')}"
        levels.append(
            LevelScores(
                level,
                _tiles(choice.comparison, level, len(rows), count, alone),
                _models(choice.comparison, count)
                if alone
                else _leaderboard(choice.comparison, level, count),
                errors.over_time(origins, slice(None), 1, f"{measure}, by each forecast's start."),
                errors.by_lead(ceil(plan.reach / _MOST_LEADS), f"{measure}."),
            )
        )
    return Accuracy(
        title="Accuracy",
        summary=f"Cross-validation from {counted(len(origins), 'past origin')}, "
        f"{counted(plan.reach, 'period')} ahead. The choice comes from these same errors, so "
        "the winner's score is a little hopeful. The intervals draw on them too, so calibration "
        "is not shown.",
        labels=labels,
        levels=levels,
    )


def _as_scored(choice: Choice, forecasts: Floats) -> Floats:
    return np.maximum(forecasts, 0) if choice.backtest.nonnegative else forecasts


def _tiles(
    comparison: pl.DataFrame, level: str, series: int, count: int, alone: bool
) -> list[Tile]:
    chosen, periods = comparison.filter("chosen").row(0, named=True), counted(count, "period")
    return [
        Tile("Chosen", chosen["model"], "", "" if alone else f"with {chosen['method']}"),
        Tile("Its RMSSE here", score(chosen[f"{SCORE}_{level}"]), "", f"On {periods}"),
        Tile("Series at this level", f"{series:,}"),
    ]


def _models(comparison: pl.DataFrame, count: int) -> Table:
    """The leaderboard of a single series, which every method leaves as it is."""
    scored = comparison.filter(pl.col("method") != UNRECONCILED).drop_nulls(SCORE)
    share = (pl.col(SCORE) / pl.col(SCORE).max()).fill_nan(0)
    ranked = scored.select("model", "chosen", SCORE, share=share).sort(SCORE, maintain_order=True)
    rows = [
        [Cell(model, badge="chosen" * chosen), Cell(score(own), bar=bar), Cell(f"{count:,}")]
        for model, chosen, own, bar in ranked.unique(
            "model", keep="first", maintain_order=True
        ).rows()
    ]
    columns = (Column("Model", is_number=False), Column("RMSSE"), Column("Periods"))
    return Table(columns, rows, "RMSSE is the error over that of repeating the last season.")


def _leaderboard(comparison: pl.DataFrame, level: str, count: int) -> Table:
    here = pl.selectors.by_name(f"{SCORE}_{level}")
    base = here.filter(pl.col("method") == UNRECONCILED).first().over("model")
    ranked = comparison.select(
        "model", "method", "chosen", SCORE, here=here, base=base, share=here / here.max()
    ).drop_nulls("here")
    rows = [
        [
            Cell(f"{model} · {method}", badge="chosen" * chosen),
            Cell(score(own), bar=share),
            Cell("" if method == UNRECONCILED else change(own, unreconciled)),
            Cell(score(overall)),
            Cell(f"{count:,}"),
        ]
        for model, method, chosen, overall, own, unreconciled, share in ranked.fill_nan(0)
        .sort("here", maintain_order=True)
        .iter_rows()
    ]
    note = (
        "RMSSE is the error over that of repeating the last season; base is unreconciled. The "
        "lowest mean over all levels is chosen. The origins overlap too much to test differences."
    )
    return Table(_COLUMNS, rows, note)

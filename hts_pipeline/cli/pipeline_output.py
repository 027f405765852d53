"""What the pipeline's commands print, labelled when the data is simulated."""

import sys
from pathlib import Path

import polars as pl

from hts_pipeline.cli.output import emit
from hts_pipeline.console import say
from hts_pipeline.days import DayRange
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings import is_simulated
from hts_pipeline.summaries.scores import leaderboard, read_scores
from hts_pipeline.summaries.tomorrow import OperatorComparison, headline
from hts_pipeline.summaries.zones import zone_headline

_CAVEATS = {
    "perfect_foresight": "PERFECT FORESIGHT: the model saw the weather that happened; an upper "
    "bound.",
    "known_in_advance": "The covariates are taken as known in advance. If they are what happened, "
    "the scores are an upper bound.",
    "missing": "{}: missing for some of these, which were forecast without.",
}


def say_if_simulated(home: Home) -> None:
    if is_simulated(home):
        say("SIMULATED DATA: these are not real figures.")


def emit_labelled(home: Home, rows: pl.DataFrame, out: Path | None = None) -> None:
    """The label is a column as well as a message, so that it survives in a saved file."""
    say_if_simulated(home)
    for name in {"weather", "covariates"} & set(rows.columns):
        labels = set(rows[name].drop_nulls())
        for label in sorted(labels & _CAVEATS.keys()):
            say(_CAVEATS[label].format(name.capitalize()))
        rows = rows if labels else rows.drop(name)
    is_saved = out or not sys.stdout.isatty()
    if "provisional" in rows.columns:
        if reason := rows["provisional"].max():
            say(f"PROVISIONAL: {reason!s}. Corrected data will replace this forecast.")
        rows = rows if reason and is_saved else rows.drop("provisional")
    if is_simulated(home) and is_saved:
        rows = rows.with_columns(data=pl.lit("simulated"))
    emit(rows, out)


def emit_scores(dataset: Dataset, days: DayRange) -> None:
    scores, lead = leaderboard(dataset, days), dataset.tables.names.lead.replace("_", " ")
    if scores.is_empty():
        say(f"No earlier forecast aimed at {days}, so there are no scores yet.")
        return
    if dataset.tables.daily:
        scores = _with_tomorrow_first(dataset, days, scores)
    if zones := zone_headline(dataset, days):
        say(zones)
    say(f"\nRelative MAE, {lead} 1, {days}. Seasonal naive is 1.")
    emit_labelled(dataset.home, scores)


def _with_tomorrow_first(dataset: Dataset, days: DayRange, board: pl.DataFrame) -> pl.DataFrame:
    """A terminal gets a table of its own for tomorrow. In a pipe, its rows end the one CSV."""
    published = read_scores(dataset, days).filter("is_published").collect()
    if (rows := headline(published, dataset.levels)).is_empty():
        say("\nNo forecast for these days covered all of its tomorrow, so that has no scores.")
        return board
    label = dataset.tables.names.labels[-1]
    is_foresight = label in published.drop_nulls("tomorrow_hours")["label"]
    say(f"\nTomorrow, the local day after the issue at {dataset.issue_time:%H:%M} UTC, {days}.")
    say_if_simulated(dataset.home)
    if is_foresight:
        say(_CAVEATS[label])
    if sys.stdout.isatty():
        emit(rows.filter(~pl.col("score").str.contains("operators")))
    else:
        rows = rows.with_columns(model=pl.lit("published"), method="tomorrow: " + pl.col("score"))
        rows = rows.with_columns(weather=pl.lit(label)) if is_foresight else rows
        board = pl.concat([board, rows.drop("score")], how="diagonal_relaxed")
    versus = OperatorComparison.of(published)
    say(f"Authorities: {versus}." if versus else "No operator's forecast can be compared.")
    return board

"""What the pipeline's commands print, labelled when the data is simulated."""

import sys
from pathlib import Path

import polars as pl

from hts_pipeline.cli.output import emit
from hts_pipeline.console import say
from hts_pipeline.days import DayRange
from hts_pipeline.home import Home
from hts_pipeline.settings import is_simulated
from hts_pipeline.summaries.scores import leaderboard
from hts_pipeline.warehouse.store import Store


def say_if_simulated(home: Home) -> None:
    if is_simulated(home):
        say("SIMULATED DATA: these are not real demand figures.")


def emit_labelled(home: Home, rows: pl.DataFrame, out: Path | None = None) -> None:
    """The label is a column as well as a message, so that it survives in a saved file."""
    say_if_simulated(home)
    if "weather" in rows.columns:
        labels = set(rows["weather"].drop_nulls())
        if "perfect_foresight" in labels:
            say("PERFECT FORESIGHT: the model saw the weather that happened; an upper bound.")
        if "missing" in labels:
            say("Weather was missing for some of these, which were forecast without it.")
        rows = rows if labels else rows.drop("weather")
    if is_simulated(home) and (out or not sys.stdout.isatty()):
        rows = rows.with_columns(data=pl.lit("simulated"))
    emit(rows, out)


def emit_scores(home: Home, days: DayRange) -> None:
    scores = leaderboard(Store(home.tables), days)
    if scores.is_empty():
        say(f"No earlier forecast aimed at {days}, so there are no scores yet.")
        return
    say(f"\nRelative MAE, lead day 1, {days}. Seasonal naive is 1.")
    emit_labelled(home, scores)

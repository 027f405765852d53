"""How good a home's forecasts have been at each level, from the scores that it holds."""

from math import ceil
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.evaluation.backtest import UNRECONCILED, Backtest
from hts_pipeline.evaluation.significance import SIGNIFICANCE_LEVEL
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline.arrays import read_published
from hts_pipeline.pipeline.record import lead_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import INTERVALS
from hts_pipeline.report.content import Accuracy, Coverage, LevelScores, Section
from hts_pipeline.report.curves import errors_by_level
from hts_pipeline.report.glossary import explain_scores
from hts_pipeline.report.tables import Cell, Column, Table, Tile, amount, counted, percent, score
from hts_pipeline.report.wording import Wording, axis_days, length_text, pooling, span_text
from hts_pipeline.summaries.scores import by_level, relative_mae, step_weighted_mean
from hts_pipeline.summaries.study import comparison

_TITLE = "Accuracy"
_MOST_BARS = 7


def accuracy(run: Run, panel: Panel, scores: pl.DataFrame, wording: Wording) -> Section:
    """`scores` are the published forecast's rows of `read_scores`."""
    partitions, frequency, step = run.partitions, panel.frequency, wording.step
    # Only a huge hierarchy has more origins than fit in memory.
    earliest = partitions.shift(run.days.last, -min(run.days_in_memory(2), len(run.days)))
    scores = scores.filter(pl.col("period") >= earliest)
    if scores.filter(lead=1).is_empty():
        return Section(title=_TITLE, summary="No forecast has been scored in these days yet.")
    days = DayRange.spanning(scores["period"].unique())
    board, backtests = comparison(run.dataset, days), _backtests(run, panel, days)
    aimed_at = axis_days(frequency, backtests["Published"].origins.tolist())
    pooled, point = pooling(frequency, len(aimed_at) * partitions.steps, step)
    lead, levels = "Lead day" if partitions.steps > 1 else "Lead", []
    note = f" of {lead.lower()} 1, by {point}."
    for level, errors in errors_by_level(backtests, wording).items():
        if (first := scores.filter(level=level, lead=1)).height:
            levels.append(
                LevelScores(
                    level,
                    _tiles(first, wording, lead),
                    _leaderboard(run, board.filter(level=level), first, wording, lead),
                    errors.over_time(aimed_at, slice(partitions.steps), pooled, note),
                    errors.by_lead(),
                    _calibration(scores.filter(level=level), lead),
                )
            )
    nearest = "24 hours" if partitions.steps > 1 else step
    season = length_text(frequency, run.dataset.naive_season, step)
    foresight = run.tables.names.labels[-1] in {*scores["label"].unique(), *board["label"]}
    is_demand, has_totals = run.dataset.is_demand, bool(run.hierarchy.n_uppers)
    named = ["MAE", "Relative MAE", "MASE", "Lead", "Interval"]
    named += ["MAPE"] * is_demand + ["Against base"] * has_totals
    return Accuracy(
        title=_TITLE,
        summary=f"{span_text(frequency, days.first, days.last)}, on {step}s that were reported and "
        f"passed screening. {lead} 1 is the first {nearest} of a forecast.",
        labels=[wording.foresight[0]] * foresight,
        terms=explain_scores(
            named, season, board["model"], board["method"] if has_totals else (), is_demand
        ),
        levels=levels,
    )


def _backtests(run: Run, panel: Panel, days: DayRange) -> dict[str, Backtest]:
    """From the origins whose first lead is one of these partitions."""
    issued = DayRange(*(run.partitions.shift(day, -1) for day in (days.first, days.last)))
    leads = run.store.scan(run.tables.published, issued).select(lead_of(run.dataset).max())
    horizon, origins = leads.collect().item() or 1, run.partitions.origins(issued)
    published = Backtest.of(panel, origins, read_published(run, issued, horizon)["forecast"])
    naive = panel.naive(origins, horizon, run.dataset.naive_season)
    # A history shorter than its season has no naive forecast, which would leave nothing to draw.
    rival = {"Seasonal naive": published.using(naive)} if np.isfinite(naive).any() else {}
    return {"Published": published, **rival}


def _tiles(first: pl.DataFrame, wording: Wording, lead: str) -> list[Tile]:
    means = by_level(first.lazy(), [], relative=relative_mae(), mae=step_weighted_mean("mae"))
    row, covered = (
        means.collect().row(0, named=True),
        first.select(step_weighted_mean("coverage_94")),
    )
    behind = f"{lead} 1 · {counted(row['steps'], wording.step)}"
    return [
        Tile("Published: relative MAE", score(row["relative"]), "", behind),
        Tile("MAE per series", amount(row["mae"]), wording.unit, behind),
        Tile("Inside the 94% interval", percent(covered.item()), "", behind),
    ]


def _calibration(scores: pl.DataFrame, lead: str) -> list[Coverage]:
    """A bar for each lead, or for each few of many."""
    pooled = ceil(scores["lead"].to_numpy().max() / _MOST_BARS)
    shares = (step_weighted_mean(f"coverage_{width}") for width in INTERVALS)
    bars = scores.group_by(bar=(pl.col("lead") - 1) // pooled).agg(
        pl.min("lead"), pl.max("lead").alias("last"), pl.sum("steps"), *shares
    )
    return [
        Coverage(
            f"{lead} {first}" if first == last else f"{lead}s {first}–{last}",
            dict(zip(INTERVALS, covered, strict=True)),
            steps,
        )
        for _, first, last, steps, *covered in bars.sort("bar").fill_nan(None).drop_nulls().rows()
    ]


def _leaderboard(
    run: Run, board: pl.DataFrame, first: pl.DataFrame, wording: Wording, lead: str
) -> Table:
    """`board` is one level of `comparison`, and `first` its published rows at the first lead."""
    noun, alone = run.partitions.noun, not run.hierarchy.n_uppers
    keys = ["model"] if alone else ["model", "method"]
    against = Column("Against base")
    rank = Column("Mean daily rank" if noun == "day" else "Mean rank", on_phones=False)
    columns = [
        Column(" and ".join(keys).capitalize(), is_number=False),
        Column("MASE"),
        Column("Relative MAE", on_phones=False),
        Column(f"MAE, {wording.unit}", on_phones=False),
        against,
        rank,
        Column(f"{wording.step.capitalize()}s"),
    ]
    if board.is_empty():
        return Table(
            columns, [], f"No model was scored on all of these {noun}s; choose fewer days."
        )
    published = first.group_by(keys).agg(published=pl.col("period").n_unique())
    board = board.join(published, on=keys, how="left", maintain_order="left")
    note = f"{lead} 1, of those scored on every {noun}, lowest MASE first"
    if alone:  # Every method leaves one series as it is, and the tests would count each copy.
        board = board.filter(method=UNRECONCILED).with_columns(among_best=False)
    rows = [_row(row, keys, noun, board.height) for row in board.rows(named=True)]
    if alone:
        return Table(columns, rows, f"{note}.").without(against, rank)
    tests = (
        f"There are too few {noun}s to test the differences."
        if board["among_best"].is_null().all()
        else "“Among the best” cannot be told from the best rank at the "
        f"{SIGNIFICANCE_LEVEL:.0%} level (Nemenyi), as its interval overlaps the best one's. "
        "* marks a significant change in MASE from the base (Diebold-Mariano, Holm-adjusted)."
    )
    return Table(columns, rows, f"{note}. {tests}")


def _row(row: dict[str, Any], keys: list[str], noun: str, count: int) -> list[Cell]:
    notes = [f"published {counted(row['published'], noun)}"] if row["published"] else []
    notes += [row["label"].replace("_", " ")] if row["label"] else []
    is_significant = row["p_base"] is not None and row["p_base"] < SIGNIFICANCE_LEVEL
    rank, whisker = row["rank"], None
    if row["critical_difference"] is not None:
        middle, half = (rank - 0.5) / count, row["critical_difference"] / 2 / count
        whisker = (middle - half, middle, middle + half)
    badge = "among the best" if row["among_best"] else ""
    return [
        Cell(" · ".join(row[key] for key in keys), ", ".join(notes), badge),
        Cell(score(row["mase"])),
        Cell(score(row["relative_mae"]), bar=row["relative_mae"]),
        Cell(amount(row["mae"])),
        Cell(percent(row["vs_base"], signed=True), "*" * is_significant),
        Cell(amount(None) if rank is None else f"{rank:.1f}", whisker=whisker),
        Cell(f"{row['steps']:,}"),
    ]

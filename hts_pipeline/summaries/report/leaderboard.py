"""One level's models and methods as a table, with what the significance tests found."""

from typing import Any

import polars as pl

from hts_pipeline.evaluation.significance import SIGNIFICANCE_LEVEL
from hts_pipeline.report.tables import ABSENT, Cell, Column, Table, amount, counted, percent, score

_COLUMNS = (
    Column("Model and method", is_number=False),
    Column("MASE"),
    Column("Relative MAE", on_phones=False),
    Column("MAE, MW", on_phones=False),
    Column("Against base"),
    Column("Mean daily rank", on_phones=False),
    Column("Hours"),
)


def leaderboard_table(board: pl.DataFrame, published: pl.DataFrame) -> Table:
    """`board` is one level of `summaries.study.comparison`, and `published` its scored rows."""
    if board.is_empty():
        return Table(_COLUMNS, [], "No model was scored on all of these days; choose fewer days.")
    days_published = {
        (model, method): days
        for model, method, days in published.group_by("model", "method")
        .agg(pl.col("day").n_unique())
        .iter_rows()
    }
    rows = [_row(row, board.height, days_published) for row in board.iter_rows(named=True)]
    note = "Lead day 1, of those scored on every day, lowest MASE first; base is unreconciled. "
    if board["among_best"].is_null().all():
        return Table(_COLUMNS, rows, note + "There are too few days to test the differences.")
    note += (
        "“Among the best” cannot be told from the best rank at the "
        f"{SIGNIFICANCE_LEVEL:.0%} level (Nemenyi), as its interval overlaps the best one's. "
        "* marks a significant change in MASE from the base (Diebold-Mariano, Holm-adjusted)."
    )
    return Table(_COLUMNS, rows, note)


def _row(row: dict[str, Any], count: int, published: dict[tuple[str, str], int]) -> list[Cell]:
    days = published.get((row["model"], row["method"]))
    notes = [f"published {counted(days, 'day')}"] if days else []
    notes += ["perfect foresight"] if row["weather"] else []
    is_significant = row["p_base"] is not None and row["p_base"] < SIGNIFICANCE_LEVEL
    return [
        Cell(
            f"{row['model']} · {row['method']}",
            ", ".join(notes),
            "among the best" if row["among_best"] else "",
        ),
        Cell(score(row["mase"])),
        Cell(score(row["relative_mae"]), bar=row["relative_mae"]),
        Cell(amount(row["mae"])),
        Cell(percent(row["vs_base"], signed=True), "*" * is_significant),
        _rank(row["rank"], row["critical_difference"], count),
        Cell(f"{row['hours']:,}"),
    ]


def _rank(rank: float | None, critical_difference: float | None, count: int) -> Cell:
    if rank is None:
        return Cell(ABSENT)
    if critical_difference is None:
        return Cell(f"{rank:.1f}")
    middle, half = (rank - 0.5) / count, critical_difference / 2 / count
    return Cell(f"{rank:.1f}", whisker=(middle - half, middle, middle + half))

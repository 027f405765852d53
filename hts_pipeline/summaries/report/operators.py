"""The operators' own forecasts against ours, on the same hours."""

from collections.abc import Collection

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.report.content import Rivals
from hts_pipeline.report.tables import Cell, Column, Table, amount, score
from hts_pipeline.summaries.report.window import FORESIGHT, SIMULATED, Window
from hts_pipeline.summaries.scores import over_hours

_COLUMNS = (
    Column("Authority", is_number=False),
    Column("Our MAE, MW"),
    Column("Theirs"),
    Column("Ratio"),
    Column("Hours"),
)


def operators(window: Window, published: pl.DataFrame, days: DayRange) -> list[Rivals]:
    """Lead day 2 comes first, since it is the fair one."""
    start = (days.first - window.demand.first_day).days
    observed = window.observed[:, start : start + len(days)]
    hours = np.maximum(np.isfinite(observed).sum(axis=(1, 2)), 1)
    sizes = window.run.nodes.select("series_id", size=np.nansum(observed, axis=(1, 2)) / hours)
    scores = (
        published.drop_nulls("operator_hours")
        .group_by("lead_day", "series_id")
        .agg(
            ours=over_hours("mae_on_operator_hours", "operator_hours"),
            theirs=over_hours("operator_mae", "operator_hours"),
            hours=pl.col("operator_hours").sum(),
        )
        .join(sizes, on="series_id")
        .sort("lead_day", "size", descending=True)
    )
    return [_rivals(rows) for rows in scores.partition_by("lead_day")]


def operators_note(labels: Collection[str]) -> str:
    foresight = "We saw the weather that happened and they did not, which flatters us at any lead. "
    if SIMULATED in labels:
        return (
            "The simulated operators forecast the truth plus errors the size of real operators'. "
            "Who wins here says nothing about real data."
        )
    return foresight * (FORESIGHT in labels) + (
        "Operators forecast during the day before, so lead day 2 is the closer match and lead day "
        "1 flatters us. Their clock offsets are corrected and their gross faults dropped. Those "
        "who forecast other load than they report are left out."
    )


def _rivals(rows: pl.DataFrame) -> Rivals:
    rows = rows.with_columns(ratio=pl.col("ours") / pl.col("theirs"))
    lead_day, wins = rows["lead_day"][0], (rows["ours"] < rows["theirs"]).sum()
    cells = [
        [Cell(code), Cell(amount(ours)), Cell(amount(theirs)), Cell(score(ratio)), Cell(f"{n:,}")]
        for code, ours, theirs, ratio, n in rows[
            "series_id", "ours", "theirs", "ratio", "hours"
        ].rows()
    ]
    return Rivals(
        name=f"Lead day {lead_day}",
        verdict=f"On lead day {lead_day}, ours is closer for {wins} of {rows.height} authorities, "
        f"on the same {rows['hours'].sum():,} hours. The median ratio of our error to theirs is "
        f"{np.median(rows['ratio']):.2f}.",
        series=rows["series_id"].to_list(),
        ours=(100 * rows["ours"] / rows["size"]).to_numpy(),
        theirs=(100 * rows["theirs"] / rows["size"]).to_numpy(),
        counts=rows["hours"].to_numpy(),
        table=Table(_COLUMNS, cells),
    )

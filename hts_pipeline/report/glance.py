"""The newest forecast of the total and of its largest parts."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.report.content import Glance, Series
from hts_pipeline.report.tables import Cell, Column, Table, Tile, amount, change, counted
from hts_pipeline.report.wording import length_text, step_text

_MOST_PARTS = 13


def seasons_back(frequency: Frequency, horizon: int) -> int:
    """The steps in the whole seasons that cover a horizon, so that like is compared with like."""
    return ceil(horizon / frequency.season) * frequency.season


def glance(
    panel: Panel, rows: list[int], series: Sequence[Series], ahead: Mapping[str, Floats], step: str
) -> Glance:
    """`series` and `ahead`, the forecast and its quantiles, are of those rows of the panel."""
    horizon = int(np.isfinite(ahead["forecast"][0]).sum())
    point, lag = ahead["forecast"][:, :horizon], seasons_back(panel.frequency, horizon)
    earlier = panel.following(panel.values, np.array([panel.stop - lag]), horizon)[rows].sum((1, 2))
    totals, every = point.sum(axis=1), f"All {step}s"
    when = f"{length_text(panel.frequency, lag, step)} earlier"
    first, last = (step_text(panel.frequency, panel.stop + lead) for lead in (0, horizon - 1))

    def tile(label: str, lead: int) -> Tile:
        middle, low, high = (amount(ahead[name][0, lead]) for name in ("forecast", "q10", "q90"))
        label = f"{label}, {step_text(panel.frequency, panel.stop + lead)}"
        return Tile(label, middle, "", f"80% interval: {low} to {high}")

    parts = [row for row, one in enumerate(series) if 0 in one.parents and np.isfinite(totals[row])]
    level = series[parts[0]].level if parts else ""
    parts = [row for row in parts if series[row].level == level]
    largest = sorted(parts, key=lambda row: -abs(totals[row]))[:_MOST_PARTS]
    cells = [
        [
            Cell(series[row].name, series=row),
            Cell(amount(totals[row]), bar=totals[row] / (abs(totals[largest[0]]) or 1)),
            Cell(amount(point[row].max())),
            Cell(change(totals[row], earlier[row])),
        ]
        for row in largest
    ]
    highest = Column("Highest", on_phones=False)
    columns = [Column(level, is_number=False), Column(every), highest, Column("Change")]
    return Glance(
        title="The forecast at a glance",
        summary=f"From {first} to {last}." if horizon > 1 else f"For {first}.",
        tiles=[
            tile("First", 0),
            tile("Highest", int(point[0].argmax())),
            Tile(every, amount(totals[0]), "", f"The sum of {counted(horizon, step)}"),
            Tile("Change", change(totals[0], earlier[0]), "", f"From {when}"),
        ],
        chart_title="The total",
        steps=(0, horizon),
        lag=lag,
        lag_name=when,
        table_title="Its largest parts",
        table=Table(columns, cells, f"Change is from {when}."),
    )

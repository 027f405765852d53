"""The newest forecast in a few figures: of each series, and of the total's largest parts."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.panel import Frequency
from hts_pipeline.report.content import Glance, Headline, Series
from hts_pipeline.report.tables import Cell, Column, Table, Tile, amount, counted

_MOST_PARTS = 13


def seasons_back(frequency: Frequency, horizon: int) -> int:
    """The steps in the whole seasons that cover a horizon, so that like is compared with like."""
    return ceil(horizon / frequency.season) * frequency.season


def outlook(
    series: Sequence[Series],
    ahead: Mapping[str, Floats],
    changes: Sequence[str],
    times: Sequence[str],
    step: str,
    lag_name: str,
) -> tuple[Glance, list[Headline]]:
    """The first section, and a headline for each of the `series`.

    `ahead` is their forecast and its quantiles, each (series, times), and `changes` how its sums
    differ from the values called `lag_name`. `step` is what one of the `times` is called.
    """
    point, every = ahead["forecast"], f"All {step}s"
    totals = point.sum(axis=1)
    span = f"from {times[0]} to {times[-1]}" if len(times) > 1 else f"for {times[0]}"

    def tile(label: str, row: int, lead: int) -> Tile:
        middle, low, high = (amount(ahead[name][row, lead]) for name in ("forecast", "q10", "q90"))
        return Tile(f"{label}, {times[lead]}", middle, "", f"80% interval: {low} to {high}")

    def headline(row: int) -> Headline:
        if np.isnan(point[row]).all():
            return Headline(f"{series[row].full_name} is not in the newest forecast.", [])
        tiles = [
            tile("First", row, 0),
            tile("Highest", row, int(point[row].argmax())),
            Tile(every, amount(totals[row]), "", f"The sum of {counted(len(times), step)}"),
            Tile("Change", changes[row], "", f"From {lag_name}"),
        ]
        if len(times) == 1:
            tiles = [tile("Forecast", row, 0), tiles[-1]]
        return Headline(f"{series[row].full_name} in the newest forecast, {span}.", tiles)

    parts = [row for row, one in enumerate(series) if 0 in one.parents and np.isfinite(totals[row])]
    level = series[parts[0]].level if parts else ""
    parts = [row for row in parts if series[row].level == level]
    largest = sorted(parts, key=lambda row: -abs(totals[row]))[:_MOST_PARTS]
    cells = [
        [
            series[row].cell(),
            Cell(amount(totals[row]), bar=totals[row] / (abs(totals[largest[0]]) or 1)),
            Cell(amount(point[row].max())),
            Cell(changes[row]),
        ]
        for row in largest
    ]
    highest = Column("Highest", on_phones=False)
    columns = [Column(level, is_number=False), Column(every), highest, Column("Change")]
    headlines = list(map(headline, range(len(series))))
    glance = Glance(
        title="The forecast at a glance",
        summary=f"F{span[1:]}.",
        tiles=headlines[0].tiles,
        chart_title="The total",
        steps=(0, len(times)),
        lag_name=lag_name,
        table_title="Its largest parts",
        table=Table(columns, cells, f"Change is from {lag_name}."),
    )
    return glance, headlines

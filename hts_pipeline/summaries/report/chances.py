"""The report's section on the chance that a coming day is its month's highest so far."""

from dataclasses import replace
from typing import Any

import polars as pl

from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import Listing, Report
from hts_pipeline.report.tables import ABSENT, Cell, Column, Table, amount, percent
from hts_pipeline.summaries.chances import monthly_peak_chances

_MOST_SERIES, _MOST_DAYS, _DAYS_ON_PHONES = 12, 5, 3
# A day's likely hour is shown from this chance up.
_LEAST_WITH_HOUR = 0.05


def with_chances(report: Report, run: Run, builder: Builder) -> Report:
    """The `report` with those chances, for the total and the largest series at the bottom.

    `run` ends with the forecast's partition. Periods longer than a day have no such section.
    """
    hierarchy, newest = builder.panel.hierarchy, builder.issued.values["forecast"][:, -1]
    sizes = {row: abs(newest[row].max()) for row in builder.positions if row >= hierarchy.n_uppers}
    largest = sorted((row for row in sizes if sizes[row] > 0), key=lambda row: -sizes[row])
    series = {hierarchy.ids[row]: builder.every_series[row] for row in [0, *largest[:_MOST_SERIES]]}
    found = monthly_peak_chances(run.dataset, run.days.last, list(series))
    if found.is_empty():
        return report
    days = found["day"].unique().sort().head(_MOST_DAYS).to_list()
    chances = {(row["series_id"], row["day"]): row for row in found.rows(named=True)}
    # At the origin, a western clock may still show the day before.
    first = found.select(pl.col("day").min().over("series_id").max()).item()
    levels = dict(found.filter(day=first)["series_id", "level"].rows())
    columns = [
        Column("Series", is_number=False),
        Column(f"To beat on {first.day} {first:%b}, {report.unit}", on_phones=False),
        *(
            Column(f"{day:%a} {day.day} {day:%b}", on_phones=place < _DAYS_ON_PHONES)
            for place, day in enumerate(days)
        ),
    ]
    rows = [
        [one.cell(), Cell(amount(levels[code])), *(_cell(chances.get((code, day))) for day in days)]
        for code, one in series.items()
        if code in levels
    ]
    note = "The value to beat is the highest of the month's earlier days, imputed ones aside."
    if run.partitions.steps > 1:
        note += " Times are when the day's peak is likeliest" + (
            ", as hours ending." if run.dataset.is_demand else "."
        )
    listing = Listing(
        name="Peaks",
        title="The chance of a monthly peak",
        summary="How likely each day is to be the highest of its month so far, from the forecast's "
        "sample paths. A later day may still pass it, and a month's first day always is.",
        labels=builder.issued.labels,
        tables={"The total and the largest series": Table(columns, rows, note)},
    )
    return replace(report, listings=[*report.listings, listing])


def _cell(day: dict[str, Any] | None) -> Cell:
    if day is None:
        return Cell(ABSENT)
    chance = day["chance"]
    # Rounding must not make a chance look certain.
    text = (
        "<1%" if 0 < chance < 0.01 else ">99%" if 0.99 < chance < 1 else percent(chance, decimals=0)
    )
    return Cell(text, (day["likely_hour"] or "") * (chance >= _LEAST_WITH_HOUR))

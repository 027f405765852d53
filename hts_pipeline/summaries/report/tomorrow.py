"""Puts tomorrow at the head of the scores in a report on hourly demand.

`scores` are the published forecast's rows of `read_scores`.
"""

from dataclasses import replace

import polars as pl

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.content import Accuracy, Curves, LevelScores, Report, Rivals, Section
from hts_pipeline.report.tables import Cell, Column, Table, Tile, counted, percent
from hts_pipeline.report.wording import Wording, pooling
from hts_pipeline.summaries.tomorrow import OperatorComparison, tomorrows_errors


def with_tomorrow_first(
    accuracy: Section, run: Run, scores: pl.DataFrame, wording: Wording
) -> Section:
    if not isinstance(accuracy, Accuracy):
        return accuracy
    errors = {row["level"]: row for row in tomorrows_errors(scores).rows(named=True)}
    versus, first_hour = (
        OperatorComparison.of(scores),
        (run.partitions.end(run.days.last).hour + 1) % 24,
    )

    def led(level: LevelScores) -> LevelScores:
        note = f"{level.by_lead.note} Lead 1 ends at {first_hour:02}:00 UTC."
        level = replace(level, by_lead=replace(level.by_lead, note=note))
        if not (row := errors.get(level.name)):
            return level
        behind = f"Naive: {_share(row['naive_mape'])} · {counted(row['steps'], 'hour')}"
        tiles = [
            Tile("Tomorrow's MAPE", _share(row["mape"]), "", behind),
            Tile("Tomorrow's peak error", _share(row["peak_error"]), "", "Mean absolute, by day"),
            *([_against(versus)] if versus else []),
            level.tiles[0],
        ]
        over_time = _over_time(run, scores.filter(level=level.name))
        return replace(level, tiles=tiles, over_time=over_time)

    meaning = (
        f"Tomorrow is the local day after the issue at {run.dataset.issue_time:%H:%M} UTC."
        if errors
        else "Tomorrow has no scores here. It needs forecasts that cover all of it, and a run "
        "that has scored them."
    )
    is_foresight = wording.foresight[0] in accuracy.labels
    return replace(
        accuracy,
        summary=accuracy.summary.replace(" Lead day 1 is", f" {meaning} Lead day 1 is"),
        levels=list(map(led, accuracy.levels)),
        rivals=_rivals(run, versus, _caveat(run, is_foresight)) if versus else None,
    )


def with_track_record(report: Report, scores: pl.DataFrame) -> Report:
    """The first section says how far such forecasts have been off."""
    nation = tomorrows_errors(scores.filter(level="national"))
    if nation.is_empty():
        return report
    days, versus = (
        scores.drop_nulls("tomorrow_hours")["period"].n_unique(),
        OperatorComparison.of(scores),
    )
    record = (
        f"Over {counted(days, 'day')}, tomorrow's national MAPE was {_share(nation['mape'][0])} "
        f"and the peak's error {_share(nation['peak_error'][0])}."
    ) + (f" Authorities had {versus}." if versus else "")
    glance = report.glance
    labels = list(dict.fromkeys([*glance.labels, *report.accuracy.labels]))
    glance = replace(glance, summary=f"{glance.summary} {record}", labels=labels)
    return replace(report, glance=glance)


def _share(error: float | None) -> str:
    return percent(error, decimals=2)


def _against(versus: OperatorComparison) -> Tile:
    beaten = f"{versus.beaten} of {counted(versus.compared, 'authority', 'authorities')} beaten"
    return Tile("Against the operators", f"{versus.ratio:.2f}", "× their MAPE", beaten)


def _over_time(run: Run, scores: pl.DataFrame) -> Curves:
    days = DayRange.spanning(scores.drop_nulls("tomorrow_hours")["period"].unique())
    pooled, point = pooling(run.partitions.frequency, 24 * len(days), "hour")
    # The last point takes what is left over, which would be too little to stand alone.
    starts = [days.first + number * pooled * DAY for number in range(len(days) // pooled)]
    number = ((pl.col("period") - days.first).dt.total_days() // pooled).clip(0, len(starts) - 1)
    points = pl.DataFrame({"point": range(len(starts))}).join(
        tomorrows_errors(scores.with_columns(point=number), ["point"]),
        on="point",
        how="left",
        maintain_order="left",
    )
    lines = {"Published": "mape", "Seasonal naive": "naive_mape"}
    counts = points["steps"].fill_null(0).to_numpy()
    return Curves(
        [day.isoformat() for day in starts],
        {name: 100 * points[column].to_numpy() for name, column in lines.items()},
        counts,
        f"Tomorrow's MAPE per series, on {counted(counts.sum(), 'hour')}, by {point}.",
    )


def _rivals(run: Run, versus: OperatorComparison, note: str) -> Rivals:
    rows = versus.authorities.sort("ratio", "series_id")
    figures = rows["series_id", "ours", "theirs", "ratio", "hours"].rows()
    names = dict(run.nodes["series_id", "name"].rows())
    cells = [
        [
            Cell(code, names[code]),
            *map(Cell, (_share(ours), _share(theirs), f"{ratio:.2f}", f"{hours:,}")),
        ]
        for code, ours, theirs, ratio, hours in figures
    ]
    columns = map(Column, ("Our MAPE", "Theirs", "Ratio", "Hours"))
    return Rivals(
        verdict=f"For tomorrow, ours has {versus}, on the same {rows['hours'].sum():,} hours.",
        note=note,
        series=[f"{code} · {names[code]}" for code in rows["series_id"]],
        ours=100 * rows["ours"].to_numpy(),
        theirs=100 * rows["theirs"].to_numpy(),
        counts=rows["hours"].to_numpy(),
        table=Table([Column("Authority", is_number=False), *columns], cells),
    )


def _caveat(run: Run, is_foresight: bool) -> str:
    if run.settings.simulated:
        return (
            "The simulated operators forecast the truth plus errors the size of real operators'. "
            "Who wins here says nothing about real data."
        )
    foresight = "We saw the weather that happened and they did not, which flatters us. "
    return foresight * is_foresight + (
        "The ratio is a geometric mean over authorities. Operators forecast during the day before, "
        "as we do. Their clock offsets are corrected and their gross faults dropped. Those who "
        "forecast other load than they report are left out."
    )

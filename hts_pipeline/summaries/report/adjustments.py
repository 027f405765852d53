"""The report's section on what people have entered, and its line in the fan charts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import Listing, Report, Series
from hts_pipeline.report.tables import Cell, Column, Table, amount, change
from hts_pipeline.summaries.adjustments import list_adjustments
from hts_pipeline.warehouse.adjustment_tables import BAD, OUTSIDE

_MOST_LISTED, _MOST_MOVED = 30, 12
_WORDS = {BAD: "Bad history", OUTSIDE: "Outside forecast"}
_NOTICE = (
    "People have changed this forecast. Adjustments says how, and Forecasts has a line for it. "
    "Other figures are of the untouched forecast, unless they say otherwise."
)


def with_adjustments(report: Report, run: Run, builder: Builder) -> Report:
    """The `report` that `builder` made, with what had been entered by the end of the `run`."""
    entered = list_adjustments(run.dataset, run.days.last)
    if entered.is_empty():
        return report
    ids = [builder.panel.hierarchy.ids[row] for row in builder.positions]
    # Zones follow those, under their ids.
    ids += [one.name for one in report.series[len(ids) :]]
    series, moved = dict(zip(ids, report.series, strict=True)), _moved(run, ids)
    tables = {"What was entered": _entries(run, entered, series, builder.wording.step)}
    if moved:
        named = [run.dataset.top, *entered["series_id"].reverse()]
        shown = [code for code in dict.fromkeys(named) if code in moved][:_MOST_MOVED]
        tables["Effect on the newest forecast"] = _effects(run, shown, series, moved)
    section = Listing(
        name="Adjustments",
        title="Adjustments",
        summary="What people have entered with hts adjust. The published forecast stays as it "
        "was, so that the two can be compared.",
        labels=builder.issued.labels,
        tables=tables,
    )
    adjusted = {series[code].name: values[1] for code, values in moved.items()}
    return replace(
        report,
        fans=replace(report.fans, adjusted=adjusted),
        listings=[*report.listings, section],
        caveats={**report.caveats, **({"Adjusted": _NOTICE} if moved else {})},
    )


def _moved(run: Run, ids: list[str]) -> dict[str, Floats]:
    """(untouched and adjusted, horizon) for those of the `ids` whose newest forecast differs."""
    names, last = run.tables.names, DayRange(run.days.last, run.days.last)
    untouched, adjusted = f"untouched_{names.forecast}", names.forecast
    rows = (
        run.store.scan(run.tables.adjusted, last)
        .filter(pl.col("series_id").is_in(ids))
        .sort(names.time)
        .group_by("series_id")
        .agg(untouched, adjusted)
        .collect()
    )
    found = {code: np.array(pair) for code, *pair in rows.rows()}
    return {code: found[code] for code in ids if code in found and not np.allclose(*found[code])}


def _effects(
    run: Run, shown: list[str], series: Mapping[str, Series], moved: Mapping[str, Floats]
) -> Table:
    whole, noun = (np.mean, "mean") if run.dataset.is_demand else (np.sum, "total")
    rows = []
    for code in shown:
        (before, after), (peak_before, peak) = whole(moved[code], axis=1), moved[code].max(axis=1)
        texts = (
            amount(before),
            amount(after),
            change(after, before),
            amount(peak_before),
            amount(peak),
        )
        rows.append([series[code].cell(), *map(Cell, texts)])
    columns = [
        Column("Series", is_number=False),
        *map(Column, (f"Untouched {noun}", f"Adjusted {noun}", "Change")),
        *(Column(f"{one} highest", on_phones=False) for one in ("Untouched", "Adjusted")),
    ]
    return Table(columns, rows, f"In {run.dataset.unit}, over the whole horizon.")


def _entries(run: Run, entered: pl.DataFrame, series: Mapping[str, Series], step: str) -> Table:
    is_revoked = (pl.col("revoked_on_day") <= run.days.last).fill_null(False)
    ordered = entered.with_columns(is_revoked=is_revoked).sort(is_revoked, -pl.col("id"))

    def cells(row: dict[str, Any]) -> list[Cell]:
        code, when = row["series_id"], f"to {row['end']}" if row["end"] else "onwards"
        return [
            replace(series[code].cell(), note="") if code in series else Cell(code or "Several"),
            Cell(_action(row), f"{row['start']} {when}", "revoked" * row["is_revoked"]),
            Cell(row["reason"], f"#{row['id']}, by {row['made_by']}"),
            Cell(amount(row["mae"]), "replay" * bool(row["is_replay"] and row["steps"])),
            Cell(amount(row["untouched_mae"])),
            Cell(f"{row['steps'] or 0:,}"),
        ]

    columns = [
        *(Column(title, is_number=False) for title in ("Series", "Entry", "Reason")),
        *(Column(x, on_phones=False) for x in ("MAE", "Untouched MAE", f"{step.capitalize()}s")),
    ]
    note = "An entry has helped if its MAE is below the untouched forecast's on the same values."
    if entered["is_replay"].any():
        note += " A replay was entered after its forecast had passed, so may have had hindsight."
    if run.dataset.is_demand:
        note += " Times are local hours ending."
    if entered.height > _MOST_LISTED:
        note += f" hts adjust --list has all {entered.height:,}."
    return Table(columns, list(map(cells, ordered.head(_MOST_LISTED).rows(named=True))), note)


def _action(row: dict[str, Any]) -> str:
    if row["kind"] in _WORDS:
        return _WORDS[row["kind"]]
    verb = {"add": "Add", "scale": "Multiply by", "set": "Set to"}[row["kind"]]
    return f"{verb} {row['amount']:,.10g}"

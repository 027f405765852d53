"""Options that the commands on users' own tables share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

_NAMES = "Column names"

Edges = Annotated[Path | None, Option(help="Edges, in the columns parent and child.")]
KeyLevels = Annotated[
    str | None, Option(help="In place of edges: key columns, as in `hts forecast`.")
]
Whole = Annotated[bool, Option("--round", help="Round to whole units that keep every total.")]
Window = Annotated[int | None, Option(help="Use only this many of the latest past times.")]
WeekStart = Annotated[str | None, Option(help="The day on which weeks begin, if not Monday.")]
Closed = Annotated[
    list[datetime] | None,
    Option(formats=["%Y-%m-%d"], help="Across grains: a holiday without rows. May be repeated."),
]
Out = Annotated[Path | None, Option(help="Write to this .csv, .parquet or .xlsx file.")]
IdColumn = Annotated[str, Option(help="The series' ids.", rich_help_panel=_NAMES)]
TimeColumn = Annotated[
    str,
    Option("--time-col", "--time", help="Dates, times or period numbers.", rich_help_panel=_NAMES),
]
CutoffColumn = Annotated[str, Option(help="Each fold's origin.", rich_help_panel=_NAMES)]
ActualColumn = Annotated[str, Option(help="Actual values.", rich_help_panel=_NAMES)]
GrainColumn = Annotated[str, Option(help="Each row's time grain.", rich_help_panel=_NAMES)]
ParentColumn = Annotated[str, Option(help="The edges' parents.", rich_help_panel=_NAMES)]
ChildColumn = Annotated[str, Option(help="The edges' children.", rich_help_panel=_NAMES)]
TimeZone = Annotated[
    str | None,
    Option(help="The zone of the local clock, as Europe/Berlin.", rich_help_panel=_NAMES),
]
TimeFormat = Annotated[
    str | None,
    Option(help="How ambiguous dates are written, as %d/%m/%Y or %G%V.", rich_help_panel=_NAMES),
]
Sheet = Annotated[
    str | None, Option(help="The main workbook's sheet. Any file may be given as FILE.xlsx#SHEET.")
]
Decimal = Annotated[str | None, Option(help="The decimal mark, if numbers like 1,234 hide it.")]
Encoding = Annotated[str | None, Option(help="Of CSV files that are not UTF-8, as cp1252.")]
Subtotals = Annotated[
    str, Option(help="Under --levels, rows that are sums of others: refuse, drop or keep.")
]
ForecastColumns = Annotated[
    str,
    Option(help="The columns of forecasts, with commas; others pass through. By default, found."),
]

"""Options that describe a user's history, for `hts forecast` and `hts init`."""

from pathlib import Path
from typing import Annotated

from typer import Option

Horizon = Annotated[int, Option(help="How many of the data's periods to forecast.")]
Time = Annotated[
    str, Option(help="The column of dates, times or period numbers; or two, as Year,Week.")
]
Value = Annotated[str, Option(help="The column to forecast.")]
Levels = Annotated[
    str | None, Option(help="Key columns: `/` nests, `*` crosses. Omit for one series.")
]
Covariates = Annotated[
    str,
    Option(
        help="Columns known in advance. Totals average them, or sum `NAME:sum`. Text and "
        "`NAME:category` are categories."
    ),
]
Holidays = Annotated[str | None, Option(help="A country's code, such as US, CN or AU-VIC.")]
Models = Annotated[
    str,
    Option(
        help="Models to compare: ensemble, pooled, ets, theta, autoregression, auto_ets, arima, "
        "structural, structural_plain, croston, seasonal_naive, naive; for hourly load, "
        "hourly_ensemble and hourly_ets too; or your own, as `statsforecast.AutoCES` or "
        "`sklearn.Ridge(alpha=2)`. `LEVEL=MODEL` fixes a level's."
    ),
]
Methods = Annotated[str, Option("--methods", "--method", help="Reconciliation methods to compare.")]
Season = Annotated[int | None, Option(help="Periods in a cycle, in place of the calendar's.")]
Missing = Annotated[
    str, Option(help="What a period without a row means: zero, fill (unknown) or auto.")
]
Screen = Annotated[bool, Option(help="Replace outliers, outages and unfinished periods.")]
SumBy = Annotated[
    str | None, Option(help="Total transactions by hour, day, week, month, quarter or year.")
]
LifeCycles = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Keys, and the dates launch and end. A new item follows its siblings, or `like`.",
        rich_help_panel="Planning",
    ),
]
Seed = Annotated[int, Option(help="Seed of the sample paths.")]
Jobs = Annotated[int | None, Option(help="Most processes to use; by default all cores.")]

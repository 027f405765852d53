"""`hts explain`."""

import sys
from datetime import date
from typing import TYPE_CHECKING

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out

if TYPE_CHECKING:
    import polars as pl

    from hts_pipeline.pipeline.dataset import Dataset


def command(
    series: options.Series, day: options.Day = None, out: Out = None, home: options.Home = None
) -> None:
    """Why tomorrow's forecast differs from a typical day, and from the forecast before.

    The drivers are the calendar, the recent level, the weather or each covariate, and the
    operator's view. They sum to the difference. For your own data it explains the coming period.

    `hts explain ERCOT`

    `hts explain total --day 2023-12-01 --out drivers.csv`
    """
    from hts_pipeline.cli.output import check_out
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.datasets import dataset_shape
    from hts_pipeline.explaining import PREVIOUS
    from hts_pipeline.home import Home
    from hts_pipeline.summaries.explanations import explain

    check_out(out)
    asked, where = options.day(day, "--day") if day else None, Home.at(home)
    rows = explain(series, home, asked)
    dataset, (code, period) = dataset_shape(where), rows.select("series_id", "period").row(0)
    if dataset.is_demand:
        say(f"{code} on {period:%A} {period}, in MW: the day's mean, and at the forecast's peak.")
    else:
        say(f"{code}: {dataset.unit} in the {dataset.partitions.noun} of {period}.")
    if PREVIOUS not in rows["against"]:
        say("No earlier forecast covers it, so there is none to compare with.")
    say_if_adjusted(dataset, asked)
    emit_labelled(where, as_sums(rows) if out is None and sys.stdout.isatty() else rows, out)


def say_if_adjusted(dataset: "Dataset", day: date | None) -> None:
    """Say if the forecast from `day`, or else the newest, is not the one that `hts show` gives."""
    from hts_pipeline.console import say
    from hts_pipeline.pipeline.adjustments.effects import adjustments_in_force
    from hts_pipeline.summaries.latest import newest_origin_day

    if adjustments_in_force(dataset, newest_origin_day(dataset, day)).height:
        say("This is the published forecast, without the adjustments in `hts adjust --list`.")


def as_sums(rows: "pl.DataFrame") -> "pl.DataFrame":
    """For a person: each reference, the parts that are added to it, and the forecast."""
    import polars as pl

    from hts_pipeline.explaining import TYPICAL

    suffixes = [name.removeprefix("amount") for name in rows.columns if name.startswith("amount")]
    digits = 0 if rows["forecast"].abs().ge(1000).any() else 2
    labels, lines = rows.columns[-2:], []

    def line(title: pl.Expr, column: str, sign: str = "") -> list[pl.Expr]:
        def shown(value: float) -> str:
            return f"{value:{sign}z,.{digits}f}"

        cells = (pl.col(column + end).map_elements(shown, pl.String) for end in suffixes)
        padded = (cell.str.pad_start(10) for cell in cells)
        names = ("amount".rjust(10), "at peak".rjust(10))
        return [title.alias("driver"), *map(pl.Expr.alias, padded, names), pl.col(labels)]

    for (against,), some in rows.group_by("against", maintain_order=True):
        title = "Typical" if against == TYPICAL else "Previous forecast"
        lines += [
            some.head(1).select(line(pl.lit(title), "reference")),
            some.select(line("  " + pl.col("driver"), "amount", "+")),
            some.head(1).select(line(pl.lit("Forecast"), "forecast")),
        ]
    return pl.concat(lines)

"""`hts paths`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out
from hts_pipeline.errors import InputError

if TYPE_CHECKING:
    from hts_pipeline.summaries.paths import IssuedPaths


def command(
    series: Annotated[
        list[str] | None, typer.Argument(help="Ids or names, as for `hts show`.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every series.")] = False,
    day: options.Day = None,
    original: Annotated[
        bool, typer.Option("--original", help="As first issued, if a reissue has replaced it.")
    ] = False,
    unadjusted: options.Unadjusted = False,
    out: Out = None,
    home: options.Home = None,
) -> None:
    """The sample paths that gave a published forecast its quantiles.

    They are equally likely, and those with one number add up across series. Any adjustments are
    included, and named.

    `hts paths ERCOT --out paths.csv`

    `hts paths --all --day 2023-08-09 --out paths.parquet`
    """
    from hts_pipeline.cli.output import check_out
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.datasets import open_dataset
    from hts_pipeline.hierarchy.naming import first_few
    from hts_pipeline.home import Home
    from hts_pipeline.summaries.paths import IssuedPaths

    if every == bool(series):
        raise InputError("Name one or more series, or give --all.")
    where = Home.at(home).existing()
    dataset = open_dataset(where)
    check_out(out, dataset.settings.source)
    issued = IssuedPaths.of(
        dataset, options.day(day, "--day") if day else None, original, not unadjusted
    )
    nodes = issued.nodes(series or None)
    describe_forecast(issued, is_newest=not day)
    if amended := issued.amended(nodes):
        say(
            f"The published quantiles of {first_few(amended)} were then rounded to counts, or "
            "moved to hold the forecast."
        )
    emit_labelled(where, issued.table(nodes), out)


def describe_forecast(issued: "IssuedPaths", is_newest: bool) -> None:
    """Say which forecast was `issued` and, if it `is_newest`, whether it is stale."""
    from hts_pipeline.console import say
    from hts_pipeline.pipeline.freshness import Freshness
    from hts_pipeline.settings import is_simulated
    from hts_pipeline.summaries.adjustments import adjustment_notices

    dataset, day = issued.dataset, issued.paths.day
    when = f"{day} UTC" if dataset.is_demand else f"the {dataset.partitions.noun} of {day}"
    count, having = issued.paths.values.shape[2], "with" if issued.is_adjusted else "without"
    say(f"{count} paths from the end of {when}, in {dataset.unit}, {having} adjustments.")
    for line in adjustment_notices(dataset, day) if issued.is_adjusted else ():
        say(line)
    freshness = Freshness(dataset, day)
    if is_newest and freshness.is_stale and not is_simulated(dataset.home):
        say(f"Warning: This forecast is {freshness}. Try `hts run`.")

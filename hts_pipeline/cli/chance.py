"""`hts chance`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out
from hts_pipeline.cli.paths import describe_forecast
from hts_pipeline.errors import InputError


def command(
    series: Annotated[list[str], typer.Argument(help="Ids or names, as for `hts show`.")],
    above: Annotated[
        float | None, typer.Option(metavar="X", help="The level that the day's peak must pass.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", help="Or how many daily peaks it must be among."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DAY", help="With --top: 2023-06-01, each year's 06-01, or `month`."),
    ] = None,
    day: options.Day = None,
    unadjusted: options.Unadjusted = False,
    out: Out = None,
    home: options.Home = None,
) -> None:
    """Each coming day's chance of passing a level, or of being among the highest so far.

    Days are the series' own, and each comes with its likely peak hour. Any adjustments are
    included, and named.

    `hts chance ERCOT --above 85000`

    `hts chance ERCOT --top 1 --since month`

    `hts chance PJM --top 5 --since 2023-06-01`
    """
    from hts_pipeline.cli.output import check_out
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.datasets import open_dataset
    from hts_pipeline.evaluation.chances import Event
    from hts_pipeline.home import Home
    from hts_pipeline.summaries.chances import labelled_chances
    from hts_pipeline.summaries.paths import IssuedPaths

    if (above is None) == (top is None) or (top is None) != (since is None):
        raise InputError("Give either --above X, or --top N with --since DAY.")
    event, where = Event(above, top, since), Home.at(home).existing()
    dataset = open_dataset(where)
    check_out(out, dataset.settings.source)
    issued = IssuedPaths.of(
        dataset, options.day(day, "--day") if day else None, adjusted=not unadjusted
    )
    rows = labelled_chances(issued, issued.nodes(series), event)
    noun = dataset.partitions.noun + "'s peak" * (dataset.partitions.steps > 1)
    say(f"The chance that each {noun} is {event}.")
    describe_forecast(issued, is_newest=not day)
    emit_labelled(where, rows, out)

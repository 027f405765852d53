"""`hts deliver`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InputError


def command(
    start: Annotated[
        str | None,
        typer.Option(metavar="DAY", help="Also send those from this day on, even if they arrived."),
    ] = None,
    end: Annotated[
        str | None, typer.Option(metavar="DAY", help="The last such day. Default: --start.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Serve only this destination.")
    ] = None,
    home: options.Home = None,
) -> None:
    """Send the settings' destinations the forecasts that they are still owed.

    Every run does this by itself. Use it after an outage or `hts adjust`, or to try a destination.

    `hts deliver`

    `hts deliver --start 2023-12-01 --end 2023-12-31 --to archive`
    """
    from hts_pipeline.cli.pipeline_output import say_if_simulated
    from hts_pipeline.console import say
    from hts_pipeline.datasets import open_dataset
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.deliver_now import deliver_now
    from hts_pipeline.summaries.latest import newest_origin_day

    dataset = open_dataset(where := Home.at(home).existing())
    if not (known := dataset.settings.destinations):
        raise InputError(f"There are no destinations in {where.settings_file}.")
    if to and to not in known:
        raise InputError(f"Unknown destination {to!r}; choose from {', '.join(known)}.")
    if end and not start:
        raise InputError("--end needs --start.")
    newest_origin_day(dataset)
    again = []
    if start:
        days = DayRange(options.day(start, "--start"), options.day(end or start, "--end"))
        if not (again := list(dataset.store.keys(dataset.tables.published, days))):
            raise InputError(f"This home has no forecast from {days}. See `hts status`.")
    outcomes = deliver_now(dataset, again, to)
    say_if_simulated(where)
    for outcome in outcomes:
        if outcome.sent:
            say(f"{outcome.name}: sent {dataset.partitions.describe(outcome.sent)}.")
        elif not outcome.cause:
            say(f"{outcome.name}: up to date.")
    if problems := [problem for outcome in outcomes if (problem := outcome.problem(dataset))]:
        raise HtsError(" ".join(problems))

"""`hts show`."""

import sys
from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out


def command(
    series: Annotated[str, typer.Argument(help="EIA's code or a name: US48, ERCO, ERCOT, Texas.")],
    daily: Annotated[
        bool, typer.Option("--daily", help="Each local day's peak and energy, not its hours.")
    ] = False,
    out: Out = None,
    home: options.Home = None,
) -> None:
    """The latest published forecast of a series, with quantiles, in its local time.

    The 80% interval runs from q10 to q90.

    `hts show ERCO --daily --out ercot.csv`

    `hts show "New England"`
    """
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.home import Home
    from hts_pipeline.settings import is_simulated
    from hts_pipeline.stages.unattended.freshness import Freshness
    from hts_pipeline.summaries import latest
    from hts_pipeline.warehouse.store import Store

    where = Home.at(home).existing()
    store = Store(where.tables)
    day = latest.newest_origin_day(store)
    node = latest.find_series(store, series)
    hours = latest.hourly_forecast(store, node, day)
    choice = ("model", "method", "selection_reason")
    model, method, reason = hours.select(choice).row(0)
    rows = latest.daily_forecast(store, node, day) if daily else hours.drop(choice)
    say(f"{node['series_id']}: {node['name']}")
    say(f"From the end of {day} UTC, by {model}/{method} ({reason}).")
    if (freshness := Freshness(day)).is_stale and not is_simulated(where):
        say(f"Warning: This forecast is {freshness}. Try `hts run`.")
    if daily and out is None and sys.stdout.isatty():
        say("Peaks with 80% intervals. With --out, or in a pipe, there is every quantile.")
        rows = rows.select(latest.PEAK_SUMMARY)
    emit_labelled(where, rows, out)

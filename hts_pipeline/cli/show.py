"""`hts show`."""

import sys
from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out


def command(
    series: options.Series,
    daily: Annotated[
        bool, typer.Option("--daily", help="Each local day's peak and energy, not its hours.")
    ] = False,
    out: Out = None,
    home: options.Home = None,
) -> None:
    """The latest published forecast of a series, with quantiles, in its local time.

    The 80% interval runs from q10 to q90. Any adjustments are included, and named.

    `hts show ERCO --daily --out ercot.csv`

    `hts show "New England"`
    """
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.datasets import dataset_shape
    from hts_pipeline.evaluation import MOST_FILLED
    from hts_pipeline.home import Home
    from hts_pipeline.pipeline.freshness import Freshness
    from hts_pipeline.settings import is_simulated
    from hts_pipeline.summaries import latest
    from hts_pipeline.summaries.adjustments import adjustment_notices

    where = Home.at(home).existing()
    dataset = dataset_shape(where)
    day, node = latest.newest_origin_day(dataset), latest.find_series(dataset, series)
    steps = latest.series_forecast(dataset, node, day)
    model, method, reason = steps.select(latest.CHOICE).row(0)
    rows = latest.daily_forecast(dataset, node, day) if daily else steps.drop(latest.CHOICE)
    if dataset.is_demand:
        about, when = node["name"], f"{day} UTC"
    else:
        about, when = (
            dataset.unit,
            f"the {dataset.partitions.noun} of {day}",
        )
    say(f"{node['series_id']}: {about}")
    say(f"From the end of {when}, by {model}/{method} ({reason}).")
    forecast = steps[dataset.tables.names.forecast]
    untouched = steps.get_column(f"untouched_{forecast.name}", default=forecast)
    for line in adjustment_notices(dataset, day, is_moved=(forecast != untouched).any()):
        say(line)
    if (freshness := Freshness(dataset, day)).is_stale and not is_simulated(where):
        say(f"Warning: This forecast is {freshness}. Try `hts run`.")
    if (share := latest.filled_share(dataset, node, day)) > MOST_FILLED:
        say(f"Warning: {share:.0%} of this series' newest {dataset.partitions.noun} was filled in.")
    if daily and out is None and sys.stdout.isatty():
        say("Peaks with 80% intervals. With --out, or in a pipe, there is every quantile.")
        rows = rows.select(latest.PEAK_SUMMARY)
    emit_labelled(where, rows, out)

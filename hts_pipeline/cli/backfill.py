"""`hts backfill`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.days import DayRange


def command(
    start: Annotated[
        str,
        typer.Option(metavar="DAY", help="The first day, or the first of a period, as YYYY-MM-DD."),
    ],
    end: Annotated[str, typer.Option(metavar="DAY", help="The last such day, included.")],
    source: options.Source = None,
    models: options.Models = None,
    methods: options.Methods = None,
    horizon: options.Horizon = None,
    weather: options.Weather = None,
    reissue: Annotated[
        bool,
        typer.Option("--reissue", help="Replace the schedule's forecasts too, keeping a copy."),
    ] = False,
    home: options.Home = None,
) -> None:
    """Forecast and score a range of days, as one Dagster run.

    The history and the earlier forecasts that those days need are filled in first.

    Example: `hts backfill --start 2023-01-01 --end 2023-12-31`
    """
    from hts_pipeline.home import Home
    from hts_pipeline.settings import load_settings

    days = DayRange(options.day(start, "--start"), options.day(end, "--end"))
    where = Home.at(home)
    overrides = options.overrides(source, models, methods, horizon, weather)
    load_settings(where, **overrides)  # A mistake is reported before Dagster is loaded.

    from hts_pipeline.cli.pipeline_output import emit_scores
    from hts_pipeline.orchestration.launch import launch

    emit_scores(launch(where, days, reissue=reissue, **overrides), days)

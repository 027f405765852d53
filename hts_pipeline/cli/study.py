"""`hts study`."""

import sys
from datetime import date
from typing import Annotated

from typer import Option

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError

_LEGEND = """\
Lead day 1, averaged over a level's series; mae and rmse are in MW. Pipe the output for more.
rank is the mean daily rank among a model's methods; among_best is Nemenyi's test at 5%.
vs_base is the change in MASE from the unreconciled forecast.
p_base and p_naive are Diebold-Mariano tests against that forecast and against seasonal naive."""


def command(
    year: Annotated[int, Option(min=2015, max=9999, metavar="YYYY", help="The year to score.")],
    start: Annotated[str | None, Option(metavar="DAY", help="Begin later in the year.")] = None,
    end: Annotated[str | None, Option(metavar="DAY", help="End earlier in the year.")] = None,
    source: options.Source = None,
    models: options.Models = None,
    methods: options.Methods = None,
    horizon: Annotated[int | None, Option(help="Hours ahead, up to 168. Default: 24.")] = None,
    weather: options.Weather = None,
    out: Out = None,
    home: options.Home = None,
) -> None:
    """Compare the reconciliation methods over a year, with significance tests.

    It forecasts from every day with arima, ets and seasonal_naive, and reconciles each in ten
    ways. Absurd forecasts are kept, so that they show. Its tables are a home of their own, `study`
    inside the home.

    Example: `hts study --year 2023`
    """
    days = DayRange(
        _within(year, start or f"{year}-01-01", "--start"),
        _within(year, end or f"{year}-12-31", "--end"),
    )

    from hts_pipeline.cli.output import check_out, say
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.study import prepare

    check_out(out)
    overrides = options.overrides(source, models, methods, horizon, weather)
    where = prepare(Home.at(home), **overrides)
    say(f"Studying {days} in {where.folder}")

    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.orchestration.launch import launch
    from hts_pipeline.summaries.study import failures, study_table

    dataset = launch(where, days, **overrides)
    for model, reason, count in failures(dataset, days).iter_rows():
        say(f"{model} gave no number {count:,} times ({reason}), and is scored there as naive.")
    table = study_table(dataset, days)
    if sys.stdout.isatty() and not out:
        table = table.filter(lead_day=1).drop("lead_day", "relative_mae", "critical_difference")
        say(f"\n{_LEGEND}")
    emit_labelled(where, table, out)


def _within(year: int, text: str, option: str) -> date:
    day = options.day(text, option)
    if day.year != year:
        raise InputError(f"{option} {day} is not in {year}.")
    return day

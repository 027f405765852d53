"""`hts report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hts_pipeline.cli import pipeline_options as options


def command(
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: report.html in the home.")
    ] = None,
    days: Annotated[int, Option(help="The calendar days that scores cover.")] = 365,
    until: Annotated[
        str | None, Option(metavar="DAY", help="End with this day's forecast, not the newest.")
    ] = None,
    home: options.Home = None,
) -> None:
    """Write one HTML page that opens offline: the forecast, fan charts, scores and data quality.

    It prints where the page is. Every run refreshes the one in the home.

    Example: `hts report --until 2023-08-31 --days 92 --out summer.html`
    """
    from hts_pipeline.home import Home
    from hts_pipeline.summaries.report import write_report

    last = None if until is None else options.day(until, "--until")
    print(write_report(Home.at(home).existing(), out, days=days, until=last))

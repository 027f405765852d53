"""`hts show`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Out


def command(
    series: Annotated[str, typer.Argument(help="EIA's code, such as US48, CAL or ERCO.")],
    out: Out = None,
    home: options.Home = None,
) -> None:
    """The latest published forecast of a series, with quantiles, in its local time.

    Example: `hts show ERCO --out ercot.csv`
    """
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.home import Home
    from hts_pipeline.summaries.latest import hourly_forecast, newest_origin_day
    from hts_pipeline.warehouse.store import Store

    where = Home.at(home).existing()
    store = Store(where.tables)
    day = newest_origin_day(store)
    rows = hourly_forecast(store, series, day)
    choice = ("model", "method", "selection_reason")
    model, method, reason = rows.select(choice).row(0)
    say(f"{series.upper()} from the end of {day} UTC, by {model}/{method} ({reason}).")
    emit_labelled(where, rows.drop(choice), out)

"""`hts status`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options


def command(
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Only post a trial message to `webhook_url`.")
    ] = False,
    home: options.Home = None,
) -> None:
    """Days held, gaps, freshness, series in trouble, open alerts, and the last run.

    It exits with 1 when the forecast is stale or there is none, so a monitor can call it.

    Example: `hts status --home ~/.hts/demo`
    """
    import polars as pl

    from hts_pipeline.cli.output import emit, say
    from hts_pipeline.datasets import open_dataset
    from hts_pipeline.errors import HtsError, InputError
    from hts_pipeline.home import Home
    from hts_pipeline.pipeline.freshness import Freshness
    from hts_pipeline.summaries.latest import newest_origin_day
    from hts_pipeline.summaries.status import status_lines

    where = Home.at(home).existing()
    dataset = open_dataset(where)
    if test_alert:
        from hts_pipeline.orchestration.alerts import send

        if not dataset.settings.webhook_url:
            raise InputError(f"webhook_url is not set in {where.settings_file}.")
        send(where, ["TEST: alerts will arrive here."])
        say("The webhook took the message.")
        return

    lines = list(status_lines(dataset))
    emit(pl.DataFrame(lines, schema=["item", "status"], orient="row"))
    if (freshness := Freshness(dataset, newest_origin_day(dataset))).is_stale:
        raise HtsError(f"The forecast is {freshness}.")

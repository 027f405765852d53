"""`hts ui`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options


def command(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3000,
    report_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The report's port; 0 is any free one.")
    ] = 0,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The UI has no login.")
    ] = "127.0.0.1",
    home: options.Home = None,
) -> None:
    """Start Dagster's web UI, and the daemon that runs the schedule and backfills.

    Example: `hts ui --port 3001`
    """
    from hts_pipeline.errors import InputError
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.ui.serve import serve

    # As from an unset variable in a script. To a socket it would mean every address.
    if not host.strip():
        raise InputError("--host is empty.")
    serve(Home.at(home), host, port, report_port)

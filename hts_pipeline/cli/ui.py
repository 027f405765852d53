"""`hts ui`."""

import os
import socket
import sys
from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options


def command(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The UI has no login.")
    ] = "127.0.0.1",
    home: options.Home = None,
) -> None:
    """Start Dagster's web UI, and the daemon that runs the schedule and backfills.

    Example: `hts ui --port 3001`
    """
    from hts_pipeline.console import say
    from hts_pipeline.errors import InputError
    from hts_pipeline.home import HOME_VARIABLE, Home
    from hts_pipeline.orchestration.instance import open_instance
    from hts_pipeline.settings import load_settings

    where = Home.at(home)
    load_settings(where)  # A mistake in them is reported here rather than in the first run.
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    with open_instance(where):
        say(
            f"Dagster's UI for {where.folder} is starting on http://{host}:{port}. Ctrl-C stops it."
        )
    arguments = ["dev", "-m", "hts_pipeline.definitions", "-h", host, "-p", str(port)]
    os.chdir(where.dagster)
    os.execve(
        sys.executable,
        [
            sys.executable,
            "-W",
            "ignore:Function `dev_command`",
            "-m",
            "dagster",
            *arguments,
            "--log-level",
            "warning",
        ],
        os.environ | {HOME_VARIABLE: str(where.folder), "DAGSTER_HOME": str(where.dagster)},
    )

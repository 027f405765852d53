"""`hts repair`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options


def command(
    accept_loss: Annotated[
        bool,
        typer.Option("--accept-loss", help="Give up damaged rows that cannot be made again."),
    ] = False,
    home: options.Home = None,
) -> None:
    """Check every file of a home, mend what can be derived, and say what cannot.

    It changes no forecast and deletes nothing: what it replaces goes to the home's `damaged`
    folder.

    Example: `hts repair`
    """
    from datetime import UTC, datetime

    from hts_pipeline.console import say
    from hts_pipeline.datasets import open_dataset
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.history.damage import repair_history
    from hts_pipeline.pipeline.repair import repair_tables
    from hts_pipeline.settings import repair_settings

    where = Home.at(home).existing()
    aside = where.folder / "damaged" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
    is_sound = True
    with where.locked():
        for step in (
            lambda: repair_settings(where, aside),
            lambda: repair_history(where, aside),
            lambda: repair_tables(open_dataset(where), aside, accept_loss),
        ):
            for line in step():
                say(line)
                is_sound = False
    if is_sound:
        say("Nothing is damaged.")
    elif aside.exists():
        say(f"What was replaced is in {aside}.")

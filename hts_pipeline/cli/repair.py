"""`hts repair`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options


def command(
    accept_loss: Annotated[
        bool,
        typer.Option("--accept-loss", help="Give up damaged rows that cannot be made again."),
    ] = False,
    move: Annotated[
        bool, typer.Option("--move", help="Copy the tables to where `tables_url` now says.")
    ] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Take the tables at `tables_url` as this home's.")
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
    from hts_pipeline.errors import InputError
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.history.damage import repair_history
    from hts_pipeline.pipeline import ownership
    from hts_pipeline.pipeline.repair import repair_tables
    from hts_pipeline.settings import repair_settings

    if move and adopt:
        raise InputError("Give --move or --adopt, not both.")
    where = Home.at(home).existing()
    aside = where.folder / "damaged" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"

    def steps() -> Iterator[str]:
        yield from repair_settings(where, aside)
        yield from repair_history(where, aside)
        if move or adopt:
            yield from (ownership.move_tables if move else ownership.adopt_tables)(where, aside)
        yield from ownership.forget_lost_tables(where, accept_loss)
        with ownership.write_lease(dataset := open_dataset(where)):
            yield from repair_tables(dataset, aside, accept_loss)

    is_sound = True
    with where.locked():
        for line in steps():
            say(line)
            is_sound = False
    if is_sound:
        say("Nothing is damaged.")
    elif aside.exists():
        say(f"What was replaced is in {aside}.")

"""Damage to the SQLite files of a home's run history. No table depends on them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from hts_pipeline.atomic import set_aside
from hts_pipeline.errors import DamageError
from hts_pipeline.home import Home

_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


@contextmanager
def reporting_corruption(home: Home) -> Iterator[None]:
    """Turn SQLite's corruption errors into a `DamageError` that names the run history."""
    try:
        yield
    except (DBAPIError, sqlite3.DatabaseError) as error:
        if not _is_damage(cause := getattr(error, "orig", error)):
            raise
        raise DamageError(f"The run history in {home.dagster} is damaged: {cause}.") from None


def repair_history(home: Home, aside: Path) -> Iterator[str]:
    """Dagster makes a database afresh once the damaged one is out of the way."""
    for file in sorted(home.dagster.rglob("*.db")):
        if not _is_sound(file):
            for part in file.parent.glob(f"{file.name}*"):
                set_aside(part, aside / part.relative_to(home.folder))
            yield f"{file.relative_to(home.folder)} cannot be rebuilt, and starts empty. " + (
                "Turn the schedule on again in the UI."
                if file.parent.name == "schedules"
                else "The UI forgets the runs in it; the tables are not affected."
            )


def _is_sound(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(file)) as database:
            return database.execute("pragma quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        return not _is_damage(error)


def _is_damage(error: object) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(_DAMAGE)

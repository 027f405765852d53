"""Keeps Dagster's event log from a sync, a login or compiling its SQL again for every event.

A year's backfill logs 6,000 events, each over a connection of its own. SQLite syncs at each commit
and again when a file's last connection closes, which took longer than the forecasts.
"""

import gc
import sqlite3
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Dialect, Engine, event

_ALLOCATIONS_PER_COLLECTION = 20_000
_dialects: dict[str, Dialect] = {}
_compiled: dict[Any, Any] = {}


def speed_up_event_log() -> None:
    """A power cut may then lose SQLite's last entries, but cannot corrupt it or any table."""
    if not event.contains(Engine, "connect", _on_connect):
        event.listen(Engine, "connect", _on_connect)
        event.listen(Engine, "do_connect", _connect)
        event.listen(Engine, "engine_connect", _share_compiled_statements)
        # Every event leaves cycles behind, and the collector's default would keep searching them.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def _is_event_log(file: Path) -> bool:
    return file.parts[-3:-1] == ("history", "runs")


def _share_compiled_statements(connection: Connection) -> None:
    """Each event gets a new engine, and statements are cached under that engine's own dialect."""
    if _is_event_log(Path(connection.engine.url.database or "")):
        connection.dialect = _dialects.setdefault(connection.dialect.driver, connection.dialect)
        connection.execution_options(compiled_cache=_compiled)


def _connect(dialect: Dialect, _record: object, arguments: Any, options: Any) -> object:
    if dialect.driver != "psycopg2":
        return None
    # Imported here because it needs an extra.
    from hts_pipeline.orchestration.history.postgres_connections import connect

    return connect(*arguments, **options)


def _on_connect(connection: object, _record: object) -> None:
    if not isinstance(connection, sqlite3.Connection):
        return
    file = Path(connection.execute("pragma database_list").fetchone()[2])
    if _is_event_log(file) and connection.execute("pragma journal_mode").fetchone()[0] == "wal":
        connection.execute("pragma synchronous = normal")
        _held_open(file)


@lru_cache(maxsize=4)
def _held_open(file: Path) -> sqlite3.Connection:
    idle = sqlite3.connect(file, check_same_thread=False)
    idle.execute("pragma schema_version").fetchall()
    return idle

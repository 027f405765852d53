"""The event log of a home's own instance, which keeps its connections open.

A year's backfill logs 10,000 events. For each, Dagster's storage makes new engines, inspects the
schema, compiles its SQL again and has SQLite sync twice, which takes longer than the forecasts.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

from dagster._core.storage.event_log import SqliteEventLogStorage
from sqlalchemy import Connection, Engine, create_engine, event

_BUSY_SECONDS = 30


class PooledEventLog(SqliteEventLogStorage):
    """A power cut may lose the last events, but cannot corrupt the log or any table."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._engine_of = lru_cache(maxsize=4)(self._open)
        self._tables: set[str] = set()
        self._asset_columns: set[str] = set()
        super().__init__(*arguments, **options)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledEventLog":
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[Connection]:
        return self._pooled(run_id)

    def index_connection(self) -> AbstractContextManager[Connection]:
        return self._pooled(None)

    def has_table(self, table_name: str) -> bool:
        """Only a yes is remembered, here and for columns, since a migration may add one."""
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def _has_asset_key_col_on_connection(self, conn: Connection, column_name: str) -> bool:
        known = self._asset_columns
        if column_name not in known and super()._has_asset_key_col_on_connection(conn, column_name):
            known.add(column_name)
        return column_name in known

    @contextmanager
    def _pooled(self, run_id: str | None) -> Iterator[Connection]:
        with self._engine_of(run_id).begin() as connection:
            yield connection

    def _open(self, run_id: str | None) -> Engine:
        # Dagster's own connection creates the database if need be.
        with super().run_connection(run_id) if run_id else super().index_connection() as first:
            engine = create_engine(first.engine.url, connect_args={"timeout": _BUSY_SECONDS})
        event.listen(engine, "connect", lambda new, _: new.execute("pragma synchronous = normal"))
        return engine

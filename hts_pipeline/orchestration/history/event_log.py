"""The event log of a home's own instance, which keeps its connections open.

A year's backfill logs 6,000 events. Dagster's storage makes a new engine for each, compiles its SQL
again and has SQLite sync twice, which took longer than the forecasts.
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
        super().__init__(*arguments, **options)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledEventLog":
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[Connection]:
        return self._pooled(run_id)

    def index_connection(self) -> AbstractContextManager[Connection]:
        return self._pooled(None)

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

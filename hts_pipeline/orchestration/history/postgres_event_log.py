"""Dagster's event log in PostgreSQL, which would otherwise log in again for every event."""

from typing import Any

from dagster_postgres import PostgresEventLogStorage

# Older connections may have been dropped by a firewall, and asking them would hang.
_REUSED_SECONDS = 5


class PooledEventLog(PostgresEventLogStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Any:
        storage = super().from_config_value(inst_data, config_value)
        storage.optimize_for_webserver(0, pool_recycle=_REUSED_SECONDS, max_overflow=20)
        return storage

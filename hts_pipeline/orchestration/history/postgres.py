"""Dagster's storage in PostgreSQL. Its UI shows its settings, so it never gets the password."""

import os
from importlib.util import find_spec
from typing import Any

from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.sources.database import parse_url

_URL_VARIABLE = "HTS_HISTORY_URL"


def postgres_storage(address: str) -> dict[str, Any]:
    """The sections on storage for a database that is known to answer."""
    if not find_spec("dagster_postgres"):
        raise InputError(
            "postgres_url needs an extra. In the checkout, run: pip install '.[postgres]'"
        )
    url = parse_url(address, "postgres_url")
    if url.get_backend_name() != "postgresql":
        raise InputError(
            "postgres_url must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
        )
    # Not in PGPASSWORD, which would send it to a source's database too.
    os.environ[_URL_VARIABLE] = url.render_as_string(hide_password=False)
    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            may_create = connection.exec_driver_sql(
                "select to_regclass('runs') is not null "
                "or has_schema_privilege(current_schema(), 'create')"
            ).scalar()
    except DBAPIError as error:
        raise HtsError(f"Cannot use PostgreSQL: {' '.join(str(error.orig).split())}") from None
    if not may_create:
        raise HtsError("Cannot use PostgreSQL: the user may not create tables in that database.")
    parts = {
        "run_storage": ("dagster_postgres.run_storage", "PostgresRunStorage"),
        "event_log_storage": (f"{__package__}.postgres_event_log", "PooledEventLog"),
        "schedule_storage": ("dagster_postgres.schedule_storage", "PostgresScheduleStorage"),
    }
    return {
        name: {"module": module, "class": kind, "config": {"postgres_url": {"env": _URL_VARIABLE}}}
        for name, (module, kind) in parts.items()
    }

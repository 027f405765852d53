"""Dagster's storage in PostgreSQL. Its UI shows its settings, so it never gets the password."""

import os
from importlib.util import find_spec
from typing import Any

from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.sources.database import parse_url


def postgres_storage(address: str) -> dict[str, Any]:
    """The sections on storage for a database that is known to answer."""
    if not find_spec("dagster_postgres"):
        raise InputError(
            "postgres_url needs an extra. In the checkout, run: pip install '.[postgres]'"
        )
    given = parse_url(address, "postgres_url")
    if given.get_backend_name() != "postgresql":
        raise InputError(
            "postgres_url must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
        )
    if password := given.password or given.query.get("password"):
        # The driver reads it from here, in this process and in those that it starts.
        os.environ["PGPASSWORD"] = str(password)
    url = URL.create(
        # SQLAlchemy's default driver is not the one that dagster-postgres is written for.
        "postgresql+psycopg2",
        username=given.username,
        host=given.host,
        port=given.port,
        database=given.database,
        query=given.query,
    ).difference_update_query(["password"])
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
        name: {"module": module, "class": kind, "config": {"postgres_url": url.render_as_string()}}
        for name, (module, kind) in parts.items()
    }

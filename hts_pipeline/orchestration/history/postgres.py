"""Dagster's storage in PostgreSQL. Its UI shows its settings, so it never gets the password."""

import os
from importlib.util import find_spec
from typing import Any

from sqlalchemy import URL, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from hts_pipeline.errors import HtsError, InputError

_CONNECT_SECONDS = "10"


def postgres_storage(address: str) -> dict[str, Any]:
    """The `storage` section for a database that is known to answer."""
    if not find_spec("dagster_postgres"):
        raise InputError(
            "postgres_url needs an extra. In the checkout, run: pip install '.[postgres]'"
        )
    given = _parsed(address)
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
        query={"connect_timeout": _CONNECT_SECONDS, **given.query},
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
    return {"postgres": {"postgres_url": url.render_as_string()}}


def _parsed(address: str) -> URL:
    # With a second @, a piece of the password would pass for the host, and be shown as such.
    if address.count("@") <= 1:
        try:
            url = make_url(address.strip())
            if url.get_backend_name().lower() in ("postgresql", "postgres"):
                return url
        except (ArgumentError, ValueError):
            pass
    raise InputError(
        "postgres_url must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with %40 for an @ in the user or password."
    )

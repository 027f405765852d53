"""The result of a user's SQL query, through SQLAlchemy. No message holds the password."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import polars as pl
from sqlalchemy import URL, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.files.reader import MAX_PARQUET_ROWS
from hts_pipeline.sources.redaction import without_passwords

_ROWS_AT_ONCE = 200_000
_CONNECT_SECONDS = "10"


def parse_url(address: str, setting: str) -> URL:
    """`postgresql://` means psycopg2, which the `postgres` extra installs."""
    url = None
    # With a second @, a piece of the password would pass for the host, and be shown as such.
    if address.count("@") <= 1:
        with suppress(ArgumentError, ValueError):
            url = make_url(address.strip())
    if url is None:
        raise InputError(
            f"{setting} must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with %40 for an @ in the user or password."
        )
    if url.drivername.lower() not in ("postgres", "postgresql"):
        return url
    if not find_spec("psycopg2"):
        raise InputError(
            f"{setting} needs an extra. In the checkout, run: pip install '.[postgres]'"
        )
    query = {"connect_timeout": _CONNECT_SECONDS, **url.query}
    return url.set(drivername="postgresql+psycopg2", query=query)


def read_query(address: str, query: str) -> pl.DataFrame:
    """The query runs as it was typed, in a transaction that is rolled back."""
    url, shown = parse_url(address, "The database's address"), without_passwords(address)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise InputError(f"There is no SQLite database at {url.database}.")
    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            result = connection.execution_options(no_parameters=True).exec_driver_sql(query)
            names, parts, count = list(result.keys()), [], 0
            if len(set(names)) < len(names):
                raise InputError(f"The query gives two columns of one name: {', '.join(names)}.")
            for rows in result.partitions(_ROWS_AT_ONCE):
                if (count := count + len(rows)) > MAX_PARQUET_ROWS:
                    raise InputError(f"The query gives over {MAX_PARQUET_ROWS:,} rows, the limit.")
                columns = zip(names, zip(*rows, strict=True), strict=True)
                parts.append(pl.DataFrame(dict(columns), strict=False))
    except (SQLAlchemyError, ImportError) as error:
        cause = " ".join(str(error.orig if isinstance(error, DBAPIError) else error).split())
    else:
        if not parts:
            raise InputError(f"The query gives no rows from {shown}.")
        return pl.concat(parts, how="vertical_relaxed")
    # Raised out here, so that the driver's own error, which may quote the address, is not chained.
    raise SourceError(f"Could not query {shown}: {without_passwords(cause)}")

"""Delivery to a table, through SQLAlchemy. One transaction replaces an origin's rows."""

import polars as pl
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError, SQLAlchemyError

from hts_pipeline.delivery.payload import Payload, RefusedError, UnreachableError
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings.destinations import Destination
from hts_pipeline.sources.database import parse_url
from hts_pipeline.sources.redaction import without_passwords

_ROWS_AT_ONCE = 20_000
_STATEMENT_SECONDS = 60
_SHORTEST_SECRET = 4


def send(dataset: Dataset, destination: Destination, payload: Payload) -> None:
    """Put the `payload` in the `destination`'s table, which is made if it is absent."""
    url, rows = parse_url(destination.to, "Its address"), payload.rows_with_revision
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise RefusedError("Its address names no file, as sqlite:///forecasts.db would.")
        url = url.set(database=str(dataset.home.folder / str(url.database)))
    table = _table(destination.table, rows.schema, payload.key)
    try:
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            _replace(connection, table, rows)
    except (SQLAlchemyError, ImportError) as error:
        is_transient = isinstance(error, OperationalError | InterfaceError)
        cause = " ".join(str(error.orig if isinstance(error, DBAPIError) else error).split())
    else:
        return
    if len(url.password or "") >= _SHORTEST_SECRET:
        cause = cause.replace(str(url.password), "***")
    # Raised out here, so that the driver's own error, which may quote the address, is not chained.
    kind = UnreachableError if is_transient else RefusedError
    raise kind(f"{without_passwords(cause).rstrip('.')}.")


def _replace(connection: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
    if connection.dialect.name == "postgresql":
        # Somebody's lock on the table must not hold the run for ever.
        connection.execute(sa.text(f"set local statement_timeout = '{_STATEMENT_SECONDS}s'"))
    table.create(connection, checkfirst=True)
    found = sa.inspect(connection).get_columns(table.name, table.schema)
    held = {column["name"].lower() for column in found}
    if lacking := [name for name in rows.columns if name.lower() not in held]:
        raise RefusedError(
            f"The table {table.fullname} lacks these columns: {', '.join(lacking)}. Add them, or "
            "name another `table`."
        )
    origin = table.columns[rows.columns.index("origin")]
    connection.execute(table.delete().where(origin == rows["origin"][0]))
    rows = rows.rename(dict(zip(rows.columns, table.columns.keys(), strict=True)))
    for part in rows.iter_slices(_ROWS_AT_ONCE):
        connection.execute(table.insert(), part.to_dicts())


def _table(full_name: str, schema: pl.Schema, key: tuple[str, ...]) -> sa.Table:
    """Parameters are named by their place, since a user's column may have any name."""
    owner, _, table = full_name.rpartition(".")
    columns = (
        sa.Column(name, _type(dtype, name in key), key=f"c{place}", primary_key=name in key)
        for place, (name, dtype) in enumerate(schema.items())
    )
    return sa.Table(table, sa.MetaData(), *columns, schema=owner or None)


def _type(dtype: pl.DataType, is_key: bool) -> sa.types.TypeEngine:
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=bool(dtype.time_zone))
    if dtype == pl.String:
        # These cannot index text of any length.
        short = sa.Unicode(400), "mysql", "mariadb", "mssql", "oracle"
        return sa.UnicodeText().with_variant(*short) if is_key else sa.UnicodeText()
    if dtype == pl.Date:
        return sa.Date()
    if dtype == pl.Boolean:
        return sa.Boolean()
    return sa.Integer() if dtype.is_integer() else sa.Double()

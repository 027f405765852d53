"""Users' SQL over a snapshot of the tables."""

import glob
import re
from collections.abc import Iterable, Sequence
from functools import reduce

import duckdb
import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.warehouse.place import Disk
from hts_pipeline.warehouse.sql import connect
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import Table
from hts_pipeline.warehouse.write_guard import refuse_writes

_DATED = re.compile(r"\b(DATE\b|TIMESTAMP)")
_NOT_IN_POLARS = re.compile(
    r"\b(INTERVAL|UNION|VARIANT|BIT|BIGNUM|GEOMETRY|TYPE|UHUGEINT|TIME WITH TIME ZONE)\b"
)
_BEYOND_THE_CALENDAR = r"infinity|\(BC\)|\d{5}-\d\d-\d\d"


def query(store: Store, tables: Sequence[Table], sql: str) -> pl.DataFrame:
    """The last statement's result. The tables are views, so no statement can change them."""
    with connect() as connection:
        for table in tables:
            _view(connection, store, table, (one for one in tables if one.part_of == table.name))
        try:
            for statement in connection.extract_statements(sql):
                refuse_writes(statement.query, store.folder.parent.resolve(), str(store.place))
            result = connection.sql(sql)
            return pl.DataFrame() if result is None else _as_frame(connection, result)
        except duckdb.Error as error:
            raise InputError(" ".join(str(error).split("\n\nLINE")[0].split())) from None
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"The result cannot be shown. Cast it to text: {cause}") from None


def _view(
    connection: duckdb.DuckDBPyConnection, store: Store, table: Table, parts: Iterable[Table]
) -> None:
    names = [column.name for column in table.visible]
    tables = [table, *filter(store.files, parts)]
    if isinstance(store.place, Disk):
        visible = ", ".join(map(_quoted, names))
        rows = (_on_disk(connection, store, one).project(visible) for one in tables)
        reduce(duckdb.DuckDBPyRelation.union, rows).create_view(table.name)
    else:
        # DuckDB cannot read a bucket. Polars hands it the columns and rows that it asks for.
        connection.register(table.name, pl.concat(store.scan(one).select(names) for one in tables))


def _on_disk(
    connection: duckdb.DuckDBPyConnection, store: Store, table: Table
) -> duckdb.DuckDBPyRelation:
    files = [glob.escape(file) for file in store.files(table)]
    rows = connection.from_arrow(pl.DataFrame(schema=table.schema).to_arrow())
    if files:
        stored = connection.read_parquet(files, hive_partitioning=False, union_by_name=True)
        # The files may all be from before the table gained a column.
        columns = (
            duckdb.SQLExpression(_quoted(name))
            if name in stored.columns
            else duckdb.ConstantExpression(None).cast(dtype).alias(name)
            for name, dtype in zip(rows.columns, rows.types, strict=True)
        )
        rows = stored.select(*columns)
    return rows


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _as_frame(
    connection: duckdb.DuckDBPyConnection, result: duckdb.DuckDBPyRelation
) -> pl.DataFrame:
    columns = (
        f"#{position}{_cast(str(dtype))} as c{position}"
        for position, dtype in enumerate(result.types, 1)
    )
    rows = result.project(", ".join(columns)).pl()
    for name, dtype in zip(rows.columns, result.types, strict=True):
        if _DATED.search(str(dtype)):
            rows = rows.with_columns(_printable(connection, rows[name]))
    rows.columns = result.limit(0).project("columns(*)::text").pl().columns
    return rows


def _cast(dtype: str) -> str:
    """Polars lacks some types, such as the interval `hour_ending - origin`."""
    if _NOT_IN_POLARS.search(dtype):
        return "::text"
    return "::timestamp" if dtype == "TIMESTAMP_S" else ""


def _printable(connection: duckdb.DuckDBPyConnection, column: pl.Series) -> pl.Series:
    """A column with a date outside the years 1 to 9999, such as infinity, becomes text too."""
    values = connection.from_arrow(column.to_frame("value").to_arrow())
    extremes = (
        values
        if column.dtype.is_nested()
        else values.aggregate("[min(value), max(value)] as value")
    )
    if (
        extremes.filter(f"regexp_matches(value::text, '{_BEYOND_THE_CALENDAR}')")
        .limit(1)
        .fetchall()
    ):
        return values.project("value::text").pl().to_series().alias(column.name)
    return column

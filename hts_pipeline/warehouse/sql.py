"""Runs the models in `dbt_like_sql/` on an in-memory DuckDB."""

import re
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

import dbt_like_sql

_TABLE_REFERENCE = re.compile(r"\b(?:from|join)\s+(\w+)")
_COMMENT = re.compile(r"--.*")


def connect() -> duckdb.DuckDBPyConnection:
    """An empty database that works in UTC and never downloads an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    return connection


@cache
def model_sql() -> dict[str, str]:
    """Each model's select, by the name of its table."""
    folder = Path(dbt_like_sql.__file__).parent
    return {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*/*.sql"))}


class SqlModels:
    """Builds a model after the models that it selects from, each one once.

    Frames given as inputs are tables too, and stand in for any model of the same name.
    """

    def __init__(self, **inputs: pl.DataFrame) -> None:
        self._connection = connect()
        self._built: set[str] = set()
        self.add(**inputs)

    def add(self, **inputs: pl.DataFrame) -> None:
        """Supply more input tables, such as coefficients fitted on an earlier model."""
        for name, frame in inputs.items():
            self._connection.register(name, frame.to_arrow())
            self._built.add(name)

    def encode(self, column: str, *tables: str) -> None:
        """Make a text column of these inputs an enum, which is quicker to sort and to join on."""
        run = self._connection.execute
        values = " union ".join(f"select {column} from {table}" for table in tables)
        run(f"create type codes as enum ({values} order by all)")
        for table in tables:
            cast = f"select * replace ({column}::codes as {column}) from {table}"
            run(f"create table encoded as {cast}")
            self._connection.unregister(table)
            run(f"alter table encoded rename to {table}")

    def frame(self, name: str) -> pl.DataFrame:
        """A model's rows, in no particular order."""
        self._build(name)
        return self._connection.table(name).pl()

    def _build(self, name: str) -> None:
        if name in self._built:
            return
        self._built.add(name)
        select = model_sql()[name]
        for upstream in _TABLE_REFERENCE.findall(_COMMENT.sub("", select)):
            if upstream in model_sql():
                self._build(upstream)
        self._connection.execute(f"create table {name} as {select}")

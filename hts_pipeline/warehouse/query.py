"""Users' SQL over a snapshot of the tables."""

import glob

import duckdb
import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.warehouse.sql import connect
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import TABLES


def query(store: Store, sql: str) -> pl.DataFrame:
    """The last statement's result. The tables are views, so no statement can change them."""
    with connect() as connection:
        for table in TABLES:
            files = [glob.escape(file) for file in store.files(table)]
            rows = (
                connection.read_parquet(files, hive_partitioning=False)
                if files
                else connection.from_arrow(pl.DataFrame(schema=table.schema).to_arrow())
            )
            rows.select(*(column.name for column in table.visible)).create_view(table.name)
        try:
            result = connection.sql(sql)
            return pl.DataFrame() if result is None else _as_frame(result)
        except duckdb.Error as error:
            raise InputError(" ".join(str(error).split("\n\nLINE")[0].split())) from None


def _as_frame(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars has no type for an interval, such as `hour_ending - origin`, so those become text."""
    columns = (
        f"#{position}{'::text' if 'INTERVAL' in str(dtype) else ''} as c{position}"
        for position, dtype in enumerate(result.types, 1)
    )
    rows = result.project(", ".join(columns)).pl()
    rows.columns = result.limit(0).project("columns(*)::text").pl().columns
    return rows

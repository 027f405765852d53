"""Checks rows against their table's declaration with pandera, before they are committed."""

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError

from hts_pipeline.errors import HtsError
from hts_pipeline.warehouse.table import Column, Table


def validate(table: Table, rows: pl.DataFrame) -> None:
    try:
        _schema(table).validate(rows)
    except SchemaError as error:
        cause = " ".join(str(error).split())[:300]
        raise HtsError(f"Rows for {table.name} were refused, and not stored: {cause}") from None


def _schema(table: Table) -> pa.DataFrameSchema:
    return pa.DataFrameSchema(
        {
            column.name: pa.Column(column.dtype, _checks(column), nullable=column.nullable)
            for column in table.columns
        },
        checks=[_holds(promise, rule) for promise, rule in table.rules],
        unique=list(table.key),
        strict=True,
        name=table.name,
    )


def _checks(column: Column) -> list[pa.Check]:
    checks = []
    if column.dtype.is_float():
        checks.append(_holds("finite", pl.col(column.name).is_finite()))
    if column.minimum is not None:
        checks.append(pa.Check.ge(column.minimum))
    if column.maximum is not None:
        checks.append(pa.Check.le(column.maximum))
    if column.allowed is not None:
        checks.append(pa.Check.isin(column.allowed))
    return checks


def _holds(promise: str, rule: pl.Expr) -> pa.Check:
    return pa.Check(lambda data: data.lazyframe.select(rule), error=promise)

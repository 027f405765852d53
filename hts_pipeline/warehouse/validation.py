"""Checks rows against their table's declaration with pandera, before they are committed."""

from collections.abc import Iterator

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError

from hts_pipeline.errors import HtsError
from hts_pipeline.warehouse.table import Column, Table


def validate(table: Table, rows: pl.DataFrame) -> None:
    rules = [*(rule for column in table.columns for rule in _rules(column)), *table.rules]
    # Each check costs several queries, so the rules go one by one only to name the broken one.
    every_rule = pl.all_horizontal(True, *(rule for _, rule in rules))
    try:
        try:
            _schema(table, [("every rule", every_rule)]).validate(rows)
        except SchemaError:
            _schema(table, rules).validate(rows)
            raise
    except SchemaError as error:
        cause = " ".join(str(error).split())[:300]
        raise HtsError(f"Rows for {table.name} were refused, and not stored: {cause}") from None


def _schema(table: Table, rules: list[tuple[str, pl.Expr]]) -> pa.DataFrameSchema:
    return pa.DataFrameSchema(
        {column.name: pa.Column(column.dtype, nullable=True) for column in table.columns},
        checks=[_check(promise, rule) for promise, rule in rules],
        unique=list(table.key),
        strict=True,
        name=table.name,
    )


def _rules(column: Column) -> Iterator[tuple[str, pl.Expr]]:
    """A column's rules, each with its description. A null fails only the not-null rule."""
    name, values = column.name, pl.col(column.name)
    if not column.nullable:
        yield f"{name} is not null", values.is_not_null()
    if column.dtype.is_float():
        yield f"{name} is finite", values.is_finite()
    if column.minimum is not None:
        yield f"{name} is at least {column.minimum}", values >= column.minimum
    if column.maximum is not None:
        yield f"{name} is at most {column.maximum}", values <= column.maximum
    if column.allowed is not None:
        yield f"{name} is one of {', '.join(column.allowed)}", values.is_in(column.allowed)


def _check(promise: str, rule: pl.Expr) -> pa.Check:
    return pa.Check(lambda data: data.lazyframe.select(rule), error=promise)

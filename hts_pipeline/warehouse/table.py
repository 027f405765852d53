"""How a table is declared. Validation, storage, SQL views and Dagster's UI all read this."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

# The store's own columns. SQL views leave them out.
PARTITION_DAY = "partition_day"
INPUT_KEY = "input_key"
SETTINGS_KEY = "settings_key"
IS_LIVE = "is_live"


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    description: str
    nullable: bool = False
    minimum: float | None = None
    maximum: float | None = None
    allowed: tuple[str, ...] | None = None
    hidden: bool = False


@dataclass(frozen=True)
class Table:
    """`key` is the grain. `rules` are row-wise conditions, by what they promise.

    The rows of a table that is `part_of` another, whose columns it has, show in its view too.
    """

    name: str
    description: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    rules: tuple[tuple[str, pl.Expr], ...] = ()
    part_of: str = ""

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({column.name: column.dtype for column in self.columns})

    @property
    def visible(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if not column.hidden)

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def plus(self, *columns: Column) -> "Table":
        """With more columns, ahead of the store's own."""
        hidden = (column for column in self.columns if column.hidden)
        return replace(self, columns=(*self.visible, *columns, *hidden))

    @property
    def superseded(self) -> "Table":
        """Where this table's rows are kept when a reissue replaces them."""
        return replace(
            self,
            name=f"superseded_{self.name}",
            description=f"Rows of `{self.name}` that a reissue or a correction replaced.",
            key=(*self.key, "issued_at"),
            part_of=self.part_of and f"superseded_{self.part_of}",
        )

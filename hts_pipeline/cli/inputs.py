"""Users' hierarchies and long tables, read alike by every command that takes them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from hts_pipeline.cli.output import say
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, Wide, read_table
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.grids import Columns
from hts_pipeline.hierarchy.inputs import as_hierarchy
from hts_pipeline.hierarchy.naming import first_few


def read_hierarchy(
    path: Path, parent: str = "parent", child: str = "child", **reading: Any
) -> Hierarchy:
    if parent == child:
        raise InputError(f"The parent and the child cannot both be the column {parent!r}")
    edges = read_table(path, {parent: TEXT, child: TEXT}, may_be_empty=[parent], **reading)
    return as_hierarchy(pl.DataFrame({"parent": edges[parent], "child": edges[child]}))


def read_series(
    path: Path,
    columns: Columns,
    *,
    optional: tuple[str, ...] = (),
    keep_text: bool = False,
    keys: tuple[str, ...] = (),
    **reading: Any,
) -> pl.DataFrame:
    """Ids, times, any cutoffs and grains, and every column of numbers.

    If the time is `optional`, a table with nothing but ids and one value column may lack it. Any
    `keys` take the place of the ids, and are empty where they mean "all".
    """
    names = keys or (columns.id,)
    kinds = dict.fromkeys(names, TEXT) | {
        columns.time: TIME,
        columns.cutoff: TIME,
        columns.grain: TEXT,
        columns.actual: NUMBER,
    }
    table = read_table(
        path,
        kinds,
        optional=[columns.cutoff, columns.grain, columns.actual, *optional],
        others=NUMBER,
        may_be_empty=keys,
        wide=Wide(columns.time, columns.actual, names),
        keep_integers=names,
        keep_text=keep_text,
        notify=say,
        **reading,
    )
    # Any other column may be the time under another name, and would pass for values.
    if columns.time not in table and table.drop(names, strict=False).width > 1:
        raise InputError(
            f"{path} has no column {columns.time!r}. Its columns are {first_few(table.columns)}."
        )
    return table


def read_bounds(
    path: Path, columns: Columns, keys: tuple[str, ...] = (), **reading: Any
) -> pl.DataFrame:
    kinds = {columns.time: TIME, "lower": NUMBER, "upper": NUMBER}
    names = dict.fromkeys(keys or [columns.id], TEXT)
    return read_table(path, names | kinds, optional=list(kinds), may_be_empty=keys, **reading)


def read_covariance(path: Path, id_col: str, **reading: Any) -> pl.DataFrame:
    return read_table(path, {id_col: TEXT}, others=NUMBER, row_labels=id_col, **reading)


def with_integer_keys(result: pl.DataFrame, given: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """The result with the keys that were given as integers, as far as all its labels are such."""
    for key in keys:
        if key in given and key in result and given.schema[key].is_integer():
            numbers = result[key].cast(given.schema[key], strict=False)
            if numbers.cast(pl.String).equals(result[key]):
                result = result.with_columns(numbers)
    return result


def column_names(names: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in names.split(",") if name.strip())


def split_names(names: str) -> list[str]:
    return list(column_names(names.lower()))


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print warnings as one line each, without Python's file and line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        yield

"""Tables whose series are named by key columns, as `hts forecast` reads and writes them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from hts_pipeline.autoforecast.request import QUANTILES
from hts_pipeline.cli.inputs import with_integer_keys
from hts_pipeline.cli.output import say
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, Wide, read_table
from hts_pipeline.hierarchy import Hierarchy, from_keys
from hts_pipeline.hierarchy.grids import Columns
from hts_pipeline.hierarchy.keys import node_rows, parse_levels
from hts_pipeline.hierarchy.labels import refuse_empty_keys, refuse_respellings, without_subtotals
from hts_pipeline.hierarchy.tables import as_text


def read_keyed(
    path: Path,
    levels: str,
    columns: Columns,
    *,
    is_totals: bool = False,
    subtotals: str = "refuse",
    **reading: Any,
) -> pl.DataFrame:
    """Keys, times and numbers. An empty key means "all", and totals may leave its column out."""
    keys = parse_levels(levels)[-1]
    table = read_table(
        path,
        dict.fromkeys(keys, TEXT) | {columns.time: TIME, columns.actual: NUMBER},
        optional=[columns.actual, *(keys if is_totals else ())],
        may_be_empty=keys,
        others=NUMBER,
        notify=say,
        wide=Wide(columns.time, columns.actual, keys),
        keep_integers=keys,
        **reading,
    )
    if "forecast" in table:
        table = table.drop(*QUANTILES, strict=False)
    table = table.with_columns(pl.lit(None, pl.String).alias(k) for k in keys if k not in table)
    if not is_totals:
        refuse_empty_keys(table, keys)
    refuse_respellings(table, keys, columns.time)
    values = table.drop(*keys, columns.time).columns
    if not values:
        return table
    parts = table.join(
        _leaves(table, levels), on=keys, how="semi", nulls_equal=True, maintain_order="left"
    )
    value = columns.actual if columns.actual in values else values[0]
    kept = without_subtotals(parts, levels, columns.time, value, subtotals, say)
    dropped = parts.join(kept, on=keys, how="anti", nulls_equal=True)
    return table.join(dropped, on=keys, how="anti", nulls_equal=True, maintain_order="left")


def hierarchy_of(table: pl.DataFrame, levels: str) -> Hierarchy:
    """The structure of a table that may hold totals beside their parts."""
    return from_keys(_leaves(table, levels), levels)


def _leaves(table: pl.DataFrame, levels: str) -> pl.DataFrame:
    *uppers, keys = parse_levels(levels)
    leaves = nodes = table.select(keys).unique()
    for level in uppers:
        summed = [key for key in keys if key not in level]
        totals = nodes.filter(pl.any_horizontal(pl.col(summed).is_not_null())).with_columns(
            pl.lit(None, nodes.schema[key]).alias(key) for key in summed
        )
        leaves = leaves.join(totals, on=keys, how="anti", nulls_equal=True)
    return leaves


def with_keys(result: pl.DataFrame, hierarchy: Hierarchy, id_col: str) -> pl.DataFrame:
    """The result with key columns in place of its ids."""
    assert hierarchy.keys is not None
    rows = result[id_col].replace_strict(hierarchy.ids, range(hierarchy.n_nodes))
    return hierarchy.keys[rows].hstack(result.drop(id_col, *hierarchy.keys.columns, strict=False))


def hierarchy_with_totals(tables: Sequence[pl.DataFrame], levels: str) -> Hierarchy:
    """The structure of forecasts that must cover the totals too.

    Args:
        tables: With the key columns, empty where they mean "all".
        levels: As `--levels` gives them.

    Returns:
        The hierarchy over the rows that are no sums of others.
    """
    keys = parse_levels(levels)[-1]
    labels = pl.concat(pl.DataFrame([as_text(table[key]) for key in keys]) for table in tables)
    refuse_empty_keys(labels, keys)
    if not any(labels.null_count().row(0)):
        raise InputError(
            f"No row is a total. With --levels, a total's rows leave {keys[-1]!r} or another key "
            "empty."
        )
    return hierarchy_of(labels, levels)


def with_ids(table: pl.DataFrame, hierarchy: Hierarchy, id_col: str) -> pl.DataFrame:
    """Name a table's series by id.

    Args:
        table: With the hierarchy's key columns, unless it was not built from any.
        hierarchy: What the keys name.
        id_col: The column to make.

    Returns:
        The table with that column in place of the keys.
    """
    if hierarchy.keys is None:
        return table
    ids = pl.Series(id_col, hierarchy.ids).gather(node_rows(hierarchy, table))
    return table.drop(*hierarchy.keys.columns, id_col, strict=False).insert_column(0, ids)


def named_as(
    given: pl.DataFrame, result: pl.DataFrame, hierarchy: Hierarchy | None, id_col: str
) -> pl.DataFrame:
    """Name a result's series as the user did.

    Args:
        given: A table of the user's.
        result: With ids.
        hierarchy: What the ids name.
        id_col: Their column.

    Returns:
        The result with key columns if the hierarchy has any, and with integers as they were given.
    """
    if hierarchy is None or hierarchy.keys is None:
        return with_integer_keys(result, given, id_col)
    return with_integer_keys(with_keys(result, hierarchy, id_col), given, *hierarchy.keys.columns)

"""Hierarchies from key columns, such as `state/region*purpose`."""

import re
from collections import deque
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from hts_pipeline.arrays import Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.structure import Hierarchy, check_size
from hts_pipeline.hierarchy.tables import Frame, as_text, runs, to_polars

TOTAL = "total"
MAX_LEVELS = 256

Level = tuple[str, ...]


def from_keys(data: Frame, levels: str | Sequence[Sequence[str]]) -> Hierarchy:
    """The structure of the distinct keys in a table.

    A level is named by its columns, as `state/purpose`, and a node by its keys, as
    `state=NY/purpose=Work`, so labels never collide. The top is `total`.

    Args:
        data: A frame with the key columns. An empty key ends a branch early.
        levels: Text in which `/` nests, `*` crosses and brackets group; or each level's columns.

    Returns:
        The structure. Nodes are sorted by level and key, whatever the order of the rows.

    Examples:
        >>> shops = pl.DataFrame({"state": ["NY", "NY", "VT"], "shop": ["a", "b", "c"]})
        >>> list(hts.from_keys(shops, "state/shop").levels)
        ['total', 'state', 'state/shop']
    """
    groupings = parse_levels(levels)
    columns = groupings[-1]
    table = to_polars(data, "data", columns)
    leaves = pl.DataFrame([as_text(key) for key in runs(table.select(columns))[0].unique()])
    leaves = leaves.unique().sort(columns)
    if leaves.is_empty():
        raise InputError("The data has no rows")
    count = leaves.height
    check_size(count, count * (len(groupings) - 1))

    ranks = {key.name: key.rank("dense").fill_null(0).to_numpy() for key in leaves}
    memberships, nodes = [], []
    for level in groupings:
        group, first = _groups([ranks[name] for name in level], count)
        memberships.append(
            sparse.csc_array((np.ones(count), group, np.arange(count + 1))).tocsr(),
        )
        nodes.append(leaves[first].with_columns(_blank(set(columns) - set(level))))
    keys, summing = pl.concat(nodes), sparse.vstack(memberships, format="csr")
    ids = _node_ids(keys)
    rows = np.arange(len(ids))
    if any(leaves.null_count().row(0)):
        kept, rows = _merge_short_branches(ids, np.diff(summing.indptr))
        keys, ids, summing = keys[kept], ids.gather(kept), summing[kept]
    by_level = np.split(rows, np.cumsum([len(level) for level in nodes])[:-1])
    names = ["/".join(level) or TOTAL for level in groupings]
    return Hierarchy(
        tuple(ids.to_list()), summing[:-count], dict(zip(names, by_level, strict=True)), keys
    )


def node_rows(hierarchy: Hierarchy, data: pl.DataFrame) -> Ints:
    """For each row of `data`, the node with its keys. A total has nulls in those it sums over."""
    if hierarchy.keys is None:
        raise InputError("This hierarchy was not built from key columns")
    names = hierarchy.keys.columns
    row = "#" + max(names, key=len)
    heads, lengths = runs(to_polars(data, "data", names).select(names))
    given = pl.DataFrame([as_text(key) for key in heads])
    nodes = hierarchy.keys.with_row_index(row)
    found = given.join(nodes, on=names, how="left", nulls_equal=True, maintain_order="left")
    if found[row].has_nulls():
        unknown = found.filter(pl.col(row).is_null()).select(names).unique(maintain_order=True)
        raise InputError(f"Not in the hierarchy: {first_few(_node_ids(unknown))}")
    return np.repeat(found[row].to_numpy().astype(np.int64), lengths)


def parse_levels(levels: str | Sequence[Sequence[str]]) -> list[Level]:
    """The columns of every level, from the top down. The last level has them all."""
    if isinstance(levels, str):
        tokens = deque(word for part in re.split(r"([/*()])", levels) if (word := part.strip()))
        if tokens.count("(") > MAX_LEVELS:
            raise InputError("The levels have too many brackets")
        found = _crossed(tokens, levels)
        if tokens:
            raise _unreadable(levels)
        columns = found[-1]
        if len(set(columns)) < len(columns):
            raise InputError(f"The levels {levels!r} name a column twice")
    else:
        found = [(level,) if isinstance(level, str) else tuple(level) for level in levels]
        columns = tuple(dict.fromkeys(name for level in found for name in level))
        if not columns:
            raise InputError("The levels name no column")
    if TOTAL in columns:
        raise InputError(f"A key column cannot be called {TOTAL!r}, which names the top level")
    ordered = (tuple(name for name in columns if name in level) for level in [(), *found, columns])
    return sorted(dict.fromkeys(ordered), key=len)


def _crossed(tokens: deque[str], text: str) -> list[Level]:
    levels = _nested(tokens, text)
    while tokens and tokens[0] == "*":
        tokens.popleft()
        levels = [left + right for right in _nested(tokens, text) for left in levels]
        if len(levels) > MAX_LEVELS:
            raise InputError(f"The levels cross into more than {MAX_LEVELS} groupings")
    return levels


def _nested(tokens: deque[str], text: str) -> list[Level]:
    levels = _term(tokens, text)
    while tokens and tokens[0] == "/":
        tokens.popleft()
        levels += [levels[-1] + inner for inner in _term(tokens, text)[1:]]
    return levels


def _term(tokens: deque[str], text: str) -> list[Level]:
    if not tokens or tokens[0] in ("/", "*", ")"):
        raise _unreadable(text)
    if (token := tokens.popleft()) != "(":
        return [(), (token,)]
    levels = _crossed(tokens, text)
    if not tokens or tokens.popleft() != ")":
        raise _unreadable(text)
    return levels


def _unreadable(text: str) -> InputError:
    return InputError(f"Cannot read the levels {text!r}; write them like state/region*purpose")


def _groups(ranks: list[Ints], count: int) -> tuple[Ints, Ints]:
    """Each leaf's group, numbered in key order, and one leaf of each group."""
    group = np.zeros(count, np.int64)
    for rank in ranks:
        group = pl.Series(group * (count + 1) + rank).rank("dense").to_numpy().astype(np.int64) - 1
    member = np.empty(group.max() + 1, np.int64)
    member[group] = np.arange(count)
    return group, member


def _blank(columns: set[str]) -> list[pl.Expr]:
    return [pl.lit(None, pl.String).alias(name) for name in columns]


def _node_ids(keys: pl.DataFrame) -> pl.Series:
    parts = [
        pl.lit(f"{name}=") + pl.nth(position).str.replace_many(["\\", "/"], ["\\\\", "\\/"])
        for position, name in enumerate(keys.columns)
    ]
    ids = keys.select(pl.concat_str(parts, separator="/", ignore_nulls=True)).to_series()
    return ids.replace("", TOTAL)


def _merge_short_branches(ids: pl.Series, sizes: Ints) -> tuple[Ints, Ints]:
    """A branch that ends early recurs at each deeper level: the rows to keep, and where all go."""
    nodes = pl.DataFrame({"id": ids, "size": sizes}).with_row_index("row")
    mixed = nodes.filter(pl.col("size").n_unique().over("id") > 1)["id"].unique(maintain_order=True)
    if len(mixed):
        raise InputError(
            f"Under {first_few(mixed)}, some rows have an empty key and others do not. "
            "Remove subtotal rows, fill down merged cells, or give the empty key a name"
        )
    last = nodes.select(pl.col("row").max().over("id")).to_series().to_numpy()
    return np.unique(last, return_inverse=True)

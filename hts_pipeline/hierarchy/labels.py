"""Labels in key columns that would be misread: subtotals, and one name spelt in several ways."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl
from scipy import sparse

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.hierarchy.naming import first_few

SUBTOTALS = ("refuse", "drop", "keep")

_TOTAL_WORD = (
    r"(?i)\b((sub|grand)?tota(l|le|ls|al)|sum|summe|all|overall|(ins)?gesamt)\b|[合总小]计"
)
_PLAIN_TOTAL = r"(?i)^(grand |sub-?)?total$"
_TIMES_COMPARED = 64
_SERIES_FOR_ANY_SUBSET = 100
_TOLERANCE = 2e-3

Sums = tuple[Floats, Floats]
"""(series, times): the sum that each series may be, and how many of its parts are not zero."""


def refuse_empty_keys(table: pl.DataFrame, keys: Sequence[str]) -> None:
    if keys and all(table[key].is_null().all() for key in keys):
        raise InputError(f"Column {keys[0]!r} is empty. Fill it in, or leave it out of --levels.")


def refuse_respellings(table: pl.DataFrame, keys: Sequence[str], time: str) -> None:
    """Labels like NY and ny that never share a period are one series, typed in two ways."""

    def plain(labels: pl.Series) -> pl.Series:
        text = labels.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
        return text.str.replace_all(r"\s+", " ").str.strip_chars_end(".")

    for key in (key for key in keys if table.schema[key] in (pl.String, pl.Categorical)):
        labels = table[key].unique().cast(pl.String).sort()
        if (alike := labels.filter(plain(labels).is_duplicated())).is_empty():
            continue
        distinct = table.select(*keys, time).unique()
        if not distinct.with_columns(plain(distinct[key])).is_duplicated().any():
            raise InputError(
                f"Column {key!r} spells a label in several ways: {first_few(alike)}. "
                "Use one of them."
            )


def without_subtotals(
    table: pl.DataFrame,
    levels: str,
    time: str,
    value: str,
    rule: str,
    notify: Callable[[str], None],
) -> pl.DataFrame:
    """`table` with no series that is the sum of others; `rule` is one of `SUBTOTALS`."""
    if rule not in SUBTOTALS:
        raise InputError(f"--subtotals must be one of {', '.join(SUBTOTALS)}: {rule!r}.")
    if rule == "keep" or (found := _find_subtotals(table, levels, time, value)).is_empty():
        return table
    labels = found.select(pl.all().cast(pl.String)).rows()
    names = first_few("/".join(dict.fromkeys(filter(None, row))) or "(empty)" for row in labels)
    if rule == "refuse":
        raise InputError(
            f"In {'/'.join(found.columns)}, {'each of ' * (len(found) > 1)}{names} is the sum of "
            "other rows and would be counted twice. Give --subtotals drop, since totals are added "
            "for you, or --subtotals keep if it is chance."
        )
    notify(f"Leaving out the subtotals {names}.")
    return table.join(found, on=found.columns, how="anti", nulls_equal=True, maintain_order="left")


def _find_subtotals(table: pl.DataFrame, levels: str, time: str, value: str) -> pl.DataFrame:
    """The keys of the series that are sums of others."""
    *uppers, keys = parse_levels(levels)
    series, values = _spread(table, keys, time, value)
    groupings = {*uppers, *(tuple(k for k in keys if k != left_out) for left_out in keys)}
    labels = series.cast(pl.String)
    named = _any_key(labels, pl.all().str.contains(_TOTAL_WORD))
    found = np.zeros(len(series), bool)
    # A grand total shows once the subtotals under it are gone.
    while (rows := np.flatnonzero(~found)).size > 1:
        new = _sums_of_others(labels[rows], values[rows], named[rows], sorted(groupings))
        if not new.any():
            break
        found[rows[new]] = True
        # The label that marks one group's subtotal marks those of groups with one member too.
        last = labels[keys[-1]].fill_null("")
        named |= last.is_in(last.filter(found).implode()).to_numpy()
    return series.filter(found)


def _spread(
    table: pl.DataFrame, keys: Sequence[str], time: str, value: str
) -> tuple[pl.DataFrame, Floats]:
    """The series in the table's order, and (series, times) at some times, NaN without a row."""
    times = table[time].filter(table[value].is_not_null()).unique().sort()
    times = times.gather_every(len(times) // _TIMES_COMPARED + 1)
    table = table.filter(pl.col(time).is_in(times.implode())).drop_nulls(value)
    series = table.select(keys).unique(maintain_order=True)
    row = "#" + max(table.columns, key=len)
    table = table.join(series.with_row_index(row), on=keys, nulls_equal=True)
    values = np.full((len(series), len(times)), np.nan)
    values[table[row].to_numpy(), times.search_sorted(table[time]).to_numpy()] = table[value]
    return series, values


def _any_key(labels: pl.DataFrame, test: pl.Expr) -> Bools:
    return labels.select(pl.any_horizontal(test).fill_null(False)).to_series().to_numpy().copy()


def _sums_of_others(
    labels: pl.DataFrame, given: Floats, named: Bools, groupings: Sequence[Sequence[str]]
) -> Bools:
    values = np.nan_to_num(given)
    active = (values != 0).astype(np.float64)
    # More series give chance more tries, so they must agree at more times.
    needed = 3 + int(1.5 * np.log10(len(values) / 4).clip(0))
    is_plain_total = _any_key(labels, pl.all().str.contains(_PLAIN_TOTAL))
    found, elsewhere = np.zeros(len(values), bool), []
    for grouping in groupings:
        group = _group_numbers(labels, grouping)
        members = sparse.csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)))
        sums, counts = members @ values, members @ active
        siblings = sums[group] - values, counts[group] - active
        found |= _agree(given, siblings, named, needed)
        # A total may also hold parts that the table leaves out.
        covers = (values >= siblings[0]).all(axis=1) & (siblings[1] > 1).any(axis=1)
        found |= is_plain_total & covers
        # A series alone in its group would be nearest to itself.
        for eligible in (np.bincount(group) > 1, members @ named == 0):
            if (groups := np.flatnonzero(eligible)).size:
                nearest = groups[_nearest(sums[groups].sum(axis=1), values.sum(axis=1))]
                elsewhere.append((sums, counts, nearest, (nearest != group)[:, None]))
    if found.any():
        return found
    has_blank = _any_key(labels, pl.all().is_null())
    others = ((s[rows] * outside, c[rows] * outside) for s, c, rows, outside in elsewhere)
    # Among series that all have one shape, sums of unrelated rows match by chance.
    has_own_shape = _has_own_shape(values)
    for source in (others, _neighbours(values, active), _any_subsets(values, active)):
        for candidate in source:
            found |= _agree(given, candidate, named, needed) & (named | has_blank)
            found |= _agree(given, candidate, named, 2 * needed) & has_own_shape
        if found.any():
            break
    return found


def _agree(given: Floats, candidate: Sums, named: Bools, needed: int) -> Bools:
    """Which series equal their candidate sum: once if `named` as a total, else `needed` times."""
    (sums, counts), values = candidate, np.nan_to_num(given)
    compared = np.where(named[:, None], ~np.isnan(given), True) & ((values != 0) | (counts > 0))
    gaps, times = abs(values - sums) * compared, compared.sum(axis=1)
    # Parts that were rounded to whole numbers miss their total by a unit or so.
    rounding = np.minimum(np.sqrt(counts), 0.05 * abs(values)) * (values % 1 == 0)
    close = compared & (gaps <= np.maximum(_TOLERANCE * abs(values), rounding))
    mostly = (times > 0) & (close.sum(axis=1) >= 0.9 * times)
    # A true sum follows every move of its parts; a series of a like size does not.
    moves = abs(np.diff(values, axis=1)).sum(axis=1)
    follows = (gaps * close).sum(axis=1) <= 0.1 * moves + 1e-9 * abs(values).sum(axis=1)
    return mostly & (named | (follows & ((close & (counts > 1)).sum(axis=1) >= needed)))


def _has_own_shape(values: Floats) -> Bools:
    """Which series move, and not in step with two others or more."""
    moves = np.diff(values, axis=1)
    sizes = abs(moves).max(axis=1, keepdims=True, initial=0)
    shapes = (moves / np.where(sizes > 0, sizes, 1)).round(6) @ np.sqrt(
        2 + np.arange(moves.shape[1])
    )
    _, shape, counts = np.unique(shapes.round(6), return_inverse=True, return_counts=True)
    return (sizes[:, 0] > 0) & (counts[shape] < 3)


def _group_numbers(labels: pl.DataFrame, grouping: Sequence[str]) -> Ints:
    if not grouping:
        return np.zeros(len(labels), np.int64)
    ranks = labels.select(pl.struct(pl.col(grouping).fill_null("")).rank("dense"))
    return ranks.to_series().to_numpy().astype(np.int64) - 1


def _nearest(sizes: Floats, targets: Floats) -> Ints:
    order = np.argsort(sizes, kind="stable")
    return order[np.searchsorted((sizes[order][1:] + sizes[order][:-1]) / 2, targets)]


def _neighbours(values: Floats, active: Floats) -> Iterator[Sums]:
    """The rows just above each series that come nearest to its size, then those just below."""
    for step in (1, -1):
        sums, counts = (
            np.pad(a[::step].cumsum(axis=0), ((1, 0), (0, 0))) for a in (values, active)
        )
        sizes = sums.sum(axis=1)
        first = np.minimum(_nearest(sizes, sizes[:-1] - np.diff(sizes)), np.arange(len(values)))
        yield (sums[:-1] - sums[first])[::step], (counts[:-1] - counts[first])[::step]


def _any_subsets(values: Floats, active: Floats) -> Iterator[Sums]:
    """In a small table, the other series that fit each one best, wherever they stand."""
    if len(values) > _SERIES_FOR_ANY_SUBSET or np.linalg.matrix_rank(values, rtol=1e-4) == min(
        values.shape
    ):
        return
    from scipy.optimize import nnls

    parts = np.zeros((len(values), len(values)))
    for row, target in enumerate(values):
        others = np.arange(len(values)) != row
        parts[row, others] = nnls(values[others].T, target, maxiter=100 * len(values))[0] > 0.5
    yield parts @ values, parts @ active

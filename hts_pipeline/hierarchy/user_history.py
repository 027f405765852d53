"""A user's history, from a file or a frame in any layout, as one checked long table."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, Kind, Wide, read_table
from hts_pipeline.files.numbers import holds_numbers
from hts_pipeline.files.times import Offsets
from hts_pipeline.hierarchy.calendar import Grain
from hts_pipeline.hierarchy.keys import TOTAL, parse_levels
from hts_pipeline.hierarchy.labels import refuse_empty_keys, refuse_respellings, without_subtotals
from hts_pipeline.hierarchy.tables import Frame, to_polars

# Text among numbers is a typo, unless it fills this many cells and has more spellings than they do.
_FEWEST_WORDS, _MOST_SPELLINGS = 5, 200


@dataclass(frozen=True)
class ReadOptions:
    """What a history cannot say of itself. Every field is text, so settings files can hold it."""

    time_format: str | None = None
    """How ambiguous times are written, as %d/%m/%Y or %G%V."""
    time_zone: str | None = None
    """The zone of the local clock."""
    sheet: str | None = None
    decimal: str | None = None
    """The decimal mark: a point or a comma."""
    encoding: str | None = None
    """Of a CSV file that is not UTF-8, as cp1252."""
    sum_by: str | None = None
    """Total the rows by this grain, as day or month."""
    subtotals: str = "refuse"
    """What becomes of series that are sums of others: refuse, drop or keep."""


def read_history(
    data: Frame | Path | str,
    options: ReadOptions | None = None,
    *,
    time: str = "ds",
    value: str = "y",
    levels: str | None = None,
    covariates: Mapping[str, Kind | None] | None = None,
    summed: Collection[str] = (),
    offsets: Offsets = "dates",
    compact: bool = False,
    notify: Callable[[str], None] = lambda message: None,
) -> pl.DataFrame:
    """The keys, time, value and covariates, with at most one row for each series and time.

    Keys are text, or integers if they were given so. The time column is named `time`.

    Args:
        data: A CSV file, Parquet file, workbook or frame: long, with periods across, or with a
            column for each series.
        time: The time's column, or its columns, as "Year,Week".
        levels: The key columns; `/` nests and `*` crosses. None for a single series.
        covariates: Further columns, and whether each is a NUMBER or TEXT. None lets its cells say.
        summed: The covariates that `sum_by` adds up. It averages other numbers.
        offsets: What becomes of times with offsets if there is no time zone; see `Clock`.
        compact: Whether keys of text may be Categorical, which a table of many rows needs.
    """
    options, covariates = options or ReadOptions(), covariates or {}
    keys = parse_levels(levels)[-1] if levels else ()
    source = data if isinstance(data, Path | str) else to_polars(data, "data")
    undeclared = [name for name, kind in covariates.items() if kind is None]

    def read(as_text: Collection[str]) -> tuple[pl.DataFrame, list[str]]:
        kinds = {name: covariates[name] or NUMBER for name in covariates}
        kinds |= dict.fromkeys(as_text, TEXT)
        notes: list[str] = []
        table = read_table(
            source,
            dict.fromkeys(keys, TEXT) | {time: TIME, value: NUMBER, **kinds},
            may_be_empty=[*keys, *covariates],
            wide=Wide(time, value, keys),
            keep_integers=keys,
            compact=keys if compact else (),
            time_format=options.time_format,
            time_zone=options.time_zone,
            offsets="local" if options.sum_by else offsets,
            sheet=options.sheet,
            decimal=options.decimal,
            encoding=options.encoding,
            notify=notes.append,
        )
        return table.select(*keys, time, value, *covariates), notes

    # Most covariates are numbers, and take one reading. "yes" or nothing only looks like one.
    table = None
    with suppress(InputError):
        table, notes = read(())
    if table is None or any(table[name].drop_nulls().n_unique() < 2 for name in undeclared):
        texts = read(undeclared)[0]
        table, notes = read([name for name in undeclared if is_category(texts[name])])
    for note in notes:
        notify(note)
    refuse_empty_keys(table, keys)
    if options.sum_by:
        grain = Grain.named(options.sum_by.lower())
        table = _sum_by(table, grain, keys, time, value, summed, notify)
    _refuse_duplicates(table, keys, time)
    if not levels:
        return table
    refuse_respellings(table, keys, time)
    return without_subtotals(table, levels, time, value, options.subtotals, notify)


def is_category(texts: pl.Series) -> bool:
    """Whether a column that was read as text holds labels, rather than numbers or nothing."""
    spellings = texts.drop_nulls().unique()
    if not holds_numbers(spellings):
        return not spellings.is_empty()
    if len(spellings) > _MOST_SPELLINGS:
        return False
    words = [text for text in spellings if not holds_numbers(pl.Series([text]))]
    return 2 * len(words) > len(spellings) and texts.is_in(words).sum() >= _FEWEST_WORDS


def _sum_by(
    table: pl.DataFrame,
    grain: Grain,
    keys: Sequence[str],
    time: str,
    value: str,
    summed: Collection[str],
    notify: Callable[[str], None],
) -> pl.DataFrame:
    """Each period's totals. An empty value makes its period's total unknown."""
    times = table.drop_nulls(value)[time].unique().sort()
    rules: list[pl.Expr] = []
    for name in table.drop(*keys, time).columns:
        column = pl.col(name)
        if name == value or name in summed:
            rules.append(pl.when(column.null_count() == 0).then(column.sum()))
        elif table.schema[name] == pl.String:
            rules.append(column.drop_nulls().mode().min())
        else:
            rules.append(column.mean())
    periods = table.with_columns(grain.floor(table[time]))
    totals = periods.group_by(*keys, time, maintain_order=True).agg(rules)
    if (starts := grain.floor(times)).n_unique() > 2:
        # An edge without rows that is longer than any gap inside is a period cut short.
        longest_gap = times.diff().max()
        is_cut = {
            starts[0]: (times - starts)[0] >= longest_gap,
            starts[-1]: (grain.next(starts) - times)[-1] > longest_gap,
        }
        for start in (start for start in is_cut if is_cut[start]):
            notify(f"Leaving out the {grain.name} of {start}: the rows cover only part of it.")
            totals = totals.with_columns(pl.when(pl.col(time) != start).then(value).alias(value))
            # The last period's covariates are those of the first one forecast.
            if start == starts[0] or len(rules) == 1:
                totals = totals.filter(pl.col(time) != start)
    if grain.seconds >= Grain.named("day").seconds:
        totals = totals.with_columns(pl.col(time).dt.date())
    return totals


def _refuse_duplicates(table: pl.DataFrame, keys: Sequence[str], time: str) -> None:
    # Sorted hashes show that there are none in a fraction of the time and memory.
    hashes = np.sort(table.select(*keys, time).hash_rows().to_numpy())
    if (hashes[1:] != hashes[:-1]).all():
        return
    repeats = table.filter(~pl.struct(*keys, time).is_first_distinct())
    if repeats.is_empty():
        return
    first, times = repeats.row(0, named=True), table[time]
    series = "/".join(f"{key}={first[key]}" for key in keys if first[key] is not None) or TOTAL
    if times.dtype.is_integer():
        advice = f"If the time is in two columns, name both, as --time {time},Week."
    elif times.dtype == pl.Datetime("us", None) and len(repeats) < len(table) / 10:
        advice = "If the clocks went back, give --time-zone; to total the rows, --sum-by hour."
    else:
        advice = "To total transactions, give --sum-by day, week or month."
    raise InputError(
        f"Duplicate rows: {series!r} has more than one at {first[time]} ({len(repeats):,} extra "
        f"in all). {advice} If a column tells the rows apart, add it to --levels."
    )

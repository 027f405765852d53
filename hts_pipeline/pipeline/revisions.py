"""The former values of the cells that published forecasts drew their paths from.

A day's paths take megabytes, so none is stored. They follow from recent history and reconciled
forecasts, and a cell of those is copied to a `revised_` table before it changes. Each copy has a
revision number, and each forecast notes the first number that it has not seen. It then finds a cell
as it was in the earliest copy from that number on, or else in the table itself.
"""

from collections.abc import Collection
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.recipes import issues_in
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, Table
from hts_pipeline.warehouse.tables import REVISION


def next_revision(dataset: Dataset) -> int:
    """The number for a forecast of `dataset` that is issued now: above that of every copy."""
    scan = dataset.store.scan
    copies = pl.concat(scan(twin).select(REVISION) for twin in dataset.tables.revised.values())
    return int(copies.max().collect().item() or 0) + 1


def former_cells(dataset: Dataset, table: Table, days: DayRange, revision: int) -> pl.LazyFrame:
    """The cells of `table` in those `days` that have changed since `revision`, as they were."""
    copies = dataset.store.scan(dataset.tables.revised[table.name], days)
    later = copies.filter(pl.col(REVISION) >= revision).sort(REVISION)
    return later.unique(table.key, keep="first")


def keep_replaced(run: Run, table: Table, rows: pl.DataFrame, days: Collection[date]) -> None:
    """Copy what published forecasts would lose when `rows` become those `days` of `table`."""
    store, twin = run.store, run.tables.revised.get(table.name)
    if not twin or not (held := store.keys(table, DayRange.spanning(days)).keys() & set(days)):
        return
    readers = _readers(run, table, held)
    if readers.is_empty():
        return
    span, group = DayRange.spanning(set(readers[PARTITION_DAY])), _group(table)
    values = [column.name for column in twin.columns if column.nullable]
    cells = [*table.key, PARTITION_DAY, *values]
    old = store.scan(table, span).select(cells).join(readers.lazy(), on=group, how="semi").collect()
    # A recipe says which days it found empty, so only a new cell of a stored day needs a copy.
    new = rows.select(cells).join(old.select(group).unique(), on=group, how="semi")
    changed = (
        old.join(new, on=[*table.key, PARTITION_DAY], how="full", coalesce=True)
        .filter(pl.any_horizontal(pl.col(x).ne_missing(pl.col(f"{x}_right")) for x in values))
        .select(cells)
    )
    if changed.is_empty():
        return
    # Numbers never fall, even where the forecasts that had the highest are gone.
    revision = pl.lit(max(next_revision(run.dataset) - 1, *readers[REVISION].unique()))
    copies = changed.with_columns(revision.alias(REVISION), pl.lit(0).alias(INPUT_KEY))
    touched = set(changed[PARTITION_DAY])
    earlier = store.scan(twin, span).filter(pl.col(PARTITION_DAY).is_in(list(touched))).collect()
    copies = earlier.vstack(copies.select(earlier.columns).cast(twin.schema))
    store.replace_days(twin, copies.unique(twin.key, keep="first", maintain_order=True), touched)
    store.tidy(twin)


def drop_unread(run: Run) -> None:
    """Delete the copies in the home of `run` whose forecasts have all been replaced."""
    for table in (run.tables.history, run.tables.reconciled):
        twin, group = run.tables.revised[table.name], _group(table)
        if not (held := run.store.keys(twin).keys()):
            continue
        oldest = _readers(run, table, held).group_by(group).agg(_oldest=pl.min(REVISION))
        copies = run.store.scan(twin).join(oldest.lazy(), on=group, how="left")
        is_read = pl.col(REVISION).ge(pl.col("_oldest")).fill_null(False)
        days = set(copies.filter(~is_read).select(PARTITION_DAY).unique().collect().to_series())
        if days:
            kept = copies.filter(is_read, pl.col(PARTITION_DAY).is_in(list(days))).collect()
            run.store.replace_days(twin, kept, days)
            run.store.tidy(twin)


def _group(table: Table) -> list[str]:
    """The columns that identify what a forecast reads of a table: a day, and any variant."""
    return [name for name in (PARTITION_DAY, "model", "method") if name in table.schema]


def _readers(run: Run, table: Table, days: Collection[date]) -> pl.DataFrame:
    """Each of the days of the table, with each revision and variant of a forecast that read it."""
    published, partitions = run.tables.published, run.partitions
    tables = published, run.tables.superseded[published.name]
    spans = []
    for issue in issues_in(run.dataset, tables, DayRange(min(days), date.max)):
        revision, count = 0, run.publishing_lookback + 1
        if recipe := issue.recipe:
            is_history = table is run.tables.history
            count = recipe.steps // partitions.steps if is_history else recipe.origins
            revision = recipe.revision
        first = partitions.shift(issue.day, 1 - count)
        spans.append((first, issue.day, issue.model, issue.method, revision))
    schema = {"first": pl.Date, "last": pl.Date, "model": pl.String, "method": pl.String}
    return (
        pl.LazyFrame(spans, schema | {REVISION: pl.Int32}, orient="row")
        .join(pl.LazyFrame({PARTITION_DAY: list(days)}), how="cross")
        .filter(pl.col(PARTITION_DAY).is_between("first", "last"))
        .select(*_group(table), REVISION)
        .unique()
        .collect()
    )

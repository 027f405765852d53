"""Mends a home's damaged tables, and rebuilds the rows that follow from others."""

from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path

import polars as pl

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import HtsError
from hts_pipeline.pipeline import journal
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.keys import content_keys, with_input_keys
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps import adjust, history, score
from hts_pipeline.warehouse.manifest import MONTH
from hts_pipeline.warehouse.salvage import Salvage, examine
from hts_pipeline.warehouse.table import PARTITION_DAY

_MOST_NAMED = 3


def repair_tables(dataset: Dataset, aside: Path, accept_loss: bool) -> Iterator[str]:
    """Says what it does. Rows that cannot be made again are given up only with `accept_loss`."""
    tables, store, describe = dataset.tables, dataset.store, dataset.partitions.describe
    for file in journal.damaged(store):
        file.set_aside(aside / file.name)
        span = " to ".join(file.name.split("_")[:2])
        yield f"The note of an unfinished run was damaged. Run {span} again."
    found = {t.name: one for t in tables.all if (one := examine(store.place / t.name))}
    lost = {name: _days_lost(dataset, one) for name, one in found.items() if one.lost}
    for name in [name for name in found if name not in lost]:
        found[name].apply(aside)
        yield f"{name}: its log is written again from its files."
    if not lost:
        return

    twins = [*tables.superseded.values(), *tables.revised.values()]
    record = {*tables.superseded, *(table.name for table in (*twins, *tables.entered))}
    record.remove(tables.adjusted.name)  # It follows from the published forecasts.
    for_good = {name: days for name, days in lost.items() if name in record}
    if tables.raw.name in lost:
        rows = dataset.source.read(lost[tables.raw.name])
        rows = dataset.partitions.assign(rows, tables.names.time)
        if tables.clean.name not in lost and (
            gone := _days_gone_from_source(dataset, rows, lost[tables.raw.name])
        ):
            for_good[tables.raw.name] = gone
    if for_good and not accept_loss:
        losses = "; ".join(f"{name}{_for_days(dataset, days)}" for name, days in for_good.items())
        files = ", ".join(_to_put_back(found[name]) for name in for_good)
        raise HtsError(
            f"These rows cannot be made again as they were: {losses}. Put back {files} from a "
            "copy, or give them up with `hts repair --accept-loss`."
        )
    for name in lost:
        found[name].apply(aside)
    if tables.raw.name in lost:
        keys = content_keys(rows)
        days_read = keys.keys() - dataset.store.keys(tables.raw).keys()
        dataset.store.replace_days(tables.raw, with_input_keys(rows, keys, days_read), days_read)
    _rebuild_derived_tables(dataset, lost)
    for name, days in lost.items():
        if any(name == table.name for table in tables.entered):
            yield f"{name}: the rows{_for_days(dataset, days)} are given up. Enter them again."
        elif name in for_good:
            yield (
                f"{name}: the rows for {describe(for_good[name])} are given up. A backfill of "
                "those days makes what it can of the data as it is now."
            )
        else:
            how = "read from the source again" if name == tables.raw.name else "rebuilt"
            yield f"{name}: {how}{_for_days(dataset, days)}."


def _for_days(dataset: Dataset, days: set[date]) -> str:
    return f" for {dataset.partitions.describe(days)}" if days else ""


def _to_put_back(salvage: Salvage) -> str:
    if len(salvage.lost) > _MOST_NAMED:
        return f"{len(salvage.lost)} files of {salvage.table}"
    return ", ".join(str(salvage.table / name) for name in salvage.lost)


def _days_lost(dataset: Dataset, salvage: Salvage) -> set[date]:
    """Those that the lost files span. Where the log does not say, the whole of their month."""
    days = set[date]()
    for name, (_, first, last) in salvage.lost.items():
        if not (first and last) and name.startswith(MONTH):
            first = datetime.strptime(name.split("/")[0], f"{MONTH}=%Y%m").date()  # noqa: DTZ007
            last = (first + 31 * DAY).replace(day=1) - DAY
        if first and last:
            days |= {d for d in DayRange(first, last) if dataset.partitions.shift(d, 0) == d}
    return days


def _days_gone_from_source(dataset: Dataset, rows: pl.DataFrame, days: set[date]) -> set[date]:
    """The days with a report that was cleaned once, and that the source no longer has."""
    tables, reported = dataset.tables, dataset.tables.names.reported
    cleaned = dataset.store.scan(tables.clean, DayRange.spanning(days)).drop_nulls(reported)
    lacking = cleaned.collect().join(rows.drop_nulls(reported), on=tables.raw.key, how="anti")
    return set(lacking[PARTITION_DAY]) & days


def _rebuild_derived_tables(dataset: Dataset, lost: dict[str, set[date]]) -> None:
    """Rebuild the cleaned history, adjusted forecasts and scores. Published ones stay."""
    store, tables = dataset.store, dataset.tables
    cleaned = {*store.keys(tables.history), *lost.get(tables.clean.name, ())}
    if not (newest := max(cleaned | store.keys(tables.clean).keys(), default=None)):
        return
    run = Run(dataset, DayRange(newest, newest))
    if tables.covariates.name in lost and tables.covariates.name not in tables.superseded:
        dataset.store_covariates(run, set())
    history.clean(run, cleaned)
    history.list_nodes(run, set())
    history.add_up(run, set())
    adjust.adjust(run, set())
    score.score(run, lost.get(tables.metrics.name, set()))
    dataset.rebuild_lower_level(run, lost)

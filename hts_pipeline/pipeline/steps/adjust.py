"""`adjusted_forecasts`: each published forecast with the adjustments that it has."""

import logging
from collections.abc import Iterator, Set
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.errors import PathsError
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.adjustments.apply import PublishedForecast
from hts_pipeline.pipeline.adjustments.effects import (
    OriginAdjustments,
    adjustment_rows,
    adjustments_by_origin,
)
from hts_pipeline.pipeline.issued_paths import paths_of
from hts_pipeline.pipeline.keys import changed_days
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths
from hts_pipeline.pipeline.steps.score import score
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, Table

logger = logging.getLogger(__name__)

# For sizing batches: a day's adjusted rows count as this many variants' point forecasts.
_MEMORY_IN_VARIANTS = 30


def adjust(run: Run, requested: Set[date]) -> None:
    """Besides the requested days, every day whose forecast or adjustments have changed."""
    tables, store, wanted = run.tables, run.store, adjustments_by_origin(run.dataset)
    keys, held = {day: plan.key for day, plan in wanted.items()}, store.keys(tables.adjusted)
    due = {*changed_days(keys, held), *held.keys() - keys.keys()}
    if tables.daily and tables.adjusted_daily and keys:
        with_days = store.keys(tables.daily, DayRange.spanning(keys)).keys() & keys.keys()
        due.update(
            changed_days({day: keys[day] for day in with_days}, store.keys(tables.adjusted_daily))
        )
    run.progress.expect(len(due))
    for batch in run.partitions.batches(due, 1, run.days_in_memory(_MEMORY_IN_VARIANTS)):
        made = [
            _rows(run, day, wanted[day], paths)
            for day, paths in _paths(run, [day for day in batch if day in wanted])
        ]
        _keep_replaced(run, [rows for rows, _ in made], batch)
        if tables.adjusted_daily:
            _commit(run, tables.adjusted_daily, [daily for _, daily in made], batch)
        # This table goes last: a day counts as adjusted once it is there.
        _commit(run, tables.adjusted, [rows for rows, _ in made], batch)
        run.progress.advance(len(batch))


def adjust_lower_level(run: Run, requested: Set[date]) -> None:
    """Adjust again once zones are forecast, and rescore if an adjustment at a zone moved totals."""
    commits = len(run.store.commits)
    adjust(run, requested)
    if len(run.store.commits) > commits:
        named = adjustment_rows(run.dataset)["series_id"].drop_nulls()
        if not named.is_in(run.hierarchy.ids).all():
            score(run, requested)


def _keep_replaced(run: Run, parts: list[pl.DataFrame], days: list[date]) -> None:
    """Copy the days whose forecast is about to change, rather than only to gain series."""
    table, forecast = run.tables.adjusted, run.tables.names.forecast
    old = run.store.scan(table, DayRange.spanning(days)).filter(pl.col(PARTITION_DAY).is_in(days))
    new = pl.concat([table.schema.to_frame(), *parts], how="diagonal").select(
        *table.key, _new=forecast
    )
    differs = ~pl.col(forecast).is_close(pl.col("_new")).fill_null(False)
    rows = (
        old.collect().join(new, on=table.key, how="left").filter(differs.any().over(PARTITION_DAY))
    )
    record.keep_superseded(run, table, rows.drop("_new"))


def _paths(run: Run, days: list[date]) -> Iterator[tuple[date, Paths | None]]:
    while days:
        try:
            for paths in paths_of(run.dataset, list(days)):
                days.remove(paths.day)
                yield paths.day, run.dataset.with_lower_level(paths)
            return
        except PathsError:
            logger.warning(
                "The paths of the forecast from %s cannot be drawn again, so its adjusted "
                "intervals keep their width.",
                days[0],
            )
            yield days.pop(0), None


def _rows(
    run: Run, day: date, plan: OriginAdjustments, paths: Paths | None
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    untouched = PublishedForecast(run, day)
    standing = untouched.apply_compatible(plan.standing)
    scored = standing if plan.scored == plan.standing else untouched.apply_compatible(plan.scored)
    for note in standing.notes:
        logger.warning("In the forecast from %s: %s", day, note)
    stamp = pl.lit(run.issued_at).alias("issued_at"), pl.lit(plan.key, pl.Int64).alias(INPUT_KEY)
    rows, daily = untouched.adjusted_rows(standing, scored, paths)
    return rows.with_columns(stamp), None if daily is None else daily.with_columns(stamp)


def _commit(run: Run, table: Table, parts: list[pl.DataFrame | None], days: list[date]) -> None:
    filled = (part.select(table.schema.names()) for part in parts if part is not None)
    run.store.replace_days(table, pl.concat([table.schema.to_frame(), *filled]), days)

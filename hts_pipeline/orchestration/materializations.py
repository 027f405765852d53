"""Dagster's record of what a run wrote, from the store's own list of commits.

Every partition written shows on its asset, whichever step wrote it. The exception is warm-up before
the days asked for, whose range is stated instead: each partition on record costs some 10 ms.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.orchestration.location import Location
from hts_pipeline.orchestration.resources import RunSession
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import is_simulated
from hts_pipeline.summaries.scores import daily_headlines, read_scores
from hts_pipeline.summaries.tomorrow import daily_metadata
from hts_pipeline.warehouse.table import PARTITION_DAY, Table


def step_results(
    context: dg.AssetExecutionContext, location: Location, session: RunSession, run: Run
) -> Iterator[dg.AssetMaterialization | dg.MaterializeResult]:
    """A step's events. Its own assets and partitions come last, so the UI shows them as latest."""
    own = [table for table in run.tables.all if location.key(table) in context.selected_asset_keys]
    written, days = _written(session, run), run.partitions.days(run.days)
    yield from other_materializations(location, session, run, except_for=own)
    for table in own:
        key = location.key(table)
        for day, metadata in _by_day(run, table, days).items():
            context.add_asset_metadata(metadata, key, partition_key=day.isoformat())
        yield dg.MaterializeResult(asset_key=key, metadata=_of_run(run, written[table.name]))


def other_materializations(
    location: Location, session: RunSession, run: Run, except_for: Collection[Table]
) -> Iterator[dg.AssetMaterialization]:
    """What was written to other assets, and to other partitions of the step's own."""
    written, dataset = _written(session, run), run.dataset
    session.commits_recorded = len(run.store.commits)
    newest = run.store.newest_day(run.tables.clean) or run.days.last
    shown = DayRange(dataset.first_forecastable_day, max(newest, run.days.last))
    for table in run.tables.all:
        if table.name.startswith(("superseded_", "revised_")) or not written[table.name]:
            continue
        days = [
            day
            for day in sorted(filter(None, written[table.name])) or run.partitions.days(run.days)
            if day in shown
            and not (day in run.days and any(table is one for one in except_for))
            # Scores are never warm-up, and the UI plots them.
            and (day >= run.days.first or day in session.recovered or table is run.tables.metrics)
        ]
        common = _of_run(run, written[table.name])
        for day, metadata in _by_day(run, table, days).items():
            yield dg.AssetMaterialization(
                location.key(table), None, common | metadata, day.isoformat()
            )


def _written(session: RunSession, run: Run) -> defaultdict[str, dict[date | None, int]]:
    """By table, the rows of each day written since the last step reported."""
    written = defaultdict[str, dict[date | None, int]](dict)
    for commit in run.store.commits[session.commits_recorded :]:
        written[commit.table.name].update(commit.rows)
    return written


def _of_run(run: Run, written: dict[date | None, int]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"range": str(run.days), "rows_written": sum(written.values())}
    if earlier := [day for day in written if day and day < run.days.first]:
        metadata["earlier_days_written"] = run.partitions.describe(earlier)
    return metadata | ({"data": "simulated"} if is_simulated(run.dataset.home) else {})


def _by_day(run: Run, table: Table, days: list[date]) -> dict[date, dict[str, Any]]:
    if not days:
        return {}
    if PARTITION_DAY not in table.schema:
        count = run.store.scan(table).select(pl.len()).collect().item()
        return {day: {"dagster/row_count": count} for day in days}
    span = DayRange.spanning(days)
    counts = dict(run.store.scan(table, span).group_by(PARTITION_DAY).len().collect().iter_rows())
    scores = daily_headlines(run.dataset, span) if table is run.tables.metrics else {}
    if scores and run.tables.daily:
        published = read_scores(run.dataset, span).filter("is_published").collect()
        for day, tomorrow in daily_metadata(published).items():
            scores[day] = tomorrow | scores.get(day, {})
    return {
        day: {"dagster/partition_row_count": counts.get(day, 0), **scores.get(day, {})}
        for day in days
    }

"""Compacts and vacuums Delta tables, and sets the properties that keep them quick to open."""

import polars as pl
from deltalake import CommitProperties, DeltaTable

from hts_pipeline.warehouse.manifest import Manifest, open_delta
from hts_pipeline.warehouse.place import Place

MONTH = "partition_month"
# Opening a table reads its newest checkpoint and every commit since.
# Statistics say which days a file holds, and by default only a table's first 32 columns have them.
PROPERTIES = {"delta.checkpointInterval": "10", "delta.dataSkippingNumIndexedCols": "-1"}
# A commit fails if another came first, which is how a writer that has lost its lease is stopped.
NO_RETRY = CommitProperties(max_commit_retries=0)
# A replaced file outlives any query that could still be reading it.
GRACE_HOURS = 24
# New days and revisions still reach the newest months, so merging those is put off.
_BUSY_MONTHS = 3
_MOST_FILES_A_BUSY_MONTH = 8

Files = tuple[str, ...]


def files_by_month(table: Place, delta: DeltaTable) -> dict[int, Files]:
    """Oldest first. A table without days has one month, 0."""
    added = pl.DataFrame(delta.get_add_actions(flatten=True))
    month = pl.col(f"partition.{MONTH}") if f"partition.{MONTH}" in added else pl.lit(0)
    months = added.with_columns(month=month).group_by("month").agg(pl.col("path").sort())
    return {
        month: tuple(str(table / file) for file in files)
        for month, files in months.sort("month").iter_rows()
    }


def tidy(table: Place) -> None:
    """Compact months with many files, then vacuum. The caller holds the home's lock."""
    table.delete_partial_files()
    delta = open_delta(table)
    table.confirm_lease()
    if not PROPERTIES.items() <= delta.metadata().configuration.items():
        delta.alter.set_table_properties(PROPERTIES, commit_properties=NO_RETRY)
    months = files_by_month(table, delta)
    busy = list(months)[-_BUSY_MONTHS:]
    crowded = [
        str(month)
        for month, files in months.items()
        if len(files) > (_MOST_FILES_A_BUSY_MONTH if month in busy else 1)
    ]
    if crowded:
        delta.optimize.compact([(MONTH, "in", crowded)], commit_properties=NO_RETRY)
    # No file is deleted before the one that replaces it is on the disk.
    Manifest.of(delta).seal(table)
    delta.vacuum(
        GRACE_HOURS,
        dry_run=False,
        enforce_retention_duration=False,
        full=True,
        commit_properties=NO_RETRY,
    )

"""Keeps a Delta table from growing slower or larger than its rows call for."""

from pathlib import Path

import polars as pl
from deltalake import DeltaTable

from hts_pipeline.warehouse.manifest import Manifest

MONTH = "partition_month"
# Opening a table reads its newest checkpoint and every commit since.
PROPERTIES = {"delta.checkpointInterval": "10"}
# A replaced file outlives any query that could still be reading it.
GRACE_HOURS = 24
# New days and revisions still reach the newest months, so merging those is put off.
_BUSY_MONTHS = 3
_MOST_FILES_A_BUSY_MONTH = 8

Files = tuple[str, ...]


def files_by_month(table: Path, delta: DeltaTable) -> dict[int, Files]:
    """Oldest first. A table without days has one month, 0."""
    added = pl.DataFrame(delta.get_add_actions(flatten=True))
    month = pl.col(f"partition.{MONTH}") if f"partition.{MONTH}" in added else pl.lit(0)
    months = added.with_columns(month=month).group_by("month").agg(pl.col("path").sort())
    return {
        month: tuple(str(table / file) for file in files)
        for month, files in months.sort("month").iter_rows()
    }


def tidy(table: Path) -> None:
    """Only the holder of the home's lock may call this."""
    # A file is written as NAME#1 and then renamed. Vacuum cannot see those that a kill left.
    for draft in table.glob("**/*#[0-9]*"):
        draft.unlink()
    delta = DeltaTable(table)
    if not PROPERTIES.items() <= delta.metadata().configuration.items():
        delta.alter.set_table_properties(PROPERTIES)
    months = files_by_month(table, delta)
    busy = list(months)[-_BUSY_MONTHS:]
    crowded = [
        str(month)
        for month, files in months.items()
        if len(files) > (_MOST_FILES_A_BUSY_MONTH if month in busy else 1)
    ]
    if crowded:
        delta.optimize.compact([(MONTH, "in", crowded)])
    # No file is deleted before the one that replaces it is on the disk.
    Manifest.of(delta).seal(table)
    delta.vacuum(GRACE_HOURS, dry_run=False, enforce_retention_duration=False, full=True)

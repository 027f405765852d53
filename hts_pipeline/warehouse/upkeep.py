"""Keeps a Delta table from growing slower or larger than its rows call for."""

from pathlib import Path

from deltalake import DeltaTable

from hts_pipeline.warehouse.layout import MONTH, files_by_month, log_entries

# A replaced file outlives any query that could still be reading it.
GRACE_HOURS = 24
# New days and revisions still reach the newest months, so merging those is put off.
_BUSY_MONTHS = 3
_MOST_FILES_A_BUSY_MONTH = 8
# Opening a table reads its newest checkpoint and every commit since.
_MOST_COMMITS_TO_READ = 10


def tidy(table: Path) -> None:
    """Only the holder of the home's lock may call this."""
    # A file is written as NAME#1 and then renamed. Vacuum cannot see those that a kill left.
    for draft in table.glob("**/*#[0-9]*"):
        draft.unlink()
    delta = DeltaTable(table)
    if crowded := _crowded_months(delta):
        delta.optimize.compact([(MONTH, "in", crowded)])
    delta.vacuum(GRACE_HOURS, dry_run=False, enforce_retention_duration=False, full=True)

    checkpoint = max((int(name[:20]) for name in log_entries(table, ".parquet")), default=0)
    if delta.version() - checkpoint >= _MOST_COMMITS_TO_READ:
        # In this order, the entries that a reader may be opening are not among those deleted.
        delta.cleanup_metadata()
        delta.create_checkpoint()


def _crowded_months(delta: DeltaTable) -> list[str]:
    months = files_by_month(delta)
    busy = list(months)[-_BUSY_MONTHS:]
    return [
        str(month)
        for month, files in months.items()
        if len(files) > (_MOST_FILES_A_BUSY_MONTH if month in busy else 1)
    ]

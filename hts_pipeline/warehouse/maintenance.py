"""Compacts and vacuums Delta tables, and sets the properties that keep them quick to open."""

from deltalake import CommitProperties

from hts_pipeline.warehouse.manifest import MONTH, Manifest, open_delta, read_version
from hts_pipeline.warehouse.place import Place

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


def tidy(table: Place) -> None:
    """Compact months with many files, then vacuum. The caller holds the home's lock."""
    table.delete_partial_files()
    delta = open_delta(table)
    table.confirm_lease()
    if not PROPERTIES.items() <= delta.metadata().configuration.items():
        delta.alter.set_table_properties(PROPERTIES, commit_properties=NO_RETRY)
    logged, months = read_version(delta)
    busy = list(months)[-_BUSY_MONTHS:]
    crowded = [
        str(month)
        for month, files in months.items()
        if len(files) > (_MOST_FILES_A_BUSY_MONTH if month in busy else 1)
    ]
    if crowded:
        delta.optimize.compact([(MONTH, "in", crowded)], commit_properties=NO_RETRY)
        logged = Manifest.of(delta)
    # No file is deleted before the one that replaces it is on the disk.
    logged.seal(table)
    delta.vacuum(
        GRACE_HOURS,
        dry_run=False,
        enforce_retention_duration=False,
        full=True,
        commit_properties=NO_RETRY,
    )

"""The Delta tables of one home. Each write is one atomic commit, and readers never block."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path

import polars as pl
from deltalake import DeltaTable, write_deltalake

from hts_pipeline.days import DayRange, ranges_of
from hts_pipeline.errors import HtsError
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, Table

FORMAT_VERSION = 1
_MONTH = "partition_month"
# A replaced file outlives any query that could still be reading it.
_GRACE_HOURS = 24
_MOST_FILES_A_MONTH = 8


class Store:
    """Writers must hold the home's lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._version_file = folder / "format_version"
        stored = self._version_file.read_text().strip() if self._version_file.exists() else ""
        if stored not in ("", str(FORMAT_VERSION)):
            raise HtsError(
                f"The tables in {folder} have format {stored}, but this release reads format "
                f"{FORMAT_VERSION}. Upgrade hts_pipeline."
            )

    def files(self, table: Table, days: DayRange | None = None) -> list[str]:
        """The Parquet files of the table's current version that may hold those days."""
        delta = self._open(table)
        if delta is None:
            return []
        return delta.file_uris(file_pruning_predicate=_predicate([days]) if days else None)

    def scan(self, table: Table, days: DayRange | None = None) -> pl.LazyFrame:
        files = self.files(table, days)
        if not files:
            return pl.LazyFrame(schema=table.schema)
        rows = pl.scan_parquet(files, glob=False, hive_partitioning=False)
        return (
            rows.filter(pl.col(PARTITION_DAY).is_between(days.first, days.last)) if days else rows
        )

    def keys(self, table: Table, days: DayRange | None = None) -> dict[date, int]:
        """The days held, each with the key of its inputs."""
        held = self.scan(table, days).group_by(PARTITION_DAY).agg(pl.col(INPUT_KEY).max())
        return dict(held.collect().iter_rows())

    def replace_days(self, table: Table, rows: pl.DataFrame, days: Collection[date]) -> None:
        """Make `rows` the whole content of those days."""
        if not days or (rows.is_empty() and self._open(table) is None):
            return
        rows = self._checked(table, rows)
        write_deltalake(
            self._folder / table.name,
            rows.with_columns(_month_of(pl.col(PARTITION_DAY)).alias(_MONTH)),
            mode="overwrite",
            partition_by=_MONTH,
            predicate=_predicate(ranges_of(days)),
        )

    def replace_all(self, table: Table, rows: pl.DataFrame) -> None:
        """Replace a table that has no days."""
        write_deltalake(self._folder / table.name, self._checked(table, rows), mode="overwrite")

    def tidy(self, table: Table) -> None:
        """Merge each month's small files, and delete the ones replaced long enough ago."""
        delta = self._open(table)
        if delta is None:
            return
        months = Counter(Path(file).parent.name.partition("=")[2] for file in delta.file_uris())
        crowded = [month for month, files in months.items() if files > _MOST_FILES_A_MONTH]
        if crowded:
            delta.optimize.compact([(_MONTH, "in", crowded)])
        delta.vacuum(_GRACE_HOURS, dry_run=False, enforce_retention_duration=False, full=True)

    def _open(self, table: Table) -> DeltaTable | None:
        path = self._folder / table.name
        return DeltaTable(path) if any(path.glob("_delta_log/*.json")) else None

    def _checked(self, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
        # Imported here because pandera is slow to load, and readers have no use for it.
        from hts_pipeline.warehouse.validation import validate

        rows = rows.select(table.schema.names())
        validate(table, rows)
        if not self._version_file.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._version_file.write_text(f"{FORMAT_VERSION}\n")
        return rows


def _month_of(day: pl.Expr) -> pl.Expr:
    return day.dt.year() * 100 + day.dt.month()


def _predicate(ranges: Sequence[DayRange]) -> str:
    return " or ".join(
        f"({_MONTH} >= {days.first:%Y%m} and {_MONTH} <= {days.last:%Y%m} and "
        f"{PARTITION_DAY} >= '{days.first}' and {PARTITION_DAY} <= '{days.last}')"
        for days in ranges
    )

"""The Delta tables of one home. Each write is one atomic commit, and readers never block.

A write returns once it is on the disk. A damaged table is neither read, written nor tidied.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError
from rich.text import Text

from hts_pipeline.days import DayRange, ranges_of
from hts_pipeline.errors import DamageError
from hts_pipeline.warehouse import upkeep
from hts_pipeline.warehouse.manifest import Manifest, is_whole, log_fault
from hts_pipeline.warehouse.salvage import examine
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, Table
from hts_pipeline.warehouse.upkeep import MONTH, PROPERTIES, Files, files_by_month
from hts_pipeline.warehouse.version import check_format, stamp_format


@dataclass(frozen=True)
class Commit:
    """The rows written to each of a table's days. A table without days has one key, None."""

    table: Table
    rows: Mapping[date | None, int]


class Store:
    """Writers must hold the home's lock. `before_write` is told the table and days of a commit."""

    def __init__(self, folder: Path) -> None:
        check_format(folder)
        self.before_write: Callable[[Table, Collection[date]], None] = lambda table, days: None
        self.folder = folder
        self.commits: list[Commit] = []
        self._opened: dict[str, DeltaTable] = {}
        self._months_at: dict[str, tuple[Manifest, dict[int, Files]]] = {}
        self._whole: set[str] = set()
        # A file never changes, so a month's keys are read once for as long as it has the same ones.
        self._keys: dict[Files, dict[date, int]] = {}

    def check(self, tables: Iterable[Table]) -> None:
        """Raise if any is damaged. Rows that one has lost would be made anew from the others."""
        for table in tables:
            path, logged = self.folder / table.name, self._open(table)[0]
            # What was never flushed can have holes anywhere, so it is read in full.
            if logged.files and logged != Manifest.read(path) and examine(path):
                raise DamageError(f"The table {path} has a file that cannot be read.")

    def files(self, table: Table, days: DayRange | None = None) -> list[str]:
        """The Parquet files of the table's current version that may hold those days."""
        return [file for files in self._months(table, days).values() for file in files]

    def scan(self, table: Table, days: DayRange | None = None) -> pl.LazyFrame:
        files = self.files(table, days)
        if not files:
            return pl.LazyFrame(schema=table.schema)
        rows = _scan(table, files)
        return (
            rows.filter(pl.col(PARTITION_DAY).is_between(days.first, days.last)) if days else rows
        )

    def newest_day(self, table: Table, until: date = date.max) -> date | None:
        """The last day held up to `until`. Older months than its own are not opened."""
        day = pl.col(PARTITION_DAY)
        for month, files in sorted(self._months(table, None).items(), reverse=True):
            if month <= _month_of(until) and (
                newest := _scan(table, files)
                .select(day.filter(day <= until).max())
                .collect()
                .item()
            ):
                return newest
        return None

    def keys(self, table: Table, days: DayRange | None = None) -> dict[date, int]:
        """The days held, each with the key of its inputs."""
        months = self._months(table, days)
        if unread := {month: files for month, files in months.items() if files not in self._keys}:
            rows = _scan(table, [file for files in unread.values() for file in files])
            found = rows.group_by(PARTITION_DAY).agg(pl.col(INPUT_KEY).max()).collect()
            self._keys |= {files: {} for files in unread.values()}
            for day, key in found.sort(PARTITION_DAY).iter_rows():
                self._keys[unread[_month_of(day)]][day] = key
        return {
            day: key
            for files in months.values()
            for day, key in self._keys[files].items()
            if days is None or day in days
        }

    def replace_days(self, table: Table, rows: pl.DataFrame, days: Collection[date]) -> None:
        """Make `rows` the whole content of those days."""
        if not days or (rows.is_empty() and not self.files(table)):
            return
        day = pl.col(PARTITION_DAY)
        with self._writing(table, rows, days) as checked:
            write_deltalake(
                self.folder / table.name,
                checked.with_columns((day.dt.year() * 100 + day.dt.month()).alias(MONTH)),
                mode="overwrite",
                schema_mode="merge",
                partition_by=MONTH,
                predicate=_predicate(ranges_of(days)),
                configuration=PROPERTIES,
            )
        counts = dict(rows[PARTITION_DAY].value_counts().iter_rows())
        self.commits.append(Commit(table, {day: counts.get(day, 0) for day in days}))

    def replace_all(self, table: Table, rows: pl.DataFrame) -> None:
        """Replace a table that has no days."""
        with self._writing(table, rows, ()) as checked:
            write_deltalake(self.folder / table.name, checked, mode="overwrite")
        self.commits.append(Commit(table, {None: rows.height}))

    def tidy(self, table: Table) -> None:
        """Keep the table small and quick to open. No row changes, and no reader is disturbed."""
        path = self.folder / table.name
        self._months_at.pop(table.name, None)  # Look again, since this deletes files.
        if self.files(table):
            with _in_one_line(f"tidy {path}"):
                upkeep.tidy(path)
                self._seal(table)

    def _open(self, table: Table) -> tuple[Manifest, dict[int, Files]]:
        """The current version, checked when it is first seen."""
        path, known = self.folder / table.name, self._months_at.get(table.name)
        with _in_one_line(f"read {path}", DamageError):
            if delta := self._opened.get(table.name):
                delta.update_incremental()
                if known and known[0].version == delta.version():
                    return known
            # The log is read after the manifest, so that a writer cannot put it behind.
            sealed = Manifest.read(path)
            if delta:
                delta.update_incremental()
            elif path.is_dir() and DeltaTable.is_deltatable(str(path)):
                delta = self._opened[table.name] = DeltaTable(path)
            logged = Manifest.of(delta) if delta else Manifest()
            months = files_by_month(path, delta) if delta else {}
        if fault := log_fault(path, logged, sealed):
            raise DamageError(f"The table {path} is damaged: {fault}.")
        for name in logged.files.keys() - self._whole:
            if not is_whole(path / name, logged.files[name].size):
                raise DamageError(f"{path / name} is missing or damaged.")
            self._whole.add(name)
        self._months_at[table.name] = logged, months
        return logged, months

    def _seal(self, table: Table) -> None:
        self._open(table)[0].seal(self.folder / table.name)

    def _months(self, table: Table, days: DayRange | None) -> dict[int, Files]:
        return {
            month: files
            for month, files in self._open(table)[1].items()
            if days is None or _month_of(days.first) <= month <= _month_of(days.last)
        }

    @contextmanager
    def _writing(
        self, table: Table, rows: pl.DataFrame, days: Collection[date]
    ) -> Iterator[pl.DataFrame]:
        # Imported here because pandera is slow to load, and readers have no use for it.
        from hts_pipeline.warehouse.validation import validate

        rows = rows.select(table.schema.names())
        validate(table, rows)
        with _in_one_line(f"write {self.folder / table.name}"):
            stamp_format(self.folder)
            self._seal(table)
            self.before_write(table, days)
            yield rows
            self._seal(table)


def _month_of(day: date) -> int:
    return day.year * 100 + day.month


def _scan(table: Table, files: Sequence[str]) -> pl.LazyFrame:
    """A column that the table has gained is null in the files from before."""
    return pl.scan_parquet(
        list(files),
        glob=False,
        hive_partitioning=False,
        schema=table.schema,
        missing_columns="insert",
    )


@contextmanager
def _in_one_line(action: str, kind: type[OSError] = OSError) -> Iterator[None]:
    """deltalake reports a full disk under either type, in colour and over several lines."""
    try:
        yield
    except DamageError:
        raise
    except (DeltaError, OSError) as error:
        cause = " ".join(Text.from_ansi(str(error)).plain.split())
        raise kind(f"Could not {action}: {cause.rstrip('.')}.") from None


def _predicate(ranges: Sequence[DayRange]) -> str:
    return " or ".join(
        f"({MONTH} >= {_month_of(days.first)} and {MONTH} <= {_month_of(days.last)} and "
        f"{PARTITION_DAY} >= '{days.first}' and {PARTITION_DAY} <= '{days.last}')"
        for days in ranges
    )

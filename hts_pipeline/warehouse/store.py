"""The Delta tables of one home. Each write is one atomic commit, and readers never block.

A write returns once it is durable. A damaged table is neither read, written nor tidied.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError
from polars.io.plugins import register_io_source
from rich.text import Text

from hts_pipeline.days import DayRange, ranges_of
from hts_pipeline.errors import DamageError, HtsError
from hts_pipeline.warehouse import maintenance
from hts_pipeline.warehouse.format_version import check_format, stamp_format
from hts_pipeline.warehouse.maintenance import NO_RETRY, PROPERTIES
from hts_pipeline.warehouse.manifest import (
    LOG,
    MONTH,
    Manifest,
    log_fault,
    open_delta,
    read_version,
)
from hts_pipeline.warehouse.place import Disk, Place
from hts_pipeline.warehouse.salvage import examine
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, Table

Files = tuple[str, ...]


@dataclass(frozen=True)
class Commit:
    """The rows written to each of a table's days. A table without days has one key, None."""

    table: Table
    rows: Mapping[date | None, int]


class Store:
    """The tables in the home's `folder`, or else in the `place` given.

    Writers must hold the home's lock, and be within `leased`. `before_write` is told the table and
    days of a commit.
    """

    def __init__(self, folder: Path, place: Place | None = None) -> None:
        self.folder, self.place = folder, place or Disk(folder)
        check_format(self.place)
        self.before_write: Callable[[Table, Collection[date]], None] = lambda table, days: None
        self.commits: list[Commit] = []
        self._is_leased = False
        self._opened: dict[str, DeltaTable] = {}
        self._months_at: dict[str, tuple[Manifest, dict[int, Files]]] = {}
        self._checked_files: set[str] = set()
        # A file never changes, so a month's keys are read once for as long as it has the same ones.
        self._keys: dict[Files, dict[date, int]] = {}

    @contextmanager
    def leased(self, writer: str) -> Iterator[None]:
        """Wait until no other home is writing to these tables."""
        with self.place.leased(writer) as was_abandoned:
            # The writer before may have repaired a log.
            self._opened, self._months_at, self._is_leased = {}, {}, True
            try:
                for name in self.place.names() if was_abandoned else ():
                    with suppress(DamageError):  # It is not written until it is repaired.
                        self._fence(name)
                yield
            finally:
                self._is_leased = False

    def check(self, tables: Iterable[Table]) -> None:
        """Raise if any is damaged. Rows that one has lost would be made anew from the others."""
        for table in tables:
            path, logged = self.place / table.name, self._open(table.name)[0]
            # What was never flushed can have holes anywhere, so it is read in full.
            sealed = Manifest.read(path) or Manifest()
            if logged.files.keys() - sealed.files.keys() and examine(path):
                raise DamageError(f"The table {path} has a file that cannot be read.")

    def files(self, table: Table, days: DayRange | None = None) -> list[str]:
        """The Parquet files of the table's current version that may hold those days."""
        return [file for files in self._months(table, days).values() for file in files]

    def scan(self, table: Table, days: DayRange | None = None) -> pl.LazyFrame:
        files = self.files(table, days)
        if not files:
            return pl.LazyFrame(schema=table.schema)
        rows = self._scan(table, files)
        return (
            rows.filter(pl.col(PARTITION_DAY).is_between(days.first, days.last)) if days else rows
        )

    def newest_day(self, table: Table, until: date = date.max) -> date | None:
        """The last day held up to `until`. Older months than its own are not opened."""
        day = pl.col(PARTITION_DAY)
        for month, files in sorted(self._months(table, None).items(), reverse=True):
            if month <= _month_of(until) and (
                newest := self._scan(table, files)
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
            rows = self._scan(table, [file for files in unread.values() for file in files])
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
        self._commit(table, rows, days)
        counts = dict(rows[PARTITION_DAY].value_counts().iter_rows())
        self.commits.append(Commit(table, {day: counts.get(day, 0) for day in days}))

    def replace_all(self, table: Table, rows: pl.DataFrame) -> None:
        """Replace a table that has no days."""
        self._commit(table, rows, ())
        self.commits.append(Commit(table, {None: rows.height}))

    def tidy(self, table: Table) -> None:
        """Compact and vacuum the table. No row changes, and no reader is disturbed."""
        path = self.place / table.name
        self._months_at.pop(table.name, None)  # Look again, since this deletes files.
        if self.files(table):
            with self._changing(table.name, "tidy"):
                maintenance.tidy(path)

    def _open(self, name: str) -> tuple[Manifest, dict[int, Files]]:
        """The current version, checked when it is first seen."""
        path, known = self.place / name, self._months_at.get(name)
        if known and self._is_leased:
            return known
        with _one_line_errors("read", path, DamageError):
            if delta := self._opened.get(name):
                delta.update_incremental()
                if known and known[0].version == delta.version():
                    return known
            # The log is read after the manifest, so that a writer cannot put it behind.
            sealed = Manifest.read(path)
            if delta:
                delta.update_incremental()
            elif (path / LOG).names() and DeltaTable.is_deltatable(str(path), path.options):
                delta = open_delta(path)
            logged, paths = read_version(delta) if delta else (Manifest(), {})
        months = {month: tuple(str(path / one) for one in paths[month]) for month in paths}
        if fault := log_fault(path, logged, sealed):
            raise DamageError(f"The table {path} is damaged: {fault}.")
        new = {file: logged.files[file].size for file in logged.files.keys() - self._checked_files}
        if torn := path.torn_files(new):
            raise DamageError(f"{path / torn[0]} is missing or damaged.")
        if delta:  # A damaged table is not kept open, since a repair replaces its log.
            self._opened[name] = delta
        self._checked_files.update(new)
        self._months_at[name] = logged, months
        return logged, months

    def _months(self, table: Table, days: DayRange | None) -> dict[int, Files]:
        return {
            month: files
            for month, files in self._open(table.name)[1].items()
            if days is None or _month_of(days.first) <= month <= _month_of(days.last)
        }

    def _commit(self, table: Table, rows: pl.DataFrame, days: Collection[date]) -> None:
        """Replace those days or, without any, the table."""
        # Imported here because pandera is slow to load, and readers have no use for it.
        from hts_pipeline.warehouse.validation import validate

        rows, day = rows.select(table.schema.names()), pl.col(PARTITION_DAY)
        validate(table, rows)
        if days:
            rows = rows.with_columns((day.dt.year() * 100 + day.dt.month()).alias(MONTH))
        path = self.place / table.name
        with self._changing(table.name, "write"):
            self._open(table.name)[0].seal(path)
            self.before_write(table, days)
            stamp_format(self.place)
            # This follows the version that was open while the lease still held, or it fails.
            delta = self._opened.get(table.name)
            how: dict[str, Any] = {"mode": "error"}
            if delta:
                predicate = _predicate(ranges_of(days)) if days else None
                how = {"mode": "overwrite", "schema_mode": "merge", "predicate": predicate}
            path.confirm_lease()
            write_deltalake(
                delta or str(path),
                rows,
                partition_by=MONTH if days else None,
                configuration=PROPERTIES,
                storage_options=path.options,
                commit_properties=NO_RETRY,
                **how,
            )

    def _fence(self, name: str) -> None:
        """Commit an empty version, so that a pending commit by the previous writer fails."""
        if not (self.place / name / LOG).names():
            return
        self._open(name)
        if delta := self._opened.get(name):
            with self._changing(name, "write"):
                self.place.confirm_lease()
                columns = delta.metadata().partition_columns
                delta.create_write_transaction([], "append", delta.schema(), columns)

    @contextmanager
    def _changing(self, name: str, action: str) -> Iterator[None]:
        """What the block commits is durable, and in the manifest, when it ends."""
        with _one_line_errors(action, self.place / name):
            try:
                yield
            except CommitFailedError:
                self.place.confirm_lease()  # Its loss is the likely cause.
                raise
            finally:
                self._months_at.pop(name, None)
            self._open(name)[0].seal(self.place / name)

    def _scan(self, table: Table, files: Sequence[str]) -> pl.LazyFrame:
        """A column that the table has gained is null in the files from before."""
        rows = pl.scan_parquet(
            list(files),
            glob=False,
            hive_partitioning=False,
            schema=table.schema,
            missing_columns="insert",
            storage_options=self.place.options,
            credential_provider=None,
        )
        return _with_one_line_errors(rows, self.place / table.name) if self.place.options else rows


def _month_of(day: date) -> int:
    return day.year * 100 + day.month


def _with_one_line_errors(rows: pl.LazyFrame, path: Place) -> pl.LazyFrame:
    """A bucket can fail whenever the rows are collected, and Polars would quote its answer."""

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = rows if most is None else rows.head(most)
        wanted = wanted if predicate is None else wanted.filter(predicate)
        with _one_line_errors("read", path):
            found = (wanted.select(columns) if columns else wanted).collect()
        yield found

    return register_io_source(read, schema=rows.collect_schema())


@contextmanager
def _one_line_errors(action: str, path: Place, kind: type[OSError] = OSError) -> Iterator[None]:
    """deltalake reports a full disk under either type, in colour and over several lines."""
    try:
        yield
    except HtsError:
        raise
    except (DeltaError, OSError) as error:
        path.check_reachable()
        cause = " ".join(path.without_secrets(Text.from_ansi(str(error)).plain).split())
        raise kind(f"Could not {action} {path}: {cause.rstrip('.')}.") from None


def _predicate(ranges: Sequence[DayRange]) -> str:
    return " or ".join(
        f"({MONTH} >= {_month_of(days.first)} and {MONTH} <= {_month_of(days.last)} and "
        f"{PARTITION_DAY} >= '{days.first}' and {PARTITION_DAY} <= '{days.last}')"
        for days in ranges
    )

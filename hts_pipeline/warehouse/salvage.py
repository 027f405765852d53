"""Gives a damaged table a new log over its intact files. Nothing is deleted."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from deltalake import DeltaTable, Field, Schema, convert_to_deltalake
from deltalake.exceptions import DeltaError
from deltalake.schema import PrimitiveType

from hts_pipeline.drafts import set_aside
from hts_pipeline.warehouse.manifest import (
    LOG,
    DataFile,
    Manifest,
    data_files,
    is_whole,
    log_fault,
    name_in,
    unlogged_files,
)
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.upkeep import MONTH, PROPERTIES


@dataclass(frozen=True)
class Salvage:
    """The files that a table should have, and those of them that cannot be read."""

    table: Path
    wanted: Manifest
    lost: dict[str, DataFile]

    def apply(self, aside: Path) -> None:
        """The manifest stands until the new log does, so this can be stopped and run again."""
        table, kept = self.table, self.wanted.files.keys() - self.lost.keys()
        self.wanted.write(table)
        unwanted = [file for file in data_files(table) if name_in(table, file) not in kept]
        for path in (table / LOG, *unwanted):
            if path.exists():
                set_aside(path, aside / table.name / name_in(table, path))
        if kept:
            has_days = any(name.startswith(MONTH) for name in kept)
            convert_to_deltalake(
                table,
                partition_by=Schema([Field(MONTH, PrimitiveType("integer"))]) if has_days else None,
                partition_strategy="hive" if has_days else None,
                configuration=PROPERTIES,
            )
        (Manifest.of(DeltaTable(table)) if kept else Manifest()).seal(table, whole=True)


def examine(table: Path) -> Salvage | None:
    """None for a sound table. Every file is read in full."""
    if not table.is_dir():
        return None
    sealed, (logged, is_newest) = Manifest.read(table), _last_readable(table)
    is_trusted = is_newest and not log_fault(table, logged, sealed)
    if is_trusted and not (lost := _unreadable(table, logged)):
        return None
    if not sealed:
        wanted = logged if is_trusted else _with_unlogged(table, logged)
    elif is_trusted and lost.keys() <= sealed.files.keys():
        wanted = logged
    else:
        # Whatever came after the manifest was never reported, and its run is in the journal.
        wanted = sealed
    return Salvage(table, wanted, _unreadable(table, wanted))


def _last_readable(table: Path) -> tuple[Manifest, bool]:
    """The newest version whose log is whole, and whether it is the newest of all."""
    entries = sorted(int(file.stem) for file in (table / LOG).glob(f"{'[0-9]' * 20}.json"))
    for version in reversed(entries):
        with suppress(DeltaError, OSError):
            is_newest = version == entries[-1]
            logged = Manifest.of(DeltaTable(table, version=None if is_newest else version))
            if not log_fault(table, logged, Manifest()):
                return logged, is_newest
    return Manifest(), not any((table / LOG).glob("*.parquet")) and not entries


def _with_unlogged(table: Path, logged: Manifest) -> Manifest:
    """Without a manifest, a lost commit is known by its files, which replaced those of its days."""
    files = dict(logged.files)
    days = {name: _days(table / name) for name in files}
    for file in sorted(unlogged_files(table, logged), key=lambda file: file.stat().st_mtime):
        days[name_in(table, file)] = own = _days(file)
        dated = [day for day in own if day]
        files[name_in(table, file)] = DataFile(
            file.stat().st_size, min(dated, default=None), max(dated, default=None)
        )
    newer = set[date | None]()
    for name in reversed(list(files)):
        if days[name] & newer:
            del files[name]
        elif name not in logged.files:
            newer |= days[name]
    return Manifest(version=logged.version + 1, files=files)


def _days(file: Path) -> set[date | None]:
    """A table without days has one, None."""
    if (rows := _read(file)) is None:
        return set()
    return set(rows[PARTITION_DAY].unique()) if PARTITION_DAY in rows else {None}


def _unreadable(table: Path, manifest: Manifest) -> dict[str, DataFile]:
    return {
        name: file
        for name, file in manifest.files.items()
        if not is_whole(table / name, file.size) or _read(table / name) is None
    }


def _read(file: Path) -> pl.DataFrame | None:
    try:
        return pl.read_parquet(file, glob=False, hive_partitioning=False)
    except PermissionError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None

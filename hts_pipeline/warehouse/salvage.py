"""Gives a damaged table a new log over its intact files. Nothing is deleted."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from deltalake import Field, Schema, convert_to_deltalake
from deltalake.exceptions import DeltaError
from deltalake.schema import PrimitiveType

from hts_pipeline.warehouse.maintenance import PROPERTIES
from hts_pipeline.warehouse.manifest import (
    LOG,
    MONTH,
    DataFile,
    Manifest,
    data_files,
    log_fault,
    open_delta,
    unlogged_files,
)
from hts_pipeline.warehouse.place import Place
from hts_pipeline.warehouse.table import PARTITION_DAY


@dataclass(frozen=True)
class Salvage:
    """The files that a table should have, and those of them that cannot be read."""

    table: Place
    wanted: Manifest
    lost: dict[str, DataFile]

    def apply(self, aside: Path) -> None:
        """The manifest stands until the new log does, so this can be stopped and run again."""
        table, kept = self.table, self.wanted.files.keys() - self.lost.keys()
        self.wanted.write(table)
        # The newest entry goes first, so that what is left of the log cannot pass for all of it.
        log = sorted((f"{LOG}/{name}" for name in (table / LOG).files()), reverse=True)
        for name in (*log, *data_files(table).keys() - kept):
            (table / name).set_aside(aside / table.name / name)
        if kept:
            has_days = any(name.startswith(MONTH) for name in kept)
            table.confirm_lease()
            convert_to_deltalake(
                str(table),
                partition_by=Schema([Field(MONTH, PrimitiveType("integer"))]) if has_days else None,
                partition_strategy="hive" if has_days else None,
                configuration=PROPERTIES,
                storage_options=table.options,
            )
        (Manifest.of(open_delta(table)) if kept else Manifest()).seal(table, whole=True)


def examine(table: Place) -> Salvage | None:
    """None for a sound table. Every file is read in full."""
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


def _last_readable(table: Place) -> tuple[Manifest, bool]:
    """The newest version whose log is whole, and whether it is the newest of all."""
    names = (table / LOG).names()
    entries = [int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name)]
    for version in reversed(entries):
        is_newest = version == entries[-1]
        try:
            logged = Manifest.of(open_delta(table, None if is_newest else version))
        except (DeltaError, OSError):
            table.check_reachable()
            continue
        if not log_fault(table, logged, Manifest()):
            return logged, is_newest
    return Manifest(), not any(name.endswith(".parquet") for name in names) and not entries


def _with_unlogged(table: Place, logged: Manifest) -> Manifest:
    """Without a manifest, a lost commit is known by its files, which replaced those of its days."""
    files = dict(logged.files)
    days = {name: _days(table / name) for name in files}
    for name, stat in sorted(unlogged_files(table, logged).items(), key=lambda f: f[1].modified):
        days[name] = own = _days(table / name)
        dated = [day for day in own if day]
        files[name] = DataFile(stat.size, min(dated, default=None), max(dated, default=None))
    newer = set[date | None]()
    for name in reversed(list(files)):
        if days[name] & newer:
            del files[name]
        elif name not in logged.files:
            newer |= days[name]
    return Manifest(version=logged.version + 1, files=files)


def _days(file: Place) -> set[date | None]:
    """A table without days has one, None."""
    if (rows := _read(file)) is None:
        return set()
    return set(rows[PARTITION_DAY].unique()) if PARTITION_DAY in rows else {None}


def _unreadable(table: Place, manifest: Manifest) -> dict[str, DataFile]:
    torn = table.torn_files({name: file.size for name, file in manifest.files.items()})
    return {
        name: file
        for name, file in manifest.files.items()
        if name in torn or _read(table / name) is None
    }


def _read(file: Place) -> pl.DataFrame | None:
    content = file.read() or b""
    try:
        return pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None

"""A table's own list of its files, written once a commit is on the disk.

deltalake flushes nothing, and takes a log that has lost its newest entries for an older table.
The manifest shows such a loss, and is enough to write the log again.
"""

import json
from datetime import date
from pathlib import Path
from typing import NamedTuple, Self

from deltalake import DeltaTable
from pydantic import BaseModel, ValidationError

from hts_pipeline.drafts import flush, replacing
from hts_pipeline.warehouse.table import PARTITION_DAY

LOG = "_delta_log"
# Vacuum leaves a name that starts with an underscore.
_FILE = "_manifest.json"
_PARQUET_END = b"PAR1"


class DataFile(NamedTuple):
    size: int
    first_day: date | None
    last_day: date | None


class Manifest(BaseModel):
    """The files of one version, by their paths in the table's folder."""

    version: int = -1
    files: dict[str, DataFile] = {}

    @classmethod
    def of(cls, delta: DeltaTable) -> Self:
        added = delta.get_add_actions(flatten=True)
        columns = (
            added[name].to_pylist() if name in added.column_names else [None] * added.num_rows
            for name in ("path", "size_bytes", f"min.{PARTITION_DAY}", f"max.{PARTITION_DAY}")
        )
        rows = zip(*columns, strict=True)
        return cls(version=delta.version(), files={row[0]: DataFile(*row[1:]) for row in rows})

    @classmethod
    def read(cls, table: Path) -> Self | None:
        """None if it is damaged, or the table is from a release that kept none."""
        try:
            return cls.model_validate_json((table / _FILE).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def write(self, table: Path) -> None:
        table.mkdir(exist_ok=True)
        with replacing(table / _FILE) as draft:
            draft.write_text(self.model_dump_json(), "utf-8")

    def seal(self, table: Path, whole: bool = False) -> None:
        """Flush what is new since the stored manifest, or the `whole`, and then take its place."""
        if self == (stored := None if whole else self.read(table)):
            return
        old = stored or Manifest()
        new = [table / name for name in self.files.keys() - old.files.keys()]
        # Checkpoints sort with their entries, and the pointer to them last.
        log = (file for file in (table / LOG).glob("*") if "#" not in file.name)
        new += [file for file in log if file.name >= f"{old.version + 1:020}"]
        for path in (*new, *{file.parent for file in new}):
            flush(path)
        self.write(table)
        if not stored:
            flush(table.parent)
            flush(table.parent.parent)


def log_fault(table: Path, logged: Manifest, sealed: Manifest | None) -> str | None:
    """Why the log, which gave `logged`, cannot be trusted."""
    if sealed and logged.version <= sealed.version:
        return None if logged == sealed else "its log has lost a commit"
    # Only a kill, a writer at work or an older release leaves the log ahead.
    for version in range(sealed.version + 1 if sealed else 0, logged.version + 1):
        entry = table / LOG / f"{version:020}.json"
        if entry.exists() and not _is_json_lines(entry):
            return f"{entry.name} in its log is cut short"
    if not sealed and unlogged_files(table, logged) and not Manifest.read(table):
        return "it has files that are newer than its log"
    return None


def unlogged_files(table: Path, logged: Manifest) -> list[Path]:
    """The data files that no entry names, from after the last entry that can be read."""
    others = [file for file in data_files(table) if name_in(table, file) not in logged.files]
    if not others:
        return []
    log = b"".join(
        entry.read_bytes()
        for entry in (table / LOG).glob("*.json")
        if entry.name <= f"{logged.version:020}.json"
    )
    last = table / LOG / f"{logged.version:020}.json"
    # A copy has new times, but the log keeps the old ones.
    lines = last.read_bytes().splitlines() if last.exists() and _is_json_lines(last) else []
    stamps = (json.loads(line).get("commitInfo", {}).get("timestamp", 0) for line in lines)
    since = max(stamps, default=0) / 1000
    return [f for f in others if f.name.encode() not in log and f.stat().st_mtime >= since]


def data_files(table: Path) -> list[Path]:
    return [file for file in table.rglob("*.parquet") if file.parent.name != LOG]


def name_in(table: Path, file: Path) -> str:
    return file.relative_to(table).as_posix()


def is_whole(file: Path, size: int) -> bool:
    """A power cut leaves a file absent, short or ending in zeros."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(size - len(_PARQUET_END), 0))
            return stream.read(len(_PARQUET_END) + 1) == _PARQUET_END
    except FileNotFoundError:
        return False


def _is_json_lines(file: Path) -> bool:
    try:
        return bool([json.loads(line) for line in file.read_bytes().splitlines()])
    except ValueError:
        return False

"""The list of a table's files, written once a commit is durable.

deltalake flushes nothing, and takes a log that has lost its newest entries for an older table.
The manifest shows such a loss, and is enough to write the log again. It is kept outside the table's
folder, so it also shows the loss of that.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple, Self

from deltalake import DeltaTable
from pydantic import BaseModel, ValidationError

from hts_pipeline.warehouse.place import Place, Stat
from hts_pipeline.warehouse.table import PARTITION_DAY

LOG, MANIFESTS = "_delta_log", "_manifests"
MONTH = "partition_month"


class DataFile(NamedTuple):
    size: int
    first_day: date | None
    last_day: date | None


class Manifest(BaseModel):
    """The files of one version, by their paths in the table's folder."""

    version: int = -1
    files: dict[str, DataFile] = {}

    @classmethod
    def of(cls, delta: DeltaTable) -> "Manifest":
        return read_version(delta)[0]

    @classmethod
    def read(cls, table: Place) -> Self | None:
        """None if it is damaged, or the table is from a release that kept none."""
        try:
            return cls.model_validate_json(_file(table).read() or b"")
        except ValidationError:
            return None

    def write(self, table: Place) -> None:
        _file(table).write(self.model_dump_json().encode())

    def seal(self, table: Place, whole: bool = False) -> None:
        """Flush the files added since the stored manifest (all, if `whole`), then replace it."""
        if self != (stored := None if whole else self.read(table)):
            table.flush(self._new_since(stored or Manifest(), table))
            self.write(table)

    def _new_since(self, old: "Manifest", table: Place) -> Iterator[str]:
        yield from self.files.keys() - old.files.keys()
        # Checkpoints sort with their entries, and the pointer to them last.
        for name in (table / LOG).names():
            if "#" not in name and name >= f"{old.version + 1:020}":
                yield f"{LOG}/{name}"


def read_version(delta: DeltaTable) -> tuple[Manifest, dict[int, list[str]]]:
    """The open version's files, and each month's paths, in order. Without days, the month is 0."""
    added = delta.get_add_actions(flatten=True)
    days = f"min.{PARTITION_DAY}", f"max.{PARTITION_DAY}"
    columns = (
        added[name].to_pylist() if name in added.column_names else [None] * added.num_rows
        for name in ("path", f"partition.{MONTH}", "size_bytes", *days)
    )
    files, months = {}, defaultdict(list)
    for path, month, *details in zip(*columns, strict=True):
        files[path] = DataFile(*details)
        months[month or 0].append(path)
    in_order = {month: sorted(months[month]) for month in sorted(months)}
    return Manifest(version=delta.version(), files=files), in_order


def open_delta(table: Place, version: int | None = None) -> DeltaTable:
    return DeltaTable(str(table), version, table.options)


def log_fault(table: Place, logged: Manifest, sealed: Manifest | None) -> str | None:
    """Why the log, which gave `logged`, cannot be trusted."""
    if sealed and logged.version <= sealed.version:
        if logged == sealed:
            return None
        return "its log has lost a commit" if logged.version >= 0 else "its log is missing"
    # Only a kill, a writer at work or an older release leaves the log ahead.
    for version in range(sealed.version + 1 if sealed else 0, logged.version + 1):
        entry = _entry(table, version)
        if (content := entry.read()) is not None and not _actions(content):
            return f"{entry.name} in its log is cut short"
    if not sealed and unlogged_files(table, logged) and not Manifest.read(table):
        return "it has files that are newer than its log"
    return None


def unlogged_files(table: Place, logged: Manifest) -> dict[str, Stat]:
    """The data files that no entry names, from after the last entry that can be read."""
    others = {name: stat for name, stat in data_files(table).items() if name not in logged.files}
    if not others:
        return {}
    last = _entry(table, logged.version)
    log = b"".join(
        (table / LOG / name).read() or b""
        for name in (table / LOG).names()
        if name.endswith(".json") and name <= last.name
    )
    # A copy has new times, but the log keeps the old ones.
    stamps = (one.get("commitInfo", {}).get("timestamp", 0) for one in _actions(last.read() or b""))
    since = table.round_timestamp(max(stamps, default=0) / 1000)
    return {
        name: stat
        for name, stat in others.items()
        if (table / name).name.encode() not in log and stat.modified >= since
    }


def data_files(table: Place) -> dict[str, Stat]:
    return {
        name: stat
        for name, stat in table.files().items()
        if name.endswith(".parquet") and not name.startswith(LOG)
    }


def _file(table: Place) -> Place:
    return table.parent / MANIFESTS / f"{table.name}.json"


def _entry(table: Place, version: int) -> Place:
    return table / LOG / f"{version:020}.json"


def _actions(entry: bytes) -> list[dict]:
    """The actions in a log entry. Empty if it is cut short."""
    try:
        return [json.loads(line) for line in entry.splitlines()]
    except ValueError:
        return []

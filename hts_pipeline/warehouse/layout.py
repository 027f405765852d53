"""Where things are in a Delta table's folder."""

from datetime import date
from itertools import groupby
from pathlib import Path

from deltalake import DeltaTable

MONTH = "partition_month"

Files = tuple[str, ...]


def month_of(day: date) -> int:
    return day.year * 100 + day.month


def files_by_month(delta: DeltaTable) -> dict[int, Files]:
    """Oldest first. A table without days has one month, 0."""

    def month(file: str) -> int:
        name, _, value = Path(file).parent.name.partition("=")
        return int(value) if name == MONTH else 0

    return {key: tuple(files) for key, files in groupby(sorted(delta.file_uris()), month)}


def log_entries(table: Path, suffix: str) -> list[str]:
    """Each name starts with a version, padded with zeros to 20 digits."""
    return [entry.name for entry in table.glob(f"_delta_log/[0-9]*{suffix}")]


def newest_commit(table: Path) -> str | None:
    return max(log_entries(table, ".json"), default=None)

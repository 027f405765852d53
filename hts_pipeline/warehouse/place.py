"""A file or folder among the tables. The store needs no more of a disk or a bucket than this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hts_pipeline.atomic import atomic_write, flush, set_aside

LEASE = "_lock"
_PARQUET_END = b"PAR1"


class Stat(NamedTuple):
    size: int
    modified: float


class Place(ABC):
    """`str` gives its path or URL, which deltalake and Polars open with `options`."""

    @property
    def options(self) -> dict[str, str] | None:
        return None

    @abstractmethod
    def __truediv__(self, name: str) -> "Place": ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> "Place": ...

    @abstractmethod
    def files(self) -> dict[str, Stat]:
        """Those at any depth, by their paths from here."""

    @abstractmethod
    def names(self) -> list[str]:
        """The files and folders that are directly in it, sorted."""

    @abstractmethod
    def read(self) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def write(self, content: bytes) -> None:
        """Replace the file whole and durably."""

    @abstractmethod
    def delete(self) -> None: ...

    @abstractmethod
    def set_aside(self, to: Path) -> None:
        """Move the file out of the tables."""

    @abstractmethod
    def torn_files(self, sizes: Mapping[str, int]) -> list[str]:
        """Those of these Parquet files that are missing or cut short, given their `sizes`."""

    @abstractmethod
    def flush(self, names: Iterable[str]) -> None:
        """Make durable what deltalake has written in this table."""

    @abstractmethod
    def delete_partial_files(self) -> None:
        """Delete the files that a killed deltalake had half written in this table."""

    @abstractmethod
    def check_reachable(self) -> None:
        """Raise if the storage is out of reach, so that an outage is never taken for damage."""

    @abstractmethod
    def leased(self, writer: str) -> AbstractContextManager[bool]:
        """Keep other homes' writers out. It yields whether the last writer abandoned its lease."""

    @abstractmethod
    def confirm_lease(self) -> None:
        """Raise unless this writer may still write."""

    def round_timestamp(self, seconds: float) -> float:
        """A time at the resolution of this storage's modification times."""
        return seconds

    def without_secrets(self, message: str) -> str:
        return message


@dataclass(frozen=True)
class Disk(Place):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Disk":
        return Disk(self.path / name)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "Disk":
        return Disk(self.path.parent)

    def files(self) -> dict[str, Stat]:
        found = {}
        for file in self.path.rglob("*"):
            try:
                if not file.is_dir():
                    stat = file.stat()
                    found[file.relative_to(self.path).as_posix()] = Stat(
                        stat.st_size, stat.st_mtime
                    )
            except FileNotFoundError:
                continue  # A writer has just renamed or vacuumed it.
        return found

    def names(self) -> list[str]:
        return sorted(path.name for path in self.path.iterdir()) if self.path.is_dir() else []

    def read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, content: bytes) -> None:
        new = [folder for folder in self.path.parents if not folder.exists()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.path) as draft:
            draft.write_bytes(content)
        for folder in new:
            flush(folder.parent)

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    def set_aside(self, to: Path) -> None:
        set_aside(self.path, to)

    def torn_files(self, sizes: Mapping[str, int]) -> list[str]:
        return [name for name, size in sizes.items() if not _is_whole(self.path / name, size)]

    def flush(self, names: Iterable[str]) -> None:
        if files := [self.path / name for name in names]:
            for path in (*files, *{file.parent for file in files} | {self.path}, self.path.parent):
                flush(path)

    def delete_partial_files(self) -> None:
        # A file is written as NAME#1 and then renamed. Vacuum cannot see such names.
        for draft in self.path.glob("**/*#[0-9]*"):
            draft.unlink()

    def check_reachable(self) -> None:
        """A disk is always in reach."""

    def leased(self, writer: str) -> AbstractContextManager[bool]:
        """Only its own home writes here, under the home's lock."""
        return nullcontext(False)

    def confirm_lease(self) -> None:
        """The home's lock lasts as long as its process."""


def _is_whole(file: Path, size: int) -> bool:
    """A power cut leaves a file absent, short or ending in zeros."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(size - len(_PARQUET_END), 0))
            return stream.read(len(_PARQUET_END) + 1) == _PARQUET_END
    except FileNotFoundError:
        return False

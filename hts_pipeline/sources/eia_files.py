"""The two places that hold EIA's six-month files: a folder, or a web server behind a cache."""

import gzip
import hashlib
import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol

import polars as pl
from filelock import FileLock
from pydantic import StringConstraints, TypeAdapter, ValidationError

from hts_pipeline.atomic import atomic_write
from hts_pipeline.errors import InputError
from hts_pipeline.sources.eia_balance import HalfYear, read_balance
from hts_pipeline.sources.web import Reply, Service, TransientError, today

EIA_FILES_URL = "https://www.eia.gov/electricity/gridmonitor/sixMonthFiles"

# EIA does not say when a half-year's file first appears.
_DAYS_UNTIL_DUE = 14
_GZIP_MAGIC = b"\x1f\x8b"
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_PRINTABLE = Annotated[str, StringConstraints(pattern=r"^[!-~]([ -~]*[!-~])?$")]
_HEADERS = TypeAdapter(dict[_PRINTABLE, _PRINTABLE])


@dataclass(frozen=True)
class FileKind:
    """A kind of EIA's files. One that a forecast can do without has a finite `time_budget`."""

    name: str
    read: Callable[[Path, HalfYear], pl.DataFrame]
    time_budget: float = math.inf


BALANCE = FileKind("BALANCE", read_balance)


class Files(Protocol):
    @property
    def address(self) -> str:
        """The place, for messages."""
        ...

    def load(self, half: HalfYear) -> pl.DataFrame | None:
        """A half-year's rows, or None if there is no such file."""
        ...


class Folder:
    """Files on disk, plain or gzipped. Of two copies, the newer is read."""

    def __init__(self, folder: Path, kind: FileKind = BALANCE) -> None:
        self._folder, self._kind = folder, kind
        self.address = str(folder)

    def load(self, half: HalfYear) -> pl.DataFrame | None:
        if self._folder.is_file():
            raise InputError(f"The source {self._folder} is a file. Give the folder that holds it.")
        if not self._folder.is_dir():
            raise InputError(f"The source folder {self._folder} does not exist.")
        name = half.file_of(self._kind.name).lower()
        copies = [
            path for path in self._folder.iterdir() if path.name.lower() in (name, f"{name}.gz")
        ]
        if not copies:
            return None
        newest = max(copies, key=lambda path: (path.stat().st_mtime, path.name))
        return self._kind.read(newest, half)


def open_files(location: str, cache: Path, kind: FileKind = BALANCE) -> Files:
    """The files of a `kind` at a folder or a base URL. Downloads are kept in `cache`."""
    if location.lower().startswith(("http://", "https://")):
        return Downloads(location, cache, kind)
    return Folder(Path(location).expanduser(), kind)


def download_folder(cache: Path, address: str) -> Path:
    return cache / hashlib.sha256(address.encode()).hexdigest()[:12]


class Downloads:
    """Files under a base URL. Each is checked for changes once in this object's life."""

    def __init__(self, url: str, cache: Path, kind: FileKind = BALANCE) -> None:
        self._service, self._kind = Service(url, time_budget=kind.time_budget), kind
        self.address = self._service.address.rstrip("/")
        self._cache = download_folder(cache, self.address)
        self._exists: dict[HalfYear, bool] = {}

    def load(self, half: HalfYear) -> pl.DataFrame | None:
        if self._exists.get(half) is False:
            return None
        self._cache.mkdir(parents=True, exist_ok=True)
        with FileLock(self._cache / f"{self._name(half)}.lock"):
            rows = self._cached(half)
            if rows is None or half not in self._exists:
                rows = self._service.retry(lambda: self._refresh(half, rows), self._name(half))
        self._exists[half] = rows is not None
        return rows

    def _name(self, half: HalfYear) -> str:
        return half.file_of(self._kind.name)

    def _copy(self, half: HalfYear) -> Path:
        # gzip's checksum exposes any damage to the copy.
        return self._cache / f"{self._name(half)}.gz"

    def _conditions(self, half: HalfYear) -> Path:
        return self._cache / f"{self._name(half)}.json"

    def _cached(self, half: HalfYear) -> pl.DataFrame | None:
        with suppress(InputError):
            return self._kind.read(self._copy(half), half)
        return None

    def _refresh(self, half: HalfYear, cached: pl.DataFrame | None) -> pl.DataFrame | None:
        headers = {}
        if cached is not None:
            with suppress(OSError, ValidationError):
                headers = _HEADERS.validate_json(self._conditions(half).read_bytes())
        is_eia = self.address == EIA_FILES_URL
        reply = self._service.get(self._name(half), headers=headers)
        if reply.status == 404 and not is_eia:
            reply = self._service.get(f"{self._name(half)}.gz", headers=headers)
        if reply.status == 304 and headers:
            return cached

        seen_before = self._copy(half).exists()
        # A mirror may hold only some half-years; EIA holds them all.
        if reply.status == 404 and not (seen_before or (_is_due(half) and is_eia)):
            return None
        if reply.status != 200:
            raise reply.failure()
        if not reply.body[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            return self._store(half, reply)
        if seen_before or (_is_due(half) and (is_eia or self._kind is BALANCE)):
            raise TransientError("the server sent a web page instead of the file")
        return None

    def _store(self, half: HalfYear, reply: Reply) -> pl.DataFrame:
        """Replace the cached copy, but only with a file that reads to its end."""
        is_packed = reply.body.startswith(_GZIP_MAGIC)
        with atomic_write(self._copy(half)) as draft:
            draft.write_bytes(reply.body if is_packed else gzip.compress(reply.body, 1))
            try:
                rows = self._kind.read(draft, half)
            except InputError as error:
                raise TransientError(str(error).replace(str(draft), "the file")) from None
            if rows.is_empty() and _is_due(half):
                raise TransientError("the file has a header but no rows")
            self._conditions(half).unlink(missing_ok=True)
        conditions = {
            condition: reply.headers[name]
            for name, condition in _CONDITIONS.items()
            if name in reply.headers
        }
        self._conditions(half).write_text(json.dumps(conditions), "utf-8")
        return rows


def _is_due(half: HalfYear) -> bool:
    return (today() - half.first_day).days >= _DAYS_UNTIL_DUE

"""A home: the folder that holds all of one installation's state."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from hts_pipeline.errors import InputError

HOME_VARIABLE = "HTS_HOME"
DEFAULT_HOME = Path("~/.hts")


@dataclass(frozen=True)
class Home:
    folder: Path

    def __post_init__(self) -> None:
        if re.search(r"[\[\]|\x00-\x1f]", str(self.folder)):
            raise InputError(
                "Delta tables cannot be kept in a path with [, ], | or a control character: "
                f"{str(self.folder)!r}. Give another with --home or {HOME_VARIABLE}."
            )

    @classmethod
    def at(cls, folder: Path | str | None = None) -> "Home":
        """The home in `folder`, else in $HTS_HOME, else the default one."""
        chosen = folder or os.environ.get(HOME_VARIABLE) or DEFAULT_HOME
        # A Path has already made s3:/ of s3://. One letter is a drive on Windows.
        if address := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/", Path(chosen).as_posix()):
            raise InputError(
                f"A home is a folder on a disk, and cannot be at {address[1]}://. Give a folder "
                f"with --home or {HOME_VARIABLE}. To keep its tables in a bucket, set tables_url "
                "in its settings.toml."
            )
        return cls(Path(chosen).expanduser().resolve())

    def existing(self) -> "Home":
        """For commands that only read, so that a mistyped folder does not pass for an empty one."""
        if not self.folder.is_dir():
            raise InputError(
                f"There is no home at {self.folder}. `hts run` or `hts init` makes one."
            )
        return self

    @property
    def settings_file(self) -> Path:
        return self.folder / "settings.toml"

    @property
    def spare_settings(self) -> Path:
        """The settings at the last run, without their secrets, for `hts repair`."""
        return self.notes / "settings.toml"

    @property
    def tables(self) -> Path:
        return self.folder / "tables"

    @property
    def has_tables(self) -> bool:
        """In its folder or in a bucket."""
        return self.tables.exists() or self._first_table is not None

    def holds(self, first_table: str) -> bool:
        """Whether its tables are those that begin with this one. No bucket is asked."""
        return (self.tables / first_table).exists() or self._first_table == first_table

    @property
    def _first_table(self) -> str | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return json.loads((self.notes / "tables.json").read_bytes())["first_table"]
        return None

    @property
    def downloads(self) -> Path:
        return self.folder / "cache" / "downloads"

    @property
    def fits(self) -> Path:
        return self.folder / "cache" / "fits"

    @property
    def kept_fits(self) -> Path:
        return self.folder / "cache" / "newest_fits"

    @property
    def dagster(self) -> Path:
        return self.folder / "dagster"

    @property
    def dagster_home(self) -> Path:
        """The value of DAGSTER_HOME that opens this home's instance, once a command has made it."""
        return self.dagster / "merged"

    @property
    def notes(self) -> Path:
        """Small files: open alerts, the schedule's plan, the last run, where the tables are."""
        return self.folder / "notes"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def study(self) -> "Home":
        return Home(self.folder / "study")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other run is writing here. A killed run's lock goes with its process."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "run.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logging.getLogger(__name__).warning(
                "Waiting for another run in %s to end.", self.folder
            )
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

"""The format of a home's tables. A release reads only the one that it knows."""

from pathlib import Path

from hts_pipeline.errors import HtsError

FORMAT_VERSION = 1
_FILE = "format_version"


def check_format(tables: Path) -> None:
    stored = _stored(tables)
    if stored in ("", str(FORMAT_VERSION)):
        return
    if not stored.isdecimal():
        raise HtsError(f"{tables / _FILE} is damaged: it should hold a number, such as 1.")
    raise HtsError(
        f"The tables in {tables} have format {stored}, but this release reads format "
        f"{FORMAT_VERSION}. Upgrade hts_pipeline."
    )


def stamp_format(tables: Path) -> None:
    """A kill or a full disk can leave the file empty, which the next write mends."""
    if not _stored(tables):
        tables.mkdir(parents=True, exist_ok=True)
        (tables / _FILE).write_text(f"{FORMAT_VERSION}\n")


def _stored(tables: Path) -> str:
    file = tables / _FILE
    return file.read_text(errors="replace").strip() if file.exists() else ""

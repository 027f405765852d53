"""The format of a home's tables. A release reads only the one that it knows."""

from hts_pipeline.errors import HtsError
from hts_pipeline.warehouse.place import Place

FORMAT_VERSION = 1
_FILE = "format_version"


def check_format(tables: Place) -> None:
    stored = _stored(tables)
    if stored in ("", str(FORMAT_VERSION)):
        return
    if not stored.isdecimal():
        raise HtsError(f"{tables / _FILE} is damaged: it should hold a number, such as 1.")
    raise HtsError(
        f"The tables in {tables} have format {stored}, but this release reads format "
        f"{FORMAT_VERSION}. Upgrade hts_pipeline."
    )


def stamp_format(tables: Place) -> None:
    if not _stored(tables):
        (tables / _FILE).write(f"{FORMAT_VERSION}\n".encode())


def _stored(tables: Place) -> str:
    return ((tables / _FILE).read() or b"").decode(errors="replace").strip()

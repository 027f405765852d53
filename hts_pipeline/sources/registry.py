"""What a source offers, and the sources of demand by name, each imported when it is used."""

from collections.abc import Collection
from datetime import date
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import polars as pl

EIA = "eia"
# Each is called with the cache's folder and the `api_url` setting, and returns a `Source`.
# It is also given `origin_hour` by name, where that setting is not 0.
SOURCES = {EIA: "eia:open_eia"}


class Source(Protocol):
    """One look at a source. A new object sees what was published since."""

    @property
    def address(self) -> str:
        """The place, for messages. It holds no secret."""
        ...

    def read(self, days: Collection[date]) -> "pl.DataFrame":
        """The rows of those of `days` that are published; the other days are left out.

        The columns are those of the dataset's raw table.
        """
        ...

    def newest_day(self) -> date:
        """The newest published day. With none, it raises `NotPublishedError`."""
        ...


def open_source(source: str, cache: Path, api_url: str, origin_hour: int = 0) -> Source:
    """Anything but a name is a folder of EIA's files, or their base URL."""
    if source in SOURCES:
        clock = {"origin_hour": origin_hour} if origin_hour else {}
        return resolve_name(f"{__package__}.{SOURCES[source]}")(cache, api_url, **clock)
    from hts_pipeline.sources.eia import open_mirror

    return open_mirror(source, cache, api_url, origin_hour)

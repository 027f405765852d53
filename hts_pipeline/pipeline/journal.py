"""A journal of the runs that have begun to write and not finished.

Each table commits on its own, and a stored forecast is kept by any run that does not ask for its
day. So before a run writes, it records its request here, for the next run to complete its rows.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from hts_pipeline.days import DayRange
from hts_pipeline.errors import DamageError
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.warehouse.place import Place
from hts_pipeline.warehouse.store import Store


class JournalEntry(BaseModel):
    """A run's request. Its forecasts may have changed from the first day up to `reached`."""

    model_config = ConfigDict(frozen=True)

    days: DayRange
    live: bool
    reissue: bool
    settings: dict[str, Any]
    reached: date | None = None

    @property
    def forecast_days(self) -> DayRange | None:
        return DayRange(self.days.first, self.reached) if self.reached else None

    def file(self, store: Store) -> Place:
        """Named by a digest of the request, so that repeating a run finds its earlier entry."""
        request = digest(self.model_dump_json(exclude={"reached"}), release="")
        return _folder(store) / f"{self.days.first}_{self.days.last}_{abs(request):x}.json"

    def save(self, store: Store) -> None:
        self.file(store).write(self.model_dump_json(indent=2).encode())


def entries(store: Store) -> dict[Place, JournalEntry]:
    found = {}
    for file, entry in _read(store):
        if entry is None:
            raise DamageError(f"{file} is damaged.")
        found[file] = entry
    return found


def damaged(store: Store) -> list[Place]:
    return [file for file, entry in _read(store) if entry is None]


def _read(store: Store) -> Iterator[tuple[Place, JournalEntry | None]]:
    for name in _folder(store).names():
        file = _folder(store) / name
        # One that is gone belongs to a run that has just finished.
        if name.endswith(".json") and (content := file.read()) is not None:
            try:
                yield file, JournalEntry.model_validate_json(content)
            except ValidationError:
                yield file, None


def _folder(store: Store) -> Place:
    return store.place / "unfinished"

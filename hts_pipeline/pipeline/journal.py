"""A journal of the runs that have begun to write and not finished.

Each table commits on its own, and a stored forecast is kept by any run that does not ask for its
day. So before a run writes, it enters what the next one would need to complete its rows.
"""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from hts_pipeline.days import DayRange
from hts_pipeline.drafts import replacing
from hts_pipeline.errors import DamageError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.keys import digest


class Entry(BaseModel):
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

    def file(self, home: Home) -> Path:
        """The same request has the same file."""
        request = digest(self.model_dump_json(exclude={"reached"}), release="")
        return _folder(home) / f"{self.days.first}_{self.days.last}_{abs(request):x}.json"

    def save(self, home: Home) -> None:
        _folder(home).mkdir(parents=True, exist_ok=True)
        with replacing(self.file(home)) as draft:
            draft.write_text(self.model_dump_json(indent=2), "utf-8")


def entries(home: Home) -> dict[Path, Entry]:
    found = {}
    for file in sorted(_folder(home).glob("*.json")):
        try:
            found[file] = Entry.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            continue  # Its run has just finished.
        except ValidationError:
            raise DamageError(f"{file} is damaged.") from None
    return found


def damaged(home: Home) -> Iterator[Path]:
    for file in sorted(_folder(home).glob("*.json")):
        try:
            Entry.model_validate_json(file.read_bytes())
        except ValidationError:
            yield file


def _folder(home: Home) -> Path:
    return home.tables / "unfinished"

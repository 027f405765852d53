"""Small JSON state files in a home's `notes` folder, which its processes share."""

from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from hts_pipeline.atomic import atomic_write
from hts_pipeline.days import DayRange
from hts_pipeline.home import Home


class Note(BaseModel):
    name: ClassVar[str]

    @classmethod
    def file(cls, home: Home) -> Path:
        return home.notes / f"{cls.name}.json"

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """None if it is absent or damaged. No table depends on a note."""
        try:
            return cls.model_validate_json(cls.file(home).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, home: Home) -> None:
        if self == self.read(home):
            return
        home.notes.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.file(home)) as draft:
            draft.write_text(self.model_dump_json(indent=2), "utf-8")


class FirstTick(Note):
    """The first day that the schedule owed, whether or not that tick succeeded."""

    name = "first_tick"
    day: date


class RunPlan(Note):
    """The ranges of days to run, oldest first. The schedule writes it, and a sensor runs them."""

    name = "plan"
    made_at: datetime
    ranges: list[DayRange]
    is_done: bool = False

    @property
    def newest(self) -> DayRange:
        return DayRange(self.ranges[-1].last, self.ranges[-1].last)

    def is_done_since(self, moment: datetime) -> bool:
        return self.is_done and self.made_at >= moment


class TablesBehind(Note):
    """Tables that a partial run left out of date: for each, the upstream table and the days."""

    name = "left_behind"
    tables: dict[str, tuple[str, set[date]]] = {}

    @classmethod
    def of(cls, home: Home) -> Self:
        return cls.read(home) or cls()

    def plus(self, tables: Iterable[str], upstream: str, days: set[date]) -> Self:
        more = {name: (upstream, days | self.tables.get(name, ("", set()))[1]) for name in tables}
        return self.model_copy(update={"tables": self.tables | more})

    def without(self, table: str, days: set[date]) -> Self:
        left = {
            name: (upstream, behind - days if name == table else behind)
            for name, (upstream, behind) in self.tables.items()
        }
        return self.model_copy(
            update={"tables": {name: one for name, one in left.items() if one[1]}}
        )


class LastRun(Note):
    """A copy of Dagster's record, for commands that cannot wait for Dagster to load."""

    name = "last_run"
    run_id: str
    job: str
    status: str
    at: datetime


class Alert(BaseModel):
    """`is_announced` is what the webhook last heard. An alert that `is_event` never resolves."""

    text: str
    raised_at: datetime
    is_event: bool = False
    is_open: bool = True
    is_announced: bool = False
    posted_at: list[datetime] = []


class Alerts(Note):
    name = "alerts"
    by_topic: dict[str, Alert] = {}

    @property
    def open(self) -> dict[str, Alert]:
        return {topic: a for topic, a in self.by_topic.items() if a.is_open and not a.is_event}

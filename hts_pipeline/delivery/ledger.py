"""What one destination has been sent, and what it is owed. It is kept among the tables."""

import logging
from collections.abc import Collection
from datetime import date
from typing import Self

from pydantic import BaseModel, ValidationError

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.settings.destinations import Destination
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.warehouse.place import Place

logger = logging.getLogger(__name__)

# A change to an older forecast is not sent unasked, so that reissuing a year floods nobody.
_WATCHED_PARTITIONS = 35


class LedgerEntry(BaseModel):
    """The last version of one forecast that was sent, or may have been.

    Attributes:
        content: Its `Payload.content`.
        arrived: Once it is known to be there, a digest of the stored rows that it was made from.
    """

    content: str = ""
    revision: int = 0
    arrived: int | None = None


class Ledger(BaseModel):
    """One destination's deliveries.

    Attributes:
        since: The home's newest partition at the first delivery.
        shape: A digest of the address and of the options that choose the rows.
        entries: By the forecast's partition.
    """

    since: date
    shape: int
    entries: dict[date, LedgerEntry] = {}

    @classmethod
    def read(cls, dataset: Dataset, name: str, destination: Destination, newest: date) -> Self:
        """The ledger of the destination of that `name`, or else one that begins at `newest`."""
        to, options = without_passwords(destination.to), {"table", "series", "daily", "zones"}
        shape = digest(to, destination.model_dump(include=options), release="")
        ledger = cls(since=newest, shape=shape)
        if content := _file(dataset, name).read():
            try:
                ledger = cls.model_validate_json(content)
            except ValidationError:
                logger.warning("%s is damaged, so it begins again.", _file(dataset, name))
        if ledger.shape != shape:
            # The address or the choice of rows changed, so it is treated as a new destination.
            ledger.shape = shape
            ledger.owe_again(ledger.entries if destination.backfills else [newest])
        return ledger

    def write(self, dataset: Dataset, name: str) -> None:
        """Save the ledger of the destination of that `name`, durably."""
        content, file = self.model_dump_json().encode(), _file(dataset, name)
        if content != file.read():
            file.write(content)

    def owe_again(self, days: Collection[date]) -> None:
        """Mark the forecasts from these `days` as not delivered."""
        for day in days:
            self.entries.setdefault(day, LedgerEntry()).arrived = None

    def owed(
        self, dataset: Dataset, destination: Destination, newest: date, asked: Collection[date] = ()
    ) -> dict[date, int]:
        """The days to look at, oldest first, each with the digest that it has once it `arrived`.

        Args:
            dataset: The home's.
            destination: The ledger's.
            newest: The newest forecast's partition, which is always wanted, as the live ones are.
            asked: Other days that are wanted.
        """
        watched = dataset.partitions.back(newest, _WATCHED_PARTITIONS)
        live = live_days(dataset, DayRange(min(self.since, newest), newest))
        wanted = {newest, *asked, *(live - self.entries.keys())}
        wanted |= {
            day for day, one in self.entries.items() if one.arrived is None or day in watched
        }
        backfills = destination.backfills
        stored = _digests(dataset, destination, None if backfills else DayRange.spanning(wanted))
        return {
            day: key
            for day, key in sorted(stored.items())
            if (backfills or day in wanted) and self.entries.get(day, LedgerEntry()).arrived != key
        }


def _digests(dataset: Dataset, destination: Destination, days: DayRange | None) -> dict[date, int]:
    """For each published day, a number that changes with any table that is sent of it."""
    tables = dataset.tables
    lower = [
        one for one in tables.lower if destination.zones and one.part_of == tables.published.name
    ]
    keys = [
        dataset.store.keys(table, days) for table in (tables.published, tables.adjusted, *lower)
    ]
    return {day: digest(*(held.get(day) for held in keys), release="") for day in keys[0]}


def _file(dataset: Dataset, name: str) -> Place:
    return dataset.store.place / "deliveries" / f"{name}.json"

"""One round of deliveries: all that each destination is owed, oldest first.

A version is entered in the ledger before it is sent, and marked when it has arrived. After a kill
between the two it is sent again, which every kind of destination takes as the same delivery.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import date

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from hts_pipeline.delivery import to_file
from hts_pipeline.delivery.ledger import Entry, Ledger
from hts_pipeline.delivery.parcel import Parcel, UnreachableError, pack
from hts_pipeline.errors import BucketError, DamageError, HtsError, InputError
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings.destinations import Destination

ATTEMPTS = 3
WAIT_SECONDS = 1.0


@dataclass
class Outcome:
    """The days that the destination of this `name` was `sent`, and why others are `waiting`."""

    name: str
    sent: list[date] = field(default_factory=list)
    waiting: list[date] = field(default_factory=list)
    cause: str | None = None

    def problem(self, dataset: Dataset) -> str | None:
        """In one line, if there is any."""
        days = dataset.partitions.describe(self.waiting)
        return (
            self.cause and f"Delivery to {self.name} failed, and {days} will follow. {self.cause}"
        )


def deliver(
    dataset: Dataset, names: Collection[str], asked: Collection[date] = (), again: bool = False
) -> list[Outcome]:
    """Serve some destinations. The caller holds the home's lock, and `custody.writing`.

    Args:
        dataset: The home's, under its settings.
        names: Those of the destinations.
        asked: Days whose forecasts are to be sent, besides those that are owed anyway.
        again: Send those even if they have arrived.

    Returns:
        An outcome for each destination. One's failure raises nothing, and holds up no other.
    """
    if not (newest := dataset.store.newest_day(dataset.tables.published)):
        return []
    outcomes = []
    for name in names:
        destination = dataset.settings.destinations[name]
        ledger = Ledger.read(dataset, name, destination, newest)
        ledger.owe_again(asked if again else ())
        owed = _owed(dataset, destination, ledger, newest, asked)
        # What is owed now stays owed, even when it is no longer the newest.
        ledger.entries = {day: Entry() for day in owed} | ledger.entries
        ledger.write(dataset, name)
        outcomes.append(_serve(dataset, name, destination, ledger, owed))
    return outcomes


def waiting(dataset: Dataset) -> dict[str, dict[date, int]]:
    """What `deliver` would look at: by destination, each day and its digest. Nothing is written."""
    newest, found = dataset.store.newest_day(dataset.tables.published), {}
    for name, destination in dataset.settings.destinations.items():
        if newest:
            ledger = Ledger.read(dataset, name, destination, newest)
            found[name] = _owed(dataset, destination, ledger, newest)
    return {name: owed for name, owed in found.items() if owed}


def _owed(
    dataset: Dataset,
    destination: Destination,
    ledger: Ledger,
    newest: date,
    asked: Collection[date] = (),
) -> dict[date, int]:
    owed = ledger.owed(dataset, destination, newest, asked)
    try:
        to = destination.expanded().to
    except InputError:
        return owed  # Sending names the variable.
    is_one_file = "://" not in to and to_file.DAY_MARK not in to
    return {day: key for day, key in owed.items() if day == newest or not is_one_file}


def _serve(
    dataset: Dataset, name: str, destination: Destination, ledger: Ledger, owed: dict[date, int]
) -> Outcome:
    outcome, is_down = Outcome(name), False
    for day, key in owed.items():
        # An old forecast that is refused must not keep out the newest.
        if outcome.cause and (is_down or day != max(owed)):
            outcome.waiting.append(day)
            continue
        try:
            parcel, entry = pack(dataset, destination, day), ledger.entries[day]
            if (content := parcel.content) != entry.content:
                entry = ledger.entries[day] = Entry(content=content, revision=entry.revision + 1)
                ledger.write(dataset, name)
            if entry.arrived is None and parcel.rows.height:
                _send(dataset, destination.expanded(), replace(parcel, revision=entry.revision))
                outcome.sent.append(day)
        except (BucketError, DamageError):
            raise
        except Exception as error:
            # Our own messages hold no secret, but a driver's might.
            cause = str(error) if isinstance(error, HtsError) else f"{type(error).__name__}."
            outcome.cause, is_down = outcome.cause or cause, isinstance(error, UnreachableError)
            outcome.waiting.append(day)
        else:
            entry.arrived = key
            ledger.write(dataset, name)
    return outcome


def _send(dataset: Dataset, destination: Destination, parcel: Parcel) -> None:
    from hts_pipeline.delivery import to_database, to_endpoint

    send: Callable[[Dataset, Destination, Parcel], None] = to_file.send
    if destination.to.lower().startswith(("http://", "https://")):
        send = to_endpoint.send
    elif "://" in destination.to:
        send = to_database.send
    Retrying(
        retry=retry_if_exception_type(UnreachableError),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(WAIT_SECONDS),
        reraise=True,
    )(send, dataset, destination, parcel)

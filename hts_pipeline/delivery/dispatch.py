"""Sends each destination the forecasts that it is owed, oldest first.

A version is entered in the ledger before it is sent, and marked when it has arrived. After a kill
between the two it is sent again, which every kind of destination takes as the same delivery.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import date

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from hts_pipeline.delivery import to_file
from hts_pipeline.delivery.ledger import Ledger, LedgerEntry
from hts_pipeline.delivery.payload import Payload, UnreachableError, build_payload
from hts_pipeline.errors import BucketError, DamageError, HtsError, InputError
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings.destinations import Destination

ATTEMPTS = 3
WAIT_SECONDS = 1.0


@dataclass
class DeliveryOutcome:
    """For the destination `name`: the days `sent`, and those `waiting`, with the `cause`."""

    name: str
    sent: list[date] = field(default_factory=list)
    waiting: list[date] = field(default_factory=list)
    cause: str | None = None

    def problem(self, dataset: Dataset) -> str | None:
        """The failure in one line, or None."""
        days = dataset.partitions.describe(self.waiting)
        return (
            self.cause and f"Delivery to {self.name} failed, and {days} will follow. {self.cause}"
        )


def deliver(
    dataset: Dataset, names: Collection[str], asked: Collection[date] = (), again: bool = False
) -> list[DeliveryOutcome]:
    """Deliver to some destinations. The caller holds the home's lock, and `write_lease`.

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
        ledger.entries = {day: LedgerEntry() for day in owed} | ledger.entries
        ledger.write(dataset, name)
        outcomes.append(_deliver_to(dataset, name, destination, ledger, owed))
    return outcomes


def pending_deliveries(dataset: Dataset) -> dict[str, dict[date, int]]:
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
        return owed  # A variable in the address is unset. Sending will report it.
    # A file without the day in its name holds one forecast, so it gets only the newest.
    is_one_file = "://" not in to and to_file.DAY_MARK not in to
    return {day: key for day, key in owed.items() if day == newest or not is_one_file}


def _deliver_to(
    dataset: Dataset, name: str, destination: Destination, ledger: Ledger, owed: dict[date, int]
) -> DeliveryOutcome:
    outcome, is_down = DeliveryOutcome(name), False
    for day, key in owed.items():
        # An old forecast that is refused must not keep out the newest.
        if outcome.cause and (is_down or day != max(owed)):
            outcome.waiting.append(day)
            continue
        try:
            payload, entry = build_payload(dataset, destination, day), ledger.entries[day]
            if (content := payload.content) != entry.content:
                entry = ledger.entries[day] = LedgerEntry(
                    content=content, revision=entry.revision + 1
                )
                ledger.write(dataset, name)
            if entry.arrived is None and payload.rows.height:
                _send(dataset, destination.expanded(), replace(payload, revision=entry.revision))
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


def _send(dataset: Dataset, destination: Destination, payload: Payload) -> None:
    from hts_pipeline.delivery import to_database, to_endpoint

    send: Callable[[Dataset, Destination, Payload], None] = to_file.send
    if destination.to.lower().startswith(("http://", "https://")):
        send = to_endpoint.send
    elif "://" in destination.to:
        send = to_database.send
    Retrying(
        retry=retry_if_exception_type(UnreachableError),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(WAIT_SECONDS),
        reraise=True,
    )(send, dataset, destination, payload)

"""Where a home's tables are stored, and whether the home may write to them.

Two records guard against mistakes. The home records where it last found its tables
(`TablesLocation`), so that a missing or changed location is an error and not a fresh start. A
bucket records its `Owner`, so that a home with other settings cannot overwrite its tables.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import getnode, uuid4

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_jsonable_python

from hts_pipeline.atomic import set_aside
from hts_pipeline.errors import BucketError, DamageError, HtsError, InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.notes import Note
from hts_pipeline.settings import (
    DatasetSettings,
    Settings,
    load_settings,
    remember,
    shareable_settings,
    tables_url,
)
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.warehouse.manifest import MANIFESTS
from hts_pipeline.warehouse.place import LEASE, Disk, Place
from hts_pipeline.warehouse.store import Store

if TYPE_CHECKING:
    from hts_pipeline.pipeline.dataset import Dataset

_OWNER_FILE = "_home.json"
# These may differ between machines that share one bucket.
_MACHINE_SETTINGS = {"tables_url", "workers", "dask_scheduler"}
# The dataset settings that determine the tables' columns and partitions.
_SCHEMA_SETTINGS = {"value", "levels", "keys", "covariates", "categories", "grid"}
_ADOPT_ADVICE = (
    "If they are this home's, run `hts repair --adopt`. Otherwise choose another tables_url."
)


class TablesLocation(Note):
    """Where the home last found its tables. An empty `url` is its own folder, with no `owner`."""

    name = "tables"
    url: str
    owner: str
    first_table: str

    def has_tables_in(self, place: Place) -> bool:
        return bool((place / MANIFESTS).names() or (place / self.first_table).files())


class Owner(BaseModel):
    """Stored in a bucket: an id for its tables, and the settings they were written under."""

    id: str = Field(default_factory=lambda: uuid4().hex)
    settings: dict[str, Any] = {}

    @classmethod
    def read(cls, place: Place) -> Self | None:
        try:
            return cls.model_validate_json((place / _OWNER_FILE).read() or b"")
        except ValidationError:
            return None


def open_store(home: Home, described: DatasetSettings | None) -> Store:
    url, link = tables_url(home), TablesLocation.read(home)
    _check_unmoved(home, url)
    store = Store(home.tables, _place(home, url))
    if link and not link.has_tables_in(store.place):
        raise DamageError(f"This home's tables are gone from {store.place}.")
    if url and (owner := Owner.read(store.place)):
        _check_shape(store.place, owner, described)
        _check_unreplaced(store.place, link, owner)
    return store


def check_may_write(dataset: "Dataset") -> None:
    """Raise unless the home may write. A bucket new to it must be empty, or match its settings."""
    home, place = dataset.home, dataset.store.place
    _check_unmoved(home, _url(place))
    if not _url(place):
        return
    owner, link = Owner.read(place), TablesLocation.read(home)
    if link:
        _check_unreplaced(place, link, owner)
    elif owner:
        _check_settings(place, owner, _settings_to_record(home, dataset.settings))
    elif _contents(place):
        raise InputError(f"{place} already holds files. {_ADOPT_ADVICE}")
    else:
        _check_not_nested(place)


@contextmanager
def write_lease(dataset: "Dataset") -> Iterator[None]:
    """Keep every other machine from writing. The caller holds the home's lock."""
    check_may_write(dataset)
    with dataset.store.leased(_writer_id(dataset.home)):
        check_may_write(dataset)  # Another home may have written while this one waited.
        yield


def record_ownership(home: Home, place: Place, settings: Settings) -> None:
    """Record, in the home and in any bucket, that the tables in `place` are the home's."""
    url, known = _url(place), TablesLocation.read(home)
    identity = known.owner if known and known.url == url else ""
    if url:
        stored = Owner.read(place)
        identity = stored.id if stored else identity or Owner().id
        owner = Owner(id=identity, settings=_settings_to_record(home, settings))
        if owner != stored:
            (place / _OWNER_FILE).write(owner.model_dump_json(indent=2).encode())
    link = TablesLocation(url=url, owner=identity, first_table=_first_table(settings))
    if link.has_tables_in(place):
        link.write(home)


def move_tables(home: Home, aside: Path) -> Iterator[str]:
    """Copy the tables to where `tables_url` now says. It can be stopped and run again."""
    url, last, settings = tables_url(home), _last_url(home), load_settings(home)
    if last is None or last == url:
        raise InputError("There is nothing to move. Change tables_url first.")
    old, new = _place(home, last), _place(home, url)
    with old.leased(_writer_id(home)):
        if not (files := _contents(old)):
            raise InputError(f"This home's tables are gone from {old}.")
        if _contents(new).keys() - files.keys():
            raise InputError(f"{new} already holds other files. {_ADOPT_ADVICE}")
        _check_not_nested(new)
        with new.leased(_writer_id(home)):
            for name in files:
                if (content := (old / name).read()) is not None:
                    (new / name).write(content)
            if _contents(new) != files:
                raise HtsError(f"The copy in {new} differs from {old}. Run this again.")
            record_ownership(home, new, settings)
    _set_aside_local_tables(home, aside)
    yield f"The tables are now in {new}." + f" Those in {old} are no longer used." * bool(last)


def adopt_tables(home: Home, aside: Path) -> Iterator[str]:
    """Take the tables that `tables_url` names. A home without a source takes their settings too."""
    place = _place(home, tables_url(home))
    if owner := Owner.read(place) if tables_url(home) else None:
        if "source" not in (ours := shareable_settings(home)):
            remember(home, **owner.settings | ours)
            yield f"{home.settings_file} has the tables' settings. Enter again any passwords."
        _check_shape(place, owner, load_settings(home).dataset)
    settings = load_settings(home)
    if not (place / _first_table(settings)).files():
        raise InputError(f"{place} has no table {_first_table(settings)}, so nothing to adopt.")
    with place.leased(_writer_id(home)):
        record_ownership(home, place, settings)
    _set_aside_local_tables(home, aside)
    yield f"The tables in {place} are now this home's."


def forget_lost_tables(home: Home, accept_loss: bool) -> Iterator[str]:
    link = TablesLocation.read(home)
    if (
        link
        and link.url == tables_url(home)
        and not link.has_tables_in(place := _place(home, link.url))
    ):
        if not accept_loss:
            raise HtsError(
                f"This home's tables are gone from {place}. Put back a copy, or start without "
                "them with `hts repair --accept-loss`."
            )
        TablesLocation.file(home).unlink()
        yield "The tables are given up. The next run starts them afresh."


def _place(home: Home, url: str) -> Place:
    if not url:
        return Disk(home.tables)
    from hts_pipeline.warehouse.bucket import Bucket

    return Bucket.at(url)


def _url(place: Place) -> str:
    return "" if isinstance(place, Disk) else str(place)


def _last_url(home: Home) -> str | None:
    """None if the home has had no tables."""
    if link := TablesLocation.read(home):
        return link.url
    return "" if any(home.tables.glob("*/**/*.parquet")) else None


def _contents(place: Place) -> dict[str, int]:
    return {
        name: stat.size for name, stat in place.files().items() if name not in (LEASE, _OWNER_FILE)
    }


def _first_table(settings: Settings) -> str:
    return "history_raw" if settings.dataset else "demand_raw"


def _settings_to_record(home: Home, settings: Settings) -> dict[str, Any]:
    """A new home's source may so far be only an option of its first run."""
    return {"source": without_passwords(settings.source)} | shareable_settings(home)


def _check_settings(place: Place, owner: Owner, ours: dict[str, Any]) -> None:
    if differing := [
        name
        for name, field in Settings.model_fields.items()
        if name not in _MACHINE_SETTINGS
        and to_jsonable_python(ours.get(name, field.default))
        != to_jsonable_python(owner.settings.get(name, field.default))
    ]:
        raise InputError(
            f"The tables in {place} were written under other settings: {', '.join(differing)}. "
            + _ADOPT_ADVICE
        )


def _check_unmoved(home: Home, url: str) -> None:
    if (last := _last_url(home)) not in (None, url):
        raise InputError(
            f"This home's tables are in {last or home.tables}, but its tables_url "
            f"{f'is {url}' if url else 'is not set'}. Change that back, or copy them with "
            "`hts repair --move`. If they are there already, run `hts repair --adopt`."
        )


def _check_unreplaced(place: Place, link: TablesLocation | None, owner: Owner | None) -> None:
    if link and owner and link.owner != owner.id:
        raise InputError(f"Other tables have replaced those in {place}. {_ADOPT_ADVICE}")


def _check_shape(place: Place, owner: Owner, described: DatasetSettings | None) -> None:
    theirs = owner.settings.get("dataset")
    shapes = [
        one and one.model_dump(include=_SCHEMA_SETTINGS)
        for one in (described, theirs and DatasetSettings.model_validate(theirs))
    ]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"{place} holds the tables of another dataset. Choose another tables_url or, to "
            "rebuild their home, set only tables_url in a new one and run `hts repair --adopt`."
        )


def _check_not_nested(place: Place) -> None:
    """Refuse a prefix inside another home's, whose Delta vacuum could delete these files."""
    while _url(place) and place.parent != place:
        place, owner = place.parent, None
        with suppress(BucketError):  # The key may be good for one prefix only.
            owner = Owner.read(place)
        if owner:
            raise InputError(f"tables_url lies inside {place}, another home's. Choose another.")


def _set_aside_local_tables(home: Home, aside: Path) -> None:
    if tables_url(home) and home.tables.exists():
        set_aside(home.tables, aside / home.tables.name)


def _writer_id(home: Home) -> str:
    """A copy of the home, here or on another machine, is another writer."""
    return f"{getnode():x} {home.folder.stat().st_ino}\n{home.folder} on {socket.gethostname()}"

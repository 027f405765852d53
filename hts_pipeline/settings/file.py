"""Reading, writing and repairing a home's `settings.toml`."""

import re
import shutil
import textwrap
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import tomlkit
from pydantic import (
    ValidationError,
)
from tomlkit.exceptions import TOMLKitError

from hts_pipeline.atomic import atomic_write, set_aside
from hts_pipeline.errors import DamageError, InputError
from hts_pipeline.evaluation import DEFAULT_METHODS
from hts_pipeline.forecasting.registry import default_models
from hts_pipeline.home import Home
from hts_pipeline.settings.schema import WEATHERS, DatasetSettings, Grid, Settings
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.sources.registry import SOURCES
from hts_pipeline.warehouse.format_version import check_format
from hts_pipeline.warehouse.place import Disk

_ONLY_FOR_EIA = (
    "origin_hour",
    "weather",
    "api_url",
    "weather_url",
    "placements",
    "zones",
    "zone_delay_days",
)
_SHAPE = ("origin_hour", "issue_time", "zones")
_SECRETS = ("webhook_url", "postgres_url", "destinations")
_LINE_LENGTHS = "# The lengths of the original's lines: "
_Parsed = TypeVar("_Parsed")
_PLAINER_WORDS = {"extra_forbidden": "no such setting", "tuple_type": 'must be a list: ["a", "b"]'}


def load_settings(home: Home, **overrides: Any) -> Settings:
    """The home's settings, under one run's overrides. An override of None is no override."""
    # A newer release's settings would only be reported as unknown.
    check_format(Disk(home.tables))
    stored = _stored(home)
    given = {name: value for name, value in overrides.items() if value is not None}
    # A path in the file is relative to the home; one on the command line, to where it was typed.
    values = _with_absolute_paths(stored, home.folder) | _with_absolute_paths(given, Path.cwd())
    return checked(home, values, given)


def checked(home: Home, values: Mapping[str, Any], given: Collection[str] = ()) -> Settings:
    """`given` names the values that are not from the home's file."""
    try:
        settings = Settings.model_validate(values)
        if settings.dataset and settings.dataset.grid:
            return settings.model_copy(update=_own_defaults(settings.dataset.grid, values))
        return settings
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(part for part in first["loc"] if isinstance(part, str))
        where = "" if first["loc"][0] in given else f" in {home.settings_file}"
        cause = _PLAINER_WORDS.get(first["type"], first["msg"])
        raise InputError(f"{name}{where}: {cause.removeprefix('Value error, ')}") from None


def stored_dataset(home: Home) -> DatasetSettings | None:
    """Read on its own, so that the assets load even with a mistake in another setting."""
    check_format(Disk(home.tables))
    return checked(home, {"dataset": _stored(home).get("dataset")}).dataset


def stored_shape(home: Home) -> Settings:
    """The dataset, its clock and `zones`, with defaults for the rest. A run names any mistake."""
    values: dict[str, Any] = {"dataset": stored_dataset(home)}
    for name, value in _stored(home).items():
        if name in _SHAPE:
            with suppress(InputError):
                values[name] = getattr(checked(home, values | {name: value}), name)
    return checked(home, values)


def _own_defaults(grid: Grid, without: Collection[str] = ()) -> dict[str, Any]:
    """The models and methods are those of `hts forecast`."""
    models = default_models(grid.frequency)
    defaults = {"models": models, "methods": DEFAULT_METHODS, "issue_time": "00:15"}
    return {name: value for name, value in defaults.items() if name not in without}


def is_simulated(home: Home) -> bool:
    return _values(home).get("simulated") is True


def webhook_url(home: Home) -> str:
    """Read on its own, so that a mistake in another setting can still raise an alert."""
    return str(_values(home).get("webhook_url", "")).strip()


def destination_names(home: Home) -> list[str]:
    """Read on their own, so that the assets load even with a mistake in one of them."""
    given = _values(home).get("destinations")
    return list(given) if isinstance(given, dict) else []


def tables_url(home: Home) -> str:
    """Read on its own, so that the tables can be read even with a mistake in another setting."""
    return checked(home, {"tables_url": _stored(home).get("tables_url", "")}).tables_url


def shareable_settings(home: Home) -> dict[str, Any]:
    """The file's values, without their secrets."""
    return {
        name: without_passwords(value) if isinstance(value, str) else value
        for name, value in _document(home).unwrap().items()
        if name not in _SECRETS
    }


def remember(home: Home, **values: Any) -> None:
    """Write these settings to the file, keeping the rest of it and its comments."""
    document = _document(home)
    is_first = "source" in values and not home.settings_file.exists()
    if not is_first and all(document.get(name) == value for name, value in values.items()):
        return
    if not home.settings_file.exists() and "source" not in values:
        del document["source"]  # The first run names it.
    document.update(values)
    _save(home, document)


def remember_source(home: Home, source: str, simulated: bool) -> None:
    """Only a home without a source takes a run's, which would otherwise redirect the schedule."""
    has_source = "source" in _values(home)
    remember(home, simulated=simulated, **({} if has_source else {"source": source}))
    lengths = " ".join(str(len(line)) for line in _lines(home.settings_file))
    text = f"{tomlkit.dumps(shareable_settings(home))}{_LINE_LENGTHS}{lengths}\n".encode()
    file = home.spare_settings
    if not file.exists() or file.read_bytes() != text:
        file.parent.mkdir(exist_ok=True)
        with atomic_write(file) as draft:
            draft.touch(0o600)
            draft.write_bytes(text)


def repair_settings(home: Home, aside: Path) -> Iterator[str]:
    """Put back the last run's settings if the file has lost them. A mistake in it is left."""
    try:
        _stored(home)
    except DamageError:
        spare = _document(Home(home.notes)).unwrap() if home.spare_settings.exists() else None
        if not spare or "source" not in spare:
            raise InputError(
                f"{home.settings_file} cannot be rebuilt. Put back a copy or, for EIA's data, "
                'write in it where the tables came from, such as: source = "eia"'
            ) from None
        if home.settings_file.exists():
            set_aside(home.settings_file, aside / home.settings_file.name)
        _save(home, tomlkit.parse(tomlkit.dumps(spare)))
        yield (
            f"{home.settings_file} is as it was at the last run, but without passwords, "
            f"{', '.join(_SECRETS[:-1])} and {_SECRETS[-1]}. Enter again those that it had."
        )


def _stored(home: Home) -> dict[str, Any]:
    """The file's values. Under the defaults, a home that has lost them would turn to EIA."""
    if _is_cut_short(home):
        raise DamageError(f"{home.settings_file} has lost its end.")
    stored = _values(home)
    # A copy of EIA's tables alone never had any, and can be read.
    had_some = home.settings_file.exists() or home.spare_settings.exists()
    if (home.holds("demand_raw") and had_some and not stored) or (
        home.holds("history_raw") and "grid" not in stored.get("dataset", ())
    ):
        raise DamageError(f"{home.settings_file} has lost the settings of this home's tables.")
    return stored


def _is_cut_short(home: Home) -> bool:
    """Whether it stops within a comment or a value that was whole at the last run."""
    lines = _lines(home.settings_file)
    if not lines or lines[-1].endswith(b"\n"):
        return False
    if not lines[-1].lstrip().startswith(b"#"):
        with suppress(InputError):
            _document(home)
            return False
    noted = b"".join(_lines(home.spare_settings)).partition(_LINE_LENGTHS.encode())[2]
    before, (*whole, cut) = [int(n) for n in re.findall(rb"\d+", noted)], map(len, lines)
    is_start = len(lines) < len(before) and whole == before[: len(whole)]
    return is_start and cut < before[len(whole)] - len("\r\n")


def _lines(file: Path) -> list[bytes]:
    return file.read_bytes().splitlines(keepends=True) if file.exists() else []


def describe_dataset(home: Home, values: Mapping[str, Any]) -> None:
    """Start the file afresh for a user's dataset, keeping the addresses that it held."""
    document = tomlkit.parse(_template(Grid.model_validate(values["dataset"]["grid"]), values))
    described = {"models", "methods", "levels", "dataset", *_ONLY_FOR_EIA}
    kept = {
        name: value for name, value in _document(home).unwrap().items() if name not in described
    }
    document.update(kept | dict(values))
    document["dataset"].comment("From `hts init`. Run that again to change it.")
    _save(home, document)


def _save(home: Home, document: tomlkit.TOMLDocument) -> None:
    home.folder.mkdir(parents=True, exist_ok=True)
    with atomic_write(home.settings_file) as draft:
        # Some settings are secrets, so a new file is private.
        draft.touch(0o600)
        if home.settings_file.exists():
            shutil.copymode(home.settings_file, draft)
        draft.write_text(tomlkit.dumps(document), "utf-8")


def _document(home: Home) -> tomlkit.TOMLDocument:
    """With its comments, for rewriting. That is too slow for every read."""
    return (
        _parsed(home, tomlkit.parse) if home.settings_file.exists() else tomlkit.parse(_template())
    )


def _values(home: Home) -> dict[str, Any]:
    return _parsed(home, tomllib.loads) if home.settings_file.exists() else {}


def _parsed(home: Home, parse: Callable[[str], _Parsed]) -> _Parsed:
    file = home.settings_file
    try:
        return parse(file.read_text("utf-8-sig"))
    except (TOMLKitError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is not valid TOML: {error}") from None


def _template(grid: Grid | None = None, given: Collection[str] = ()) -> str:
    """Every setting explained. Defaults stay in comments, so that upgrades can improve them."""
    entries, own = [], _own_defaults(grid) if grid else {}
    for name, field in Settings.model_fields.items():
        if name == "dataset" or (grid and name in _ONLY_FOR_EIA):
            continue
        default = (
            "{}" if field.default == {} else tomlkit.item(own.get(name, field.default)).as_string()
        )
        prefix = "" if name in ("source", "simulated", *given) else "# "
        help_text = textwrap.indent(textwrap.fill(str(field.description), 96), "# ")
        entries.append(f"{help_text}\n{prefix}{name} = {default}\n")
    return "\n".join(entries)


def _with_absolute_paths(values: dict[str, Any], base: Path) -> dict[str, Any]:
    resolved = dict(values)
    for name, keywords in (("source", SOURCES), ("weather", WEATHERS)):
        value = values.get(name)
        if not isinstance(value, str) or "://" in value:
            continue
        if not value.strip():
            raise InputError(f"{name} is empty.")
        is_keyword = value.lower() in keywords
        resolved[name] = (
            value.lower() if is_keyword else str((base / Path(value).expanduser()).resolve())
        )
    return resolved

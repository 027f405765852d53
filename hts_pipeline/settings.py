"""A home's settings, kept in its `settings.toml`. The CLI, the UI and the schedule all use them."""

import shutil
import textwrap
from collections.abc import Collection
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from tomlkit.exceptions import TOMLKitError

from hts_pipeline.drafts import replacing
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.model import MAX_HORIZON, MIN_HISTORY_DAYS
from hts_pipeline.forecasting.registry import MODELS, model_class
from hts_pipeline.grid.regions import NATION, REGIONS
from hts_pipeline.home import Home
from hts_pipeline.sources.registry import EIA, SOURCES
from hts_pipeline.warehouse.version import check_format

OPEN_METEO = "open-meteo"
NO_WEATHER = "none"
_MOST_HISTORY_DAYS = 7500
_PLAINER_WORDS = {"extra_forbidden": "no such setting", "tuple_type": 'must be a list: ["a", "b"]'}


def _one_of(name: str, kind: str, known: Collection[str]) -> str:
    by_lower = {option.lower(): option for option in known}
    if name.strip().lower() not in by_lower:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return by_lower[name.strip().lower()]


def _model(name: str) -> str:
    name = _one_of(name, "model", MODELS)
    if (extra := MODELS[name].extra) and not find_spec(extra):
        raise ValueError(f"{name} needs an extra. In the checkout, run: pip install '.[{extra}]'")
    return name


def _method(name: str) -> str:
    # Imported here because it loads SciPy, which commands that only read a home can do without.
    from hts_pipeline.reconciliation import METHODS, Need

    usable = [known for known, method in METHODS.items() if Need.COVARIANCE not in method.needs]
    return _one_of(name, "method", usable)


def _not_a_total(code: str) -> str:
    if code == NATION or code in REGIONS:
        raise ValueError(f"{code} is a total, not an authority")
    return code


def _web_address(url: str) -> str:
    if url and not url.strip().lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


def _model_options(by_model: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    checked = {}
    for name, options in by_model.items():
        known = [field.name for field in fields(model_class(name))]
        given = {_one_of(key, f"option of {name}", known): value for key, value in options.items()}
        try:
            model = TypeAdapter(model_class(name)).validate_python(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"{'.'.join([name, *map(str, first['loc'])])}: {first['msg']}"
            ) from None
        spans = (model.training_days, model.context_days)
        if min(spans) < MIN_HISTORY_DAYS or max(spans) > _MOST_HISTORY_DAYS:
            raise ValueError(f"{name} can read {MIN_HISTORY_DAYS} to {_MOST_HISTORY_DAYS} days")
        checked[name] = {key: getattr(model, key) for key in sorted(given)}
    return checked


ModelName = Annotated[str, AfterValidator(_model)]
MethodName = Annotated[str, AfterValidator(_method)]
RegionName = Annotated[str, AfterValidator(lambda name: _one_of(name, "region", REGIONS))]
Distinct = AfterValidator(lambda names: tuple(dict.fromkeys(names)))


class LevelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: ModelName | None = None
    covariates: tuple[str, ...] | None = None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str = Field(EIA, description="eia, a folder of EIA's files, or a base URL.")
    simulated: bool = Field(False, description="Whether the tables hold the simulated sample.")
    models: Annotated[tuple[ModelName, ...], Distinct] = Field(
        ("ensemble", "ets", "seasonal_naive"), min_length=1, description="Base models to run."
    )
    methods: Annotated[tuple[MethodName, ...], Distinct] = Field(
        ("wls_var", "mint_shrink", "bottom_up"),
        min_length=1,
        description="Reconciliation methods. The first is published until another proves better.",
    )
    horizon: int = Field(
        72, strict=True, ge=1, le=MAX_HORIZON, description="Hours ahead, up to 168."
    )
    weather: str = Field(
        NO_WEATHER, description="none, a file, or open-meteo (free for non-commercial use only)."
    )
    model_options: Annotated[dict[ModelName, dict[str, Any]], AfterValidator(_model_options)] = (
        Field({}, description='Options of a model, such as { arima = { refit = "daily" } }.')
    )
    guard: bool = Field(True, description="Whether the naive forecast replaces an absurd one.")
    workers: int = Field(0, ge=0, le=256, description="Processes that fit models; 0 is one a core.")
    dask_scheduler: str = Field(
        "", description="A Dask cluster to fit on, such as tcp://127.0.0.1:8786."
    )
    postgres_url: str = Field(
        "",
        repr=False,
        description="Keeps Dagster's run history in PostgreSQL, such as "
        "postgresql://hts@127.0.0.1/hts.",
    )
    webhook_url: Annotated[str, AfterValidator(_web_address)] = Field(
        "", repr=False, description="Where alerts are posted, as JSON."
    )
    api_url: str = Field("", description="Stands in for EIA's API, which needs EIA_API_KEY set.")
    weather_url: str = Field("", description="Stands in for Open-Meteo's previous-runs API.")
    placements: dict[Annotated[str, AfterValidator(_not_a_total)], RegionName] = Field(
        {}, description='Regions for codes that are new to EIA, such as { NEWBA = "NW" }.'
    )
    levels: dict[Literal["national", "region", "authority"], LevelSettings] = Field(
        {},
        description="A model or covariates for one level, such as "
        '{ authority = { model = "ets" }, region = { covariates = ["temperature_c"] } }.',
    )


def load_settings(home: Home, **overrides: Any) -> Settings:
    """The home's settings, under one run's overrides. An override of None is no override."""
    check_format(home.tables)  # A newer release's settings would only be reported as unknown.
    stored = _document(home).unwrap()
    given = {name: value for name, value in overrides.items() if value is not None}
    # A path in the file is relative to the home; one on the command line, to where it was typed.
    values = _with_absolute_paths(stored, home.folder) | _with_absolute_paths(given, Path.cwd())
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(part for part in first["loc"] if isinstance(part, str))
        where = "" if first["loc"][0] in given else f" in {home.settings_file}"
        cause = _PLAINER_WORDS.get(first["type"], first["msg"])
        raise InputError(f"{name}{where}: {cause.removeprefix('Value error, ')}") from None


def is_simulated(home: Home) -> bool:
    return _document(home).unwrap().get("simulated") is True


def webhook_url(home: Home) -> str:
    """Read on its own, so that a mistake in another setting can still raise an alert."""
    return str(_document(home).unwrap().get("webhook_url", "")).strip()


def remember(home: Home, **values: Any) -> None:
    """Write these settings to the file, keeping the rest of it and its comments."""
    document = _document(home)
    if all(document.get(name) == value for name, value in values.items()):
        return
    document.update(values)
    home.folder.mkdir(parents=True, exist_ok=True)
    with replacing(home.settings_file) as draft:
        # Some settings are secrets, so a new file is private.
        draft.touch(0o600)
        if home.settings_file.exists():
            shutil.copymode(home.settings_file, draft)
        draft.write_text(tomlkit.dumps(document), "utf-8")


def _document(home: Home) -> tomlkit.TOMLDocument:
    file = home.settings_file
    try:
        return tomlkit.parse(file.read_text("utf-8-sig") if file.exists() else _template())
    except (TOMLKitError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is not valid TOML: {error}") from None


def _template() -> str:
    """Every setting explained. Defaults stay in comments, so that upgrades can improve them."""
    entries = []
    for name, field in Settings.model_fields.items():
        default = "{}" if field.default == {} else tomlkit.item(field.default).as_string()
        prefix = "" if name in ("source", "simulated") else "# "
        help_text = textwrap.indent(textwrap.fill(str(field.description), 96), "# ")
        entries.append(f"{help_text}\n{prefix}{name} = {default}\n")
    return "\n".join(entries)


def _with_absolute_paths(values: dict[str, Any], base: Path) -> dict[str, Any]:
    resolved = dict(values)
    for name, keywords in (("source", SOURCES), ("weather", (NO_WEATHER, OPEN_METEO))):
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

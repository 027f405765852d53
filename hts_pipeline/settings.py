"""A home's settings, kept in its `settings.toml`. The CLI, the UI and the schedule all use them."""

import re
import shutil
import textwrap
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from datetime import date, datetime, time
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import tomlkit
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)
from tomlkit.exceptions import TOMLKitError

from hts_pipeline.drafts import replacing, set_aside
from hts_pipeline.errors import DamageError, InputError
from hts_pipeline.evaluation import DEFAULT_METHODS
from hts_pipeline.forecasting.registry import MODELS, NAMES, default_models, full_name, model_class
from hts_pipeline.grid.regions import LEVELS, NATION, REGIONS
from hts_pipeline.home import Home
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.sources.registry import EIA, SOURCES
from hts_pipeline.warehouse.place import Disk
from hts_pipeline.warehouse.version import check_format

if TYPE_CHECKING:
    from hts_pipeline.forecasting.frequency import Frequency

WEATHERS = AUTO_WEATHER, NOAA, OPEN_METEO, NO_WEATHER = "auto", "noaa", "open-meteo", "none"
# Those that need no covariance from the user. The registry loads SciPy, which takes a while.
METHODS = (
    *("bottom_up", "top_down", "top_down_avg_prop", "top_down_prop_avg"),
    *("middle_out", "middle_out_avg_prop", "middle_out_prop_avg"),
    *("ols", "wls_struct", "wls_var", "mint_sample", "mint_shrink", "erm", "erm_ridge"),
)
_MOST_HOURS, _MOST_STEPS = 168, 10_000
_LEAST_HISTORY_DAYS, _MOST_HISTORY_DAYS = 14, 7500
_ONLY_FOR_EIA = ("simulated", "origin_hour", "weather", "api_url", "weather_url", "placements")
_CLOCK = ("origin_hour", "issue_time")
_SECRETS = ("webhook_url", "postgres_url")
_LINE_LENGTHS = "# The lengths of the original's lines: "
_Parsed = TypeVar("_Parsed")
_PLAINER_WORDS = {"extra_forbidden": "no such setting", "tuple_type": 'must be a list: ["a", "b"]'}


def _one_of(name: str, kind: str, known: Collection[str]) -> str:
    by_lower = {option.lower(): option for option in known}
    if name.strip().lower() not in by_lower:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return by_lower[name.strip().lower()]


def _model(name: str) -> str:
    name = _one_of(name, "model", NAMES)
    if (extra := MODELS[full_name(name)].extra) and not find_spec(extra):
        raise ValueError(f"{name} needs an extra. In the checkout, run: pip install '.[{extra}]'")
    return name


def _horizon(steps: int, info: ValidationInfo) -> int:
    if steps > (most := _MOST_STEPS if info.data.get("dataset") else _MOST_HOURS):
        raise ValueError(f"Input should be less than or equal to {most}")
    return steps


def _origin_hour(hour: int, info: ValidationInfo) -> int:
    if hour and info.data.get("dataset"):
        raise ValueError("is for EIA's data. Your own data's partitions end at its midnight")
    return hour


def _time_of_day(value: Any) -> str:
    """TOML has times of its own, such as 13:15:00."""
    text = str(value).strip() if isinstance(value, str | time) else ""
    if not (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", text, re.ASCII)):
        raise ValueError('must be hours and minutes without a time zone, such as "13:15"')
    return f"{found[1]:0>2}:{found[2]}"


def _levels(levels: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    known = info.data["dataset"].level_names if info.data.get("dataset") else LEVELS
    return {_one_of(name, "level", known): level for name, level in levels.items()}


def _for_eia(value: Any, info: ValidationInfo) -> Any:
    if info.data.get("dataset") and value not in (AUTO_WEATHER, NO_WEATHER, "", {}, False):
        raise ValueError("is for EIA's data. Give your own data's covariates to `hts init`")
    return value


def _not_a_total(code: str) -> str:
    if code == NATION or code in REGIONS:
        raise ValueError(f"{code} is a total, not an authority")
    return code


def _web_address(url: str) -> str:
    if url and not re.match(r"\s*[A-Za-z]\w*://", url):
        raise ValueError("must start with http://, https:// or a service, such as mailtos://")
    return url


def _bucket_address(url: str) -> str:
    url = url.strip().rstrip("/")
    if url and not re.fullmatch(r"s3://[a-z0-9][a-z0-9._-]+(/\.*[\w-][\w.-]*)*", url, re.ASCII):
        raise ValueError(
            "must be like s3://forecasts/hts, in letters, digits and ._-/ only. Keys and the "
            "endpoint go in the AWS environment variables"
        )
    return url


def _model_options(
    by_model: dict[str, dict[str, Any]], info: ValidationInfo
) -> dict[str, dict[str, Any]]:
    checked = {}
    for name, options in by_model.items():
        if not MODELS[full := full_name(name, not info.data.get("dataset"))].is_hourly:
            raise ValueError(f"{name} has no options")
        known = [field.name for field in fields(model_class(full))]
        given = {_one_of(key, f"option of {name}", known): value for key, value in options.items()}
        try:
            model = TypeAdapter(model_class(full)).validate_python(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"{'.'.join([name, *map(str, first['loc'])])}: {first['msg']}"
            ) from None
        spans = (model.training_days, model.context_days)
        if min(spans) < _LEAST_HISTORY_DAYS or max(spans) > _MOST_HISTORY_DAYS:
            raise ValueError(f"{name} can read {_LEAST_HISTORY_DAYS} to {_MOST_HISTORY_DAYS} days")
        checked[name] = {key: getattr(model, key) for key in sorted(given)}
    return checked


ModelName = Annotated[str, AfterValidator(_model)]
MethodName = Annotated[str, AfterValidator(lambda name: _one_of(name, "method", METHODS))]
RegionName = Annotated[str, AfterValidator(lambda name: _one_of(name, "region", REGIONS))]
Distinct = AfterValidator(lambda names: tuple(dict.fromkeys(names)))


class LevelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: ModelName | None = None
    covariates: tuple[str, ...] | None = None


class Grid(BaseModel):
    """A dataset's times: `months` or `seconds` apart, from `first`, which opens `first_day`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    first: str
    first_day: date
    months: int = 0
    seconds: float = 0
    open_slots: tuple[int, ...] = ()
    month_end: Literal["day", "weekday"] | None = None
    time_zone: str = "UTC"

    @property
    def frequency(self) -> "Frequency":
        import polars as pl

        from hts_pipeline.forecasting.frequency import Frequency

        first = pl.Series([(datetime if "T" in self.first else date).fromisoformat(self.first)])
        if getattr(first.dtype, "time_zone", None):
            first = first.dt.convert_time_zone(self.time_zone)
        if self.months:
            return Frequency(first[0], first.dtype, "month", self.months, (), self.month_end)
        return Frequency(first[0], first.dtype, "clock", round(self.seconds * 1e6), self.open_slots)


class DatasetSettings(BaseModel):
    """What `hts init` was told, and from `keys` on, what it found."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    query: str = ""
    time: str
    value: str
    levels: str = ""
    covariates: tuple[str, ...] = ()
    holidays: str | None = None
    season: int | None = Field(None, ge=1)
    missing: Literal["auto", "zero", "fill"] = "auto"
    screen: bool = True
    seed: int = Field(0, ge=0)
    reading: dict[str, Any] = {}
    keys: tuple[str, ...] = ()
    level_names: tuple[str, ...] = ()
    subtotals: tuple[tuple[str, ...], ...] = ()
    categories: tuple[str, ...] = ()
    longest_horizon: int = 1
    grid: Grid | None = None

    @property
    def covariate_names(self) -> list[str]:
        return [spec.rsplit(":", 1)[0].strip() for spec in self.covariates]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # It comes first because it decides what the others may be.
    dataset: DatasetSettings | None = None
    source: str = Field(
        EIA,
        repr=False,
        description="eia, a folder of EIA's files, or a base URL. For your own data: a file, a "
        "folder of files, or a database's URL.",
    )
    simulated: bool = Field(False, description="Whether the tables hold the simulated sample.")
    models: Annotated[tuple[ModelName, ...], Distinct] = Field(
        ("ensemble", "ets", "seasonal_naive"), min_length=1, description="Base models to run."
    )
    methods: Annotated[tuple[MethodName, ...], Distinct] = Field(
        ("wls_var", "mint_shrink", "bottom_up"),
        min_length=1,
        description="Reconciliation methods. The first is published until another proves better.",
    )
    horizon: Annotated[int, AfterValidator(_horizon)] = Field(
        96, strict=True, ge=1, description="Steps ahead. For EIA's data, up to 168 hours."
    )
    origin_hour: Annotated[int, AfterValidator(_origin_hour)] = Field(
        0,
        strict=True,
        ge=0,
        le=23,
        description="The UTC hour up to which a forecast reads demand. Set it before the first "
        "run. Hours after 4 need EIA_API_KEY to be on time.",
    )
    # EIA's files have been seen to change between 14:39 and 15:42 UTC.
    issue_time: Annotated[str, BeforeValidator(_time_of_day)] = Field(
        "16:15",
        description="When a forecast goes out: in UTC for EIA's data, else on the data's clock.",
    )
    weather: Annotated[str, AfterValidator(_for_eia)] = Field(
        AUTO_WEATHER,
        description="noaa, none, a file, or open-meteo (free for non-commercial use only). auto "
        "is noaa when the source is eia, and otherwise none.",
    )
    model_options: Annotated[dict[ModelName, dict[str, Any]], AfterValidator(_model_options)] = (
        Field({}, description='Options of a model, such as { arima = { refit = "daily" } }.')
    )
    guard: bool = Field(True, description="Whether the naive forecast replaces an absurd one.")
    workers: int = Field(0, ge=0, le=256, description="Processes that fit models; 0 is one a core.")
    dask_scheduler: str = Field(
        "", description="A Dask cluster to fit on, such as tcp://127.0.0.1:8786."
    )
    tables_url: Annotated[str, AfterValidator(_bucket_address)] = Field(
        "",
        description="A bucket for the tables, such as s3://forecasts/hts. Its keys come from "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    )
    postgres_url: str = Field(
        "",
        repr=False,
        description="Keeps Dagster's run history in PostgreSQL, such as "
        "postgresql://hts@127.0.0.1/hts.",
    )
    webhook_url: Annotated[str, AfterValidator(_web_address)] = Field(
        "",
        repr=False,
        description="Where alerts go: the webhook of Slack, Teams or Discord, any that takes JSON, "
        "or one of Apprise's addresses, such as mailtos://... for e-mail.",
    )
    api_url: str = Field("", description="Stands in for EIA's API, which needs EIA_API_KEY set.")
    weather_url: str = Field("", description="Stands in for NOAA's services, or Open-Meteo's.")
    placements: dict[Annotated[str, AfterValidator(_not_a_total)], RegionName] = Field(
        {}, description='Regions for codes that are new to EIA, such as { NEWBA = "NW" }.'
    )
    levels: Annotated[dict[str, LevelSettings], AfterValidator(_levels)] = Field(
        {},
        description="A model or covariates for one level, such as "
        '{ authority = { model = "ets" }, region = { covariates = ["temperature_c"] } }.',
    )

    @property
    def weather_source(self) -> str:
        """What `weather` comes to. Only a source that is downloaded from EIA brings NOAA's."""
        if self.weather != AUTO_WEATHER:
            return self.weather
        return NOAA if self.source == EIA and not self.dataset else NO_WEATHER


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
    """The dataset and its clock, with defaults for the rest. A run names any mistake."""
    values: dict[str, Any] = {"dataset": stored_dataset(home)}
    for name, value in _stored(home).items():
        if name in _CLOCK:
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
        with replacing(file) as draft:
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
            f"{' and '.join(_SECRETS)}. Enter again those that it had."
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
    with replacing(home.settings_file) as draft:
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

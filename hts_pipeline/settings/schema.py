"""What a home's settings are, and what each may be."""

import re
from collections.abc import Collection
from dataclasses import fields
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Annotated, Any, Literal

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

from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.registry import MODELS, checked_name, full_name, model_class
from hts_pipeline.grid.regions import LEVELS, NATION, REGIONS
from hts_pipeline.settings.chance_alerts import ChanceAlert
from hts_pipeline.settings.destinations import Destinations
from hts_pipeline.sources.registry import EIA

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


def _one_of(name: str, kind: str, known: Collection[str]) -> str:
    by_lower = {option.lower(): option for option in known}
    if name.strip().lower() not in by_lower:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return by_lower[name.strip().lower()]


def _model(name: str) -> str:
    try:
        return checked_name(name)
    except InputError as error:
        raise ValueError(str(error)[0].lower() + str(error)[1:]) from None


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
    life_cycles: str = ""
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
    simulated: bool = Field(False, description="Whether the tables hold simulated data.")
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
    zones: bool = Field(
        True,
        strict=True,
        description="Whether to forecast EIA's sub-regions, if the source has them.",
    )
    zone_delay_days: int = Field(
        1,
        strict=True,
        ge=0,
        le=30,
        description="How late a backtest assumes the zones' data to be. A live run uses what has "
        "arrived.",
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
    chance_alerts: tuple[ChanceAlert, ...] = Field(
        (),
        description="Alerts when a coming day is likely to be high, as `hts chance` asks it, such "
        'as [{ series = "Texas", top = 1, since = "month", chance = 0.2 }].',
    )
    destinations: Destinations = Field(
        {},
        repr=False,
        description="Where each forecast is sent: files, databases and web addresses, such as "
        '{ desk = "out/forecast.xlsx", store = "postgresql://hts@127.0.0.1/hts" }.',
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

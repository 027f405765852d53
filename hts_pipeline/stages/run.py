"""One run's request, and how far back each table must reach to serve it."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from math import ceil

import polars as pl
from joblib import cpu_count

from hts_pipeline.cleaning.demand import LOOKBACK_DAYS as CLEANING_DAYS
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.evaluation.metrics import MASE_DAYS
from hts_pipeline.evaluation.selection import LOOKBACK_DAYS as SELECTION_DAYS
from hts_pipeline.forecasting.model import Model
from hts_pipeline.forecasting.panel import Series
from hts_pipeline.forecasting.paths import LOOKBACK_DAYS as PATH_DAYS
from hts_pipeline.forecasting.refits import first_day_read
from hts_pipeline.forecasting.registry import MODELS, load_model
from hts_pipeline.grid.nodes import hierarchy_nodes
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.home import Home
from hts_pipeline.settings import NO_WEATHER, Settings
from hts_pipeline.stages.keys import digest
from hts_pipeline.stages.progress import Progress
from hts_pipeline.warehouse.store import Store

# The days of past errors behind each lead day's reconciliation weights.
WEIGHT_DAYS = 56
PER_LEVEL = "per_level"


@dataclass(frozen=True)
class Run:
    """`live` marks the schedule's runs, whose forecasts only `reissue` may replace."""

    home: Home
    settings: Settings
    days: DayRange
    live: bool = False
    reissue: bool = False
    progress: Progress = field(default_factory=Progress)

    @cached_property
    def store(self) -> Store:
        return Store(self.home.tables)

    @cached_property
    def issued_at(self) -> datetime:
        return datetime.now(UTC)

    @cached_property
    def nodes(self) -> pl.DataFrame:
        """Every node there has been, parents first. Arrays have one row for each, in this order."""
        return hierarchy_nodes(self.settings.placements)

    @cached_property
    def series(self) -> tuple[Series, ...]:
        rows = self.nodes.select("series_id", "parent_id", "time_zone").iter_rows()
        return tuple(Series(*row) for row in rows)

    @cached_property
    def models(self) -> dict[str, Model]:
        """The models to fit, most trusted first."""
        named = {*self.settings.models, *(level.model for level in self.settings.levels.values())}
        options = self.settings.model_options
        return {name: load_model(name, **options.get(name, {})) for name in MODELS if name in named}

    @cached_property
    def level_models(self) -> dict[str, str]:
        """Each level's model, if the settings choose one for any level."""
        chosen: dict[str, str] = {
            name: level.model for name, level in self.settings.levels.items() if level.model
        }
        default = next(name for name in self.models if name in self.settings.models)
        return {level: chosen.get(level, default) for level in LEVELS} if chosen else {}

    @property
    def model_names(self) -> list[str]:
        """The values of the `model` column, most trusted first."""
        return [*([PER_LEVEL] if self.level_models else []), *self.models]

    @property
    def workers(self) -> int:
        return self.settings.workers or cpu_count()

    @property
    def lead_days(self) -> int:
        return ceil(self.settings.horizon / 24)

    @property
    def publishing_lookback(self) -> int:
        return max(SELECTION_DAYS, PATH_DAYS) + self.lead_days

    @property
    def reconciling_lookback(self) -> int:
        return WEIGHT_DAYS + self.lead_days

    @property
    def published_days(self) -> DayRange:
        return self.days.with_lookback(self.lead_days)

    @property
    def reconciled_days(self) -> DayRange:
        return self.published_days.with_lookback(self.publishing_lookback)

    @property
    def base_days(self) -> DayRange:
        return self.reconciled_days.with_lookback(self.reconciling_lookback)

    @property
    def history_days(self) -> DayRange:
        scaled_from = self.published_days.first - MASE_DAYS * DAY
        return DayRange(min(self.first_day_read(self.base_days.first), scaled_from), self.days.last)

    @property
    def raw_days(self) -> DayRange:
        return self.history_days.with_lookback(CLEANING_DAYS)

    def takes_weather(self, model: str) -> bool:
        models = self.level_models.values() if model == PER_LEVEL else [model]
        uses = any(MODELS[name].uses_covariates for name in models)
        return uses and self.settings.weather != NO_WEATHER

    def settings_key(self, model: str | None) -> int:
        """A digest of the settings behind a model's forecasts, or with None the published ones."""
        settings = self.settings
        if model is None:
            return digest(settings.methods, *map(self.settings_key, self.model_names), release="")
        weather = (settings.weather, sorted(settings.levels.items()))
        names = self.level_models.values() if model == PER_LEVEL else [model]
        # Defaults add nothing, so a new option does not outdate the forecasts that are stored.
        changed: list[object] = [o for name in names if (o := settings.model_options.get(name))]
        return digest(
            self.level_models if model == PER_LEVEL else model,
            settings.horizon,
            sorted(settings.placements.items()),
            weather if self.takes_weather(model) else None,
            *changed,
            *([] if settings.guard else ["unguarded"]),
            release="",
        )

    def first_day_read(self, day: date) -> date:
        """The oldest day of demand on which any model's forecast from `day` depends."""
        return min(first_day_read(model, day) for model in self.models.values())

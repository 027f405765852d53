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
from hts_pipeline.forecasting.registry import load_model
from hts_pipeline.grid.nodes import hierarchy_nodes
from hts_pipeline.home import Home
from hts_pipeline.settings import Settings
from hts_pipeline.stages import choices
from hts_pipeline.stages.progress import Progress
from hts_pipeline.warehouse.store import Store

# The days of past errors behind each lead day's reconciliation weights.
WEIGHT_DAYS = 56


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
        names, options = choices.fitted_models(self.settings), self.settings.model_options
        return {name: load_model(name, **options.get(name, {})) for name in names}

    @cached_property
    def level_models(self) -> dict[str, str]:
        return choices.level_models(self.settings)

    @property
    def model_names(self) -> list[str]:
        return choices.model_names(self.settings)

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
        return choices.takes_weather(self.settings, model)

    def settings_key(self, model: str | None) -> int:
        return choices.settings_key(self.settings, model)

    def first_day_read(self, day: date) -> date:
        """The oldest day of demand on which any model's forecast from `day` depends."""
        return min(first_day_read(model, day) for model in self.models.values())

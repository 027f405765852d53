"""One run's request, and how far back each table must reach to serve it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.registry import Recipe, load_model, parts
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.pipeline.progress import Progress
from hts_pipeline.settings import Settings
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import Tables

if TYPE_CHECKING:
    from hts_pipeline.forecasting.model import Model
    from hts_pipeline.hierarchy import Hierarchy

# The forecasts that a step holds as arrays, and as the rows of one commit.
_CELLS_READ, _ROWS_WRITTEN = 60_000_000, 6_000_000


@dataclass(frozen=True)
class Run:
    """`live` marks the schedule's runs, whose final forecasts only `reissue` may replace."""

    dataset: Dataset
    days: DayRange
    live: bool = False
    reissue: bool = False
    progress: Progress = field(default_factory=Progress)

    @property
    def settings(self) -> Settings:
        return self.dataset.settings

    @property
    def store(self) -> Store:
        return self.dataset.store

    @property
    def tables(self) -> Tables:
        return self.dataset.tables

    @property
    def partitions(self) -> Partitions:
        return self.dataset.partitions

    @cached_property
    def issued_at(self) -> datetime:
        return datetime.now(UTC)

    @cached_property
    def hierarchy(self) -> "Hierarchy":
        return self.dataset.hierarchy()

    @cached_property
    def nodes(self) -> pl.DataFrame:
        return self.dataset.nodes(self)

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        """For each value of the `model` column, the fitted models behind each level."""
        full_name, frequency = self.dataset.full_name, self.partitions.frequency
        return {
            name: {level: parts(full_name(model), frequency) for level, model in levels.items()}
            for name, levels in self.dataset.models.items()
        }

    @cached_property
    def models(self) -> dict[str, "Model"]:
        """The models to fit, by their full names."""
        options = {self.dataset.full_name(n): o for n, o in self.settings.model_options.items()}
        names = (
            name for recipe in self.recipes.values() for own in recipe.values() for name in own
        )
        return {name: load_model(name, **options.get(name, {})) for name in dict.fromkeys(names)}

    @property
    def workers(self) -> int:
        from joblib import cpu_count  # Commands that only read a home can do without it.

        return self.settings.workers or cpu_count()

    @property
    def leads(self) -> int:
        """The partitions that the horizon reaches into."""
        return ceil(self.settings.horizon / self.partitions.steps)

    @property
    def publishing_lookback(self) -> int:
        return self.dataset.lookbacks.publishing + self.leads

    @property
    def weighted_leads(self) -> int:
        """How many leads get reconciliation weights of their own: all, for sub-daily data."""
        return self.leads if self.partitions.steps > 1 else 1

    @property
    def reconciling_lookback(self) -> int:
        return self.dataset.lookbacks.errors + self.weighted_leads

    @property
    def published_days(self) -> DayRange:
        return self.partitions.back(self.days, self.leads)

    @property
    def reconciled_days(self) -> DayRange:
        return self.partitions.back(self.published_days, self.publishing_lookback)

    @property
    def blended_days(self) -> DayRange:
        return self.partitions.back(self.reconciled_days, self.reconciling_lookback)

    @property
    def base_days(self) -> DayRange:
        """A blend's weights come from the errors before it."""
        lookback = self.dataset.lookbacks.errors if self.dataset.blends else 0
        return self.partitions.back(self.blended_days, lookback)

    @property
    def history_days(self) -> DayRange:
        scaled = self.partitions.back(self.published_days, self.dataset.lookbacks.scale)
        read = (self.first_day_read(model, self.base_days.first) for model in self.models.values())
        return DayRange(min(scaled.first, *read), self.days.last)

    @property
    def raw_days(self) -> DayRange:
        return self.partitions.back(self.history_days, self.dataset.lookbacks.cleaning)

    def first_day_read(self, model: "Model", day: date) -> date:
        """The oldest partition on which a model's forecast from `day` depends."""
        from hts_pipeline.forecasting.model import first_step_read

        partitions = self.partitions
        step = first_step_read(model, partitions.frequency, partitions.origin(day))
        return partitions.day(step // partitions.steps)

    def first_day_seen(self, day: date) -> date:
        """The first partition of the history behind a forecast's floors and plausibility checks.

        For a user's data it is all that the models read, so that last year's peak counts.
        """
        models = () if self.dataset.is_demand else self.models.values()
        own = self.partitions.shift(day, -self.publishing_lookback)
        return min([own, *(self.first_day_read(model, day) for model in models)])

    def members(self, rows: Ints) -> "Hierarchy":
        """The hierarchy of the series in these rows, which mostly stay the same from day to day."""
        if (key := rows.tobytes()) not in self._members:
            self._members[key] = self.hierarchy.select(rows)
        return self._members[key]

    @cached_property
    def _members(self) -> dict[bytes, "Hierarchy"]:
        return {}

    def days_in_memory(self, variants: int, cells: int = _CELLS_READ) -> int:
        """How many days of forecasts by this many variants fit in `cells` values."""
        return max(cells // (self.hierarchy.n_nodes * self.settings.horizon * variants), 1)

    def batches(self, days: Iterable[date], variants: int) -> list[list[list[date]]]:
        """Days to read forecasts for together, and within those the days to commit together."""
        batches, written = self.partitions.batches, self.days_in_memory(variants, _ROWS_WRITTEN)
        # Each batch reads the lookback again, so a much shorter one would save nothing.
        read = max(self.days_in_memory(variants), self.publishing_lookback // 2)
        return [batches(batch, 1, written) for batch in batches(days, 12, read)]

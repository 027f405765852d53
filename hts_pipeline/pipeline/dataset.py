"""What the pipeline needs to know of a dataset. Everything else is the same for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.selection import Margin
from hts_pipeline.files.bad_cells import tolerate_bad_cells
from hts_pipeline.forecasting.life_cycle import LifeCycle
from hts_pipeline.forecasting.registry import MODELS, full_name, trust_order
from hts_pipeline.home import Home
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.pipeline.ownership import open_store
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.settings import Settings, is_simulated
from hts_pipeline.sources.registry import Source
from hts_pipeline.sources.simulated import is_marked_simulated
from hts_pipeline.warehouse.adjustment_tables import OUTSIDE
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import PARTITION_DAY, Table
from hts_pipeline.warehouse.tables import Tables

if TYPE_CHECKING:
    from hts_pipeline.evaluation.backtest import Backtest
    from hts_pipeline.forecasting.panel import Panel
    from hts_pipeline.hierarchy import Hierarchy
    from hts_pipeline.pipeline.checks import Check
    from hts_pipeline.pipeline.rows import ForecastBlock
    from hts_pipeline.pipeline.run import Run
    from hts_pipeline.pipeline.sampling import Paths
    from hts_pipeline.pipeline.steps.publish import PathConsumer

PER_LEVEL, BLEND = "per_level", "outside_blend"


@dataclass(frozen=True)
class Lookbacks:
    """How many partitions each step reads before its own.

    Attributes:
        revisions: Those that a run reads from the source again; None for all that it needs.
        cleaning: Those that screening and imputation read.
        errors: Those whose errors set the weights and select the model and method.
        publishing: Those that selection and intervals read.
        scale: Those whose seasonal changes are MASE's denominator.
        leads: The furthest that any stored forecast reaches.
        least, recent: A forecast needs `least` of the `recent` that end with its own.
    """

    revisions: int | None
    cleaning: int
    errors: int
    publishing: int
    scale: int
    leads: int
    least: int
    recent: int


class Dataset(ABC):
    """A source, a hierarchy, a time grid, a unit and cleaning rules, under one run's settings."""

    title: str
    unit: str
    group: str
    job: str
    top: str
    """The id of the grand total, which every forecast covers."""
    levels: tuple[str, ...]
    tables: Tables
    partitions: Partitions
    lookbacks: Lookbacks
    naive_season: int
    """The steps that the naive forecast repeats, against which errors are measured."""
    is_demand = False
    """Whether this is hourly, positive demand. It selects the models and the kind of intervals."""
    seed = 0
    holidays: str | None = None

    def __init__(self, home: Home, settings: Settings) -> None:
        self.home, self.settings = home, settings
        self.bad_cells: set[str] = set()
        self.covariate_trouble: str | None = None

    @cached_property
    def store(self) -> Store:
        return open_store(self.home, self.settings.dataset)

    @cached_property
    def source(self) -> Source:
        is_named = "source" in self.settings.model_fields_set or self.home.settings_file.exists()
        if not is_named and self.store.files(self.tables.raw) and not self.used_default_source():
            raise InputError(
                f"{self.home.settings_file} is missing, so the source of this home's tables is "
                "unknown. Put it back, or give --source."
            )
        return self.open_source()

    def scan(self, table: Table, days: DayRange | None = None) -> pl.LazyFrame:
        """A `table`'s rows for those `days`, with those of the level in `tables.lower`."""
        parts = [table, *(one for one in self.tables.all if one.part_of == table.name)]
        return pl.concat(self.store.scan(one, days).select(table.schema.names()) for one in parts)

    def used_default_source(self) -> bool:
        """Whether a home without settings shows that its tables are from the default source."""
        return False

    def reading(self) -> AbstractContextManager[None]:
        """A context for reading the source, in which a bad number on a stored day reads as null.

        The stored value is then kept. Transactions are exempt, since a null would change a total.
        """
        newest, own = self.store.newest_day(self.tables.raw), self.settings.dataset
        if not newest or (own and own.reading.get("sum_by")):
            return nullcontext()
        return tolerate_bad_cells(self.partitions.shift(newest, 1) - DAY, self.bad_cells)

    @abstractmethod
    def open_source(self) -> Source: ...

    @abstractmethod
    def check_inputs(self, run: "Run") -> None:
        """Refuse what the source or the covariates get wrong, before anything is written."""
        if self.is_simulated != is_simulated(self.home) and self.store.files(self.tables.raw):
            holds, offers = ("real", "simulated") if self.is_simulated else ("simulated", "real")
            raise InputError(
                f"The home {self.home.folder} holds {holds} data, and the source's is {offers}. "
                "They never mix: choose another --home."
            )

    @abstractmethod
    def hierarchy(self) -> "Hierarchy":
        """Every series there has been. Arrays have one row for each, in this order."""

    @abstractmethod
    def nodes(self, run: "Run") -> pl.DataFrame:
        """The rows of `hierarchy_nodes`, in the hierarchy's order."""

    @abstractmethod
    def clean(self, raw: pl.DataFrame, days: DayRange) -> pl.DataFrame:
        """Those partitions screened and imputed, from raw rows that include the lookback."""

    @abstractmethod
    def store_covariates(self, run: "Run", requested: Set[date]) -> None: ...

    @abstractmethod
    def with_covariates(self, run: "Run", panel: "Panel") -> tuple["Panel", Ints]:
        """The panel with its covariates, and (series, partitions) codes such as `MISSING`."""

    @property
    @abstractmethod
    def has_covariates(self) -> bool: ...

    @property
    @abstractmethod
    def structure(self) -> object:
        """The settings that shape the cleaned history and the hierarchy."""

    @property
    def is_simulated(self) -> bool:
        """Whether the source's data is."""
        return is_marked_simulated(self.settings.source)

    @property
    def issue_time(self) -> time:
        """On the partitions' clock. From then on, the schedule looks for the newest of them."""
        return time.fromisoformat(self.settings.issue_time)

    def issue_moment(self, day: date) -> datetime:
        """When, in UTC, a partition's forecast goes out: the first issue time from its end on."""
        end = self.partitions.end(day)
        moment = datetime.combine(end.date(), self.issue_time, end.tzinfo)
        return (moment if moment >= end else moment + DAY).astimezone(UTC)

    def check_partitions(self) -> None:  # noqa: B027
        """Refuse settings under which the stored rows would belong to other partitions."""

    def selection_days(self, day: date) -> tuple[list[date], Margin]:
        """The days whose scores select `day`'s model and method, and the margin to win by."""
        return [day], Margin()

    def error_window(self, day: date) -> int:
        """How many partitions of past errors are used for weights and selection on a day."""
        return self.lookbacks.errors

    def covariates_read(self, days: DayRange) -> DayRange:
        """The partitions of covariates that a model reads with these of history."""
        return days

    def available_days(self, rows: pl.DataFrame, days: Collection[date]) -> set[date]:
        """Those of `days` that the source has, given the rows that it returned for them."""
        return set(rows[PARTITION_DAY].unique())

    def days_to_clean(self, raw: Set[date], wanted: Set[date]) -> Set[date]:
        return raw & wanted

    def daily_rows(self, run: "Run", block: "ForecastBlock", paths: Floats) -> pl.DataFrame:
        """The rows of `tables.daily`, for a dataset that has that table."""
        raise NotImplementedError

    def store_guidance(self, run: "Run", requested: Set[date]) -> None:
        """Writes `tables.guidance`, for a dataset that has that table."""
        raise NotImplementedError

    def with_guidance(self, run: "Run", panel: "Panel") -> "Panel":
        return panel

    def extra_scores(self, run: "Run", published: "Backtest") -> Mapping[str, Floats]:
        """More columns of `forecast_metrics`, as (series, origins, lead partitions)."""
        return {}

    def life_cycle_entries(self, day: date) -> Sequence[object]:
        """A user's planned launches and ends, as far as the forecast from a `day` reads them."""
        return ()

    def life_cycles(self, past: "Panel") -> tuple[LifeCycle, ...]:
        """The launches and ends in the forecast from the end of `past`, which has every series."""
        return ()

    def path_consumers(self, run: "Run") -> list["PathConsumer"]:
        """Hooks that receive each origin's sample paths while the `run` publishes it."""
        return []

    def by_level(self, run: "Run") -> list["Run"]:
        """The `run`, followed by its counterpart over the tables of any lower level."""
        return [run]

    def with_lower_level(self, paths: "Paths") -> "Paths":
        """A published forecast's `paths`, with the series that `tables.lower` has for it."""
        return paths

    def complete_lower_level(self, run: "Run", requested: Set[date]) -> None:  # noqa: B027
        """Finish an interrupted `run` for `tables.lower`, without reading the source."""

    def rebuild_lower_level(self, run: "Run", lost: Mapping[str, Set[date]]) -> None:  # noqa: B027
        """Rebuild what can be rebuilt of `tables.lower`. `lost` has the days by table name."""

    def extra_checks(self) -> list["Check"]:
        return []

    def forecastable(self, days: Collection[date], held: Collection[date]) -> list[date]:
        """Those of the held days that have enough history."""
        numbers, recent = set(map(self.partitions.number, held)), range(self.lookbacks.recent)

        def has_enough(number: int) -> bool:
            return sum(number - back in numbers for back in recent) >= self.lookbacks.least

        return [day for day in days if day in held and has_enough(self.partitions.number(day))]

    @property
    def first_forecastable_day(self) -> date:
        return self.partitions.day(self.lookbacks.least - 1)

    def full_name(self, model: str) -> str:
        return full_name(model, self.is_demand)

    @cached_property
    def level_models(self) -> dict[str, str]:
        """Each level's model, if the settings choose one for any level."""
        chosen = {name: level.model for name, level in self.settings.levels.items() if level.model}
        default = self._by_trust(self.settings.models)[0]
        return {level: chosen.get(level, default) for level in self.levels} if chosen else {}

    @cached_property
    def models(self) -> dict[str, dict[str, str]]:
        """The values of the `model` column, most trusted first, and their model at each level."""
        named = self._by_trust({*self.settings.models, *self.level_models.values()})
        plain = {name: dict.fromkeys(self.levels, name) for name in named}
        return ({PER_LEVEL: self.level_models} if self.level_models else {}) | plain

    @cached_property
    def blends(self) -> list[str]:
        """`BLEND` once an outside forecast has been supplied. It goes ahead of the `models`."""
        files = self.store.scan(self.tables.adjustments).filter(kind=OUTSIDE).collect()
        return [BLEND] if files.height else []

    def model_behind(self, model: str) -> str:
        """The one of `models` that a value of the `model` column is, or is blended from."""
        return next(iter(self.models)) if model == BLEND else model

    def takes_covariates(self, model: str) -> bool:
        behind = self.models[model].values() if model == PER_LEVEL else [model]
        return self.has_covariates and any(
            MODELS[self.full_name(m)].uses_covariates for m in behind
        )

    def settings_key(self, model: str | None) -> int:
        """A digest of the settings behind a model's forecasts, or with None the published ones."""
        settings = self.settings
        if model is None:
            return digest(settings.methods, *map(self.settings_key, self.models), release="")
        model = self.model_behind(model)
        behind = self.level_models.values() if model == PER_LEVEL else [model]
        covariates = (settings.weather_source, sorted(settings.levels.items()))
        return digest(
            self.level_models if model == PER_LEVEL else model,
            settings.horizon,
            self.structure,
            covariates if self.takes_covariates(model) else None,
            # Defaults add nothing, so a new option does not outdate the forecasts that are stored.
            *filter(None, map(settings.model_options.get, behind)),
            *([] if settings.guard else ["unguarded"]),
            release="",
        )

    def _by_trust(self, models: Collection[str]) -> list[str]:
        return sorted(models, key=lambda name: (trust_order(self.full_name(name)), name))

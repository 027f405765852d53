"""A user's own hierarchy, as its home's settings describe it.

What needs SciPy or DuckDB is imported where it is used, so that reading a home stays quick.
"""

from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from datetime import date
from functools import cached_property
from math import ceil, isclose
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.cleaning.history import IS_MARKED, Rules, clean_history
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.covariates import as_numbers
from hts_pipeline.forecasting.life_cycle import LifeCycle
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset, Lookbacks
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.settings import Settings
from hts_pipeline.warehouse.adjustment_tables import score_columns
from hts_pipeline.warehouse.manifest import MONTH
from hts_pipeline.warehouse.table import PARTITION_DAY, Column
from hts_pipeline.warehouse.tables import NUMBER, STAMP, TEXT, Names, declare_tables

if TYPE_CHECKING:
    from hts_pipeline.autoforecast.request import Request
    from hts_pipeline.datasets.own.life_cycles import LifeCyclePlan
    from hts_pipeline.datasets.own.source import OwnSource
    from hts_pipeline.forecasting.panel import Panel
    from hts_pipeline.hierarchy import Hierarchy

MOST_FORECASTS = 200_000
_LEAST_PARTITIONS, _LEAST_ROWS_MOVED = 4, 3
_LABEL = (
    "Null if none was asked for. Else missing, or known_in_advance: the model was given their "
    "values for the horizon, so if those are what happened, its accuracy is an upper bound."
)


class OwnDataset(Dataset):
    group, job, top = "forecasts", "forecast", "total"

    def __init__(self, home: Home, settings: Settings) -> None:
        super().__init__(home, settings)
        assert settings.dataset and settings.dataset.grid
        self.described, grid = settings.dataset, settings.dataset.grid
        self.title, self.unit = f"Forecast of {self.described.value}", self.described.value
        self.levels, self.seed = self.described.level_names, self.described.seed
        frequency = replace(grid.frequency, cycle=self.described.season)
        self.partitions = Partitions(frequency, grid.first_day, grid.time_zone)
        self.naive_season, self.holidays = frequency.season, self.described.holidays
        self.rules = Rules(
            frequency.seasons,
            frequency.days,
            self.described.missing,
            self.described.screen,
            frequency.per_day,
        )
        self._declare_tables()

    def _declare_tables(self) -> None:
        """A user's column that has the name of one of ours gets a suffix."""
        kind = self.partitions.frequency
        stamp = Column("time", STAMP if kind.time_zone else kind.dtype, "As the source stamps it.")
        series = Column("series_id", TEXT, "The series' keys, such as store=A/item=7, or total.")
        plain = declare_tables(Names(), [series], stamp, self.levels, _LABEL, unit=self.unit)
        with_keys = (table for table in plain.all if not any(table is t for t in plain.entered))
        taken = {MONTH, *QUANTILES, *(name for table in with_keys for name in table.schema)}
        self.columns = {self.described.value: "reported"}
        for name in (*self.described.keys, *self.described.covariate_names):
            is_taken = name.lower() in taken or name.startswith("_")
            self.columns[name] = f"{name}_key" if is_taken else name
        self.covariates = [self.columns[name] for name in self.described.covariate_names]
        self.categories = [self.columns[name] for name in self.described.categories]
        self.numbers = [name for name in self.covariates if name not in self.categories]
        keys = [
            Column(self.columns[key], TEXT, "A key. Null means all.", nullable=True)
            for key in self.described.keys
        ]
        tables = declare_tables(
            Names(),
            [series, *keys],
            stamp,
            self.levels,
            _LABEL,
            unit=self.unit,
            covariates=self.numbers,
        )
        numbers = (Column(name, NUMBER, "A covariate.", nullable=True) for name in self.numbers)
        categories = [
            Column(name, TEXT, "A bottom series' level of a category.", nullable=True)
            for name in self.categories
        ]
        self.tables = replace(
            tables,
            raw=tables.raw.plus(*numbers, *categories),
            covariates=tables.covariates.plus(*categories),
            metrics=tables.metrics.plus(*score_columns(tables.names.steps)),
        )

    @cached_property
    def request(self) -> "Request":
        from hts_pipeline.autoforecast.request import request_of

        return request_of(self.described, self.settings.horizon)

    @cached_property
    def lookbacks(self) -> Lookbacks:  # type: ignore[override]
        frequency, steps = self.partitions.frequency, self.partitions.steps
        span = ceil(frequency.backtest_span(self.settings.horizon) / steps)
        return Lookbacks(
            revisions=None,
            cleaning=ceil(self.rules.lookback / steps),
            errors=span,
            publishing=span,
            scale=max(span, 365 if self.partitions.stride == 1 else 0),
            leads=ceil(max(self.settings.horizon, self.described.longest_horizon) / steps),
            least=_LEAST_PARTITIONS,
            recent=_LEAST_PARTITIONS,
        )

    @property
    def has_covariates(self) -> bool:
        return bool(self.covariates)

    @property
    def structure(self) -> object:
        return self.described.model_dump(
            exclude={"query", "reading", "longest_horizon", "subtotals", "life_cycles"},
            exclude_defaults=True,
        )

    @property
    def _source(self) -> "OwnSource":
        return cast("OwnSource", self.source)

    def open_source(self) -> "OwnSource":
        from hts_pipeline.datasets.own.source import OwnSource

        return OwnSource(self)

    def available_days(self, rows: pl.DataFrame, days: Collection[date]) -> set[date]:
        return self._source.available_days(days)

    def days_to_clean(self, raw: Set[date], wanted: Set[date]) -> Set[date]:
        first = min(raw, default=date.max)
        return {day for day in wanted if day >= first}

    def error_window(self, day: date) -> int:
        from hts_pipeline.evaluation.backtest import judged_span

        partitions = self.partitions
        span = judged_span(partitions.frequency, partitions.origin(day), self.settings.horizon)
        return max(span // partitions.steps, 1)

    def covariates_read(self, days: DayRange) -> DayRange:
        leads = ceil(self.settings.horizon / self.partitions.steps)
        return DayRange(days.first, self.partitions.shift(days.last, leads))

    def check_inputs(self, run: Run) -> None:
        from hts_pipeline.forecasting.registry import recipe_of

        super().check_inputs(run)
        hierarchy, rows = self._source.hierarchy, self._source.rows
        if (count := hierarchy.n_nodes * self.settings.horizon) > MOST_FORECASTS:
            raise InputError(
                f"This makes {count:,} forecasts (series × horizon), and a home's limit is "
                f"{MOST_FORECASTS:,}. `hts forecast` takes more."
            )
        for models in self.models.values():
            recipe_of(models, hierarchy, self.partitions.frequency)
        replace(self.request, methods=self.settings.methods).methods_for(hierarchy)
        self._refuse_renamed(rows)
        if self._life_cycle_plan.entries:
            sold = self._leaves(
                rows.lazy().drop_nulls("reported"), self.store.scan(self.tables.raw)
            )
            self._life_cycle_plan.check(sold)

    def _refuse_renamed(self, rows: pl.DataFrame) -> None:
        """Refuse a series that seems renamed. Its old rows stay stored, so it would count twice."""
        from hts_pipeline.hierarchy.labels import refuse_respellings
        from hts_pipeline.hierarchy.naming import first_few

        key, days = ["series_id", "time"], rows[PARTITION_DAY].unique().implode()
        stored = self.store.scan(self.tables.raw).filter(pl.col(PARTITION_DAY).is_in(days))
        held = stored.select(*key, "reported").collect()
        gone, new = held.join(rows, on=key, how="anti"), rows.join(held, on=key, how="anti")
        lost = gone.join(rows, on="series_id", how="anti")
        newcomers = new.join(held, on="series_id", how="anti")
        if newcomers.height:
            columns = [*self.tables.keys, "time"]
            earlier = self.store.scan(self.tables.raw).select(columns).collect()
            refuse_respellings(
                pl.concat([earlier, newcomers.select(columns)]), self.tables.keys, "time"
            )
        gained = newcomers.join(lost, on="time", how="semi")
        size, lost_size = (
            part["reported"].abs().sum()
            for part in (gained, lost.join(gained, on="time", how="semi"))
        )
        if not size or not isclose(size, lost_size, rel_tol=0.2):
            # Where some rows keep the old name, the values show which rows have moved.
            gone, new = (
                part.filter(pl.col("reported") != 0)
                .group_by("series_id")
                .agg(values=pl.struct("time", "reported").hash().bitwise_xor(), count=pl.len())
                .filter(pl.col("count") >= _LEAST_ROWS_MOVED)
                for part in (gone, new.join(gone, on="time", how="semi"))
            )
            lost, gained = (
                a.join(b, on="values", how="semi") for a, b in ((gone, new), (new, gone))
            )
        if gained.height:
            raise InputError(
                f"The source has lost {first_few(lost['series_id'].unique().sort())} and gained "
                f"{first_few(gained['series_id'].unique().sort())}, on days that are stored. If "
                "they were renamed, they would count twice: keep the old names, or use a new home."
            )

    def hierarchy(self) -> "Hierarchy":
        """With the series that are, or once were, planned. Only a run reads the plan."""
        leaves = self._leaves(self.store.scan(self.tables.raw), self._listed_leaves())
        if "source" in vars(self) and self.described.keys and self._life_cycle_plan.entries:
            leaves = leaves.vstack(self._life_cycle_plan.newcomers(leaves))
        return self.request.hierarchy_of(leaves)[0]

    def _leaves(self, *tables: pl.LazyFrame) -> pl.DataFrame:
        """The distinct keys of these rows, under the user's names."""
        keys = [pl.col(self.columns[key]).alias(key) for key in self.described.keys]
        return pl.concat(rows.select(keys).unique() for rows in tables).unique().collect()

    def _listed_leaves(self) -> pl.LazyFrame:
        return self.store.scan(self.tables.nodes).filter(level=self.levels[-1])

    @cached_property
    def _life_cycle_plan(self) -> "LifeCyclePlan":
        from hts_pipeline.datasets.own.life_cycles import LifeCyclePlan

        # A step that runs alone reads the source only if that may have announced a series.
        reads_source = "source" in vars(self) or not (
            self._listed_leaves()
            .join(self.store.scan(self.tables.raw), on="series_id", how="anti")
            .collect()
            .is_empty()
        )
        return LifeCyclePlan.of(self, self._source.announced if reads_source else [])

    def life_cycle_entries(self, day: date) -> Sequence[object]:
        return self._life_cycle_plan.as_seen_from(self.partitions.origin(day))

    def life_cycles(self, past: "Panel") -> tuple[LifeCycle, ...]:
        return self._life_cycle_plan.life_cycles(past) if self._life_cycle_plan.entries else ()

    def nodes(self, run: Run) -> pl.DataFrame:
        from hts_pipeline.pipeline.rows import stamps_of

        hierarchy, step = run.hierarchy, self.partitions.frequency.steps(pl.col("time"))
        spans = (
            pl.LazyFrame({"series_id": hierarchy.leaves})
            .join(
                self.store.scan(self.tables.clean)
                .group_by("series_id")
                .agg(first=step.min(), last=step.max()),
                on="series_id",
                how="left",
                maintain_order="left",
            )
            .with_columns(pl.col("first", "last").fill_null(pl.max("last")).fill_null(0))
            .collect()
        )
        leaves, starts = hierarchy.summing.indices, hierarchy.summing.indptr[:-1]
        first = np.minimum.reduceat(spans["first"].to_numpy()[leaves], starts)
        last = np.maximum.reduceat(spans["last"].to_numpy()[leaves], starts)
        return self.series_of(hierarchy).with_columns(
            valid_from=stamps_of(run, first - 1),
            valid_to=pl.when(pl.Series(last < last.max())).then(stamps_of(run, last)),
        )

    def series_of(self, hierarchy: "Hierarchy") -> pl.DataFrame:
        from hts_pipeline.hierarchy.lineage import series_levels, series_names, series_parents

        ids, keys = hierarchy.ids, hierarchy.keys
        parents = [ids[rows[0]] if rows else None for rows in series_parents(hierarchy)]
        return pl.DataFrame({"series_id": ids}).with_columns(
            *(() if keys is None else keys.rename(self.columns, strict=False)),
            level=pl.Series(series_levels(hierarchy)),
            parent_id=pl.Series(parents, dtype=pl.String),
            name=pl.Series(series_names(hierarchy)),
        )

    def clean(self, raw: pl.DataFrame, days: DayRange) -> pl.DataFrame:
        frequency, numbers = self.partitions.frequency, self.partitions.numbers(days)
        series = raw.select("series_id", *self.tables.keys).unique().sort("series_id")
        drivers = [column for name in self.covariates for column in as_numbers(raw[name])]
        reports = raw.select(
            pl.col("series_id").cast(pl.Enum(series["series_id"])).to_physical().alias("series"),
            frequency.steps(pl.col("time")).alias("step"),
            "reported",
            pl.selectors.by_name(IS_MARKED, require_all=False),
            *(column.alias(f"x{place}") for place, column in enumerate(drivers)),
        )
        if self.holidays and reports.height:
            from hts_pipeline.forecasting.univariate.calendar_terms import days_off

            holidays = days_off(self.holidays, frequency, reports["step"].to_numpy())
            reports = reports.with_columns(pl.Series(f"x{len(drivers)}", holidays))
        steps = range(numbers.start * frequency.per_day, numbers.stop * frequency.per_day)
        rows = clean_history(reports, self.rules, steps)
        stamps = frequency.stamps(steps).cast(self.tables.clean.schema["time"])
        return series[rows["series"]].with_columns(
            *rows.select("reported", "value", "reason", is_imputed="is_estimate"),
            time=stamps.gather(rows["step"] - steps.start),
        )

    def store_covariates(self, run: Run, requested: Set[date]) -> None:
        if self.covariates:
            from hts_pipeline.datasets.own.covariates import store_covariates

            store_covariates(self, self._source, run)

    def with_covariates(self, run: Run, panel: "Panel") -> tuple["Panel", Ints]:
        from hts_pipeline.datasets.own.covariates import with_covariates

        return with_covariates(self, run, panel)

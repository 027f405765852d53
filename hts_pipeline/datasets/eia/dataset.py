"""US electricity demand: 53 balancing authorities, 13 regions and the nation, by the hour.

What needs SciPy or DuckDB is imported where it is used, so that reading a home stays quick.
"""

from collections.abc import Mapping, Set
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.selection import Margin
from hts_pipeline.forecasting.frequency import DAY as DAY_TICKS
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.grid.authorities import demand_authorities, reference
from hts_pipeline.grid.nodes import hierarchy_nodes
from hts_pipeline.grid.regions import FIRST_DAY, LEVELS, NATION
from hts_pipeline.pipeline.checks import Check, Finding
from hts_pipeline.pipeline.dataset import Dataset, Lookbacks
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import NO_WEATHER, is_simulated
from hts_pipeline.sources.registry import Source, open_source
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import STAMP

if TYPE_CHECKING:
    from hts_pipeline.evaluation.backtest import Backtest
    from hts_pipeline.forecasting.panel import Panel
    from hts_pipeline.hierarchy import Hierarchy
    from hts_pipeline.pipeline.rows import Block

SIMULATED_MARKER = "SIMULATED.txt"
_ERROR_DAYS = 56
# A contest is replayed from the first of last month, which is at most this many days ago.
_REPLAY_DAYS = 61
_MARGIN = Margin(gain=0.01, standard_errors=2.5, least_periods=14)


class Demand(Dataset):
    title, unit, group, job = "US electricity demand", "MW", "electricity_demand", "forecast_demand"
    top, levels, tables = NATION, LEVELS, TABLES
    partitions = Partitions(
        Frequency(start_of(FIRST_DAY) + HOUR, STAMP, "clock", DAY_TICKS // 24), FIRST_DAY
    )
    lookbacks = Lookbacks(
        revisions=35,  # EIA asks operators to correct their reports within 30 days.
        cleaning=460,
        errors=_ERROR_DAYS,
        publishing=_REPLAY_DAYS + _ERROR_DAYS,
        scale=365,
        leads=7,
        least=14,
        recent=28,
    )
    naive_season, is_demand = 24, True

    @property
    def first_forecastable_day(self) -> date:
        # EIA's first day lacks its first hours, so history starts on the second.
        return super().first_forecastable_day + DAY

    @property
    def is_simulated(self) -> bool:
        return (Path(self.settings.source) / SIMULATED_MARKER).exists()

    @property
    def has_covariates(self) -> bool:
        return self.settings.weather_source != NO_WEATHER

    @property
    def structure(self) -> object:
        return sorted(self.settings.placements.items())

    def open_source(self) -> Source:
        return open_source(self.settings.source, self.home.downloads, self.settings.api_url)

    def used_default_source(self) -> bool:
        """The first release wrote no settings for a home that kept all the defaults."""
        from hts_pipeline.sources.eia_files import EIA_FILES_URL, download_folder

        return download_folder(self.home.downloads, EIA_FILES_URL).exists()

    def check_inputs(self, run: Run) -> None:
        from hts_pipeline.datasets.eia.weather import check_weather

        if self.store.files(TABLES.raw) and self.is_simulated != is_simulated(self.home):
            holds, offers = ("real", "simulated") if self.is_simulated else ("simulated", "real")
            raise InputError(
                f"The home {self.home.folder} holds {holds} data, and the source's is {offers}. "
                "They never mix: choose another --home."
            )
        check_weather(run)

    def nodes(self, run: Run) -> pl.DataFrame:
        return hierarchy_nodes(self.settings.placements)

    def hierarchy(self) -> "Hierarchy":
        from hts_pipeline.hierarchy import Hierarchy, from_edges

        nodes = hierarchy_nodes(self.settings.placements)
        tree = from_edges(nodes.drop_nulls("parent_id").select("parent_id", "series_id").rows())
        rows = tree.rows(nodes["series_id"])
        totals, leaves = np.split(rows, [tree.n_uppers])
        return Hierarchy(
            tuple(nodes["series_id"]),
            tree.aggregation[totals][:, leaves - tree.n_uppers].sorted_indices(),
            {level: np.flatnonzero(nodes["level"] == level) for level in LEVELS},
        )

    def clean(self, raw: pl.DataFrame, days: DayRange) -> pl.DataFrame:
        from hts_pipeline.cleaning.demand import clean_demand

        return clean_demand(raw, demand_authorities(self.settings.placements), days)

    def store_covariates(self, run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.weather import store_weather

        store_weather(run, requested)

    def with_covariates(self, run: Run, panel: "Panel") -> tuple["Panel", Ints]:
        from hts_pipeline.datasets.eia.weather import source_label, with_weather

        return with_weather(run, panel, source_label(run), run.settings.horizon)

    def store_guidance(self, run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.operators import store_operator_forecasts

        store_operator_forecasts(run, requested)

    def with_guidance(self, run: Run, panel: "Panel") -> "Panel":
        from hts_pipeline.datasets.eia.operators import with_operator_forecasts

        return with_operator_forecasts(run, panel)

    def contest(self, day: date) -> tuple[list[date], Margin]:
        """It restarts on a date of the calendar, so that it does not matter when a run began."""
        return list(DayRange((day.replace(day=1) - DAY).replace(day=1), day)), _MARGIN

    def daily_rows(self, run: Run, block: "Block", paths: Floats) -> pl.DataFrame:
        from hts_pipeline.datasets.eia.local_days import daily_rows

        return daily_rows(run, block, paths)

    def extra_scores(self, run: Run, published: "Backtest") -> Mapping[str, Floats]:
        from hts_pipeline.datasets.eia.scores import demand_scores

        return demand_scores(run, published)

    def extra_checks(self) -> list[Check]:
        return [
            Check(TABLES.raw, "known_codes", "Every code is in the hierarchy.", _known_codes),
            Check(TABLES.history, "completeness", "Every member has every hour.", _completeness),
        ]


def _known_codes(run: Run) -> Finding:
    known = [*reference()["series_id"], *run.settings.placements]
    rows = run.store.scan(TABLES.raw, run.days).filter(~pl.col("series_id").is_in(known))
    unknown = rows.select("series_id", PARTITION_DAY).unique().collect()
    if unknown.is_empty():
        return Finding("Every code is known.", [])
    codes = ", ".join(unknown["series_id"].unique().sort())
    return Finding(
        f"Unknown codes are kept in demand_raw but left out of the totals: {codes}. Give each a "
        f"region under `placements` in {run.dataset.home.settings_file}.",
        unknown[PARTITION_DAY],
    )


def _completeness(run: Run) -> Finding:
    """A series may only start once, and only stop when it retires."""
    hours = (
        run.store.scan(TABLES.history, run.days.with_lookback(1))
        .group_by("series_id", PARTITION_DAY)
        .agg(hours=pl.len())
        .collect()
    )
    valid_to = pl.col("valid_to")
    short = (
        hours.group_by("series_id")
        .agg(joined=pl.col(PARTITION_DAY).min())
        .join(run.nodes, on="series_id")
        .join(pl.DataFrame({PARTITION_DAY: list(run.days)}), how="cross")
        .filter(
            pl.col(PARTITION_DAY) > pl.col("joined"),
            valid_to.is_null() | (pl.col(PARTITION_DAY) < valid_to.dt.date()),
        )
        .join(hours.filter(pl.col("hours") == 24), on=["series_id", PARTITION_DAY], how="anti")
    )
    lacking = ", ".join(short["series_id"].unique().sort().head(10))
    summary = f"Hours are absent for {lacking}." if lacking else "Every member has every hour."
    return Finding(summary, short[PARTITION_DAY])

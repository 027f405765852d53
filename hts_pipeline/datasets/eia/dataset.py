"""US electricity demand: 53 balancing authorities, 13 regions and the nation, by the hour.

What needs SciPy or DuckDB is imported where it is used, so that reading a home stays quick.
"""

import logging
import os
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets.eia.source import HomeSource
from hts_pipeline.datasets.eia.tables import TABLES, ZONE_TABLES
from hts_pipeline.datasets.eia.zones.kept_paths import KeptPaths
from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.errors import DamageError, InputError
from hts_pipeline.evaluation.selection import Margin
from hts_pipeline.forecasting.frequency import DAY as DAY_TICKS
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.grid.authorities import demand_authorities, reference
from hts_pipeline.grid.nodes import hierarchy_nodes
from hts_pipeline.grid.regions import FIRST_DAY, LEVELS, NATION
from hts_pipeline.home import Home
from hts_pipeline.pipeline.checks import Check, Finding
from hts_pipeline.pipeline.dataset import Dataset, Lookbacks
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import NO_WEATHER, Settings
from hts_pipeline.sources.registry import Source, open_source
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import STAMP

if TYPE_CHECKING:
    from hts_pipeline.evaluation.backtest import Backtest
    from hts_pipeline.forecasting.panel import Panel
    from hts_pipeline.hierarchy import Hierarchy
    from hts_pipeline.pipeline.rows import ForecastBlock
    from hts_pipeline.pipeline.sampling import Paths
    from hts_pipeline.pipeline.steps.publish import PathConsumer

_ERROR_DAYS = 56
# Model selection is replayed from the first of last month, at most this many days ago.
_REPLAY_DAYS = 61
_MARGIN = Margin(gain=0.01, standard_errors=2.5, least_periods=14)
# The files reach this hour, UTC, for every authority: it is midnight on the summer's Eastern clock.
_FILES_END_HOUR = 4
_ZONES_ADD_UP = "Zones and their remainder add up to their authority, in history and forecasts."

logger = logging.getLogger(__name__)


def _partitions(origin_hour: int) -> Partitions:
    first = start_of(FIRST_DAY) + (origin_hour + 1) * HOUR
    return Partitions(
        Frequency(first, STAMP, "clock", DAY_TICKS // 24), FIRST_DAY, hour=origin_hour
    )


class EiaDataset(Dataset):
    title, unit, group, job = "US electricity demand", "MW", "electricity_demand", "forecast_demand"
    top, levels, tables = NATION, LEVELS, TABLES
    partitions = _partitions(origin_hour=0)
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

    def __init__(self, home: Home, settings: Settings) -> None:
        super().__init__(home, settings)
        self.partitions = _partitions(settings.origin_hour)
        self.zone_troubles: list[str] = []

    @cached_property
    def kept_paths(self) -> KeptPaths:
        return KeptPaths(self.home.folder)

    @property
    def first_forecastable_day(self) -> date:
        # EIA's first day lacks its first hours, so history starts on the second.
        return super().first_forecastable_day + DAY

    @property
    def has_covariates(self) -> bool:
        return self.settings.weather_source != NO_WEATHER

    @property
    def structure(self) -> object:
        return sorted(self.settings.placements.items())

    def open_source(self) -> Source:
        settings = self.settings
        source = open_source(
            settings.source, self.home.downloads, settings.api_url, settings.origin_hour
        )
        return HomeSource(source, self.store, settings.origin_hour)

    def check_partitions(self) -> None:
        if (stored := self._stored_origin_hour()) not in (None, self.partitions.hour):
            raise InputError(
                f"origin_hour is {self.partitions.hour}, but the record in this home has days "
                f"that end at {stored:02}:00 UTC. Set origin_hour = {stored} in "
                f"{self.home.settings_file}. For another hour, copy that file to an empty folder, "
                "change it there, and give the folder as --home."
            )

    def _stored_origin_hour(self) -> int | None:
        """The UTC hour at which stored days end. None if the tables are empty or damaged."""
        for table, stamp in (TABLES.published, "origin"), (TABLES.raw, "hour_ending"):
            with suppress(DamageError, pl.exceptions.PolarsError):
                if day := self.store.newest_day(table):
                    rows = self.store.scan(table, DayRange(day, day))
                    return int(rows.select(pl.max(stamp).dt.hour()).collect().item())
        return None

    def used_default_source(self) -> bool:
        """The first release wrote no settings for a home that kept all the defaults."""
        from hts_pipeline.sources.eia_files import EIA_FILES_URL, download_folder

        return download_folder(self.home.downloads, EIA_FILES_URL).exists()

    def check_inputs(self, run: Run) -> None:
        from hts_pipeline.datasets.eia.weather import check_weather

        super().check_inputs(run)
        if (
            run.live
            and self.partitions.hour > _FILES_END_HOUR
            and not os.environ.get("EIA_API_KEY")
        ):
            logger.warning(
                "EIA's files end at each authority's midnight, so without EIA_API_KEY the forecast "
                "from %02d:00 UTC comes a day late.",
                self.partitions.hour,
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
        return self.screen(raw, demand_authorities(self.settings.placements), days)

    def screen(self, raw: pl.DataFrame, members: pl.DataFrame, days: DayRange) -> pl.DataFrame:
        """As `clean`, for any `members` with a `region` and dates, as authorities have."""
        from hts_pipeline.cleaning.demand import clean_demand

        # The SQL groups by UTC days, so it is handed a clock on which the partitions are those.
        stamps, shift = pl.col(STAMP), self.partitions.hour * HOUR
        raw, members = (rows.with_columns(stamps - shift) for rows in (raw, members))
        cleaned = clean_demand(raw, members, days)
        return cleaned.with_columns(stamps + shift)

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

    def selection_days(self, day: date) -> tuple[list[date], Margin]:
        """From the first of last month, so that the choice does not depend on when a run began."""
        return list(DayRange((day.replace(day=1) - DAY).replace(day=1), day)), _MARGIN

    def daily_rows(self, run: Run, block: "ForecastBlock", paths: Floats) -> pl.DataFrame:
        from hts_pipeline.datasets.eia.local_days import daily_rows

        return daily_rows(run, block, paths)

    def extra_scores(self, run: Run, published: "Backtest") -> Mapping[str, Floats]:
        from hts_pipeline.datasets.eia.scores import demand_scores

        return demand_scores(run, published)

    def path_consumers(self, run: Run) -> list["PathConsumer"]:
        from hts_pipeline.datasets.eia.zones.record import ZoneForecastRemover

        return (
            [ZoneForecastRemover(run), self.kept_paths]
            if self.settings.zones
            else [ZoneForecastRemover(run)]
        )

    def by_level(self, run: Run) -> list[Run]:
        from hts_pipeline.datasets.eia.zones.dataset import zone_run

        return [run, zone_run(run)]

    def with_lower_level(self, paths: "Paths") -> "Paths":
        from hts_pipeline.datasets.eia.zones.paths import with_zones

        return with_zones(self, paths)

    def complete_lower_level(self, run: Run, requested: Set[date]) -> None:
        from hts_pipeline.datasets.eia.zones import steps

        for step in (steps.clean, steps.forecast, steps.score):
            step(run, requested)

    def rebuild_lower_level(self, run: Run, lost: Mapping[str, Set[date]]) -> None:
        from hts_pipeline.datasets.eia.zones import steps

        steps.rebuild(run, lost)

    def extra_checks(self) -> list[Check]:
        return [
            Check(TABLES.raw, "known_codes", "Every code is in the hierarchy.", _known_codes),
            Check(TABLES.history, "completeness", "Every member has every hour.", _completeness),
            Check(ZONE_TABLES.published, "zones_add_up", _ZONES_ADD_UP, _zones_add_up),
        ]


def _zones_add_up(run: Run) -> Finding:
    from hts_pipeline.datasets.eia.zones.checks import check_coherence

    return check_coherence(run)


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
    valid_to = pl.col("valid_to") - run.partitions.hour * HOUR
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

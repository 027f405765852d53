"""Stored rows as arrays, with one row for each of the run's nodes and NaN where it has no value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.run import Run
from hts_pipeline.warehouse.table import PARTITION_DAY, Table
from hts_pipeline.warehouse.tables import HIERARCHY_DEMAND, WEATHER_LABELS

# A forecast's model, or its model and method.
Variant = tuple[str, ...]

LEAD = (pl.col("hour_ending") - pl.col("origin")).dt.total_hours()
_HOUR_OF_DAY = (pl.col("hour_ending").dt.hour().cast(pl.Int64) + 23) % 24
WEATHER_CODES = (None, *WEATHER_LABELS)
NOT_ASKED, MISSING, FORECAST, FORESIGHT = range(len(WEATHER_CODES))
_LEAST_TRUST_SCORED = 0.9


@dataclass(frozen=True)
class Forecasts:
    """`columns` are (nodes, origins, horizon). `weather` is (nodes, origins) of `WEATHER_CODES`."""

    columns: dict[str, Floats]
    weather: Ints

    @property
    def mw(self) -> Floats:
        return self.columns["forecast_mw"]

    def weather_drawn_on(self, start: int, stop: int) -> Ints:
        """The codes for what is made from these origins. Any foresight in them taints all of it."""
        codes = self.weather[:, stop - 1]
        tainted = (self.weather[:, start:stop] == FORESIGHT).any()
        return np.full_like(codes, FORESIGHT) if tainted else codes


def variant_columns(table: Table) -> list[str]:
    return [name for name in ("model", "method") if name in table.schema]


def with_positions(rows: pl.LazyFrame, run: Run, days: DayRange, step: pl.Expr) -> pl.LazyFrame:
    """Adds each row's place in a (nodes, days, steps) array. Unknown series are dropped."""
    return rows.with_columns(
        node=pl.col("series_id").cast(pl.Enum(run.nodes["series_id"]), strict=False).to_physical(),
        offset=(pl.col(PARTITION_DAY) - days.first).dt.total_days(),
        step=step,
    ).drop_nulls("node")


def scatter(into: Floats, rows: pl.DataFrame, column: str) -> Floats:
    """Write a column of positioned rows into an array."""
    node, offset, step = (rows[name].to_numpy() for name in ("node", "offset", "step"))
    into[node, offset, step] = rows[column].to_numpy()
    return into


def blank(run: Run, days: DayRange, steps: int) -> Floats:
    return np.full((len(run.series), len(days), steps), np.nan)


def read_hourly(run: Run, table: Table, days: DayRange, columns: Sequence[str]) -> list[Floats]:
    """(nodes, days, 24) for each column."""
    rows = with_positions(run.store.scan(table, days), run, days, _HOUR_OF_DAY)
    found = rows.select("node", "offset", "step", *columns).collect()
    return [scatter(blank(run, days, 24), found, column) for column in columns]


def read_demand(run: Run, days: DayRange) -> Panel:
    demand, imputed = read_hourly(run, HIERARCHY_DEMAND, days, ["demand_mw", "imputed_share"])
    return Panel(run.series, days.first, demand, np.nan_to_num(1 - imputed))


def read_forecasts(
    run: Run,
    table: Table,
    days: DayRange,
    horizon: int,
    columns: Sequence[str] = ("forecast_mw",),
) -> dict[Variant, Forecasts]:
    """Each variant that the table holds for origins in those days."""
    names = variant_columns(table)
    weather = pl.col("weather").cast(pl.Enum(WEATHER_LABELS)).to_physical().add(1).fill_null(0)
    found: dict[Variant, Forecasts] = {}
    for month in in_batches(days, months=1):
        rows = run.store.scan(table, DayRange.spanning(month))
        month_rows = (
            with_positions(rows, run, days, LEAD - 1)
            .filter(pl.col("step") < horizon)
            .select("node", "offset", "step", weather, *names, *columns)
            .collect()
        )
        for variant, part in month_rows.partition_by(
            names, as_dict=True, include_key=False
        ).items():
            if variant not in found:
                found[variant] = Forecasts(
                    {column: blank(run, days, horizon) for column in columns},
                    np.zeros((len(run.series), len(days)), dtype=np.int64),
                )
            for column in columns:
                scatter(found[variant].columns[column], part, column)
            first = part.filter(pl.col("step") == 0)
            found[variant].weather[first["node"], first["offset"]] = first["weather"]
    return found


def scored(demand: Panel) -> Floats:
    """Demand where it counts as an actual: reported, or for a total under 10% imputed."""
    return np.where(demand.trust > _LEAST_TRUST_SCORED, demand.values, np.nan)

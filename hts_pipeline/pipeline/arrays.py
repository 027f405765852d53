"""Stored rows as arrays, with a row for each of the run's series and NaN where it has no value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import MODELS
from hts_pipeline.pipeline.record import Variant, lead_of, variant_columns
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import Table

# What a forecast had of its covariates. The last three are places in `Names.labels`, plus one.
NOT_ASKED, MISSING, GIVEN, FORESIGHT = range(4)
POSITION = ("_node", "_offset", "_step")


@dataclass(frozen=True)
class StoredForecasts:
    """`values` is (series, origins, horizon). `labels` is (series, origins) of the codes above."""

    values: Floats
    labels: Ints

    def labels_drawn_on(self, start: int, stop: int) -> Ints:
        """The last origin's codes, or `FORESIGHT` for all if any of these origins had it."""
        codes = self.labels[:, stop - 1]
        tainted = (self.labels[:, start:stop] == FORESIGHT).any()
        return np.full_like(codes, FORESIGHT) if tainted else codes


def with_positions(
    rows: pl.LazyFrame, run: Run, days: DayRange, stamp: str, step: pl.Expr | None = None
) -> pl.LazyFrame:
    """Adds each row's place in a (series, partitions, steps) array. Unknown series are dropped.

    `stamp` gives the partition, and unless there is a `step`, the step within it too.
    """
    partitions = run.partitions
    number = partitions.frequency.steps(pl.col(stamp))
    return rows.with_columns(
        _node=pl.col("series_id").cast(run.hierarchy.id_type, strict=False).to_physical(),
        _offset=number // partitions.steps - partitions.number(days.first),
        _step=number % partitions.steps if step is None else step,
    ).drop_nulls("_node")


def scatter(into: Floats, rows: pl.DataFrame, column: str) -> Floats:
    """Write a column of positioned rows into an array."""
    into[*(rows[name].to_numpy() for name in POSITION)] = rows[column].to_numpy()
    return into


def nan_array(run: Run, days: DayRange, steps: int) -> Floats:
    return np.full((run.hierarchy.n_nodes, len(run.partitions.numbers(days)), steps), np.nan)


def read_columns(run: Run, table: Table, days: DayRange, columns: Sequence[str]) -> list[Floats]:
    """(series, steps) for each column of a table that has a row for each series and time."""
    rows = with_positions(run.store.scan(table, days), run, days, run.tables.names.time)
    found = rows.select(*POSITION, pl.col(columns).cast(pl.Float64)).collect().rechunk()
    arrays = (scatter(nan_array(run, days, run.partitions.steps), found, name) for name in columns)
    return [array.reshape(len(array), -1) for array in arrays]


def read_panel(run: Run, days: DayRange) -> Panel:
    table, partitions = run.tables.history, run.partitions
    values, imputed = read_columns(run, table, days, [run.tables.names.value, "imputed_share"])
    start = partitions.number(days.first) * partitions.steps
    # In place, since years of hours are large. An absent value has no trust.
    trust = np.fmax(np.subtract(1, imputed, out=imputed), 0, out=imputed)
    return Panel(run.hierarchy, partitions.frequency, values, trust, start=start)


def read_model_panel(run: Run, days: DayRange) -> tuple[Panel, Ints]:
    """The history with covariates and guidance, and (series, partitions) covariate codes."""
    dataset = run.dataset
    panel = replace(
        read_panel(run, days),
        time_zones=tuple(run.nodes.get_column("time_zone", default=())),
        holidays=dataset.holidays,
    )
    if any(MODELS[name].uses_guidance for name in run.models):
        panel = dataset.with_guidance(run, panel)
    if any(map(dataset.takes_covariates, run.models)):
        return dataset.with_covariates(run, panel)
    return panel, np.zeros_like(panel.values[:, :: run.partitions.steps], np.int64)


def model_inputs(run: Run, model: str, panel: Panel) -> Panel:
    """The panel without the inputs that this model does not read."""
    if not run.dataset.takes_covariates(model):
        panel = replace(panel, covariates={}, vintages={})
    return panel if MODELS[model].uses_guidance else replace(panel, guidance=None)


def read_forecasts(
    run: Run, table: Table, days: DayRange, horizon: int, **only: str
) -> dict[Variant, StoredForecasts]:
    """Each variant that the table holds for origins in those days, or `only` a `model`'s."""
    names, keys = run.tables.names, variant_columns(table)
    label = pl.col(names.label).cast(pl.Enum(names.labels)).to_physical().add(1).fill_null(0)
    found: dict[Variant, StoredForecasts] = {}
    for batch in run.partitions.batches(run.partitions.days(days), months=1):
        stored = _forecast_rows(run, table, DayRange.spanning(batch), days, horizon)
        stored = stored.filter(**only) if only else stored
        variants = pl.col(keys).cast(pl.Categorical)
        rows = stored.select(*POSITION, label, variants, names.forecast).collect().rechunk()
        for variant, part in rows.partition_by(keys, as_dict=True, include_key=False).items():
            if variant not in found:
                values = nan_array(run, days, horizon)
                found[variant] = StoredForecasts(values, np.zeros(values.shape[:2], dtype=np.int8))
            scatter(found[variant].values, part, names.forecast)
            first = part.filter(_step=0)
            found[variant].labels[first["_node"], first["_offset"]] = first[names.label]
    return found


def read_published(
    run: Run, days: DayRange, horizon: int, quantiles: Sequence[str] = ()
) -> dict[str, Floats]:
    """`forecast` and those quantiles as (series, origins, horizon), whatever each origin chose."""
    return read_issued(run, run.tables.published, days, horizon, ("forecast", *quantiles))


def read_issued(
    run: Run, table: Table, days: DayRange, horizon: int, names: Sequence[str]
) -> dict[str, Floats]:
    """(series, origins, horizon) for columns of a forecast table, named without their unit."""
    columns = {name: run.tables.names.in_unit(name) for name in names}
    rows = _forecast_rows(run, table, days, days, horizon)
    found = rows.select(*POSITION, *columns.values()).collect().rechunk()
    return {
        name: scatter(nan_array(run, days, horizon), found, own) for name, own in columns.items()
    }


def _forecast_rows(
    run: Run, table: Table, read: DayRange, days: DayRange, horizon: int
) -> pl.LazyFrame:
    rows = with_positions(
        run.store.scan(table, read), run, days, "origin", lead_of(run.dataset) - 1
    )
    return rows.filter(pl.col("_step") < horizon)


def covariate_allowed(run: Run, covariate: str | None) -> np.ndarray:
    """Which series the settings allow this covariate, or with None any covariate at all."""
    uses = np.ones(run.hierarchy.n_nodes, bool)
    for name, level in run.settings.levels.items():
        if level.covariates is not None:
            may = covariate in level.covariates if covariate else bool(level.covariates)
            uses[run.hierarchy.levels[name]] = may
    return uses

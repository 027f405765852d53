"""Every table of a dataset: its grain, columns and rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import polars as pl

from hts_pipeline.quantiles import INTERVALS, QUANTILES
from hts_pipeline.warehouse import adjustment_tables
from hts_pipeline.warehouse.table import (
    INPUT_KEY,
    IS_LIVE,
    PARTITION_DAY,
    SETTINGS_KEY,
    Column,
    Table,
)

TEXT, NUMBER, COUNT, FLAG = pl.String(), pl.Float64(), pl.Int32(), pl.Boolean()
STAMP = pl.Datetime("us", "UTC")
BOOKKEEPING = (
    Column(PARTITION_DAY, pl.Date(), "The partition that holds the row.", hidden=True),
    Column(INPUT_KEY, pl.Int64(), "A digest of what the row was computed from.", hidden=True),
)
SETTINGS = Column(SETTINGS_KEY, pl.Int64(), "A digest of the settings in force.", hidden=True)
PROVISIONAL = Column(
    "provisional",
    TEXT,
    "Null for a final forecast. Else why its data is in doubt; corrected data will replace it.",
    nullable=True,
)
ISSUED = Column("issued_at", STAMP, "When the row was computed.")
RECIPE = Column(
    "path_recipe",
    TEXT,
    "On the top series' rows: what the sample paths were drawn from, as JSON.",
    nullable=True,
    hidden=True,
)
REVISION = "input_revision"


@dataclass(frozen=True)
class Names:
    """What a dataset calls its tables and columns. `label` also names its table of covariates."""

    raw: str = "history_raw"
    clean: str = "history_clean"
    history: str = "hierarchy_history"
    time: str = "time"
    value: str = "value"
    unit_suffix: str = ""
    period: str = "period"
    lead: str = "lead"
    steps: str = "steps"
    label: str = "covariates"
    labels: tuple[str, ...] = ("missing", "known_in_advance")

    def in_unit(self, column: str) -> str:
        return column + self.unit_suffix

    @property
    def forecast(self) -> str:
        return self.in_unit("forecast")

    @property
    def reported(self) -> str:
        return self.in_unit("reported")


@dataclass(frozen=True)
class Tables:
    """`keys` are the user's key columns, which follow `series_id` in every table."""

    names: Names
    keys: tuple[str, ...]
    raw: Table
    covariates: Table
    clean: Table
    nodes: Table
    history: Table
    base: Table
    reconciled: Table
    published: Table
    metrics: Table
    daily: Table | None = None
    guidance: Table | None = None
    """Somebody else's forecasts of the series, as each origin saw them."""
    lower: tuple[Table, ...] = ()
    """The tables of a level below the hierarchy, such as zones. It changes nothing above it."""

    @property
    def side_inputs(self) -> list[Table]:
        """What models read besides the history."""
        return [self.covariates, *filter(None, [self.guidance])]

    @property
    def forecasts(self) -> list[Table]:
        return [self.base, self.reconciled, self.published, *filter(None, [self.daily])]

    @cached_property
    def adjustments(self) -> Table:
        return adjustment_tables.adjustments_table(self.published.column(self.names.time))

    @cached_property
    def outside(self) -> Table:
        return adjustment_tables.outside_table(self.published, self.names.time, self.names.forecast)

    @cached_property
    def adjusted(self) -> Table:
        forecast = self.names.forecast
        return adjustment_tables.adjusted_table(self.published, "adjusted_forecasts", forecast)

    @cached_property
    def adjusted_daily(self) -> Table | None:
        return self.daily and adjustment_tables.adjusted_table(self.daily, "adjusted_daily")

    @property
    def entered(self) -> list[Table]:
        """The tables that `hts adjust` writes. No run does, and they have no key columns."""
        return [self.adjustments, self.outside]

    @property
    def all_adjusted(self) -> list[Table]:
        return [self.adjusted, *filter(None, [self.adjusted_daily])]

    @cached_property
    def superseded(self) -> dict[str, Table]:
        """Where a table's rows are kept when a reissue replaces them, by its name."""
        seen = replace(ISSUED, description="When the forecast that saw the row was published.")
        by_origin = (table for table in self.side_inputs if "origin" in table.key)
        inputs = (replace(table, columns=(*table.columns, seen)) for table in by_origin)
        lower = (table for table in self.lower if ISSUED.name in table.schema)
        issued = *self.forecasts, self.adjusted, *inputs, *lower
        return {table.name: table.superseded for table in issued}

    @cached_property
    def revised(self) -> dict[str, Table]:
        """Where the cells that sample paths were drawn from are kept once they change, by name."""
        return {table.name: _revised(table) for table in (self.history, self.reconciled)}

    @property
    def all(self) -> list[Table]:
        inputs = [self.raw, *self.side_inputs, self.clean, self.nodes, self.history]
        twins = [*self.superseded.values(), *self.revised.values()]
        made = [*self.forecasts, *self.all_adjusted, self.metrics, *self.lower]
        return [*inputs, *made, *self.entered, *twins]


def _revised(table: Table) -> Table:
    return Table(
        f"revised_{table.name}",
        f"Former values of `{table.name}` that published forecasts read. Null if there was none.",
        (*table.key, REVISION),
        (
            *map(table.column, table.key),
            *(replace(column, nullable=True) for column in table.columns if column.dtype == NUMBER),
            Column(REVISION, COUNT, "It rises with each change that follows a forecast."),
            *BOOKKEEPING,
        ),
    )


def quantile_columns(template: str, of: str, minimum: float | None = 0) -> list[Column]:
    return [
        Column(template.format(name), NUMBER, f"The {level:.0%} quantile of {of}.", minimum=minimum)
        for name, level in QUANTILES.items()
    ]


def quantiles_rise(template: str) -> tuple[str, pl.Expr]:
    columns = [pl.col(template.format(name)) for name in QUANTILES]
    rising = pl.all_horizontal(lower <= upper for lower, upper in pairwise(columns))
    return f"{template.format('qNN')} rises with NN", rising


def score_column(name: str, description: str, maximum: float | None = None) -> Column:
    return Column(name, NUMBER, description, nullable=True, minimum=0, maximum=maximum)


def declare_tables(
    names: Names,
    series: Sequence[Column],
    time: Column,
    levels: tuple[str, ...],
    label: str,
    *,
    unit: str,
    minimum: float | None = None,
    covariates: Sequence[str] = (),
) -> Tables:
    """`series` are `series_id` and any keys. `label` describes the column `names.label`."""
    level = Column("level", TEXT, f"One of {', '.join(levels)}.", allowed=levels)
    origin = Column("origin", time.dtype, f"The last `{time.name}` that the forecast could see.")
    reported = Column(names.reported, NUMBER, f"As reported, untouched, in {unit}.", nullable=True)
    model = Column("model", TEXT, "The model that made the base forecast.")
    method = Column("method", TEXT, "The reconciliation method.")
    forecast = Column(names.forecast, NUMBER, f"The forecast, in {unit}.")
    had = Column(names.label, TEXT, label, nullable=True, allowed=names.labels)
    grain, head = ("series_id", time.name), (origin, *series, time, model)
    tail = (had, ISSUED, SETTINGS, *BOOKKEEPING)
    looks_ahead = ("the time is after the origin", pl.col(time.name) > pl.col("origin"))
    has_reason, quantile = pl.col("reason").is_not_null(), names.in_unit("{}")
    return Tables(
        names,
        tuple(column.name for column in series[1:]),
        raw=Table(
            names.raw,
            "The source's rows, with its revisions. One row per bottom series and time.",
            grain,
            (*series, time, reported, *BOOKKEEPING),
        ),
        covariates=Table(
            names.label,
            "What is known in advance, past and future. One row per series and time.",
            grain,
            (
                *series,
                time,
                *(Column(name, NUMBER, "A covariate.", nullable=True) for name in covariates),
                *BOOKKEEPING,
            ),
        ),
        clean=Table(
            names.clean,
            "Screened values with their gaps filled. One row per bottom series and time.",
            grain,
            (
                *series,
                time,
                reported,
                Column(
                    names.value, NUMBER, "The reported value, or its stand-in.", minimum=minimum
                ),
                Column("is_imputed", FLAG, "Whether the value is an estimate, and never scored."),
                Column("reason", TEXT, "Why it is not as reported.", nullable=True),
                *BOOKKEEPING,
            ),
            (
                ("imputed values have a reason", ~pl.col("is_imputed") | has_reason),
                (
                    "values without a reason are as reported",
                    has_reason | pl.col(names.value).eq_missing(pl.col(names.reported)),
                ),
            ),
        ),
        nodes=Table(
            "hierarchy_nodes",
            "Every series and total, past and present. One row per series.",
            ("series_id",),
            (
                *series,
                level,
                Column("parent_id", TEXT, "A total that it adds up to.", nullable=True),
                Column("name", TEXT, "Its full name."),
                Column("valid_from", time.dtype, "It is a member after this time."),
                Column("valid_to", time.dtype, "Its last time; null if current.", nullable=True),
            ),
        ),
        history=Table(
            names.history,
            "The cleaned history at every level, adding up. One row per series and time.",
            grain,
            (
                *series,
                level,
                time,
                Column(names.value, NUMBER, f"The cleaned value, in {unit}.", minimum=minimum),
                Column("imputed_share", NUMBER, "The share of it imputed.", minimum=0, maximum=1),
                *BOOKKEEPING,
            ),
        ),
        base=Table(
            "base_forecasts",
            "Each model's forecast of each series on its own. One row per origin, series, time "
            "and model.",
            ("origin", *grain, "model"),
            (
                *head,
                forecast,
                Column("fallback", TEXT, "Why the naive forecast stands in.", nullable=True),
                *tail,
            ),
            (looks_ahead,),
        ),
        reconciled=Table(
            "reconciled_forecasts",
            "Forecasts that add up. One row per origin, series, time, model and method.",
            ("origin", *grain, "model", "method"),
            (
                *head,
                method,
                forecast,
                Column(
                    "fallback",
                    TEXT,
                    "bottom_up while past errors are too few; sum_of_parts for a faulty total.",
                    nullable=True,
                ),
                *tail,
            ),
            (looks_ahead,),
        ),
        published=Table(
            "published_forecasts",
            "The forecast to use: coherent, with quantiles, from one model and method per origin. "
            "One row per origin, series and time.",
            ("origin", *grain),
            (
                *head,
                method,
                replace(forecast, minimum=minimum),
                *quantile_columns(quantile, "the value", minimum),
                Column("selection_reason", TEXT, "Why this model and method were chosen."),
                Column("interval_basis", TEXT, "Whose errors gave the quantiles: own or naive."),
                *tail[:3],
                PROVISIONAL,
                Column(IS_LIVE, FLAG, "Issued by the schedule or `hts run`.", hidden=True),
                RECIPE,
                *BOOKKEEPING,
            ),
            (looks_ahead, quantiles_rise(quantile)),
        ),
        metrics=Table(
            "forecast_metrics",
            "Errors on a partition's reported values. One row per partition, series, model, method "
            "and lead. The columns after `is_published` are filled only where it is true.",
            (names.period, "series_id", "model", "method", names.lead),
            (
                Column(names.period, pl.Date(), "The first day of the partition forecast."),
                *series,
                level,
                model,
                replace(method, description="The reconciliation method; base if unreconciled."),
                Column(names.lead, COUNT, "1 for the partition after the origin.", minimum=1),
                Column(names.steps, COUNT, "The number of values scored.", minimum=1),
                Column("mae", NUMBER, f"Mean absolute error, in {unit}.", minimum=0),
                Column("rmse", NUMBER, f"Root mean squared error, in {unit}.", minimum=0),
                score_column(
                    "mase", "MAE over the mean absolute seasonal change before the origin."
                ),
                score_column("naive_mae", "MAE of the seasonal naive forecast on the same values."),
                had,
                Column("is_published", FLAG, "Whether this model and method were published."),
                score_column(
                    "crps", f"Continuous ranked probability score of the quantiles, in {unit}."
                ),
                *(
                    score_column(f"coverage_{width}", f"The share inside the {width}% interval.", 1)
                    for width in INTERVALS
                ),
                *BOOKKEEPING,
            ),
        ),
    )

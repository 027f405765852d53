"""Every table: its grain, columns and rules."""

from dataclasses import replace
from itertools import pairwise

import polars as pl

from hts_pipeline.grid.authorities import STAMP
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.warehouse.table import (
    INPUT_KEY,
    IS_LIVE,
    PARTITION_DAY,
    SETTINGS_KEY,
    Column,
    Table,
)

QUANTILES = {"q03": 0.03, "q10": 0.1, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q90": 0.9, "q97": 0.97}
INTERVALS = {50: ("q25", "q75"), 80: ("q10", "q90"), 94: ("q03", "q97")}
WEATHER_LABELS = ("missing", "forecast", "perfect_foresight")

_TEXT, _NUMBER, _COUNT, _FLAG = pl.String(), pl.Float64(), pl.Int32(), pl.Boolean()

_BOOKKEEPING = (
    Column(PARTITION_DAY, pl.Date(), "The partition that holds the row.", hidden=True),
    Column(INPUT_KEY, pl.Int64(), "A digest of what the row was computed from.", hidden=True),
)
_SERIES = Column("series_id", _TEXT, "EIA's code, such as US48, CAL or BANC.")
_LEVEL = Column("level", _TEXT, "national, region or authority.", allowed=LEVELS)
_HOUR = Column("hour_ending", STAMP, "The end of the hour, UTC.")
_REPORTED = Column("reported_mw", _NUMBER, "Demand as reported, untouched.", nullable=True)
_ORIGIN = Column("origin", STAMP, "The end of the last hour that the forecast could see.")
_MODEL = Column("model", _TEXT, "The model that made the base forecast.")
_METHOD = Column("method", _TEXT, "The reconciliation method.")
_FORECAST = Column("forecast_mw", _NUMBER, "Forecast demand.")
_ISSUED = Column("issued_at", STAMP, "When the row was computed.")
_WEATHER = Column(
    "weather",
    _TEXT,
    "Null if none was asked for. Else missing, forecast, or perfect_foresight: the model saw the "
    "weather that happened, so its accuracy is an upper bound.",
    nullable=True,
    allowed=WEATHER_LABELS,
)
_SETTINGS = Column(SETTINGS_KEY, pl.Int64(), "A digest of the settings in force.", hidden=True)
_FORECAST_KEY = ("origin", "series_id", "hour_ending")
_LOOKS_AHEAD = ("the hour is after the origin", pl.col("hour_ending") > pl.col("origin"))


def _quantile_columns(template: str, of: str) -> tuple[Column, ...]:
    return tuple(
        Column(template.format(name), _NUMBER, f"The {level:.0%} quantile of {of}.", minimum=0)
        for name, level in QUANTILES.items()
    )


def _quantiles_rise(template: str) -> tuple[str, pl.Expr]:
    columns = [pl.col(template.format(name)) for name in QUANTILES]
    rising = pl.all_horizontal(lower <= upper for lower, upper in pairwise(columns))
    return f"{template.format('qNN')} rises with NN", rising


def _score(name: str, description: str, maximum: float | None = None) -> Column:
    return Column(name, _NUMBER, description, nullable=True, minimum=0, maximum=maximum)


DEMAND_RAW = Table(
    "demand_raw",
    "Demand and the operator's forecast as EIA published them. One row per authority and hour.",
    ("series_id", "hour_ending"),
    (
        _SERIES,
        _HOUR,
        _REPORTED,
        Column("operator_forecast_mw", _NUMBER, "The operator's own forecast.", nullable=True),
        Column("from_api", _FLAG, "From EIA's API, because its files lacked the hour."),
        *_BOOKKEEPING,
    ),
)

WEATHER = Table(
    "weather",
    "Temperature and other covariates as known at each origin, from the day before it to the "
    "horizon. One row per origin, series, hour and covariate. Empty unless weather is set.",
    (*_FORECAST_KEY, "covariate"),
    (
        _ORIGIN,
        _SERIES,
        _HOUR,
        Column("covariate", _TEXT, "Its name, such as temperature_c."),
        Column("value", _NUMBER, "Its value."),
        Column("is_foresight", _FLAG, "What happened, rather than what was forecast."),
        Column("source", _TEXT, "open-meteo or file."),
        *_BOOKKEEPING,
    ),
)

DEMAND_CLEAN = Table(
    "demand_clean",
    "Screened demand with its gaps filled. One row per member authority and hour.",
    ("series_id", "hour_ending"),
    (
        _SERIES,
        _HOUR,
        _REPORTED,
        Column("demand_mw", _NUMBER, "The reported value, or the one imputed.", minimum=0),
        Column("is_imputed", _FLAG, "Whether the reported value was replaced."),
        Column("reason", _TEXT, "Why it was replaced.", nullable=True),
        *_BOOKKEEPING,
    ),
    (
        ("imputed hours have a reason", pl.col("is_imputed") == pl.col("reason").is_not_null()),
        (
            "other hours are as reported",
            pl.col("is_imputed") | pl.col("demand_mw").eq_missing(pl.col("reported_mw")),
        ),
    ),
)

HIERARCHY_NODES = Table(
    "hierarchy_nodes",
    "The nation, its regions and their authorities, past and present. One row per series.",
    ("series_id",),
    (
        _SERIES,
        _LEVEL,
        Column("parent_id", _TEXT, "The series that it adds up to.", nullable=True),
        Column("name", _TEXT, "Its full name."),
        Column("valid_from", STAMP, "It is a member for hours that end after this."),
        Column("valid_to", STAMP, "Its last hour; null for a current member.", nullable=True),
        Column("time_zone", _TEXT, "Its customers' clock."),
    ),
)

HIERARCHY_DEMAND = Table(
    "hierarchy_demand",
    "Demand at every level, adding up exactly. One row per series and hour.",
    ("series_id", "hour_ending"),
    (
        _SERIES,
        _LEVEL,
        _HOUR,
        Column("demand_mw", _NUMBER, "Cleaned demand.", minimum=0),
        Column("imputed_share", _NUMBER, "The share of it imputed.", minimum=0, maximum=1),
        *_BOOKKEEPING,
    ),
)

BASE_FORECASTS = Table(
    "base_forecasts",
    "Each model's forecast of each series on its own. One row per origin, series, hour and model.",
    (*_FORECAST_KEY, "model"),
    (
        _ORIGIN,
        _SERIES,
        _HOUR,
        _MODEL,
        _FORECAST,
        Column("fallback", _TEXT, "Why the naive forecast stands in.", nullable=True),
        _WEATHER,
        _ISSUED,
        _SETTINGS,
        *_BOOKKEEPING,
    ),
    (_LOOKS_AHEAD,),
)

RECONCILED_FORECASTS = Table(
    "reconciled_forecasts",
    "Forecasts that add up. One row per origin, series, hour, model and method.",
    (*_FORECAST_KEY, "model", "method"),
    (
        _ORIGIN,
        _SERIES,
        _HOUR,
        _MODEL,
        _METHOD,
        _FORECAST,
        Column("fallback", _TEXT, "bottom_up while past errors are too few.", nullable=True),
        _WEATHER,
        _ISSUED,
        _SETTINGS,
        *_BOOKKEEPING,
    ),
    (_LOOKS_AHEAD,),
)

PUBLISHED_FORECASTS = Table(
    "published_forecasts",
    "The forecast to use: coherent, non-negative, with quantiles, from one model and method per "
    "origin. One row per origin, series and hour.",
    _FORECAST_KEY,
    (
        _ORIGIN,
        _SERIES,
        _HOUR,
        _MODEL,
        _METHOD,
        Column("forecast_mw", _NUMBER, "Forecast demand.", minimum=0),
        *_quantile_columns("{}_mw", "demand"),
        Column("selection_reason", _TEXT, "Why this model and method were chosen."),
        Column("interval_basis", _TEXT, "Whose past errors gave the quantiles: own or naive."),
        _WEATHER,
        _ISSUED,
        _SETTINGS,
        Column(IS_LIVE, _FLAG, "Issued by the schedule or `hts run`.", hidden=True),
        *_BOOKKEEPING,
    ),
    (_LOOKS_AHEAD, _quantiles_rise("{}_mw")),
)

PUBLISHED_DAILY = Table(
    "published_daily",
    "Peak and energy of each local day that the horizon covers whole. One row per origin, series "
    "and local day.",
    ("origin", "series_id", "local_day"),
    (
        _ORIGIN,
        _SERIES,
        Column("local_day", pl.Date(), "The day on the series' own clock."),
        Column("peak_mw", _NUMBER, "The median peak of the sample paths.", minimum=0),
        Column("peak_hour", STAMP, "The end of the hour most likely to be the peak, UTC."),
        Column("peak_hour_probability", _NUMBER, "How likely that is.", minimum=0, maximum=1),
        Column("energy_mwh", _NUMBER, "The sum of the published forecast.", minimum=0),
        *_quantile_columns("peak_{}_mw", "the peak"),
        *_quantile_columns("energy_{}_mwh", "the energy"),
        _WEATHER,
        _ISSUED,
        _SETTINGS,
        *_BOOKKEEPING,
    ),
    (_quantiles_rise("peak_{}_mw"), _quantiles_rise("energy_{}_mwh")),
)

FORECAST_METRICS = Table(
    "forecast_metrics",
    "Errors on the day's reported hours. One row per day, series, model, method and lead day. The "
    "columns after `is_published` are filled only where it is true.",
    ("day", "series_id", "model", "method", "lead_day"),
    (
        Column("day", pl.Date(), "The UTC day that was forecast."),
        _SERIES,
        _LEVEL,
        _MODEL,
        Column("method", _TEXT, "The reconciliation method; base if unreconciled."),
        Column("lead_day", _COUNT, "1 for leads of 1 to 24 hours, and so on.", minimum=1),
        Column("hours", _COUNT, "The hours scored.", minimum=1, maximum=24),
        Column("mae", _NUMBER, "Mean absolute error, MW.", minimum=0),
        Column("rmse", _NUMBER, "Root mean squared error, MW.", minimum=0),
        _score("mase", "MAE over the mean absolute 24-hour change in the year before the origin."),
        _score("naive_mae", "MAE of the seasonal naive forecast on the same hours."),
        _WEATHER,
        Column("is_published", _FLAG, "Whether this model and method were published."),
        _score("crps", "Continuous ranked probability score from the quantiles, MW."),
        *(
            _score(f"coverage_{width}", f"The share of hours inside the {width}% interval.", 1)
            for width in INTERVALS
        ),
        Column(
            "peak_error_mw",
            _NUMBER,
            "Forecast minus actual peak of the local day that ended during this day.",
            nullable=True,
        ),
        _score("local_day_mae", "MAE over that local day, if all of it was reported."),
        _score("local_day_naive_mae", "The seasonal naive forecast's MAE over it."),
        Column("operator_hours", _COUNT, "Scored hours with an operator forecast.", nullable=True),
        _score("operator_mae", "The operator's MAE on those hours, its clock corrected."),
        _score("mae_on_operator_hours", "Our MAE on those hours."),
        *_BOOKKEEPING,
    ),
)

FORECAST_TABLES = (BASE_FORECASTS, RECONCILED_FORECASTS, PUBLISHED_FORECASTS, PUBLISHED_DAILY)
_SEEN = Column("issued_at", STAMP, "When the forecast that saw the row was published.")
# Where a table's rows are kept when a reissue replaces them, by its name.
SUPERSEDED = {
    table.name: table.superseded
    for table in (*FORECAST_TABLES, replace(WEATHER, columns=(*WEATHER.columns, _SEEN)))
}
TABLES = (
    DEMAND_RAW,
    WEATHER,
    DEMAND_CLEAN,
    HIERARCHY_NODES,
    HIERARCHY_DEMAND,
    *FORECAST_TABLES,
    FORECAST_METRICS,
    *SUPERSEDED.values(),
)

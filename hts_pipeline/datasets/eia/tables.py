"""The tables of US electricity demand."""

from dataclasses import replace

import polars as pl

from hts_pipeline.datasets.eia.zones.tables import zone_tables
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.warehouse.adjustment_tables import score_columns
from hts_pipeline.warehouse.table import Column, Table
from hts_pipeline.warehouse.tables import (
    BOOKKEEPING,
    COUNT,
    FLAG,
    ISSUED,
    NUMBER,
    PROVISIONAL,
    SETTINGS,
    STAMP,
    TEXT,
    Names,
    declare_tables,
    quantile_columns,
    quantiles_rise,
    score_column,
)

LEAD = (pl.col("hour_ending") - pl.col("origin")).dt.total_hours()

_SERIES = Column("series_id", TEXT, "EIA's code, such as US48, CAL or BANC.")
_HOUR = Column("hour_ending", STAMP, "The end of the hour, UTC.")
_COMMON = declare_tables(
    Names(
        raw="demand_raw",
        clean="demand_clean",
        history="hierarchy_demand",
        time="hour_ending",
        value="demand_mw",
        unit_suffix="_mw",
        period="day",
        lead="lead_day",
        steps="hours",
        label="weather",
        labels=("missing", "forecast", "perfect_foresight"),
    ),
    [_SERIES],
    _HOUR,
    LEVELS,
    "Null if none was asked for. Else missing, forecast, or perfect_foresight: the model saw the "
    "weather that happened, so its accuracy is an upper bound.",
    unit="MW",
    minimum=0,
)
_ORIGIN, _WEATHER = (_COMMON.base.column(name) for name in ("origin", "weather"))

TABLES = replace(
    _COMMON,
    raw=_COMMON.raw.plus(
        Column("operator_forecast_mw", NUMBER, "The operator's own forecast.", nullable=True),
        Column("from_api", FLAG, "From EIA's API, because its files lacked the hour."),
        Column("net_generation_mw", NUMBER, "As reported in EIA's files.", nullable=True),
        Column("interchange_mw", NUMBER, "Net exports, as reported there.", nullable=True),
    ),
    covariates=Table(
        "weather",
        "Temperature and other covariates known at the issue time, from the origin's day to the "
        "horizon. One row per origin, series, hour and covariate. Empty without weather.",
        ("origin", "series_id", "hour_ending", "covariate"),
        (
            _ORIGIN,
            _SERIES,
            _HOUR,
            Column("covariate", TEXT, "Its name, such as temperature_c."),
            Column("value", NUMBER, "Its value."),
            Column("is_foresight", FLAG, "What happened, rather than what was forecast."),
            Column("source", TEXT, "noaa, open-meteo or file."),
            *BOOKKEEPING,
        ),
    ),
    guidance=Table(
        "operator_forecasts",
        "Each operator's forecast for its own current day, as first seen for each origin. One row "
        "per origin, authority and hour.",
        ("origin", "series_id", "hour_ending"),
        (
            _ORIGIN,
            _SERIES,
            _HOUR,
            Column("operator_forecast_mw", NUMBER, "As the operator stated it."),
            *BOOKKEEPING,
        ),
    ),
    nodes=_COMMON.nodes.plus(Column("time_zone", TEXT, "Its customers' clock.")),
    daily=Table(
        "published_daily",
        "Peak and energy of each local day that the horizon covers whole. One row per origin, "
        "series and local day.",
        ("origin", "series_id", "local_day"),
        (
            _ORIGIN,
            _SERIES,
            Column("local_day", pl.Date(), "The day on the series' own clock."),
            Column("peak_mw", NUMBER, "The median peak of the sample paths.", minimum=0),
            Column("peak_hour", STAMP, "The end of the hour most likely to be the peak, UTC."),
            Column("peak_hour_probability", NUMBER, "How likely that is.", minimum=0, maximum=1),
            Column("energy_mwh", NUMBER, "The sum of the published forecast.", minimum=0),
            *quantile_columns("peak_{}_mw", "the peak"),
            *quantile_columns("energy_{}_mwh", "the energy"),
            _WEATHER,
            ISSUED,
            PROVISIONAL,
            SETTINGS,
            *BOOKKEEPING,
        ),
        (quantiles_rise("peak_{}_mw"), quantiles_rise("energy_{}_mwh")),
    ),
    metrics=_COMMON.metrics.plus(
        Column(
            "peak_error_mw",
            NUMBER,
            "Forecast minus actual peak of the local day that ended during this day.",
            nullable=True,
        ),
        score_column("local_day_mae", "MAE over that local day, if all of it was reported."),
        score_column("local_day_naive_mae", "The seasonal naive forecast's MAE over it."),
        Column(
            "operator_hours",
            COUNT,
            "Scored hours of lead days 1 and 2 with an operator forecast. Only tomorrow's are a "
            "fair contest: see tomorrow_operator_hours.",
            nullable=True,
        ),
        score_column("operator_mae", "The operator's MAE on those hours, its clock corrected."),
        score_column("mae_on_operator_hours", "Our MAE on those hours."),
        Column(
            "tomorrow_hours",
            COUNT,
            "Scored hours in the local day after the one on which the forecast went out.",
            nullable=True,
        ),
        score_column("tomorrow_mape", "Mean absolute error on those hours, as a share of each."),
        score_column("tomorrow_naive_mape", "The same for the seasonal naive forecast."),
        Column(
            "tomorrow_peak_error",
            NUMBER,
            "peak_error_mw as a share of the actual peak, if that local day was tomorrow.",
            nullable=True,
        ),
        Column(
            "tomorrow_operator_hours",
            COUNT,
            "Those of tomorrow_hours with an operator forecast.",
            nullable=True,
        ),
        score_column(
            "tomorrow_operator_mape", "The operator's MAPE on those hours, its clock corrected."
        ),
        score_column("tomorrow_mape_on_operator_hours", "Our MAPE on those hours."),
        *score_columns("hours"),
    ),
)
ZONE_TABLES = zone_tables(TABLES)
assert ZONE_TABLES.daily
TABLES = replace(
    TABLES,
    lower=(
        *(ZONE_TABLES.raw, ZONE_TABLES.nodes, ZONE_TABLES.history),
        *(ZONE_TABLES.published, ZONE_TABLES.daily, ZONE_TABLES.metrics),
    ),
)
assert TABLES.guidance
OPERATOR_FORECASTS = TABLES.guidance

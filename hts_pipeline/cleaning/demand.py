"""Turns `demand_raw` into `demand_clean`, by running the SQL models."""

import polars as pl

from hts_pipeline.cleaning.coefficients import REFIT_DAYS, TRAINING_DAYS, fit_tables
from hts_pipeline.days import DAY, HOUR, DayRange, end_of, start_of
from hts_pipeline.grid.authorities import STAMP
from hts_pipeline.warehouse.sql import SqlModels

REASONS = (
    *("missing", "non_positive", "absurd", "operator_forecast"),
    *("flat", "copied", "spike", "false_level"),
)

# The screening models feed one another, so the lookbacks in their headers add up.
SCREENING_DAYS = 62
LOOKBACK_DAYS = SCREENING_DAYS + TRAINING_DAYS + REFIT_DAYS - 1

_CHUNK_DAYS = 400
_RAW_COLUMNS = ("series_id", "hour_ending", "reported_mw", "operator_forecast_mw", "from_api")
_OPTIONAL_COLUMNS = ("net_generation_mw", "interchange_mw")
_SCHEMA = pl.Schema(
    {
        "series_id": pl.String(),
        "hour_ending": STAMP,
        "reported_mw": pl.Float64(),
        "demand_mw": pl.Float64(),
        "is_imputed": pl.Boolean(),
        "reason": pl.String(),
    }
)


def clean_demand(raw: pl.DataFrame, authorities: pl.DataFrame, days: DayRange) -> pl.DataFrame:
    """Every member's demand for every hour of those `days` that have any raw rows.

    An authority's rows begin at its first sound value. A day's rows depend only on its date and
    on the raw rows of that day and the `LOOKBACK_DAYS` before it.
    """
    chunks = (
        DayRange(first, min(first + (_CHUNK_DAYS - 1) * DAY, days.last))
        for first in list(days)[::_CHUNK_DAYS]
    )
    cleaned = pl.concat(_clean_chunk(raw, authorities, chunk) for chunk in chunks)
    return cleaned.sort("series_id", "hour_ending")


def _clean_chunk(raw: pl.DataFrame, authorities: pl.DataFrame, days: DayRange) -> pl.DataFrame:
    blank = pl.lit(None, pl.Float64)
    optional = {name: name if name in raw else blank for name in _OPTIONAL_COLUMNS}
    raw = raw.select(*_RAW_COLUMNS, **optional).filter(_falls_in(days.with_lookback(LOOKBACK_DAYS)))
    clean_days = (
        raw.filter(_falls_in(days))
        .select(day_id=(pl.col("hour_ending") - HOUR).dt.epoch("d"))
        .unique()
    )
    if clean_days.is_empty():
        return _SCHEMA.to_frame()
    models = SqlModels(demand_raw=raw, authorities=authorities, clean_days=clean_days)
    models.encode("series_id", "demand_raw", "authorities")
    regions = dict(authorities.select("series_id", "region").iter_rows())
    models.add(**fit_tables(models.frame("int_screened"), regions, clean_days["day_id"].to_list()))
    return models.frame("demand_clean").select(_SCHEMA.names()).cast(_SCHEMA)


def _falls_in(days: DayRange) -> pl.Expr:
    return pl.col("hour_ending").is_between(start_of(days.first), end_of(days.last), "right")

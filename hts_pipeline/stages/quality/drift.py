"""Accuracy drift: the published forecast's last week against the year before it.

Errors are taken relative to the naive forecast's, so that a week of hard weather is not drift.
"""

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import FORECAST_METRICS

MOST_RATIO = 1.3
_WEEK_DAYS = 7
_LEAST_WEEK_DAYS = 5
_USUAL_DAYS = 365
_LEAST_USUAL_DAYS = 28


def weekly_accuracy(store: Store, days: DayRange) -> pl.DataFrame:
    """`weeks_against_usual` for the weeks that end on these days."""
    scores = store.scan(FORECAST_METRICS, days.with_lookback(_USUAL_DAYS + 2 * _WEEK_DAYS))
    return weeks_against_usual(scores).filter(pl.col("day") >= days.first)


def weeks_against_usual(scores: pl.LazyFrame) -> pl.DataFrame:
    """For each day with enough scores behind it: `recent`, `usual` and their `ratio`.

    `recent` is lead day 1's relative MAE in the week to that day, averaged over all series.
    `usual` is its median in the year before that week.
    """

    def over_week(score: str) -> pl.Expr:
        errors = pl.col(score) * pl.col("hours")
        weekly = errors.rolling_sum_by("day", f"{_WEEK_DAYS}d", min_samples=_LEAST_WEEK_DAYS)
        return weekly.over("series_id")

    weeks = (
        scores.filter("is_published", pl.col("lead_day") == 1, pl.col("naive_mae") > 0)
        .select("day", recent=over_week("mae") / over_week("naive_mae"))
        .drop_nulls()
        .group_by("day")
        .mean()
        .sort("day")
    )
    usual = weeks.select(
        pl.col("day").dt.offset_by(f"{_WEEK_DAYS}d"),
        usual=pl.col("recent").rolling_median_by(
            "day", f"{_USUAL_DAYS}d", min_samples=_LEAST_USUAL_DAYS
        ),
    )
    return (
        weeks.join_asof(usual, on="day")
        .drop_nulls()
        .with_columns(ratio=pl.col("recent") / pl.col("usual"))
        .collect()
    )

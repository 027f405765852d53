"""Headline scores. A relative MAE is a series' MAE over the naive one's, averaged over a level."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.grid.regions import LEVELS, NATION
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import FORECAST_METRICS

# From an origin at 00:00 UTC, tomorrow's local day ends during the third lead day.
TOMORROW = 3
_FORESIGHT = pl.col("weather").eq_missing("perfect_foresight")


def over_hours(score: str, hours: str = "hours") -> pl.Expr:
    """A per-day score, averaged over the hours behind it."""
    return (pl.col(score) * pl.col(hours)).sum() / pl.col(hours).filter(
        pl.col(score).is_not_null()
    ).sum()


def by_level(rows: pl.LazyFrame, keys: Sequence[str], **scores: pl.Expr) -> pl.LazyFrame:
    """Each score for every series, then averaged over the series of a level."""
    return (
        rows.group_by(*keys, "level", "series_id")
        .agg(pl.col("hours").sum(), **scores)
        .group_by(*keys, "level")
        .agg(
            pl.col("hours").sum(),
            *(pl.col(name).filter(pl.col(name).is_finite()).mean() for name in scores),
        )
    )


def relative(ours: str = "mae", naive: str = "naive_mae") -> pl.Expr:
    both = pl.col(ours).is_not_null() & pl.col(naive).is_not_null()
    ours_total, naive_total = (
        (pl.col(n) * pl.col("hours")).filter(both).sum() for n in (ours, naive)
    )
    return ours_total / naive_total


def on_every_day(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The models and methods that miss no day. Scores over different days cannot be ranked."""
    days_scored = pl.col("day").n_unique()
    return rows.filter(days_scored.over("model", "method") == days_scored)


def leaderboard(store: Store, days: DayRange) -> pl.DataFrame:
    """Relative MAE on lead day 1 for each model and method, under what was published."""
    rows = store.scan(FORECAST_METRICS, days)
    first = rows.filter(pl.col("lead_day") == 1)
    tomorrow = rows.filter("is_published", pl.col("lead_day") == TOMORROW).with_columns(
        mae="local_day_mae", naive_mae="local_day_naive_mae", hours=pl.lit(24, pl.Int32)
    )

    def published(rows: pl.LazyFrame, label: str) -> pl.LazyFrame:
        return rows.with_columns(model=pl.lit("published"), method=pl.lit(label))

    entries = pl.concat(
        [
            published(first.filter("is_published"), "lead day 1"),
            published(tomorrow.drop_nulls("mae"), "tomorrow"),
            on_every_day(first),
        ]
    ).with_columns(foresight=_FORESIGHT.any().over("model", "method"))
    board = (
        by_level(entries, ["model", "method", "foresight"], score=relative())
        .group_by("model", "method", "foresight")
        .agg(
            *(
                pl.col("score").filter(pl.col("level") == name).first().alias(name)
                for name in LEVELS
            ),
            pl.col("hours").sum(),
        )
        .sort(pl.col("model") != "published", pl.mean_horizontal(LEVELS), "model", "method")
        .collect()
    )
    if board["foresight"].any():
        board = board.with_columns(weather=pl.when("foresight").then(pl.lit("perfect_foresight")))
    return board.drop("foresight")


def daily_headlines(store: Store, days: DayRange) -> dict[date, dict[str, float | int | str]]:
    """Each day's scores of the published forecast: lead day 1, and tomorrow's local day."""
    rows = store.scan(FORECAST_METRICS, days).filter("is_published").collect()
    first = rows.filter(pl.col("lead_day") == 1)
    levels = by_level(
        first.lazy(),
        ["day"],
        relative_mae=relative(),
        mase=over_hours("mase"),
        coverage_80=over_hours("coverage_80"),
    ).collect()
    headlines: dict[date, dict[str, float | int | str]] = {}
    for row in levels.sort("level").iter_rows(named=True):
        day, level = row.pop("day"), row.pop("level")
        known = {f"{level}_{name}": value for name, value in row.items() if value is not None}
        headlines.setdefault(day, {}).update(known)
    nation = pl.col("series_id") == NATION
    for row in first.filter(nation).iter_rows(named=True):
        headlines[row["day"]] |= {"national_mae_mw": row["mae"], "national_rmse_mw": row["rmse"]}
    tomorrow = rows.filter(nation, pl.col("lead_day") == TOMORROW).drop_nulls("local_day_mae")
    for day, mae in tomorrow.select("day", "local_day_mae").iter_rows():
        headlines.setdefault(day, {})["national_tomorrow_mae_mw"] = mae
    for day in first.filter(_FORESIGHT)["day"].unique():
        headlines[day]["weather"] = "perfect foresight: these scores are an upper bound"
    return headlines

"""Accuracy drift: the published forecast's newest partitions against the many before them.

Errors are taken relative to the naive forecast's, so that a week of hard weather is not drift.
"""

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset

MOST_RATIO = 1.3
RECENT, _LEAST_RECENT = 7, 5
_LEAST_USUAL = 28


def recent_against_usual(dataset: Dataset, days: DayRange) -> pl.DataFrame:
    """`ratios` for these partitions."""
    read = dataset.partitions.back(days, dataset.lookbacks.scale + 2 * RECENT)
    scores = dataset.store.scan(dataset.tables.metrics, read)
    return ratios(dataset, scores).filter(pl.col("day") >= days.first)


def ratios(dataset: Dataset, scores: pl.LazyFrame) -> pl.DataFrame:
    """For each `day` with enough scores behind it: `recent`, `usual` and their `ratio`.

    `recent` is the first lead's relative MAE in the partitions to that one, averaged over all
    series. `usual` is its median before those.
    """
    names = dataset.tables.names
    rows = (
        scores.filter("is_published", pl.col(names.lead) == 1, pl.col("naive_mae") > 0)
        .select("series_id", pl.col("mae", "naive_mae") * pl.col(names.steps), day=names.period)
        .collect()
    )
    numbers = {day: dataset.partitions.number(day) for day in rows["day"].unique()}
    rows = rows.with_columns(number=pl.col("day").replace_strict(numbers, return_dtype=pl.Int64))

    def lately(score: str) -> pl.Expr:
        sums = pl.col(score).rolling_sum_by("number", f"{RECENT}i", min_samples=_LEAST_RECENT)
        return sums.over("series_id")

    spells = (
        rows.cast({"number": pl.Int64})
        .select("day", "number", recent=lately("mae") / lately("naive_mae"))
        .drop_nulls()
        .group_by("day", "number")
        .mean()
        .sort("number")
    )
    median = pl.col("recent").rolling_median_by(
        "number", f"{dataset.lookbacks.scale}i", min_samples=_LEAST_USUAL
    )
    usual = spells.select(pl.col("number") + RECENT, usual=median)
    return (
        spells.join_asof(usual, on="number")
        .drop_nulls()
        .with_columns(ratio=pl.col("recent") / pl.col("usual"))
    )

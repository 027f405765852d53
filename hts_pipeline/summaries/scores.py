"""Headline scores. A relative MAE is a series' MAE over the naive one's, averaged over a level."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset

# The rows in which tomorrow ends, if all of it was scored.
_IS_TOMORROW = pl.col("tomorrow_peak_error").is_not_null()


def read_scores(dataset: Dataset, days: DayRange) -> pl.LazyFrame:
    """`forecast_metrics` under one set of names: `period`, `lead`, `steps` and `label`."""
    names = dataset.tables.names
    common = {getattr(names, name): name for name in ("period", "lead", "steps", "label")}
    return dataset.store.scan(dataset.tables.metrics, days).drop(dataset.tables.keys).rename(common)


def step_weighted_mean(score: str, steps: str = "steps") -> pl.Expr:
    """The mean of partitions' scores, weighted by the number of values behind each."""
    return (pl.col(score) * pl.col(steps)).sum() / pl.col(steps).filter(
        pl.col(score).is_not_null()
    ).sum()


def by_level(rows: pl.LazyFrame, keys: Sequence[str], **scores: pl.Expr) -> pl.LazyFrame:
    """Each score for every series, then averaged over the series of a level."""
    return (
        rows.group_by(*keys, "level", "series_id")
        .agg(pl.col("steps").sum(), **scores)
        .group_by(*keys, "level")
        .agg(
            pl.col("steps").sum(),
            *(pl.col(name).filter(pl.col(name).is_finite()).mean() for name in scores),
        )
    )


def relative_mae(ours: str = "mae", naive: str = "naive_mae") -> pl.Expr:
    both = pl.col(ours).is_not_null() & pl.col(naive).is_not_null()
    ours_total, naive_total = (
        (pl.col(n) * pl.col("steps")).filter(both).sum() for n in (ours, naive)
    )
    return ours_total / naive_total


def on_every_day(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The models and methods that miss no day. Scores over different days cannot be ranked."""
    days_scored = pl.col("period").n_unique()
    return rows.filter(days_scored.over("model", "method") == days_scored)


def leaderboard(dataset: Dataset, days: DayRange) -> pl.DataFrame:
    """Relative MAE at the first lead for each model and method, under what was published."""
    rows, names = read_scores(dataset, days), dataset.tables.names
    first, published = rows.filter(lead=1), rows.filter("is_published")

    def headline(rows: pl.LazyFrame, label: str) -> pl.LazyFrame:
        return rows.with_columns(model=pl.lit("published"), method=pl.lit(label))

    if dataset.tables.daily:
        tomorrow = published.filter(_IS_TOMORROW).with_columns(
            mae="local_day_mae", naive_mae="local_day_naive_mae", steps=pl.lit(24, pl.Int32)
        )
        later = headline(tomorrow.drop_nulls("mae"), "tomorrow")
    else:
        later = headline(published, "all leads")
    nearest = headline(published.filter(lead=1), f"{names.lead.replace('_', ' ')} 1")
    entries = pl.concat([nearest, later, on_every_day(first)]).with_columns(
        label=pl.col("label")
        .filter(pl.col("label") == names.labels[-1])
        .first()
        .over("model", "method")
    )
    board = (
        by_level(entries, ["model", "method", "label"], score=relative_mae())
        .group_by("model", "method", "label")
        .agg(
            *(
                pl.col("score").filter(pl.col("level") == name).first().alias(f"level {name}")
                for name in dataset.levels
            ),
            pl.col("steps").sum(),
        )
        .sort(pl.col("model") != "published", pl.mean_horizontal("^level .*$"), "model", "method")
        .collect()
    )
    # A user's level may have the name of one of the other columns.
    taken = {"model", "method", names.steps, names.label}
    return board.select(
        "model",
        "method",
        *(board[f"level {n}"].alias(f"level {n}" if n in taken else n) for n in dataset.levels),
        pl.col("steps").alias(names.steps),
        *([pl.col("label").alias(names.label)] if board["label"].count() else []),
    )


def daily_headlines(dataset: Dataset, days: DayRange) -> dict[date, dict[str, float | int | str]]:
    """Each partition's scores of the published forecast, at the first lead and for tomorrow."""
    rows, names = read_scores(dataset, days).filter("is_published").collect(), dataset.tables.names
    first, top = rows.filter(lead=1), dataset.levels[0]
    levels = by_level(
        first.lazy(),
        ["period"],
        relative_mae=relative_mae(),
        mase=step_weighted_mean("mase"),
        coverage_80=step_weighted_mean("coverage_80"),
    )
    headlines: dict[date, dict[str, float | int | str]] = {}
    for row in levels.rename({"steps": names.steps}).sort("level").collect().iter_rows(named=True):
        day, level = row.pop("period"), row.pop("level")
        known = {f"{level}_{name}": value for name, value in row.items() if value is not None}
        headlines.setdefault(day, {}).update(known)
    for row in first.filter(series_id=dataset.top).iter_rows(named=True):
        headlines[row["period"]] |= {names.in_unit(f"{top}_{n}"): row[n] for n in ("mae", "rmse")}
    if dataset.tables.daily:
        tomorrow = rows.filter(_IS_TOMORROW, series_id=dataset.top)
        for day, mae in tomorrow.select("period", "local_day_mae").iter_rows():
            headlines.setdefault(day, {})[names.in_unit(f"{top}_tomorrow_mae")] = mae
    for day in first.filter(label=names.labels[-1])["period"].unique():
        caveat = names.labels[-1].replace("_", " ")
        headlines[day][names.label] = f"{caveat}: these scores are an upper bound"
    return headlines

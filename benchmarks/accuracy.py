"""The published forecast's scores over a backfilled year, from `forecast_metrics`.

python benchmarks/accuracy.py --home HOME --year 2023
"""

from datetime import date
from pathlib import Path

import polars as pl
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.home import Home
from hts_pipeline.quantiles import INTERVALS
from hts_pipeline.summaries.scores import by_level, leaderboard, over_steps, read_scores, relative


def show(title: str, scores: pl.LazyFrame, keys: list[str]) -> None:
    long = scores.drop("steps").unpivot(index=[*keys, "level"], variable_name="score").collect()
    wide = long.pivot("level", index=["score", *keys], values="value")
    print(title, wide.select("score", *keys, *LEVELS).sort("score", *keys), sep="\n")


def main(home: Path = typer.Option(), year: int = 2023) -> None:
    pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_hide_column_data_types=True)
    pl.Config.set_tbl_formatting("MARKDOWN").set_tbl_hide_dataframe_shape()
    dataset, days = open_dataset(Home.at(home)), DayRange(date(year, 1, 1), date(year, 12, 31))
    rows = read_scores(dataset, days).filter("is_published").collect()
    rows = rows.rename({"period": "day", "lead": "lead_day", "label": "weather"})
    first = rows.filter(pl.col("lead_day") == 1)
    labels = ", ".join(rows["weather"].drop_nulls().unique()) or "none"
    print(
        f"{rows['series_id'].n_unique()} series, {rows['day'].n_unique()} days, weather: {labels}"
    )
    print("Relative MAE", leaderboard(dataset, days), sep="\n")

    coverage = {f"coverage_{width}": over_steps(f"coverage_{width}") for width in INTERVALS}
    scores = by_level(rows.lazy(), ["lead_day"], mae=relative(), crps=relative("crps"), **coverage)
    show("By lead day; MAE and CRPS are relative to naive's MAE", scores, ["lead_day"])
    quarters = first.lazy().with_columns(quarter=pl.col("day").dt.quarter())
    show("Lead day 1 by quarter", by_level(quarters, ["quarter"], **coverage), ["quarter"])

    series = rows.group_by("series_id", "lead_day").agg(relative_mae=relative())
    print("Worst series", series.top_k(4, by="relative_mae"), sep="\n")
    choices = first.filter(pl.col("level") == LEVELS[0]).sort("day")
    print(
        "Published",
        choices.select(pl.concat_str("model", "method", separator="/").rle()).unnest("model"),
        sep="\n",
    )

    compared = rows.drop_nulls("operator_mae")
    if not compared.is_empty():
        both = compared.group_by("lead_day", "series_id").agg(
            ours=over_steps("mae_on_operator_hours", "operator_hours"),
            theirs=over_steps("operator_mae", "operator_hours"),
        )
        summary = both.group_by("lead_day").agg(
            operators=pl.len(),
            beaten=(pl.col("ours") < pl.col("theirs")).sum(),
            median_ratio=(pl.col("ours") / pl.col("theirs")).median(),
        )
        print("Against the operators' forecasts", summary.sort("lead_day"), sep="\n")


if __name__ == "__main__":
    typer.run(main)

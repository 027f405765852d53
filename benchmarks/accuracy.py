"""The published forecast's scores over a backfilled range, tomorrow's first.

python benchmarks/accuracy.py --home HOME --year 2023
python benchmarks/accuracy.py --home HOME --start 2021-03-01 --end 2022-05-31 --against OTHER_HOME
"""

from datetime import date, datetime
from pathlib import Path

import polars as pl
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.local_days import tomorrow_of, whole_local_days
from hts_pipeline.days import HOUR, DayRange
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import INTERVALS
from hts_pipeline.summaries.scores import (
    by_level,
    leaderboard,
    read_scores,
    relative_mae,
    step_weighted_mean,
)
from hts_pipeline.summaries.tomorrow import OperatorComparison, headline

# These operators have been seen to change their forecasts afterwards, which flatters them here.
REVISING = ("FMPP", "PSEI", "SOCO")
SEASONS = pl.Enum(["Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov"])


def show(title: str, scores: pl.LazyFrame, keys: list[str]) -> None:
    long = scores.drop("steps").unpivot(index=[*keys, "level"], variable_name="score").collect()
    wide = long.pivot("level", index=["score", *keys], values="value")
    print(title, wide.select("score", *keys, *LEVELS).sort("score", *keys), sep="\n")


def tomorrows_rows(dataset: Dataset, days: DayRange) -> pl.LazyFrame:
    """Each scored hour of these days beside what was published for it on the local day before.

    It reads no scores, so a home that an earlier release wrote serves too.
    """
    run = Run(dataset, days)
    issued, nodes = days.with_lookback(dataset.lookbacks.leads), run.nodes
    spans = []
    for zone in nodes["time_zone"].unique():
        for day in issued:
            origin = dataset.partitions.end(day)
            leads = whole_local_days(origin, zone, 168)[tomorrow_of(dataset, day, zone)]
            spans.append((zone, origin, origin + leads.start * HOUR, origin + leads.stop * HOUR))
    tomorrows = pl.DataFrame(spans, ["time_zone", "origin", "start", "end"], orient="row")
    actuals = dataset.store.scan(dataset.tables.history, days).filter(pl.col("imputed_share") < 0.1)
    hour = pl.col("hour_ending")
    return (
        dataset.store.scan(dataset.tables.published, issued)
        .join(nodes.lazy().select("series_id", "time_zone"), on="series_id")
        .join(tomorrows.lazy(), on=["time_zone", "origin"])
        .filter(hour > pl.col("start"), hour <= pl.col("end"))
        .filter((hour.max() == pl.col("end")).over("series_id", "origin"))
        .join(actuals, on=["series_id", "hour_ending"])
    )


def tomorrows_hours(dataset: Dataset, days: DayRange) -> pl.DataFrame:
    """Each such hour's error, and whether it fell in a tail."""
    return (
        tomorrows_rows(dataset, days)
        .select(
            "series_id",
            "level",
            "hour_ending",
            season=pl.lit(SEASONS.categories.cast(SEASONS)).gather(
                pl.col("start").dt.month() % 12 // 3
            ),
            error=(pl.col("demand_mw") - pl.col("forecast_mw")).abs(),
            above_q97=pl.col("demand_mw") > pl.col("q97_mw"),
            below_q03=pl.col("demand_mw") < pl.col("q03_mw"),
        )
        .collect()
    )


def show_operators(scores: pl.DataFrame) -> None:
    if not (every := OperatorComparison.of(scores)):
        print("No operator's forecast can be compared.")
        return
    steady = OperatorComparison(every.authorities.filter(~pl.col("series_id").is_in(REVISING)))
    rows = [
        {"operators": name, "ratio": one.ratio, "beaten": one.beaten, "compared": one.compared}
        for name, one in {"all": every, f"without {', '.join(REVISING)}": steady}.items()
        if one.compared
    ]
    print("Tomorrow's MAPE over the operator's, geometric mean", pl.DataFrame(rows), sep="\n")


def show_reduction(ours: pl.DataFrame, theirs: pl.DataFrame) -> None:
    series = (
        ours.join(theirs, on=["series_id", "hour_ending"])
        .group_by("level", "series_id")
        .agg(mae=pl.mean("error"), other_mae=pl.mean("error_right"), hours=pl.len())
        .with_columns(reduction_pct=100 * (1 - pl.col("mae") / pl.col("other_mae")))
    )
    authorities = series.filter(level="authority").drop("level").sort("reduction_pct")
    print("Tomorrow's MAE in MW against the other home's, on the same hours", authorities, sep="\n")
    means = series.group_by("level").agg(
        mean_reduction_pct=pl.mean("reduction_pct"),
        improved=(pl.col("reduction_pct") > 0).sum(),
        series=pl.len(),
    )
    print("Averaged over each level", means.sort("series"), sep="\n")


def main(
    home: Path = typer.Option(),
    year: int = typer.Option(2023, help="Stands in for --start and --end."),
    start: datetime | None = None,
    end: datetime | None = None,
    against: Path | None = typer.Option(None, help="Another home with the same days."),
) -> None:
    pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_hide_column_data_types=True)
    pl.Config.set_tbl_formatting("MARKDOWN").set_tbl_hide_dataframe_shape().set_fmt_str_lengths(60)
    dataset = open_dataset(Home.at(home))
    days = DayRange(
        start.date() if start else date(year, 1, 1), end.date() if end else date(year, 12, 31)
    )
    rows = read_scores(dataset, days).filter("is_published").collect()
    if rows.is_empty():
        raise typer.BadParameter(f"{home} has no scores for {days}.")
    labels = ", ".join(rows["label"].drop_nulls().unique().sort()) or "none"
    print(
        f"{days}: {rows['series_id'].n_unique()} series, {rows['period'].n_unique()} days scored, "
        f"weather: {labels}" + ", SIMULATED DATA" * dataset.settings.simulated
    )
    errors = headline(rows, LEVELS).filter(~pl.col("score").str.contains("operators"))
    print("Tomorrow", errors, sep="\n")
    show_operators(rows)
    hours = tomorrows_hours(dataset, days)
    tails = hours.group_by("season", "level").agg(
        pl.mean("above_q97", "below_q03") * 100, steps=pl.len()
    )
    if hours.height:
        show("Percent of tomorrow's hours in each tail", tails.lazy(), ["season"])
    if against:
        show_reduction(hours, tomorrows_hours(open_dataset(Home.at(against)), days))

    print("Relative MAE", leaderboard(dataset, days), sep="\n")
    rows = rows.rename({"period": "day", "lead": "lead_day"})
    first = rows.filter(pl.col("lead_day") == 1)
    coverage = {f"coverage_{width}": step_weighted_mean(f"coverage_{width}") for width in INTERVALS}
    scores = by_level(
        rows.lazy(), ["lead_day"], mae=relative_mae(), crps=relative_mae("crps"), **coverage
    )
    show("By lead day; MAE and CRPS are relative to naive's MAE", scores, ["lead_day"])
    quarters = first.lazy().with_columns(quarter=pl.col("day").dt.quarter())
    show("Lead day 1 by quarter", by_level(quarters, ["quarter"], **coverage), ["quarter"])

    series = rows.group_by("series_id", "lead_day").agg(relative_mae=relative_mae())
    print("Worst series", series.top_k(4, by="relative_mae"), sep="\n")
    choices = first.filter(pl.col("level") == LEVELS[0]).sort("day")
    print(
        "Published",
        choices.select(pl.concat_str("model", "method", separator="/").rle()).unnest("model"),
        sep="\n",
    )


if __name__ == "__main__":
    typer.run(main)

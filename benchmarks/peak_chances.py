"""How well the chance of a new monthly peak is calibrated, and which peaks a 20% alert catches.

python benchmarks/peak_chances.py --home HOME

The home needs forecasts for May to September of the years scored. Climatology comes from the
summers that it holds before those.
"""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation.chances import Event
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.issued_paths import paths_of
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.summaries.chances import chances_of
from hts_pipeline.summaries.paths import IssuedPaths
from hts_pipeline.warehouse.query import query

ISOS = ["CISO", "ERCO", "ISNE", "MISO", "NYIS", "PJM", "SWPP"]
MONTHLY, FIVE_HIGHEST, ALERT = Event(top=1, since="month"), Event(top=5, since="06-01"), 0.2
LEADS = {1: "today", 2: "tomorrow", 3: "the day after"}
BINS = [0, 0.02, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9]
# What happened, worked out apart from the code under test. A day is scored if it is all sound.
DAYS = """
with hours as (
    select series_id, demand_mw, timezone(time_zone, hour_ending - interval 1 hour) as began
    from hierarchy_demand join hierarchy_nodes using (series_id)
    where hierarchy_demand.level = 'authority' and imputed_share = 0
), days as (
    select series_id, began::date as day, max(demand_mw) as peak, count(*) = 24 as is_sound,
        hour(arg_max(began, demand_mw)) + 1 as peak_hour
    from hours where month(began) between 6 and 9 group by all
)
select *,
    coalesce(peak > max(peak) over (
        partition by series_id, year(day), month(day) order by day
        rows between unbounded preceding and 1 preceding
    ), true) as is_record,
    row_number() over (
        partition by series_id, year(day), month(day) order by peak desc, day
    ) as in_month,
    row_number() over (partition by series_id, year(day) order by peak desc, day) as in_summer
from days
"""


def forecasts(dataset: Dataset, years: range) -> pl.DataFrame:
    """Every authority's chances from each origin, and the gap to its published quantiles."""
    days = [day for year in years for day in DayRange(date(year, 5, 29), date(year, 9, 29))]
    parts = []
    for paths in paths_of(dataset, days):
        issued = IssuedPaths(dataset, paths)
        nodes = [node for node in issued.nodes(None) if node["level"] == "authority"]
        monthly = chances_of(issued, nodes, MONTHLY).rows.with_columns(event=pl.lit("monthly"))
        five = chances_of(issued, issued.nodes("PJM"), FIVE_HIGHEST).rows
        again = np.quantile(paths.values, list(QUANTILES.values()), axis=2, method="weibull")
        published = np.stack(list(paths.quantiles.values()))
        parts.append(
            pl.concat([monthly, five.with_columns(event=pl.lit("five"))]).with_columns(
                lead=(pl.col("day") - paths.day).dt.total_days(),
                gap=(abs(again - published) / published.max(axis=(0, 2))[:, None]).max(),
            )
        )
    return pl.concat(parts)


def brier(rows: pl.DataFrame) -> pl.DataFrame:
    def score(name: str) -> pl.Expr:
        return (pl.col(name) - pl.col("is_record")).pow(2).mean()

    return (
        rows.group_by("lead")
        .agg(
            days=pl.len(),
            brier=score("chance"),
            base_rate=score("base_rate"),
            below_base_rate=1 - score("chance") / score("base_rate"),
            calendar=score("calendar"),
            below_calendar=1 - score("chance") / score("calendar"),
        )
        .sort("lead")
    )


def reliability(rows: pl.DataFrame) -> pl.DataFrame:
    at_least = pl.Series(np.take(BINS, np.digitize(rows["chance"], BINS) - 1))
    return (
        rows.with_columns(at_least=at_least)
        .group_by("at_least")
        .agg(days=pl.len(), mean_chance=pl.mean("chance"), happened=pl.mean("is_record"))
        .sort("mean_chance")
    )


def alerts(rows: pl.DataFrame, is_peak: pl.Expr) -> pl.DataFrame:
    is_alert = pl.col("chance") >= ALERT
    hours_off = (pl.col("likely_hour").str.head(2).cast(int) - pl.col("peak_hour") % 24).abs()
    return (
        rows.group_by("lead")
        .agg(
            days=pl.len(),
            alerts=is_alert.sum(),
            peaks=is_peak.sum(),
            caught=(is_alert & is_peak).sum(),
            right_hour=(is_alert & is_peak & (hours_off == 0)).sum(),
            within_an_hour=(is_alert & is_peak & (hours_off <= 1)).sum(),
        )
        .sort("lead")
    )


def main(home: Path = typer.Option(), first: int = 2021, last: int = 2023) -> None:
    dataset = open_dataset(Home.at(home))
    days = query(dataset.store, dataset.tables.all, DAYS).with_columns(nth=pl.col("day").dt.day())
    before = days.filter("is_sound", pl.col("day").dt.year() < first)
    made = forecasts(dataset, range(first, last + 1))
    rows = made.filter(pl.col("lead").is_in(list(LEADS))).join(days, on=["series_id", "day"])
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=120, float_precision=3)
    print(f"Largest gap to a published quantile, as a share of the series: {made['gap'].max():.1e}")
    print(f"Climatology is from {before['day'].min()} to {before['day'].max()}. Leads: {LEADS}.")
    # A month's first day is a record by definition. The calendar knows that; a base rate does not.
    for title, series, from_day in (
        ("The seven ISOs", ISOS, 1),
        ("The seven ISOs, without each month's first day", ISOS, 2),
        ("All authorities", set(days["series_id"]), 1),
        ("All authorities, without each month's first day", set(days["series_id"]), 2),
    ):
        is_chosen = pl.col("series_id").is_in(list(series)), pl.col("nth") >= from_day
        past = before.filter(*is_chosen)
        scored = (
            rows.filter(*is_chosen, "is_sound", event="monthly")
            .join(past.group_by("nth").agg(calendar=pl.mean("is_record")), on="nth")
            .with_columns(base_rate=past["is_record"].mean())
        )
        print(f"\n{title}", brier(scored))
        if from_day > 1:
            print("Tomorrow", reliability(scored.filter(lead=2)))
    ercot = rows.filter(series_id="ERCO", event="monthly")
    print("\nERCOT's monthly peaks", alerts(ercot, pl.col("in_month") == 1))
    print("PJM's five highest days", alerts(rows.filter(event="five"), pl.col("in_summer") <= 5))


if __name__ == "__main__":
    typer.run(main)

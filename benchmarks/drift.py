"""How often the accuracy drift check fails on a home's scores, and how soon it sees a fault.

    python benchmarks/drift.py --home HOME

The fault multiplies every error from the first of a month on, for each month in turn.
"""

from datetime import date
from pathlib import Path
from statistics import median

import polars as pl
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import describe
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.drift import MOST_RATIO, ratios

FAILS = pl.col("ratio") > MOST_RATIO
PATIENCE_DAYS = 14


def days_to_notice(
    dataset: Dataset, scores: pl.DataFrame, start: date, factor: float
) -> int | None:
    since = pl.col("day") >= start
    worse = scores.with_columns(pl.col("mae") * pl.when(since).then(factor).otherwise(1))
    failed = ratios(dataset, worse.lazy()).filter(since, FAILS)["day"]
    waited = (failed[0] - start).days + 1 if len(failed) else None
    return waited if waited and waited <= PATIENCE_DAYS else None


def main(home: Path = typer.Option(help="A home with a year or more of scores.")) -> None:
    dataset = open_dataset(Home.at(home).existing())
    rows = dataset.store.scan(dataset.tables.metrics)
    scores = rows.filter("is_published", lead_day=1).collect()
    weeks = ratios(dataset, scores.lazy())
    for (year,), judged in weeks.group_by(pl.col("day").dt.year(), maintain_order=True):
        failed = judged.filter(FAILS)["day"]
        print(f"{year}: failed on {len(failed)} of {judged.height} days {describe(failed, 20)}")
    starts = weeks.filter(pl.col("day").dt.day() == 1)["day"]
    for factor in (1.25, 1.5, 2):
        waits = [n for start in starts if (n := days_to_notice(dataset, scores, start, factor))]
        print(
            f"errors × {factor}: {len(waits)} of {len(starts)} noticed in {PATIENCE_DAYS} days, "
            f"typically after {median(waits or [float('nan')]):g}"
        )


if __name__ == "__main__":
    typer.run(main)

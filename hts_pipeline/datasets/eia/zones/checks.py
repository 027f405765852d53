"""The zones' coherence check, and their lines in `hts status`."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from hts_pipeline.datasets.eia.tables import TABLES, ZONE_TABLES
from hts_pipeline.datasets.eia.zones.dataset import LATE_DAYS
from hts_pipeline.days import DayRange
from hts_pipeline.grid.zones import IS_REMAINDER, PARENT
from hts_pipeline.pipeline.checks import MOST_RELATIVE_GAP, Finding
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import PARTITION_DAY

_DUE_DAYS = 30


def check_coherence(run: Run) -> Finding:
    """Each authority against its zones, in the history and the forecasts of the `run`'s days."""
    worst, bad = 0.0, set[date]()
    for above, own, value in (
        (TABLES.history, ZONE_TABLES.history, "demand_mw"),
        (TABLES.published, ZONE_TABLES.published, "forecast_mw"),
    ):
        for batch in run.partitions.batches(run.store.keys(own, run.days), months=2):
            days, hour = DayRange.spanning(batch), [PARTITION_DAY, "hour_ending"]
            sums = (
                run.store.scan(own, days)
                .join(
                    run.store.scan(ZONE_TABLES.nodes).select("series_id", "parent_id"), "series_id"
                )
                .group_by(*hour, series_id="parent_id")
                .agg(zones=pl.sum(value), size=pl.col(value).abs().sum())
            )
            gaps = (
                sums.join(run.store.scan(above, days), on=[*hour, "series_id"])
                .group_by(PARTITION_DAY)
                .agg(((pl.col("zones") - pl.col(value)).abs() / pl.col("size").clip(1)).max())
                .collect()
            )
            worst = max([worst, *gaps["zones"]])
            bad.update(gaps.filter(pl.col("zones") > MOST_RELATIVE_GAP)[PARTITION_DAY])
    return Finding(f"The largest relative gap between zones and authority is {worst:.1e}.", bad)


def zone_status(dataset: Dataset) -> Iterator[str]:
    """For `hts status`: what the `dataset`'s newest forecast has of zones, and what is amiss."""
    store, newest = dataset.store, dataset.store.newest_day(TABLES.published)
    if not dataset.settings.zones:
        yield "off"
    elif not newest or not store.files(ZONE_TABLES.raw):
        yield "none read from the source"
    else:
        yield from _newest(dataset, newest)


def overdue(dataset: Dataset, day: date) -> str | None:
    """A warning if the `dataset`'s forecast from `day` rests on zones that are about to lapse."""
    if late := list(_forecast_from(dataset, day).filter(pl.col("late") > _DUE_DAYS)["series_id"]):
        return (
            f"The zones of {', '.join(late)} are over {_DUE_DAYS} days late. After {LATE_DAYS} "
            "they are no longer forecast."
        )
    return None


def _forecast_from(dataset: Dataset, day: date) -> pl.DataFrame:
    """By authority: the number of its zones, and the days by which their data was `late`."""
    behind = dataset.partitions.end(day) - pl.first("data_through")
    return (
        dataset.store.scan(ZONE_TABLES.published, DayRange(day, day))
        .filter(~IS_REMAINDER)
        .unique("series_id")
        .group_by(PARENT)
        .agg(pl.len(), late=(behind.dt.total_hours() / 24).round().cast(int))
        .sort("series_id")
        .collect()
    )


def _newest(dataset: Dataset, day: date) -> Iterator[str]:
    store, zones = dataset.store, _forecast_from(dataset, day)
    for (days,), some in zones.group_by("late", maintain_order=True):
        late = f"{days} day{'s' * (days != 1)} late" if days else "on time"
        yield f"{some['len'].sum()} forecast in {', '.join(some['series_id'])}, with data {late}"
    known = store.scan(ZONE_TABLES.nodes).select("parent_id").collect().to_series()
    if lacking := set(known) - set(zones["series_id"]):
        yield f"none forecast in {', '.join(sorted(lacking))} from {day}"
    yield f"the newest data is of {store.newest_day(ZONE_TABLES.raw)}"

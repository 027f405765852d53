"""Zones by the names that people use, and their headline score."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from hts_pipeline.datasets.eia.tables import ZONE_TABLES
from hts_pipeline.days import DayRange
from hts_pipeline.grid.zones import IS_REMAINDER
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.summaries.scores import relative_mae, step_weighted_mean


def zones_called(asked: str, zones: Iterable[Mapping[str, Any]]) -> list[str]:
    """The ids of the `zones` whose name and id hold every word `asked`, as for "PJM ComEd".

    Where those words are all of one's name, as North is beside North Central, it is that one.
    """
    wanted, found = _words(asked), {}
    for zone in zones:
        name = _words(zone["name"])
        if wanted and wanted <= name | _words(zone["series_id"]):
            found[zone["series_id"]] = _words(zone["name"].partition(" ")[2]) <= wanted
    return [code for code, is_whole in found.items() if is_whole] or list(found)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w&]+", text.upper().replace("-", "")))


def zone_scores(dataset: Dataset, days: DayRange) -> pl.DataFrame:
    """For each zone of the `dataset` that is scored on those `days`, without the remainders:
    `relative_mae` and `coverage_80` on lead day 1."""
    return (
        dataset.store.scan(ZONE_TABLES.metrics, days)
        .filter(~IS_REMAINDER, lead_day=1)
        .rename({"hours": "steps"})
        .group_by("series_id")
        .agg(relative_mae=relative_mae(), coverage_80=step_weighted_mean("coverage_80"))
        .filter(pl.col("relative_mae").is_finite())
        .collect()
    )


def zone_headline(dataset: Dataset, days: DayRange) -> str | None:
    """Those scores in a sentence, if there are any."""
    if not dataset.tables.lower or (scores := zone_scores(dataset, days)).is_empty():
        return None
    median, covered = scores.select(pl.median("relative_mae"), pl.mean("coverage_80")).row(0)
    return (
        f"Zones, lead day 1: the median of {scores.height} has a relative MAE of {median:.2f}, and "
        f"80% intervals held {covered:.0%}."
    )

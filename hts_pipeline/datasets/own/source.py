"""A user's history as a source: read whole, checked, and laid on the dataset's time grid."""

import logging
from collections.abc import Collection
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from hts_pipeline.autoforecast.history import check_table, hierarchy_of
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.datasets.own.dataset import OwnDataset
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.files import conform, read_table
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.settings import DatasetSettings
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.warehouse.table import PARTITION_DAY

logger = logging.getLogger(__name__)

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
# The newest period needs this share of the rows of the thinnest period in the season before it.
_LEAST_SHARE_OF_ROWS = 0.5


def read_history(source: str, described: DatasetSettings, request: Request) -> pl.DataFrame:
    """The request's columns. Of a folder's files, one with a later name revises an earlier one."""
    reading = {"may_be_empty": request.keys, "offsets": "dates", **described.reading}
    if "://" in source:
        from hts_pipeline.sources.database import read_query

        if not described.query:
            raise InputError("A database needs --query, such as: select * from sales")
        return conform(read_query(source, described.query), request.columns, source="The query", **reading)
    if described.query:
        raise InputError(f"--query needs a database's address, and {source} is not one.")
    if not Path(source).is_dir():
        return read_table(source, request.columns, **reading)
    files = sorted(
        file
        for file in Path(source).iterdir()
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith((".", "~"))
    )
    if not files:
        raise InputError(f"The folder {source} has no file that ends in {', '.join(_SUFFIXES)}.")
    parts = [read_table(file, request.columns, **reading).select(*request.columns) for file in files]
    if len({part.schema[request.time] for part in parts}) > 1:
        raise InputError(f"The files in {source} write {request.time!r} in different ways.")
    grain = [*request.keys, request.time]
    # A row that only gives covariates does not blank a value.
    rank = pl.col(request.value).is_not_null() * len(parts) + pl.col("\0file")
    rows = pl.concat(part.with_columns(pl.lit(n).alias("\0file")) for n, part in enumerate(parts))
    return rows.filter(rank == rank.max().over(grain)).drop("\0file")


class OwnSource:
    """One look at the source. Its rows have the columns of the dataset's raw table."""

    def __init__(self, dataset: OwnDataset, table: pl.DataFrame | None = None) -> None:
        self._dataset, self.address = dataset, without_passwords(dataset.settings.source)
        request, partitions = dataset.request, dataset.partitions
        if table is None:
            table = read_history(dataset.settings.source, dataset.described, request)
        check_table(table, request)
        self.hierarchy: Hierarchy
        self.hierarchy, leaves = hierarchy_of(table, request)
        times = self._on_grid(table[request.time])
        rows = table.select(pl.col(name).alias(own) for name, own in dataset.columns.items())
        rows = rows.with_columns(
            series_id=pl.Series(self.hierarchy.leaves).gather(leaves), time=times
        )
        if (repeated := rows.select("series_id", "time").is_duplicated()).any():
            series, time = rows.filter(repeated).select("series_id", "time").row(0)
            raise InputError(
                f"Duplicate rows: {series!r} has more than one at {time} in {self.address}. Remove "
                "or total them, or add the column that tells them apart to the levels."
            )
        rows = partitions.assign(rows, "time")
        if (early := rows[PARTITION_DAY] < partitions.first_day).any():
            logger.warning(
                "%d rows are from before this home's first day, %s, and are left out.",
                early.sum(),
                partitions.first_day,
            )
        names = [column.name for column in dataset.tables.raw.visible]
        self.rows = rows.filter(~early).select(*names, PARTITION_DAY).sort("series_id", "time")

    def read(self, days: Collection[date]) -> pl.DataFrame:
        held = pl.col(PARTITION_DAY).is_in(list(self.published(days)))
        return self.rows.filter(held).drop(PARTITION_DAY)

    def published(self, days: Collection[date]) -> set[date]:
        """A period without rows exists too, once a later one does."""
        first, last = self._span
        return {day for day in days if first <= day <= last}

    def newest_day(self) -> date:
        return self._span[1]

    @cached_property
    def _span(self) -> tuple[date, date]:
        """To the last partition that has ended, and that the rows reach the end of."""
        partitions = self._dataset.partitions
        step, season = partitions.frequency.steps(pl.col("time")), partitions.frequency.season
        steps = self.rows.drop_nulls("reported").select(step).to_series().to_numpy()
        counts = np.bincount(steps)
        before = counts[-1 - max(season, 2) : -1]
        is_partial = before.any() and counts[-1] < _LEAST_SHARE_OF_ROWS * before[before > 0].min()
        whole = partitions.day((len(counts) - int(is_partial)) // partitions.steps - 1)
        last = min(whole, partitions.newest_ended(datetime.now(UTC)))
        if not steps.size or last < (first := partitions.day(int(steps.min()) // partitions.steps)):
            raise NotPublishedError(f"{self.address} has no whole {partitions.noun} yet.")
        return first, last

    def _on_grid(self, times: pl.Series) -> pl.Series:
        frequency, kind = self._dataset.partitions.frequency, times.dtype
        if frequency.dtype == pl.Date and kind.is_temporal():
            times = times.dt.date()
        elif not isinstance(kind, pl.Datetime) or bool(kind.time_zone) != bool(frequency.time_zone):
            raise InputError(
                f"Column {times.name!r} holds {times[0]}, and this home's times are like "
                f"{frequency.first}."
            )
        stored = self._dataset.tables.raw.schema["time"]
        times = times.cast(stored)
        distinct = times.unique().sort().to_frame("time")
        steps = distinct.select(frequency.steps(pl.col("time")).fill_null(0)).to_series()
        if (stray := frequency.stamps(steps).cast(stored) != distinct["time"]).any():
            raise InputError(
                f"Column {times.name!r} has {distinct['time'].filter(stray)[0]}, which is out of "
                f"step with this home's {frequency.name} times from {frequency.first}."
            )
        return times

"""A user's history as a source: read whole, checked, and laid on the dataset's time grid."""

import logging
from collections.abc import Collection
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from hts_pipeline.autoforecast.request import Request
from hts_pipeline.datasets.own.dataset import OwnDataset
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.files import TEXT, read_table
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.user_history import ReadOptions, is_category
from hts_pipeline.settings import DatasetSettings
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.warehouse.table import PARTITION_DAY

logger = logging.getLogger(__name__)

_FILE = "\0file"
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
# The newest period needs this share of the rows of the thinnest period in the season before it.
_LEAST_SHARE_OF_ROWS = 0.5


def read_source(source: str, described: DatasetSettings, request: Request) -> pl.DataFrame:
    options = ReadOptions(**described.reading)
    if None in request.covariate_kinds.values() and "://" not in source and Path(source).is_dir():
        request = request.with_categories(_categories(_files(source), request, options))

    def read(data: pl.DataFrame | Path | str) -> pl.DataFrame:
        table = request.read(data, options, "dates", logger.info)
        return table.cast(dict.fromkeys(request.keys, pl.String))

    if "://" in source:
        from hts_pipeline.sources.database import read_query

        if not described.query:
            raise InputError("A database needs --query, such as: select * from sales")
        table = read(read_query(source, described.query))
    elif described.query:
        raise InputError(f"--query needs a database's address, and {source} is not one.")
    elif not Path(source).is_dir():
        table = read(source)
    elif options.sum_by:
        # A period's transactions may lie in several files.
        of_file = {
            key: x for key, x in described.reading.items() if key not in ("sum_by", "subtotals")
        }
        table = read(
            _joined(
                [
                    read_table(
                        file,
                        request.columns,
                        may_be_empty=[*request.keys, *request.covariates],
                        offsets="local",
                        **of_file,
                    )
                    for file in _files(source)
                ],
                request,
            ).drop(_FILE)
        )
    else:
        # A later file revises an earlier one, but a row of covariates alone blanks no value.
        rows = _joined(list(map(read, _files(source))), request)
        rows = rows.sort(pl.col(request.value).is_not_null(), _FILE)
        table = rows.unique([*request.keys, request.time], keep="last").drop(_FILE)
    request.check_values(table)
    return table


def _categories(files: list[Path], request: Request, options: ReadOptions) -> list[str]:
    """Judged on all the files together, since one alone may show no level."""
    names = list(request.covariates)
    texts = pl.concat(
        read_table(
            file,
            dict.fromkeys(names, TEXT),
            may_be_empty=names,
            sheet=options.sheet,
            encoding=options.encoding,
            allow_no_rows=True,
        ).select(names)
        for file in files
    )
    return [column.name for column in texts if is_category(column)]


def _joined(parts: list[pl.DataFrame], request: Request) -> pl.DataFrame:
    if len({part.schema[request.time] for part in parts}) > 1:
        raise InputError(f"The folder's files write {request.time!r} in different ways.")
    return pl.concat(
        part.select(*request.columns, pl.lit(number).alias(_FILE))
        for number, part in enumerate(parts)
    )


def _files(source: str) -> list[Path]:
    files = sorted(
        file
        for file in Path(source).iterdir()
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith((".", "~"))
    )
    if not files:
        raise InputError(f"The folder {source} has no file that ends in {', '.join(_SUFFIXES)}.")
    return files


class OwnSource:
    """One look at the source. Its rows have the columns of the dataset's raw table."""

    def __init__(self, dataset: OwnDataset, table: pl.DataFrame | None = None) -> None:
        self._dataset, self.address = dataset, without_passwords(dataset.settings.source)
        request, partitions = dataset.request, dataset.partitions
        if table is None:
            table = read_source(dataset.settings.source, dataset.described, request)
        self.hierarchy: Hierarchy
        self.hierarchy, leaves = request.hierarchy_of(table)
        times = self._on_grid(table[request.time])
        rows = table.select(pl.col(name).alias(own) for name, own in dataset.columns.items())
        rows = rows.with_columns(
            series_id=pl.Series(self.hierarchy.leaves).gather(leaves), time=times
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

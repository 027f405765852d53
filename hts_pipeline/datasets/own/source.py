"""A user's history as a source: read whole, checked, and laid on the dataset's time grid."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from hts_pipeline.autoforecast.life_cycles.reading import announced
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.datasets.own.dataset import OwnDataset
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.files import TEXT, read_table
from hts_pipeline.files.reader import NoRowsError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.labels import refuse_respellings, without_subtotals
from hts_pipeline.hierarchy.user_history import ReadOptions, is_category
from hts_pipeline.settings import DatasetSettings
from hts_pipeline.sources.redaction import without_passwords
from hts_pipeline.sources.simulated import SIMULATED_MARKER
from hts_pipeline.warehouse.table import PARTITION_DAY

logger = logging.getLogger(__name__)

_FILE = "\0file"
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
# The newest period needs this share of the rows of the thinnest period in the season before it.
# Each row counts by the size of its series.
_LEAST_SHARE_OF_ROWS = 0.5
_MOST_SHARE_WHILE_CLOSED = 0.05


def read_source(source: str, described: DatasetSettings, request: Request) -> pl.DataFrame:
    """The checked rows, with any subtotals still among them."""
    options = ReadOptions(**described.reading | {"subtotals": "keep"})
    if "://" in source:
        from hts_pipeline.sources.database import read_query

        if not described.query:
            raise InputError("A database needs --query, such as: select * from sales")
        table = _read(read_query(source, described.query), request, options)
    elif described.query:
        raise InputError(f"--query needs a database's address, and {source} is not one.")
    elif Path(source).is_dir():
        table = _read_folder(_files(source), request, options)
    else:
        table = _read(source, request, options)
    request.check_values(table)
    return table


def leaf_rows(table: pl.DataFrame, described: DatasetSettings) -> pl.DataFrame:
    """Without subtotals. Those found by `hts init` are known, since a few days cannot show them."""
    if not described.levels:
        return table
    known = pl.DataFrame(
        described.subtotals, dict.fromkeys(described.keys, pl.String), orient="row"
    )
    table = table.join(
        known.select(pl.all().replace("", None)),
        on=described.keys,
        how="anti",
        nulls_equal=True,
        maintain_order="left",
    )
    rule, names = ReadOptions(**described.reading).subtotals, (described.time, described.value)
    return without_subtotals(table, described.levels, *names, rule, logger.info)


def _read(data: pl.DataFrame | Path | str, request: Request, options: ReadOptions) -> pl.DataFrame:
    table = request.read(data, options, "dates", logger.info)
    return table.cast(dict.fromkeys(request.keys, pl.String))


def _read_folder(files: list[Path], request: Request, options: ReadOptions) -> pl.DataFrame:
    if None in request.covariate_kinds.values():
        request = request.with_categories(_categories(files, request, options))
    of_file = {key: x for key, x in asdict(options).items() if key not in ("sum_by", "subtotals")}
    blank, parts = [*request.keys, *request.covariates], []
    for file in files:
        # The export of a closed day may have only its header.
        with suppress(NoRowsError):
            parts.append(
                read_table(file, request.columns, may_be_empty=blank, offsets="local", **of_file)
                if options.sum_by
                else _read(file, request, options)
            )
    if not parts:
        raise InputError(f"No file in {files[0].parent} has any rows.")
    rows = _joined(parts, request)
    if options.sum_by:
        # A period's transactions may lie in several files.
        return _read(rows.drop(_FILE), request, options)
    # A later file revises an earlier one, but a row of covariates alone blanks no value.
    rows = rows.sort(pl.col(request.value).is_not_null(), _FILE, maintain_order=True)
    rows = rows.unique([*request.keys, request.time], keep="last", maintain_order=True)
    refuse_respellings(rows, request.keys, request.time)
    return rows.drop(_FILE)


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
        if file.suffix.lower() in _SUFFIXES
        and not file.name.startswith((".", "~"))
        and file.name != SIMULATED_MARKER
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
            table = self._read_again()
        table = table.with_columns(self._on_grid(table[request.time])).drop_nulls(request.time)
        self.hierarchy: Hierarchy
        self.hierarchy, leaves = request.hierarchy_of(table)
        steps = (
            table.select(partitions.frequency.steps(pl.col(request.time))).to_series().to_numpy()
        )
        has_value = table[request.value].is_not_null().to_numpy()
        self.announced = list(announced(self.hierarchy, leaves, steps, has_value).values())
        rows = table.select(pl.col(name).alias(own) for name, own in dataset.columns.items())
        rows = rows.with_columns(
            series_id=pl.Series(self.hierarchy.leaves).gather(leaves), time=table[request.time]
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
        held = pl.col(PARTITION_DAY).is_in(list(self.available_days(days)))
        rows, dataset = self.rows.filter(held), self._dataset
        first = self.rows.row(self.rows["time"].arg_min() or 0, named=True)
        if dataset.described.reading.get("sum_by") and (
            first[PARTITION_DAY] in dataset.store.keys(dataset.tables.raw)
        ):
            # A source that keeps only recent rows may have lost some of its first period's.
            rows = rows.filter(pl.col("time") != first["time"])
        return rows.drop(PARTITION_DAY)

    def available_days(self, days: Collection[date]) -> set[date]:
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
        size = pl.col("reported").abs().mean().over("series_id") + 1e-9
        rows = self.rows.drop_nulls("reported").select("time", step=step, size=size)
        ended = partitions.newest_ended(datetime.now(UTC))
        is_ahead = pl.col("step") >= partitions.origin(ended) + 2 * partitions.steps
        if (ahead := rows.filter(is_ahead)["time"]).len():
            logger.warning("Values dated in the future, from %s on, are left out.", ahead.min())
        sizes = rows.filter(~is_ahead).group_by("step").agg(pl.sum("size")).sort("step")
        thinnest = pl.col("size").rolling_min(max(season, 2), min_samples=1).shift().fill_null(0)
        steps = sizes.filter(pl.col("size") >= _LEAST_SHARE_OF_ROWS * thinnest)["step"].to_list()
        if steps:
            first = partitions.day(steps[0] // partitions.steps)
            last = min(partitions.day((steps[-1] + 1) // partitions.steps - 1), ended)
            if first <= last:
                return first, last
        raise NotPublishedError(f"{self.address} has no whole {partitions.noun} yet.")

    def _read_again(self) -> pl.DataFrame:
        dataset = self._dataset
        try:
            table = read_source(dataset.settings.source, dataset.described, dataset.request)
            return leaf_rows(table, dataset.described)
        except InputError as error:
            advice = " Options for reading go to `hts init`." * (" --" in str(error))
            raise InputError(f"{error}{advice}") from None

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
        stray = distinct["time"].filter(frequency.stamps(steps).cast(stored) != distinct["time"])
        if stray.len():
            is_stray = times.is_in(stray.implode())
            if not frequency.open_slots or is_stray.sum() > _MOST_SHARE_WHILE_CLOSED * len(times):
                raise InputError(
                    f"Column {times.name!r} has {stray[0]}, which is out of step with this home's "
                    f"{frequency.name} times from {frequency.first}. Mend that row, or use a new "
                    "home for other times."
                )
            logger.warning(
                "%d rows, the last at %s, are outside this home's %s times, and are left out.",
                *(is_stray.sum(), stray[-1], frequency.name),
            )
            return times.set(is_stray, None)
        return times

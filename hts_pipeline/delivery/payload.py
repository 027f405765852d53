"""One forecast as a destination gets it."""

from dataclasses import dataclass
from datetime import date
from hashlib import sha256

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.pipeline.adjustments.effects import current_rows
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings import is_simulated
from hts_pipeline.settings.destinations import Destination
from hts_pipeline.summaries.latest import find_series

_ADDED_COLUMNS = ("data", "is_adjusted", "revision")


class RefusedError(HtsError):
    """A destination did not take a forecast. The message holds no secret."""


class UnreachableError(RefusedError):
    """A transient failure, which is worth a retry."""


@dataclass(frozen=True)
class Payload:
    """`rows` are the whole of the forecast from `day`, and `key` names their grain.

    `revision` counts from 1, and rises whenever what is sent of that forecast changes.
    """

    day: date
    rows: pl.DataFrame
    key: tuple[str, ...]
    revision: int = 1

    @property
    def content(self) -> str:
        """A digest of the rows. Making the same forecast again does not change it."""
        return sha256(self.rows.drop("issued_at").write_csv().encode()).hexdigest()[:32]

    @property
    def rows_with_revision(self) -> pl.DataFrame:
        return self.rows.with_columns(revision=pl.lit(self.revision, pl.Int32))


def build_payload(dataset: Dataset, destination: Destination, day: date) -> Payload:
    """The `dataset`'s forecast from `day`, as adjusted, in the rows that `destination` wants."""
    tables = dataset.tables
    if not (table := tables.daily if destination.daily else tables.published):
        raise InputError("`daily` is for EIA's hourly demand.")
    rows, nodes = current_rows(dataset, day, destination.daily), dataset.scan(tables.nodes)
    if not destination.zones:
        nodes = nodes.filter(pl.col("level").is_in(dataset.levels))
    wanted = nodes.collect()["series_id"].to_list()
    named = [find_series(dataset, name)["series_id"] for name in destination.series]
    if zones := [one for one in named if one not in wanted]:
        raise InputError(f"{zones[0]} is a zone, which needs `zones = true` in this destination.")
    rows = rows.filter(pl.col("series_id").is_in(named or wanted))
    rows = (
        rows.select(column.name for column in table.visible)
        .sort(table.key)
        .rename({name: f"{name}_key" for name in tables.keys if name.lower() in _ADDED_COLUMNS})
        .with_columns(
            data=pl.lit("simulated" if is_simulated(dataset.home) else None, pl.String),
            is_adjusted=bool(dataset.store.keys(tables.adjusted, DayRange(day, day))),
        )
    )
    return Payload(day, rows, table.key)

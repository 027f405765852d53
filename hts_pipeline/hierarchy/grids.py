"""Long tables as (nodes, times) arrays, matched by id and date and never by position."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.files import TIME, conform
from hts_pipeline.hierarchy.keys import node_rows
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.structure import Hierarchy
from hts_pipeline.hierarchy.tables import Frame, as_text, runs, to_polars

MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class Columns:
    """The names of a long table's columns. Every other numeric column holds values.

    Attributes:
        id: The series.
        time: A date, a time or a period's number.
        cutoff: The origin of a backtest's fold.
        actual: The actual values.
        grain: The time grain, in a table that has several.
        forecasts: The columns to reconcile or split. By default they are inferred.

    Examples:
        >>> base = pl.DataFrame({"shop": ["T", "A", "B"], "week": 1, "plan": [10, 4, 3]})
        >>> names = hts.Columns(id="shop", time="week")
        >>> hts.reconcile(base, {"T": ["A", "B"]}, "ols", columns=names)["plan"].round().to_list()
        [9.0, 5.0, 4.0]
    """

    id: str = "unique_id"
    time: str = "ds"
    cutoff: str = "cutoff"
    actual: str = "y"
    grain: str = "grain"
    forecasts: tuple[str, ...] = ()

    def values(self, table: pl.DataFrame, keys: list[str]) -> list[str]:
        labels = {self.id, self.time, self.cutoff, self.grain, *keys}
        return [n for n, dtype in table.schema.items() if dtype.is_numeric() and n not in labels]


NIXTLA = Columns()


@dataclass(frozen=True, eq=False)
class Grid:
    """Where each row of a long table goes in a (nodes, slots) array.

    A slot is one time, or one time of one cutoff. Slots are sorted by cutoff and then time.
    """

    hierarchy: Hierarchy
    table: pl.DataFrame
    what: str
    columns: Columns
    rows: Ints
    slots: Ints
    stamps: pl.DataFrame
    """The cutoff and time of each slot, as far as the table has them."""

    @classmethod
    def of(cls, frame: Frame, hierarchy: Hierarchy, what: str, columns: Columns = NIXTLA) -> "Grid":
        """Raises on unknown ids, empty labels and repeated rows. `what` names the table."""
        table = to_polars(frame, what)
        if table.is_empty():
            raise InputError(f"No rows in the {what}")
        rows = _rows(table, hierarchy, what, columns.id)
        labels = [table[name] for name in (columns.cutoff, columns.time) if name in table.columns]
        for label in labels:
            if (filled := label.fill_nan(None) if label.dtype.is_float() else label).has_nulls():
                offenders = hierarchy.name(np.unique(rows[filled.is_null().to_numpy()]))
                raise InputError(f"Empty {label.name} in the {what} of {offenders}")
        slots, stamps = _slots([as_times(label) for label in labels], rows)
        grid = cls(hierarchy, table, what, columns, rows, slots, stamps)
        if hierarchy.n_nodes * grid.width > MAX_CELLS:
            raise InputError(
                f"The {what}: {hierarchy.n_nodes:,} series at {grid.width:,} distinct times are "
                f"over the limit of {MAX_CELLS:,} values"
            )
        if np.count_nonzero(grid.present) < table.height:
            cells, counts = np.unique(grid._cells, return_counts=True)
            hint = "" if columns.time in table.columns else f"; is {columns.time!r} missing?"
            raise InputError(f"Duplicate rows in the {what}: {grid._name(cells[counts > 1])}{hint}")
        return grid

    @property
    def width(self) -> int:
        return max(self.stamps.height, 1)

    @property
    def times(self) -> pl.Series | None:
        return self.stamps.get_column(self.columns.time, default=None)

    @property
    def cutoffs(self) -> pl.Series | None:
        return self.stamps.get_column(self.columns.cutoff, default=None)

    @cached_property
    def value_names(self) -> list[str]:
        keys = self.hierarchy.keys
        names = self.columns.values(self.table, [] if keys is None else keys.columns)
        if not names:
            raise InputError(f"No column of numbers in the {self.what}")
        return names

    @cached_property
    def present(self) -> Bools:
        """(nodes, slots): where the table has a row."""
        present = np.zeros((self.hierarchy.n_nodes, self.width), bool)
        present.ravel()[self._cells] = True
        return present

    def at(self, times: pl.Series) -> "Grid":
        """The same slots under other times, which keep their order."""
        return replace(self, stamps=self.stamps.with_columns(times.alias(self.columns.time)))

    def values(self, name: str, infinite: bool = False) -> Floats:
        """(nodes, slots) in double precision, NaN where there is no row or no value."""
        if not (self.table[name].dtype.is_numeric() or self.table[name].dtype == pl.Null):
            raise InputError(f"The column {name!r} of the {self.what} does not hold numbers")
        column = self.table[name].cast(pl.Float64).to_numpy()
        if not infinite and np.isinf(column).any():
            offenders = self._name(self._cells[np.isinf(column)])
            raise InputError(f"Infinite {name} in the {self.what}: {offenders}")
        values = np.full(self.present.shape, np.nan)
        values.ravel()[self._cells] = column
        return values

    def complete(self, name: str) -> Floats:
        """Like `values`, but every node must have one in every slot."""
        self.refuse(~self.present, f"Missing from the {self.what}")
        values = self.values(name)
        self.refuse(np.isnan(values), f"Empty {name} in the {self.what}")
        return values

    def refuse(self, cells: Bools, problem: str) -> None:
        """Raise, naming the first of these (nodes, slots), if there are any."""
        if cells.any():
            raise InputError(f"{problem}: {self._name(np.flatnonzero(cells))}")

    def column(self, values: np.ndarray) -> np.ndarray:
        """(nodes, slots) back in the order of the table's rows."""
        return values.ravel()[self._cells]

    @cached_property
    def _cells(self) -> Ints:
        return self.rows * self.width + self.slots

    def _name(self, cells: Ints) -> str:
        def one(cell: int) -> str:
            row, slot = divmod(int(cell), self.width)
            return repr(self.hierarchy.ids[row]) + when(self.stamps, slot)

        more = f" and {len(cells) - 3:,} more" if len(cells) > 3 else ""
        return ", ".join(map(one, cells[:3])) + more


def when(stamps: pl.DataFrame, slot: int) -> str:
    """A slot's cutoff and time, to follow a name in a message."""
    return f" at {' for '.join(map(str, stamps.row(slot)))}" if stamps.width else ""


def long_table(
    hierarchy: Hierarchy,
    stamps: pl.DataFrame,
    values: dict[str, np.ndarray],
    keep: Bools,
    id_col: str,
) -> pl.DataFrame:
    """The cells of (nodes, slots) arrays that `keep` marks, one node after another."""
    nodes, width = keep.shape
    rows = np.repeat(np.arange(nodes, dtype=np.uint32), width)
    slots = np.tile(np.arange(width, dtype=np.uint32), nodes)
    cells = slice(None) if keep.all() else keep.ravel()
    slots = slots[cells]
    ids = pl.Series(id_col, hierarchy.ids, pl.String).gather(rows[cells])
    numbers = [pl.Series(name, array.ravel()[cells]) for name, array in values.items()]
    return pl.DataFrame([ids, *(stamp.gather(slots) for stamp in stamps), *numbers])


def as_times(column: pl.Series) -> pl.Series:
    """Text is read as dates where it can be, so that it sorts by time. Otherwise it is labels."""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return column
    with suppress(InputError):
        return conform(column.to_frame(), {column.name: TIME}).to_series()
    return column.cast(pl.String)


def on_one_clock(*columns: pl.Series) -> list[np.ndarray]:
    """Times of several tables as numbers that compare, whether they are dates or datetimes."""
    if len({_clock(column) for column in columns}) > 1:
        kinds = " with ".join(dict.fromkeys(f"{_clock(c)} in {c.name}" for c in columns))
        raise InputError(f"Cannot compare {kinds}")
    return [(c.dt.epoch("us") if c.dtype.is_temporal() else c).to_numpy() for c in columns]


def _clock(column: pl.Series) -> str:
    if column.dtype.is_numeric():
        return "numbered periods"
    if column.dtype not in (pl.Date, pl.Datetime):
        conform(column.to_frame(), {column.name: TIME})  # Says why this is no time.
    zoned = getattr(column.dtype, "time_zone", None)
    return "times in a time zone" if zoned else "dates without a time zone"


def _rows(table: pl.DataFrame, hierarchy: Hierarchy, what: str, id_col: str) -> Ints:
    if id_col not in table.columns and hierarchy.keys is not None:
        return node_rows(hierarchy, to_polars(table, what, hierarchy.keys.columns))
    heads, lengths = runs(to_polars(table, what, [id_col])[id_col].to_frame())
    ids = as_text(heads.to_series())
    if ids.has_nulls():
        raise InputError(
            f"Empty {id_col} in row {lengths[: ids.is_null().arg_max()].sum() + 1} of the {what}"
        )
    found = ids.cast(hierarchy.id_type, strict=False)
    if found.has_nulls():
        unknown = first_few(ids.filter(found.is_null()).unique(maintain_order=True))
        raise InputError(f"Ids in the {what} that are not in the hierarchy: {unknown}")
    return np.repeat(found.to_physical().to_numpy().astype(np.int64), lengths)


def _slots(labels: list[pl.Series], rows: Ints) -> tuple[Ints, pl.DataFrame]:
    """Each row's slot, and each slot's labels."""
    physical = (label.to_physical() for label in labels)
    columns = [(c if c.dtype.is_numeric() else c.rank("dense")).to_numpy() for c in physical]
    # Most tables repeat the same labels for one series after another.
    period = int(np.argmax(rows != rows[0])) or len(rows)
    if len(rows) % period or not all(np.array_equal(c[period:], c[:-period]) for c in columns):
        period = len(rows)
    slots, count = np.zeros(period, np.int64), 1
    for number, column in enumerate(columns):
        codes, distinct = _ranks(column[:period])
        slots, count = _ranks(slots * distinct + codes) if number else (codes, distinct)
    example = np.empty(count, np.int64)
    example[slots] = np.arange(period)
    stamps = pl.DataFrame([label.gather(example) for label in labels])
    return np.tile(slots, len(rows) // period), stamps


def _ranks(values: np.ndarray) -> tuple[Ints, int]:
    """Each value's place among the sorted distinct ones, and their number."""
    distinct = np.unique(values)
    return np.searchsorted(distinct, values), len(distinct)

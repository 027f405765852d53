"""Reads a few unparsable numbers as nulls, for a caller that has those rows stored already."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import date

import polars as pl

from hts_pipeline.files.cells import CellError, Cells
from hts_pipeline.files.numbers import parse_numbers

# More bad cells than this suggest another number format rather than typos, and are an error.
_MOST_CELLS = 10
_TOLERATED = ContextVar[tuple[date, set[str]] | None]("held", default=None)


@contextmanager
def tolerate_bad_cells(until: date, faults: set[str]) -> Iterator[None]:
    """In this context, bad numbers dated up to `until` read as null, and are added to `faults`."""
    token = _TOLERATED.set((until, faults))
    try:
        yield
    finally:
        _TOLERATED.reset(token)


def read_numbers(
    cells: Cells, names: Sequence[str], decimal: str | None, times: pl.Series | None
) -> list[pl.Series]:
    held, blanked = _TOLERATED.get(), 0
    while True:
        try:
            return parse_numbers(cells, names, decimal)
        except CellError as error:
            blanked += int(error.bad.sum())
            if not held or times is None or not times.dtype.is_temporal() or blanked > _MOST_CELLS:
                raise
            is_held = (times.dt.date() <= held[0]).fill_null(False)
            if not is_held.filter(error.bad).all():
                raise
            held[1].add(str(error))
            column = cells.frame[error.column].clone().scatter(error.bad.arg_true(), None)
            cells = replace(cells, frame=cells.frame.with_columns(column))

"""Lets a caller that already holds a file's old rows read on past a bad number among them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import date

import polars as pl

from hts_pipeline.files.cells import CellError, Cells
from hts_pipeline.files.numbers import parse_numbers

# More than these mean that the file is written another way, and are no slips.
_MOST_CELLS = 10
_HELD = ContextVar[tuple[date, set[str]] | None]("held", default=None)


@contextmanager
def forgiving(until: date, faults: set[str]) -> Iterator[None]:
    """Within this, such cells up to that day are read as blanks, and described in `faults`."""
    token = _HELD.set((until, faults))
    try:
        yield
    finally:
        _HELD.reset(token)


def read_numbers(
    cells: Cells, names: Sequence[str], decimal: str | None, times: pl.Series | None
) -> list[pl.Series]:
    held, blanked = _HELD.get(), 0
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

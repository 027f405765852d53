"""Polars or pandas frames in, and the same kind out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.naming import first_few

Frame = Any
"""A Polars or pandas DataFrame."""

_FEW_ROWS = 10_000


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or hasattr(value, "iloc")


def to_polars(frame: Frame, what: str, required: Iterable[str] = ()) -> pl.DataFrame:
    """`frame` in Polars, holding the `required` columns. A named pandas index counts as columns."""
    if not is_frame(frame):
        raise InputError(f"The {what} must be a Polars or pandas frame, not {type(frame).__name__}")
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, pl.DataFrame):
        named = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame.copy(deep=False)
        for name, dtype in frame.dtypes.items():
            if dtype.name.startswith("period"):
                frame[name] = frame[name].dt.to_timestamp()
        try:
            frame = pl.from_pandas(frame)
        except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"Cannot read the {what}: {str(error).splitlines()[0]}") from None
    if lacking := [name for name in required if name not in frame.columns]:
        raise InputError(
            f"No column {first_few(lacking)} in the {what}; found {first_few(frame.columns)}"
        )
    return frame


def like(original: Frame, result: pl.DataFrame) -> Frame:
    """`result` as the kind of frame that `original` is."""
    return result if isinstance(original, pl.DataFrame | pl.LazyFrame) else result.to_pandas()


def as_text(column: pl.Series) -> pl.Series:
    """Ids and keys are compared as text, in which 7 and 7.0 are the same."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def runs(table: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The first row of each run of equal rows, and the runs' lengths; a short table as it is.

    Long tables usually hold one series after another, so this spares most look-ups of text.
    """
    if table.height < _FEW_ROWS:
        return table, np.ones(table.height, np.int64)
    changed = np.zeros(table.height, bool)
    changed[0] = True
    for column in table:
        changed[1:] |= column[1:].ne_missing(column[:-1]).to_numpy()
    firsts = np.flatnonzero(changed)
    return table.filter(changed), np.diff(firsts, append=table.height)


def with_values(original: Frame, values: dict[str, np.ndarray]) -> Frame:
    """A copy of `original` with these columns replaced and all else as it was."""
    if isinstance(original, pl.DataFrame | pl.LazyFrame):
        columns = [pl.Series(name, array, nan_to_null=True) for name, array in values.items()]
        return to_polars(original, "table").with_columns(columns)
    labels = {str(label): label for label in original.columns}
    result = original.copy()
    for name, array in values.items():
        result[labels[name]] = array
    return result

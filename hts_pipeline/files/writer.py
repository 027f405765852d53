"""Writes a table as CSV, Parquet or Excel. Text stays text, whatever opens the file."""

import io
from pathlib import Path

import polars as pl

from hts_pipeline.errors import InputError

SUFFIXES = (".csv", ".parquet", ".xlsx")
_SHEET_ROWS = 1_048_575
# A spreadsheet runs a cell that starts with one of these, unless it is just a signed number.
_FORMULA = r"^[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+\-]?[\d.,]*$"


def write_table(frame: pl.DataFrame, file: Path) -> None:
    """Write the `frame` in the format that the suffix of `file` names."""
    if file.suffix.lower() == ".parquet":
        frame.write_parquet(file)
    elif file.suffix.lower() == ".xlsx":
        file.write_bytes(_as_workbook(frame))
    else:
        csv_ready(frame).write_csv(file)


def with_iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    """The `frame` with its times as ISO 8601 text."""
    return frame.with_columns(
        column.dt.strftime("%Y-%m-%dT%H:%M:%S%.f" + "%:z" * bool(column.dtype.time_zone))
        for column in frame
        if isinstance(column.dtype, pl.Datetime)
    )


def _as_workbook(frame: pl.DataFrame) -> bytes:
    from xlsxwriter import Workbook
    from xlsxwriter.worksheet import Worksheet

    if frame.height > _SHEET_ROWS:
        raise InputError(f"{frame.height:,} rows do not fit on a sheet. Write .csv or .parquet.")
    if len({name.lower() for name in frame.columns}) < frame.width:
        raise InputError("A sheet's column names must differ in more than case. Write .csv.")
    # A sheet has no time zones, and keeps 15 digits of an id.
    zoned = pl.selectors.datetime(time_zone="*").dt.strftime("%Y-%m-%dT%H:%M:%S%.f%:z")
    long_ids = [c.name for c in frame if c.dtype.is_integer() and (c.abs() >= 1e15).any()]
    frame = frame.with_columns(zoned, pl.col(long_ids).cast(pl.String))
    stream = io.BytesIO()
    with Workbook(stream, {"nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, Worksheet.write_string)  # Never a formula or a link.
        frame.write_excel(
            book, sheet, column_formats={pl.selectors.numeric(): "General"}, autofit=True
        )
    return stream.getvalue()


def csv_ready(frame: pl.DataFrame) -> pl.DataFrame:
    """The `frame` with cells that CSV can hold, and that no spreadsheet takes for formulas."""
    columns = []
    for column in frame.iter_columns():
        if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
            column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()])
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = _as_text(column.cast(pl.String))
        columns.append(column)
    names = _as_text(pl.Series(frame.columns, dtype=pl.String))
    return with_iso_times(pl.DataFrame(dict(zip(names, columns, strict=True))))


def _as_text(cells: pl.Series) -> pl.Series:
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(runs, cells) if runs.any() else cells

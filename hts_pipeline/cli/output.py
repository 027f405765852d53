"""Results go to standard output; messages and progress go to standard error."""

import sys
from datetime import datetime
from pathlib import Path

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hts_pipeline.console import messages, say
from hts_pipeline.errors import InputError

__all__ = ["check_out", "emit", "messages", "say"]

_TERMINAL_ROWS = 200
_UNLIMITED_WIDTH = 10_000
# A spreadsheet runs a cell that starts with one of these, unless it is just a signed number.
_FORMULA = r"^[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+\-]?[\d.,]*$"


def emit(frame: pl.DataFrame, out: Path | None = None) -> None:
    """Write a result to `out`; without one, print a table on a terminal and CSV into a pipe."""
    if out is not None:
        _save(frame, out)
    elif sys.stdout.isatty():
        _print_table(frame)
    else:
        sys.stdout.buffer.write(_csv_ready(frame).write_csv().encode())


def check_out(out: Path | None) -> None:
    """Refuse a bad `--out` before the work is done."""
    if out is None:
        return
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet: {out}")
    if not out.parent.is_dir():
        raise InputError(f"The folder of --out does not exist: {out.parent}")


def _save(frame: pl.DataFrame, out: Path) -> None:
    check_out(out)
    if out.suffix.lower() == ".parquet":
        frame.write_parquet(out)
    else:
        _csv_ready(frame).write_csv(out)
    say(f"Wrote {frame.height:,} rows to {out}")


def _csv_ready(frame: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column in frame.iter_columns():
        if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
            column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()])
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = _as_text(column.cast(pl.String))
        elif isinstance(column.dtype, pl.Datetime):
            zone = "%:z" if column.dtype.time_zone else ""
            column = column.dt.strftime(f"%Y-%m-%dT%H:%M:%S%.f{zone}")
        columns.append(column)
    names = _as_text(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _as_text(cells: pl.Series) -> pl.Series:
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(runs, cells) if runs.any() else cells


def _print_table(frame: pl.DataFrame) -> None:
    table = Table(
        box=None, padding=(0, 1), collapse_padding=True, pad_edge=False, header_style="bold"
    )
    for name, dtype in frame.schema.items():
        table.add_column(Text(name), justify="right" if dtype.is_numeric() else "left")
    for row in frame.head(_TERMINAL_ROWS).iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    # Cells keep their width: a wide table wraps rather than losing its digits.
    Console(width=_UNLIMITED_WIDTH).print(table)
    if frame.height > _TERMINAL_ROWS:
        say(f"First {_TERMINAL_ROWS} of {frame.height:,} rows. Pipe the output for all of them.")


def _cell(value: object) -> str:
    if isinstance(value, float):
        if 0 < abs(value) < 0.001:
            return f"{value:.2e}"
        return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 3}f}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M %Z").strip()
    return "" if value is None else str(value)

"""Results go to standard output; messages and progress go to standard error."""

import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hts_pipeline.console import messages, say
from hts_pipeline.errors import InputError
from hts_pipeline.files.workbook import split_sheet
from hts_pipeline.files.writer import SUFFIXES, csv_ready, write_table

__all__ = ["check_out", "emit", "emit_parts", "messages", "refuse_overwriting", "say"]

_TERMINAL_ROWS = 200
_UNLIMITED_WIDTH = 10_000


def emit(frame: pl.DataFrame, out: Path | None = None) -> None:
    """Write a result to `out`; without one, print a table on a terminal and CSV into a pipe."""
    if out is not None:
        _save(frame, out)
    elif sys.stdout.isatty():
        _print_table(frame)
    else:
        sys.stdout.buffer.write(csv_ready(frame).write_csv().encode())


def emit_parts(parts: Iterator[pl.DataFrame], out: Path) -> None:
    """Write the `parts` of a result that may not fit in memory to `out`, one after another."""
    from pyarrow.parquet import ParquetWriter

    first, rows = next(parts), 0
    if out.suffix.lower() == ".xlsx":
        # A part is about a full sheet, so two more show that it is too long.
        emit(pl.concat([first, *islice(parts, 2)]), out)
        return
    with out.open("wb") as file:
        if out.suffix.lower() == ".csv":
            for part in chain([first], parts):
                csv_ready(part).write_csv(file, include_header=not rows)
                rows += part.height
        else:
            with ParquetWriter(file, first.to_arrow().schema, compression="zstd") as writer:
                for part in chain([first], parts):
                    writer.write_table(part.to_arrow())
                    rows += part.height
    say(f"Wrote {rows:,} rows to {out}")


def check_out(out: Path | None, *inputs: Path | str | None, option: str = "--out") -> None:
    """Refuse a bad `--out`, or another `option` for a result, before the work is done."""
    if out is None:
        return
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"{option} must end in .csv, .parquet or .xlsx: {out}")
    if not out.parent.is_dir():
        raise InputError(f"The folder of {option} does not exist: {out.parent}")
    if any((folder / "_delta_log").is_dir() for folder in out.resolve().parents):
        raise InputError(f"{option} is inside a table's folder: {out}. Name another place.")
    refuse_overwriting(out, *inputs)


def refuse_overwriting(out: Path | None, *inputs: Path | str | None) -> None:
    for file in (split_sheet(given)[0] for given in inputs if given):
        if out is not None and out.exists() and file.exists() and out.samefile(file):
            raise InputError(f"Writing {out} would overwrite the input {file}. Give another name.")


def _save(frame: pl.DataFrame, out: Path) -> None:
    check_out(out)
    write_table(frame, out)
    say(f"Wrote {frame.height:,} rows to {out}")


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

"""The cells of one sheet of a workbook."""

import re
from pathlib import Path

import fastexcel
import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.files.cells import HEADER_WITHIN_ROWS, Cells, Wanted, name_key

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WITH_SHEET = re.compile(r"(?i)(.+\.(?:xls[xmb]?|ods))#(.+)")
_MIDNIGHT = " 00:00:00"


def split_sheet(path: Path | str) -> tuple[Path, str | None]:
    """The file and the sheet of `plan.xlsx#Sales`."""
    named = _WITH_SHEET.fullmatch(str(path))
    return (Path(named[1]), named[2]) if named else (Path(path), None)


def split(data: bytes, source: str, wanted: Wanted, sheet: str | None) -> Cells:
    """The chosen columns of `sheet`, or of the only sheet that fits, without the empty rows."""
    try:
        book = fastexcel.read_excel(data)
        sheet, header_row, header = _choose_sheet(book, source, wanted, sheet)
        source = f"{source}#{sheet}"
        chosen = wanted.find(header, source)
        body = book.load_sheet(
            sheet, header_row=None, skip_rows=header_row, schema_sample_rows=None
        )
        rows, errors = body.to_arrow_with_errors()
    except fastexcel.FastExcelError:
        raise InputError(
            f"{source} is damaged, has a password or is no workbook. Save it as .xlsx or CSV."
        ) from None
    table = pl.DataFrame(rows)
    frame = pl.DataFrame([_tidy(table.to_series(at)).alias(name) for name, at in chosen.items()])
    cells = Cells(frame, source, pl.int_range(frame.height, eager=True) + header_row + 1)
    names = {position: name for name, position in chosen.items()}
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        # These cells arrive empty, which is right for #N/A only.
        if column in names and re.search(r"Error\((?!NA\))", error.detail):
            cells.refuse(
                names[column],
                cells.row_numbers == row + header_row + 1,
                "holds a formula's error. Correct it, or leave the cell empty.",
            )
    if not chosen:
        return cells
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Cells(frame.filter(filled), source, cells.row_numbers.filter(filled), is_workbook=True)


def _choose_sheet(
    book: fastexcel.ExcelReader, source: str, wanted: Wanted, sheet: str | None
) -> tuple[str, int, list[str]]:
    """The sheet's name, and the number and fields of its header row."""
    names = [n for n in book.sheet_names if sheet is None or name_key(n) == name_key(sheet)]
    if not names:
        raise InputError(f"{source} has no sheet {sheet!r}. Its sheets are {book.sheet_names}.")
    headers = {}
    for name in names:
        top = book.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN_ROWS, dtypes="string"
        )
        if top.width and (sheet is not None or top.visible == "visible"):
            rows = [[(c or "").removesuffix(_MIDNIGHT) for c in r] for r in top.to_polars().rows()]
            header = max(rows, key=wanted.header_score)
            headers[name] = rows.index(header) + 1, header
    if not headers:
        raise InputError(f"{source} is empty.")
    missing = {name: len(wanted.missing(header)) for name, (_, header) in headers.items()}
    best = [name for name in headers if missing[name] == min(missing.values())]
    if len(best) > 1:
        raise InputError(
            f"{source} has several sheets that could be meant: {', '.join(map(repr, best))}. "
            f"Write {source}#{best[0]}, or for a command's main file give --sheet."
        )
    return best[0], *headers[best[0]]


def _tidy(column: pl.Series) -> pl.Series:
    """A workbook keeps dates as times at midnight, and times as inexact fractions of a day."""
    if column.dtype == pl.Datetime:
        column = column.dt.round("1s")
        return column.dt.date() if (column == column.dt.truncate("1d")).all() else column
    if column.dtype in (pl.String, pl.Null):
        return (
            column.cast(pl.String).str.strip_chars().str.strip_suffix(_MIDNIGHT).replace("", None)
        )
    return column

"""Split delimited text into cells: find the header and the separator, and check every row."""

import csv
import io
from itertools import islice

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from hts_pipeline.errors import InputError
from hts_pipeline.files.cells import HEADER_WITHIN_ROWS, Cells, Wanted

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 1 << 22  # Also the longest row.


def split(data: bytes, source: str, wanted: Wanted) -> Cells:
    """The chosen columns as trimmed text, without the rows that are empty in all of them."""
    try:
        header_line, separator, header = _find_header(data, wanted)
    except UnicodeDecodeError:
        raise _not_utf8(source) from None
    except csv.Error as error:
        raise InputError(f"{source} is not a CSV or Parquet file: {error}.") from None
    if not any(header):
        raise InputError(f"{source} is empty.")
    chosen = wanted.find(header, source)
    if may_be_cut := b'"' in data or not data.endswith(b"\n"):
        # An added empty row comes back as a row unless an open quote swallows it.
        data += b"\n" + separator.encode() * (len(header) - 1) + b"\n"
    frame, lines = _read_rows(data, source, header_line, separator, len(header), chosen)
    frame = _trimmed(frame)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if may_be_cut and filled[-1]:
        raise InputError(f"{source}, line {lines[-1]}: a quote never closes. Is the file cut off?")
    return Cells(frame.filter(filled), source, lines.filter(filled), "line", separator)


def _find_header(data: bytes, wanted: Wanted) -> tuple[int, str, list[str]]:
    """The first line that names the most wanted columns: its number, separator and fields."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
    best: tuple[int, str, list[str]] = (0, ",", [])
    best_score = (0, 0)
    for number, line in enumerate(islice(text, HEADER_WITHIN_ROWS), start=1):
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if (score := wanted.header_score(fields)) > best_score:
                best, best_score = (number, separator, fields), score
        if wanted.names and best_score[0] == len(wanted.names):
            break
    return best


def _read_rows(
    data: bytes, source: str, header_line: int, separator: str, width: int, chosen: dict[str, int]
) -> tuple[pl.DataFrame, pl.Series]:
    """The rows under the header and their line numbers. Arrow, unlike Polars, sees short rows."""
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_other_width(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f" \t\r\n`{separator}"):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    names = {str(position): name for name, position in chosen.items()}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=[str(position) for position in range(width)],
                skip_rows=header_line,
                block_size=_BLOCK_BYTES,
                use_threads=False,  # Threads lose the row numbers.
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            arrow_csv.ConvertOptions(
                include_columns=list(names),
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged(source, ragged[0], separator) from None
        if "UTF8" in str(error):
            raise _not_utf8(source) from None
        raise InputError(f"{source} has a quote that never closes, or a row over 4 MiB.") from None
    lines = pl.int_range(table.num_rows + len(skipped), eager=True) + header_line + 1
    return pl.DataFrame(pl.from_arrow(table, rechunk=False)).rename(names), lines.filter(
        ~lines.is_in(skipped)
    )


def _trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    has_padding = (pl.all().str.strip_chars().str.len_bytes() < pl.all().str.len_bytes()).any()
    # Part by part, so that no second copy of the text is held.
    padded = frame.lazy().select(has_padding).collect(engine="streaming").row(0)
    return pl.DataFrame(
        _stripped(cells) if is_padded else cells
        for cells, is_padded in zip(frame, padded, strict=True)
    )


def _stripped(cells: pl.Series) -> pl.Series:
    # After ", " the parser takes a field's quotes for part of its text.
    padded_quotes = cells.str.starts_with(' "') & cells.str.ends_with('"')
    text = cells.str.strip_chars(' "').zip_with(padded_quotes, cells)
    return text.str.strip_chars().replace("", None)


def _ragged(source: str, row: arrow_csv.InvalidRow, separator: str) -> InputError:
    fix = (
        "The file may be cut off, or the line may be a note to remove."
        if row.actual_columns < row.expected_columns
        else f"Put quotes around values that contain {separator!r}."
    )
    return InputError(
        f"{source}, line {row.number}: {row.text[:60]!r} has {row.actual_columns} fields "
        f"where the header has {row.expected_columns}. {fix}"
    )


def _not_utf8(source: str) -> InputError:
    return InputError(
        f"{source} is not UTF-8 text. Give its --encoding, such as cp1252 or utf-16, or save it "
        'as "CSV UTF-8".'
    )

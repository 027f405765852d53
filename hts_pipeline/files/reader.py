"""Read a file, or take a frame, and return the caller's columns in the caller's kinds."""

import gzip
import re
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.files import delimited, workbook
from hts_pipeline.files.bad_cells import read_numbers
from hts_pipeline.files.cells import UNNAMED, Cells, Wanted, no_column
from hts_pipeline.files.layouts import Wide, join_time, lengthen
from hts_pipeline.files.local_times import in_zone
from hts_pipeline.files.numbers import holds_numbers
from hts_pipeline.files.times import Clock, Offsets, parse_times

Kind = Literal["text", "time", "number"]
TEXT: Kind = "text"
TIME: Kind = "time"
NUMBER: Kind = "number"

MAX_BYTES = 2 << 30
MAX_PARQUET_ROWS = 100_000_000
_PANDAS_INDEX = r"^__index_level_\d+__$"


class NoRowsError(InputError):
    """A table with a header alone."""


def read_table(
    path: Path | str | pl.DataFrame,
    columns: Mapping[str, Kind],
    *,
    optional: Collection[str] = (),
    may_be_empty: Collection[str] = (),
    others: Kind | None = None,
    keep_text: bool = False,
    row_labels: str | None = None,
    wide: Wide | None = None,
    keep_integers: Collection[str] = (),
    compact: Collection[str] = (),
    time_format: str | None = None,
    time_zone: str | None = None,
    offsets: Offsets = "utc",
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    allow_no_rows: bool = False,
    notify: Callable[[str], None] | None = None,
) -> pl.DataFrame:
    """Read a CSV file, plain or gzipped, a Parquet file, a workbook or a frame, in its order.

    Args:
        columns: The names to find, whatever their letter case and stray spaces, and their kinds.
            Text is trimmed String; a number is a finite Float64 or null; a time is Date,
            Datetime or, for numbered periods, Int64. A time named `Year,Week` may be in two
            columns.
        optional: Those of `columns` that the file need not have.
        may_be_empty: Text and time columns in which an empty cell is null instead of an error.
        others: The kind of every other named column, or None to ignore them. With NUMBER, a
            column without a single number is left out, and `notify` is told.
        keep_text: Keep such a column as text instead, empty cells included.
        row_labels: The one of `columns` that may be the unnamed labels of the rows instead, as
            pandas and R save them.
        wide: What to stack a table into, if it has periods across or a column for each series.
        keep_integers: Text columns that stay integers if they are stored as such.
        compact: Text columns that may come back as Categorical, in a quarter of the memory.
        time_format: The strftime format to try first. It settles whether the day comes first.
        time_zone: The zone to put times in, and whose clock those without an offset are on.
        offsets: What becomes of times with offsets if there is no `time_zone`; see `Clock`.
        sheet: A workbook's sheet, which `plan.xlsx#Sales` names too. By default, the one that fits.
        decimal: The decimal mark, where the caller knows it.
        encoding: Of a CSV file that is not UTF-8.
    """
    clock, notify = Clock(time_format, time_zone, offsets), notify or (lambda message: None)
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be a point or a comma, not {decimal!r}.")
    times = [name for name, kind in columns.items() if kind == TIME]
    wanted = Wanted(
        columns,
        optional,
        others is not None,
        row_labels,
        times,
        wide.value if wide else None,
        compact,
    )
    cells = _split(path, wanted, sheet, encoding)
    source, header = cells.source, cells.frame.columns
    for name in times:
        cells = join_time(cells, name)
    if wide is not None and cells.frame.height:
        cells = lengthen(cells, wide, wanted, notify)
    if missing := wanted.missing(cells.frame.columns):
        may_be_series = wide is not None and not wide.keys and missing == [wide.value]
        advice = " Name one with --value; or, if each is a series, give --levels series."
        raise InputError(no_column(missing, header, source) + (advice if may_be_series else ""))
    if cells.frame.is_empty() and not allow_no_rows:
        raise NoRowsError(f"{source} has a header but no rows.")
    kinds: dict[str, Kind] = {}
    for name in cells.frame.columns:
        if name in columns:
            kinds[name] = columns[name]
        elif others is None or name == UNNAMED:
            continue
        elif others != NUMBER or holds_numbers(cells.frame[name]):
            kinds[name] = others
        elif keep_text:
            kinds[name], may_be_empty = TEXT, [*may_be_empty, name]
        else:
            notify(f"Ignoring column {name!r} of {source}: it holds no numbers.")
    series = [
        name
        for name in columns
        if wide is None or name in wide.keys or name in optional or name in times
    ]
    table = _convert(cells, kinds, may_be_empty, clock, decimal, series, compact)
    table = table.with_columns(
        column
        for column in cells.frame
        if column.name in keep_integers and column.dtype.is_integer()
    )
    if cells.headers:
        # A wide table cannot leave a row out, so it leaves the cell empty.
        numbers = [name for name, kind in kinds.items() if kind == NUMBER]
        table = table.filter(pl.any_horizontal(pl.col(numbers).is_not_null()))
    return table


def conform(
    frame: pl.DataFrame,
    columns: Mapping[str, Kind],
    *,
    may_be_empty: Collection[str] = (),
    source: str = "The data",
    time_format: str | None = None,
    time_zone: str | None = None,
    offsets: Offsets = "utc",
) -> pl.DataFrame:
    """The `columns` of a frame in memory, found, converted and checked as those of a file are."""
    cells = _frame_cells(frame.lazy(), Wanted(columns), frame.columns, source)
    return _convert(cells, columns, may_be_empty, Clock(time_format, time_zone, offsets), None)


def _split(
    path: Path | str | pl.DataFrame, wanted: Wanted, sheet: str | None, encoding: str | None
) -> Cells:
    if isinstance(path, pl.DataFrame):
        return _frame_cells(path.lazy(), wanted, path.columns, "The data")
    file, own_sheet = workbook.split_sheet(path)
    data, source = _load(file), str(file)
    if data.startswith(workbook.SIGNATURES):
        return workbook.split(data, source, wanted, own_sheet or sheet)
    if data.startswith(b"PAR1"):
        return _parquet_cells(data, source, wanted)
    if encoding is not None:
        try:
            data = data.decode(encoding).encode()
        except (LookupError, UnicodeError):
            raise InputError(f"Cannot read {source} as {encoding!r}. Check --encoding.") from None
    return delimited.split(data, source, wanted)


def _load(path: Path) -> bytes:
    too_large = InputError(f"{path} is over the limit of {MAX_BYTES / (1 << 30):g} GiB.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is cut off or is not a gzip file.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise too_large
    return data


def _parquet_cells(data: bytes, source: str, wanted: Wanted) -> Cells:
    try:
        scan = pl.scan_parquet(data)
        if scan.select(pl.len()).collect().item() > MAX_PARQUET_ROWS:
            raise InputError(f"{source} is over the limit of {MAX_PARQUET_ROWS:,} rows.")
        # pandas saves an unnamed index as a column, which would pass for values.
        index = pl.selectors.matches(_PANDAS_INDEX)
        scan = scan.select(index, ~index)
        header = [re.sub(_PANDAS_INDEX, "", name) for name in scan.collect_schema()]
        return _frame_cells(scan, wanted, header, source)
    except (pl.exceptions.PolarsError, OSError):
        raise InputError(f"{source} is a damaged or cut-off Parquet file.") from None


def _frame_cells(scan: pl.LazyFrame, wanted: Wanted, header: list[str], source: str) -> Cells:
    chosen = wanted.find(header, source)
    scan = scan.select(pl.nth(position).alias(name) for name, position in chosen.items())
    if wanted.compact and wanted.wide_value in chosen:
        # Part by part, so that a long table's labels are never all held as text.
        labels = pl.selectors.by_name(wanted.compact, require_all=False) & pl.selectors.string()
        frame = scan.with_columns(labels.cast(pl.Categorical)).collect(engine="streaming")
    else:
        frame = scan.collect()
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or isinstance(dtype, pl.BaseExtension | pl.Object | pl.Duration):
            raise InputError(
                f"{source}: column {name!r} holds neither text, numbers nor dates. "
                "Convert it; for pandas periods, use .dt.to_timestamp()."
            )
    return Cells(frame, source, pl.int_range(1, frame.height + 1, eager=True))


def _convert(
    cells: Cells,
    kinds: Mapping[str, Kind],
    may_be_empty: Collection[str],
    clock: Clock,
    decimal: str | None,
    series: Collection[str] = (),
    compact: Collection[str] = (),
) -> pl.DataFrame:
    labels = pl.selectors.categorical() | pl.selectors.enum()
    labels -= pl.selectors.by_name(compact, require_all=False)
    cells = replace(cells, frame=cells.frame.with_columns(labels.cast(pl.String)))
    converted = {}
    for name, kind in kinds.items():
        if kind == NUMBER:
            continue
        column = (
            parse_times(cells, name, clock) if kind == TIME else _text(cells, name, name in compact)
        )
        if name not in may_be_empty:
            cells.refuse(name, column.is_null(), "is empty. Fill it in, or remove the row.")
        converted[name] = column
    if clock.zone is not None:
        # Notes may differ between the two rows of a repeated hour, so they tell no series apart.
        labelled = [name for name in converted if name in (series or converted)]
        for name in (name for name, kind in kinds.items() if kind == TIME):
            own = [converted[other] for other in labelled if other != name]
            converted[name] = in_zone(converted[name], own, clock.zone)
    numbers = [name for name, kind in kinds.items() if kind == NUMBER]
    times = next((converted[name] for name, kind in kinds.items() if kind == TIME), None)
    converted.update(zip(numbers, read_numbers(cells, numbers, decimal, times), strict=True))
    return pl.DataFrame({name: converted[name] for name in kinds})


def _text(cells: Cells, name: str, compact: bool) -> pl.Series:
    column = cells.frame[name]
    is_small = column.dtype.is_integer() or column.dtype == pl.Categorical
    given = column if compact and is_small else column.cast(pl.String)
    spellings = given.unique().cast(pl.String)
    text = spellings.str.strip_chars()
    if column.dtype.is_float():  # pandas turns whole-number ids into floats beside a missing one.
        text = text.str.strip_suffix(".0")
    # The mark keeps a spreadsheet from running a cell.
    text = text.str.replace(r"^'([=+\-@])", "$1").str.normalize("NFC").replace("", None)
    return given if text.equals(spellings) else given.cast(pl.String).replace(spellings, text)

"""Tables laid out for reading, made long: wide ones, and those with the time in several columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.files.cells import UNNAMED, Cells, Wanted, time_parts
from hts_pipeline.files.numbers import holds_numbers
from hts_pipeline.files.periods import periods_named_by

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# Single letters count only beside a year, since m1 may be a model and q10 a quantile.
_PERIOD = re.compile(
    rf"(?i)(?=.*\d)([\d\W]|{_MONTH}|fy)+|(q[1-4]|[1-4]q)\W*\d\d"
    rf"|(?=.*(\d{{4}}|fy))([\d\W年月日]|{_MONTH}|fy|utc|week|wk|[ap]m|[hkmpqtwz])+"
)
_PART_OF_YEAR = re.compile(rf"(?i){_MONTH}|q[1-4]")
_YEAR = r"(?i)^((19|20)\d\d|FY ?\d\d(\d\d)?)$"


@dataclass(frozen=True)
class Wide:
    """The long table's columns that a wide one is stacked into."""

    time: str
    value: str
    keys: Sequence[str]


def lengthen(cells: Cells, wide: Wide, wanted: Wanted, notify: Callable[[str], None]) -> Cells:
    """A table with periods across, or a column for each series, stacked. Others are unchanged."""
    frame = cells.frame
    if wide.value in frame:
        return cells
    others = [name for name in frame.columns if name not in wanted.names and name != UNNAMED]
    keys = [key for key in wide.keys if key not in frame]
    periods = _finest([name for name in others if _PERIOD.fullmatch(name)])
    seasons = [name for name in others if _PART_OF_YEAR.fullmatch(name)]
    numeric = [name for name in others if holds_numbers(frame[name])]
    if wide.time not in frame and len(periods) > 1:
        if UNNAMED in frame and len(keys) == 1:
            cells = replace(cells, frame=frame.rename({UNNAMED: keys[0]}))
        stacked, long = periods, _stack(cells, periods, wide.time, wide.value, wanted)
    elif wide.time in frame and len(seasons) > 3 and _are_years(_as_text(frame[wide.time])):
        stacked, long = seasons, _stack(cells, seasons, UNNAMED, wide.value, wanted)
        times = _as_text(long.frame[wide.time]) + " " + long.frame[UNNAMED]
        long = replace(long, frame=long.frame.with_columns(times))
    else:
        if UNNAMED in frame and wide.time not in frame:
            frame = frame.rename({UNNAMED: wide.time})
        if wide.time not in frame or len(keys) != 1 or keys[0] in wanted.optional:
            return cells
        # Where times repeat, the table is long and its key column has another name.
        labels = frame.select(wide.time, *(key for key in wide.keys if key in frame))
        if len(numeric) < 2 or labels.is_duplicated().sum() > labels.height / 2:
            return cells
        stacked = numeric
        long = _stack(replace(cells, frame=frame), numeric, keys[0], wide.value, wanted)
        notify(f"Reading as one {keys[0]!r} each: {_listed(numeric)}.")
    if ignored := [name for name in others if name not in stacked]:
        notify(f"Ignoring these columns of {cells.source}: {_listed(ignored)}.")
    return long


def _finest(periods: list[str]) -> list[str]:
    """Without the totals of years and quarters that stand between shorter periods."""
    if all(name.isdigit() and len(name) <= 4 for name in periods):
        return periods
    within_years = [name for name in periods if not re.match(_YEAR, name)]
    within_quarters = [name for name in within_years if not re.search(r"(?i)q|h[12]\b", name)]
    return within_quarters or within_years or periods


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")


def _stack(cells: Cells, stacked: list[str], label: str, value: str, wanted: Wanted) -> Cells:
    frame = cells.frame
    parts = frame[stacked].get_columns()
    kind = (
        pl.Float64 if all(p.dtype.is_numeric() or p.is_null().all() for p in parts) else pl.String
    )
    rows = pl.int_range(frame.height * len(stacked), eager=True)
    rows, columns = rows % frame.height, rows // frame.height
    headers = pl.Series(label, stacked).gather(columns)
    kept = [frame[name].gather(rows) for name in frame.columns if name in wanted.names]
    values = pl.concat(part.cast(kind).alias(value) for part in parts)
    return replace(
        cells,
        frame=pl.DataFrame([*kept, headers, values]),
        row_numbers=cells.row_numbers.gather(rows),
        headers={label: headers, value: headers},
    )


def join_time(cells: Cells, name: str) -> Cells:
    """Column `name`, such as `Year,Week` or `Date,Hour`, from the columns that it lists."""
    names = time_parts(name)
    if name in cells.frame or not set(names) <= set(cells.frame.columns):
        return cells
    parts = [_as_text(cells.frame[part]) for part in names]
    for part in parts:
        cells.refuse(part.name, part.is_null(), "is empty. Fill it in, or remove the row.")
    parts.sort(key=lambda part: (not _are_years(part), periods_named_by(part.name) != 12))
    first, second, *rest = parts
    is_number = second.str.contains(r"^\d+$").all()
    if not _are_years(first) and not rest:
        # A workbook keeps a time of day as a time on its day zero.
        clock = second + ":00" if is_number else second.str.replace(r"^1899-12-3\d ?", "")
        text = first.str.strip_suffix(" 00:00:00.000000") + " " + clock.replace("", "00:00")
    elif not rest:
        text = first + ("P" if is_number else " ") + second
    elif _are_years(first) and len(rest) <= 2 and periods_named_by(second.name) == 12:
        text = (
            first + "-" + second + "-" + rest[0]
            if is_number
            else rest[0] + " " + second + " " + first
        )
        text = text + " " + rest[1] + ":00" if rest[1:] else text
    else:
        raise InputError(
            f"Cannot make times of {name!r}. Give a year and a period, a year, month and day, "
            "or a date and an hour."
        )
    return replace(cells, frame=cells.frame.drop(names).with_columns(text.alias(name)))


def _are_years(text: pl.Series) -> bool:
    return bool(text.str.contains(_YEAR).all())


def _as_text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.strip_suffix(".0")

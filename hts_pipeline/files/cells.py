"""A table as it was found, and errors that point at a cell of it."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from hts_pipeline.errors import InputError

HEADER_WITHIN_ROWS = 50
UNNAMED = "(unnamed)"
"""The name of a wide table's first column, if its header is blank."""


class CellError(InputError):
    """It describes the first of the `bad` cells of a `column`."""

    column: str
    bad: pl.Series


@dataclass(frozen=True)
class Cells:
    """The columns to convert, with the number that the user knows each row by."""

    frame: pl.DataFrame
    source: str
    row_numbers: pl.Series
    row_word: str = "row"
    separator: str = ","
    is_workbook: bool = False
    """A column of text may then hold cells that were numbers, written with a decimal point."""
    headers: Mapping[str, pl.Series] = field(default_factory=dict)
    """For a column stacked from several, the header that each cell stood under."""

    def refuse(self, name: str, bad: pl.Series, problem: str) -> None:
        """Raise an error about the first cell of column `name` where `bad` holds, if any."""
        if not bad.any():
            return
        row = bad.arg_true()[0]
        value = self.frame[name][row]
        shown = "the cell" if value is None else repr(str(value)[:60])
        header = self.headers[name][row] if name in self.headers else name
        place = f"{self.source}, {self.row_word} {self.row_numbers[row]}, column {header!r}"
        error = CellError(f"{place}: {shown} {problem}")
        error.column, error.bad = name, bad.fill_null(False)
        raise error


def name_key(name: str) -> str:
    """What remains of a column name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _joined_key(name: str) -> str:
    """The same for `unique_id`, `Unique Id` and `UniqueID`."""
    return re.sub(r"(?<=\w)[ _-](?=\w)", "", name_key(name))


def time_parts(name: str) -> list[str]:
    """The columns that a time such as `Year,Week` is spread over."""
    return [part.strip() for part in name.split(",")]


@dataclass(frozen=True)
class Wanted:
    """The columns to read; `read_table` describes the fields."""

    names: Collection[str]
    optional: Collection[str] = ()
    keep_others: bool = False
    row_labels: str | None = None
    times: Collection[str] = ()
    wide_value: str | None = None
    """Without this column the table may be wide, so all columns are read."""
    compact: Collection[str] = ()

    def header_score(self, fields: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: its wanted names, then its filled fields."""
        filled = [bool(name.strip()) for name in fields]
        # pandas and R leave the first name blank, over their row labels.
        return len(self.names) - len(self.absent(fields)), any(filled) + sum(filled[1:])

    def absent(self, header: Sequence[str]) -> list[str]:
        keys = set(map(_joined_key, header))
        return [
            name
            for name in self.names
            if _joined_key(name) not in keys
            and not (name in self.times and keys.issuperset(map(_joined_key, time_parts(name))))
        ]

    def missing(self, header: Sequence[str]) -> list[str]:
        return [name for name in self.absent(header) if name not in self.optional]

    def find(self, header: Sequence[str], source: str) -> dict[str, int]:
        """Map each column to read, under the caller's spelling, to its position in `header`."""
        keys = set(map(name_key, header))
        split = [name for name in self.times if name_key(name) not in keys]
        names = [*self.names, *(part for name in split for part in time_parts(name))]
        spelling = {name_key(name): name for name in names}
        loose = {_joined_key(name): name for key, name in spelling.items() if key not in keys}
        may_be_wide = self.wide_value in self.absent(header)
        chosen: dict[str, int] = {}
        for position, name in enumerate(header):
            known = spelling.get(name_key(name)) or loose.get(_joined_key(name))
            if known or ((self.keep_others or may_be_wide) and name.strip()):
                name = name if name in names else known or name.strip()
                if name in chosen:
                    raise InputError(
                        f"{source} has two columns named {name!r}. Rename or remove one."
                    )
                chosen[name] = position
        if header and not header[0].strip() and (self.row_labels or may_be_wide):
            chosen.setdefault(self.row_labels or UNNAMED, 0)
        if not may_be_wide and (missing := self.missing(list(chosen))):
            raise InputError(no_column(missing, header, source))
        return chosen


def no_column(missing: Sequence[str], header: Sequence[str], source: str) -> str:
    found = ", ".join(repr(name.strip()[:40]) for name in header[:12])
    return (
        f"{source} has no column {', '.join(map(repr, missing))}. "
        f"Its columns are {found}{', ...' if len(header) > 12 else ''}."
    )

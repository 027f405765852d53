"""A table as it was found, and errors that point at a cell of it."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from hts_pipeline.errors import InputError


@dataclass(frozen=True)
class Cells:
    """The columns to convert, with the number that the user knows each row by."""

    frame: pl.DataFrame
    source: str
    row_numbers: pl.Series
    row_word: str = "row"
    separator: str = ","

    def refuse(self, name: str, bad: pl.Series, problem: str) -> None:
        """Raise an error about the first cell of column `name` where `bad` holds, if any."""
        if not bad.any():
            return
        row = bad.arg_true()[0]
        value = self.frame[name][row]
        shown = "the cell" if value is None else repr(str(value)[:60])
        place = f"{self.source}, {self.row_word} {self.row_numbers[row]}, column {name!r}"
        raise InputError(f"{place}: {shown} {problem}")


def name_key(name: str) -> str:
    """What remains of a column name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Wanted:
    """The columns to read; `read_table` describes the fields."""

    names: Collection[str]
    optional: Collection[str] = ()
    keep_others: bool = False
    row_labels: str | None = None

    def find(self, header: Sequence[str], source: str) -> dict[str, int]:
        """Map each column to read, under the caller's spelling, to its position in `header`."""
        spelling = {name_key(name): name for name in self.names}
        chosen: dict[str, int] = {}
        for position, name in enumerate(header):
            key = name_key(name)
            if key in spelling or (self.keep_others and key):
                name = name if name in self.names else spelling.get(key, name.strip())
                if name in chosen:
                    raise InputError(
                        f"{source} has two columns named {name!r}. Rename or remove one."
                    )
                chosen[name] = position
        if self.row_labels and header and not header[0].strip():
            chosen.setdefault(self.row_labels, 0)
        if missing := [n for n in self.names if n not in chosen and n not in self.optional]:
            found = ", ".join(repr(name.strip()[:40]) for name in header[:12])
            raise InputError(
                f"{source} has no column {', '.join(map(repr, missing))}. "
                f"Its columns are {found}{', ...' if len(header) > 12 else ''}."
            )
        return chosen

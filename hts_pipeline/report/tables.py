"""The parts of a page that are text: headline figures and tables. All of it is shown as typed."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, log10
from urllib.parse import urlencode

ABSENT = "–"
_LARGE = {2: "million", 3: "billion", 4: "trillion"}


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    unit: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Column:
    title: str
    is_number: bool = True
    on_phones: bool = True


@dataclass(frozen=True)
class Cell:
    """`bar` and `whisker` (low, middle, high) are shares of the cell's width."""

    text: str = ""
    note: str = ""
    badge: str = ""
    bar: float | None = None
    whisker: tuple[float, float, float] | None = None
    link: str = ""
    """The view that a click opens, from `view_link`."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def without(self, *columns: Column) -> "Table":
        kept = [place for place, column in enumerate(self.columns) if column not in columns]
        rows = [[row[place] for place in kept] for row in self.rows]
        return Table([self.columns[place] for place in kept], rows, self.note)


def view_link(place: str, control: str, name: str) -> str:
    """The address that scrolls to the id `place`, with `name` chosen in the list `control`."""
    return f"#{place}&{urlencode({control: name})}"


def amount(value: float | None) -> str:
    """At least three significant digits, and no more than can be read at a glance."""
    if value is None or not isfinite(value):
        return ABSENT
    size = abs(value)
    if 1e7 <= size < 1e15:
        thousands = int(log10(size)) // 3
        text = f"{value / 1000**thousands:#.4g} {_LARGE[thousands]}"
    else:
        text = f"{value:,.0f}" if size == 0 or 99.95 <= size < 1e7 else f"{value:#.3g}"
    return text.replace("-", "−")


def signed(value: float) -> str:
    """An `amount` with its sign."""
    return "+" * bool(value > 0) + amount(value)


def score(value: float | None) -> str:
    return f"{value:.3f}" if value is not None and abs(value) < 100 else amount(value)


def percent(share: float | None, signed: bool = False, decimals: int = 1) -> str:
    if share is None or not isfinite(share):
        return ABSENT
    text, zero = (f"{value:,.{decimals}%}" for value in (abs(share), 0))
    return text if not signed or text == zero else f"{'−' if share < 0 else '+'}{text}"


def change(now: float, before: float) -> str:
    return percent(now / before - 1, signed=True) if before > 0 else ABSENT


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"

"""Short lists of offenders for error messages."""

from collections.abc import Iterable

_SHOWN = 5
_LONGEST = 60


def first_few(items: Iterable[object]) -> str:
    """`'a', 'b', 'c', 'd', 'e' and 7 more`, on one line."""
    items = list(items)
    shown = ", ".join(repr(str(item)[:_LONGEST]) for item in items[:_SHOWN])
    return shown if len(items) <= _SHOWN else f"{shown} and {len(items) - _SHOWN:,} more"

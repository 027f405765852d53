"""Digests of a day's inputs. A day whose stored key still matches is not computed again."""

from collections.abc import Iterable, Mapping
from datetime import date
from hashlib import blake2b
from importlib.metadata import version

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY

_RELEASE = version("hts-pipeline")


def digest(*parts: object, release: str = _RELEASE) -> int:
    """A 64-bit key for plain values or bytes, by default under this release of the code."""
    hasher = blake2b(release.encode(), digest_size=8)
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else repr(part).encode())
    return int.from_bytes(hasher.digest(), signed=True)


class DayKeys:
    """A table's keys, ready to be digested over many windows."""

    def __init__(self, keys: Mapping[date, int]) -> None:
        days = sorted(keys)
        self._ordinals = np.array([day.toordinal() for day in days], dtype=np.int64)
        self._keys = np.array([keys[day] for day in days], dtype=np.int64)

    def within(self, days: DayRange) -> bytes:
        start, stop = self._ordinals.searchsorted(
            [days.first.toordinal(), days.last.toordinal() + 1]
        )
        return self._keys[start:stop].tobytes()


def content_keys(rows: pl.DataFrame) -> dict[date, int]:
    """Keys for rows that came from outside, whatever their order.

    Polars may hash differently after an upgrade, which only costs a recomputation.
    """
    halves = rows.select(PARTITION_DAY, half=pl.struct(pl.all()).hash() // 2**24)
    sums = halves.group_by(PARTITION_DAY).agg(pl.col("half").sum())
    return {day: digest(day, total) for day, total in sums.iter_rows()}


def changed_days(wanted: Mapping[date, int], held: Mapping[date, int]) -> list[date]:
    return sorted(day for day, key in wanted.items() if held.get(day) != key)


def with_input_keys(
    rows: pl.DataFrame, keys: Mapping[date, int], days: Iterable[date]
) -> pl.DataFrame:
    """The rows of those days, each with its day's key."""
    lookup = pl.DataFrame(
        [(day, keys[day]) for day in days if day in keys],
        schema={PARTITION_DAY: pl.Date, INPUT_KEY: pl.Int64},
        orient="row",
    )
    return rows.join(lookup, on=PARTITION_DAY, maintain_order="left")

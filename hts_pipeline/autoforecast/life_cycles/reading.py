"""A user's plan of launches and ends, from a file or from rows that lie wholly in the future."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Ints
from hts_pipeline.autoforecast.date_ranges import REMARKS, covered_steps
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, Kind, read_table
from hts_pipeline.files.cells import name_key
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.forecasting.life_cycle import Keys
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.tables import Frame, to_polars

_COLUMNS: dict[str, Kind] = {"launch": TIME, "end": TIME, "like": TEXT, "scale": NUMBER}


class Entry(NamedTuple):
    """A row of a plan, with its dates as steps. A key of None means all."""

    keys: Keys
    launch: int | None = None
    end: int | None = None
    like: str | None = None
    scale: float | None = None


def read_plan(
    source: Frame | Path | str,
    keys: Sequence[str],
    frequency: Frequency,
    stop: int,
    **reading: Any,
) -> list[Entry]:
    """The rows of `source`, which has some of the `keys`. Dates are cut off at the step `stop`."""
    if clashing := [key for key in keys if name_key(key) in _COLUMNS]:
        raise InputError(f"Rename column {clashing[0]!r}: life cycles have one of that name.")
    columns = dict.fromkeys(keys, TEXT) | _COLUMNS
    source = source if isinstance(source, Path | str) else to_polars(source, "life cycles")
    loose: dict[str, Any] = {"optional": columns, "may_be_empty": columns, "allow_no_rows": True}
    text = read_table(source, dict.fromkeys(columns, TEXT), others=TEXT, **loose, **reading)
    # A misspelt key would widen a row to every series, and a misspelt date would be lost.
    unknown = [c.name for c in text if c.name not in columns and name_key(c.name) not in REMARKS]
    if unknown or not {"launch", "end"} & set(text.columns):
        raise InputError(
            f"The life cycles have the columns {first_few(unknown or text.columns)}. They need "
            f"launch or end, and may have {', '.join([*keys, 'like', 'scale'])} and a note."
        )
    table = read_table(source, columns, **loose, **reading)
    table = table.with_columns(pl.lit(None).alias(name) for name in columns if name not in table)
    is_used = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    text, table = text.filter(is_used), table.select(*columns).filter(is_used)
    starts, stops = covered_steps(
        text, table, frequency, np.arange(stop), ["launch"], ["end"], "life cycles"
    )
    launches, ends = (
        pl.Series(steps).set(table[name].is_null(), None)
        for name, steps in (("launch", starts), ("end", stops - 1))
    )
    entries = []
    for (*labels, _, _, like, scale), launch, end in zip(table.rows(), launches, ends, strict=True):
        entries.append(entry := Entry(tuple(labels), launch, end, like, scale))
        for is_wrong, problem in (
            (keys and not any(labels), "names no series"),
            (launch is None and end is None, "has no launch and no end"),
            (launch is None and (like or scale is not None), "has like or scale, but no launch"),
            (scale is not None and scale <= 0, "has a scale that is not positive"),
            (launch is not None and end is not None and end + 1 < launch, "ends before its launch"),
        ):
            if is_wrong:
                raise InputError(f"In the life cycles, {describe(entry.keys)} {problem}.")
    if twice := [named for named, count in Counter(e.keys for e in entries).items() if count > 1]:
        raise InputError(f"The life cycles have several rows for {describe(twice[0])}.")
    return entries


def announced(
    hierarchy: Hierarchy, leaves: Ints, steps: Ints, has_value: Bools
) -> dict[int, Entry]:
    """By leaf: each series without any value, to launch at its first row after the history's end.

    The arrays have an element for each row of the history of `hierarchy`.
    """
    is_new = np.bincount(leaves[has_value], minlength=hierarchy.n_leaves) == 0
    if hierarchy.keys is None or not is_new.any():
        return {}
    ahead = np.flatnonzero(is_new[leaves] & (steps > steps[has_value].max(initial=-1)))
    ahead = ahead[np.argsort(steps[ahead])]
    found, firsts = np.unique(leaves[ahead], return_index=True)
    keys, launches = (
        hierarchy.keys[hierarchy.n_uppers + found].rows(),
        steps[ahead[firsts]].tolist(),
    )
    return dict(zip(found.tolist(), map(Entry, keys, launches), strict=True))


def describe(keys: Keys) -> str:
    """The `keys` of a series or of a plan's row, for a message."""
    return repr("/".join(filter(None, keys))) if any(keys) else "the row without keys"

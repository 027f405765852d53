"""The periods that the dates in a planner's table cover."""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.errors import InputError
from hts_pipeline.files.ranges import last_days
from hts_pipeline.forecasting.frequency import Frequency

REMARKS = {"reason", "note", "notes", "comment", "comments", "remark", "remarks", "author"}
"""Columns that such a table may have for its readers."""


def covered_steps(
    text: pl.DataFrame,
    table: pl.DataFrame,
    frequency: Frequency,
    steps: Ints,
    starts_in: list[str],
    ends_in: list[str],
    what: str,
) -> tuple[Ints, Ints]:
    """A date means the periods that hold it, and an empty cell leaves its side open.

    Args:
        text, table: The cells as they were written, and as times.
        frequency, steps: The periods to choose from.
        starts_in, ends_in: The columns, if the table has them, that bound a row on each side.
        what: The table's name, for a message.

    Returns:
        The place in `steps` of each row's first period, and of the one after its last.
    """
    stamps = frequency.stamps(steps)
    starts, stops = np.zeros(table.height, np.int64), np.full(table.height, len(steps))
    for name in (name for name in dict.fromkeys(starts_in + ends_in) if name in table):
        if not (known := table[name].is_not_null().to_numpy()).any():
            continue
        first, last = (x.filter(known) for x in (table[name], last_days(text[name], table[name])))
        if first.dtype.is_integer() != stamps.dtype.is_integer():
            raise InputError(f"Write the {what}' {name} as the history's times: {stamps[0]}.")
        opens, closes = stamps, stamps
        if first.dtype == pl.Date or frequency.days >= 1:
            first, last, (opens, closes) = first.dt.date(), last.dt.date(), frequency.spans(steps)
        elif stamps.dtype != first.dtype:
            if getattr(first.dtype, "time_zone", None) and frequency.time_zone:
                first = last = first.dt.convert_time_zone(frequency.time_zone)
            else:  # Both are read on the wall clock.
                opens = closes = stamps.dt.replace_time_zone(None)
                first = last = first.dt.replace_time_zone(None)
        if name in starts_in:
            starts[known] = np.maximum(starts[known], closes.search_sorted(first, "left"))
        if name in ends_in:
            stops[known] = np.minimum(stops[known], opens.search_sorted(last, "right"))
    return starts, stops

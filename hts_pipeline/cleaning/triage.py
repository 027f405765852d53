"""Which days of daily data need screening at all.

Screening one day of one series reads a year of it, and most days are plainly like the weeks before.
"""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats

_WEEKS, _LEAST_ALIKE = 8, 2
_RISE, _FALL = 0.5, 0.13  # Less than the least that screening can reject.
_SHARED_FALL, _SHARE_FALLING = 0.85, 0.75  # As in history_faults.


def doubtful_days(reports: pl.DataFrame, days: range, week: int) -> pl.DataFrame:
    """The `series` and `part` (the day) to screen. `has_all` if that is every series of the day."""
    first = days[0] - _WEEKS * week
    series = reports["series"].unique().sort()
    rows = reports.filter(pl.col("step").is_between(first, days[-1]))
    grid = np.full((len(series), days.stop - first), np.nan)
    grid[series.search_sorted(rows["series"]), rows["step"] - first] = rows["reported"]

    def before(lag: int) -> Floats:
        return grid[:, _WEEKS * week - lag : grid.shape[1] - lag]

    value, (as_high, as_low) = before(0), np.zeros((2, len(series), len(days)), np.int8)
    for earlier in (before(weeks * week) for weeks in range(1, _WEEKS + 1)):
        as_high += value <= earlier + _RISE * abs(earlier)
        as_low += value >= earlier - _FALL * abs(earlier)
    is_active = np.any([abs(before(lag)) > 0 for lag in range(week)], axis=0)
    is_plain = (np.minimum(as_high, as_low) >= _LEAST_ALIKE) & is_active

    # An absence, or a fall that most share, is judged on all the series together.
    was_there = np.any([np.isfinite(before(lag)) for lag in range(1, 3 * week + 1)], axis=0)
    has_all = (np.isnan(value) & was_there).any(axis=0)
    fallen = (abs(value) < _SHARED_FALL * abs(before(week))).sum(axis=0)
    has_all |= fallen >= _SHARE_FALLING * (abs(before(week)) > 0).sum(axis=0)
    places, offsets = np.nonzero(~is_plain | has_all)
    return pl.DataFrame(
        {"series": series[places], "part": days[0] + offsets, "has_all": has_all[offsets]}
    )

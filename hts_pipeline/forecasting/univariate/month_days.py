"""The days of the month on which bills, wages and closings fall, for daily and finer data."""

from functools import lru_cache

import numpy as np
import scipy

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.frequency import DAY, Frequency
from hts_pipeline.forecasting.panel import Panel

_LAST_DAYS = 3
_PAYDAYS = (1, 10, 15, 20, 25)
_THURSDAY = 3  # A frequency's weeks start on the weekday of 1970-01-01.
_DAYS_AROUND, _FEWEST_REPEATS, _LEAST_SQUARED_T = 29, 3, 12


def month_days(frequency: Frequency, start: int, stop: int) -> dict[str, Floats]:
    """Each kind of day's indicator, over the steps from `start` to `stop`."""
    return dict(zip(*_indicators(frequency, start, stop), strict=True))


def recurring_days(y: Floats, history: Panel) -> list[str]:
    """The kinds of day that stand out time after time in `y`, which ends with the history.

    They must differ from the days around them by more than days usually do. Their own spread
    counts against them, so one great peak does not make a habit of its date.
    """
    frequency = history.frequency
    names, marked = _indicators(frequency, history.start, history.stop)
    if not names or np.ptp(y) == 0:
        return []
    rest = y - scipy.ndimage.uniform_filter1d(y, _DAYS_AROUND * frequency.per_day)
    phases = np.arange(len(y)) % frequency.season
    rest -= (np.bincount(phases, rest) / np.bincount(phases))[phases]
    counts, sums, squares = np.array([np.ones(len(y)), rest, rest**2]) @ marked[:, -len(y) :].T
    means, repeats = sums / np.maximum(counts, 1), counts / frequency.per_day
    spread = np.maximum(squares / np.maximum(counts, 1) - means**2, np.mean(rest**2))
    is_large, is_steady = means**2 > spread, repeats * means**2 > _LEAST_SQUARED_T * spread
    return [names[at] for at in np.flatnonzero(is_large & is_steady & (repeats >= _FEWEST_REPEATS))]


@lru_cache(maxsize=8)
def _indicators(frequency: Frequency, start: int, stop: int) -> tuple[list[str], Floats]:
    if not frequency.days <= 1:
        return [], np.empty((0, stop - start))
    stamps = frequency.stamps(np.arange(start, stop)).dt.date()
    dates, day = stamps.to_numpy(), stamps.dt.day().to_numpy()
    months = dates.astype("M8[M]")
    ends = (months + 1).astype("M8[D]") - 1
    marked = {f"day {number}": day == number for number in range(1, 31)}
    marked |= {f"{count} days to go": dates + count == ends for count in range(_LAST_DAYS)}
    marked["quarter's first day"] = (day == 1) & (months.astype(np.int64) % 3 == 0)
    marked["quarter's last day"] = (dates == ends) & (months.astype(np.int64) % 3 == 2)
    # A payment that is due on a closed day is made on the open day before it, or after.
    opened = {(slot // DAY + _THURSDAY) % 7 for slot in frequency.open_slots}
    weekmask = [weekday in (opened if 0 < len(opened) < 7 else range(5)) for weekday in range(7)]
    dues = {f"day {number}": months.astype("M8[D]") + number - 1 for number in _PAYDAYS}
    for name, due in (dues | {"last day": ends}).items():
        marked[f"open on or after {name}"] = dates == np.busday_offset(due, 0, "forward", weekmask)
        marked[f"open by {name}"] = dates == np.busday_offset(due, 0, "backward", weekmask)
    return list(marked), np.array(list(marked.values()), np.float64)

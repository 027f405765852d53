"""A user's long table as complete arrays of leaves by periods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Bools, Floats, row_blocks
from hts_pipeline.autoforecast.filling import carry_forward, clean_leaves
from hts_pipeline.autoforecast.life_cycles.reading import Entry, announced
from hts_pipeline.autoforecast.request import Request, check_size
from hts_pipeline.cleaning.history import Rules
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.covariates import LEVEL_MARK, as_numbers, covariate_of
from hts_pipeline.forecasting.frequency import Frequency, infer_frequency
from hts_pipeline.forecasting.panel import floors_of
from hts_pipeline.forecasting.univariate.calendar_terms import days_off
from hts_pipeline.hierarchy import Hierarchy

_SERIALS = (25_569, 54_789)  # 1970 to 2050, in days as spreadsheets count them.


@dataclass(frozen=True)
class History:
    hierarchy: Hierarchy
    frequency: Frequency
    values: Floats
    """(leaves, periods), NaN only before a series starts."""
    estimated: Bools
    """(leaves, periods): filled in, and so never scored."""
    ended: Bools
    """(leaves,): stopped for good."""
    covariates: Mapping[str, Floats]
    """Each is (leaves, periods and any future ones), NaN where not given; see `as_numbers`."""
    replaced: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The keys, the time, `reported`, `value` and `reason`, wherever the two differ."""
    unit_values: Floats | None = None
    """(leaves,): the latest worth of one unit, if scores are to be weighted by it."""
    announced: Sequence[Entry] = ()
    """The series that have rows only for the future, and are not in the hierarchy."""

    @property
    def periods(self) -> int:
        return self.values.shape[1]

    @property
    def floors(self) -> Floats:
        """(leaves,): zero or minus infinity."""
        return floors_of(self.values)

    def settle(self, values: Floats) -> Floats:
        """All nodes from the leaves' rows, with ended series at zero and none below its floor."""
        leaves = np.maximum(values[-len(self.ended) :].T, self.floors).T
        leaves[self.ended] = 0
        return self.hierarchy.aggregate(leaves)


def build_history(
    table: pl.DataFrame, request: Request, notify: Callable[[str], None], *, screen: bool = True
) -> History:
    """Check `table`, which has the request's columns in their kinds, and clean it."""
    times, values = table[request.time], table[request.value]
    request.check_values(table)
    if request.season is None and times.dtype.is_integer() and times.is_between(*_SERIALS).all():
        raise InputError(
            f"Column {request.time!r} looks like a spreadsheet's serial dates ({times[0]}). Format "
            "it as dates; or, if it numbers periods, give --season (1 for none)."
        )
    frequency, period = infer_frequency(times)
    frequency = replace(frequency, cycle=request.season)
    hierarchy, leaf = request.hierarchy_of(table)
    new = announced(hierarchy, leaf, period, values.is_not_null().to_numpy())
    if new:
        is_old = ~np.isin(leaf, list(new))
        table, period, values = table.filter(is_old), period[is_old], values.filter(is_old)
        hierarchy, leaf = request.hierarchy_of(table)
    periods = int(period[values.is_not_null().to_numpy()].max()) + 1
    known = [column for name in request.covariates for column in as_numbers(table[name])]
    check_size(hierarchy.n_nodes, int(period.max()) + 1, len(known), request.horizon)

    def spread(column: pl.Series) -> Floats:
        cells = np.full((hierarchy.n_leaves, period.max() + 1), np.nan)
        cells[leaf, period] = column.to_numpy()
        return cells

    given = spread(values)[:, :periods]
    if (empty := np.isnan(given).all(axis=1)).any():
        raise InputError(f"No values to forecast from for {name_leaves(hierarchy, empty)}.")
    if periods < 2:
        raise InputError(f"Column {request.value!r} has one period, and a history needs more.")
    stamps = frequency.times(periods)
    notify(
        f"{hierarchy.n_nodes:,} series, {periods:,} {frequency.name} periods "
        f"from {stamps[0]} to {stamps[-1]}."
    )
    if frequency.unit == "number" and request.season is None:
        notify("Numbered periods have no season unless --season gives its length.")
    if frequency.calendar and frequency.calendar.is_year_end_guessed(int(period.max()) + 1):
        notify(
            "No year so far has a 53rd week, so when the next one falls is a guess. To settle it, "
            "add rows with the future dates and empty values."
        )
    if request.holidays and frequency.time_zone == "UTC":
        notify("Holidays fall on UTC days. For local days, give --time-zone.")
    drivers = list(known)
    if frequency.calendar:
        drivers += map(pl.Series, frequency.calendar.lengths(period))
    if request.holidays:
        drivers.append(pl.Series(days_off(request.holidays, frequency, period)))
    reports = pl.DataFrame(
        {"series": leaf, "step": period, "reported": values}
        | {f"x{number}": driver for number, driver in enumerate(drivers)}
    )
    rules = Rules(frequency.seasons, frequency.days, request.missing, screen)
    clean = clean_leaves(reports, rules, hierarchy, stamps.alias(request.time), notify)
    covariates = {column.name: spread(column) for column in known}
    return History(
        hierarchy,
        frequency,
        clean.values,
        clean.estimated,
        clean.ended,
        covariates,
        clean.replaced,
        _unit_values(table[name], spread, periods, hierarchy)
        if (name := request.weight_by)
        else None,
        list(new.values()),
    )


def _unit_values(
    column: pl.Series, spread: Callable[[pl.Series], Floats], periods: int, hierarchy: Hierarchy
) -> Floats:
    latest = carry_forward(spread(column))[:, periods - 1]
    if (wrong := ~(latest >= 0)).any():
        raise InputError(
            f"Column {column.name!r} weights the scores, and is empty or negative for "
            f"{name_leaves(hierarchy, wrong)}."
        )
    return latest


def leaf_covariates(history: History, horizon: int, notify: Callable[[str], None]) -> Floats:
    """(leaves, covariates, periods + horizon), NaN only where a series is not running."""
    hierarchy, periods = history.hierarchy, history.periods
    complete = np.full((hierarchy.n_leaves, len(history.covariates), periods + horizon), np.nan)
    notes = []
    for index, (column, given) in enumerate(history.covariates.items()):
        name, cells = covariate_of(column), complete[:, index]
        cells[:, : given.shape[1]] = given[:, : periods + horizon]
        if (lacking := np.isnan(cells[:, periods:]) & ~history.ended[:, None]).any():
            step = int(lacking.any(axis=0).argmax())
            raise InputError(
                f"Covariate {name!r} has no value at "
                f"{history.frequency.times(periods + horizon)[periods + step]} for "
                f"{name_leaves(hierarchy, lacking[:, step])}. Add a row for each of the "
                f"{horizon:,} future periods, with the covariates filled in and the value empty."
            )
        if (blank := np.isnan(cells[:, :periods]).all(axis=1)).any():
            raise InputError(f"Covariate {name!r} has no past for {name_leaves(hierarchy, blank)}.")
        running = np.isfinite(history.values)
        if gaps := np.count_nonzero(running & np.isnan(cells[:, :periods])):
            notes.append(f"Covariate {name!r} keeps its last value through {gaps:,} empty cells.")
        for rows in row_blocks(cells):
            cells[rows] = carry_forward(cells[rows])
        cells[:, :periods][~running] = np.nan
        ahead = np.where(history.ended[:, None], np.nan, cells[:, periods:])
        notes += notes_on_new_values(column, cells[:, :periods], ahead, hierarchy)
    # A category's levels all have the same gaps.
    for note in dict.fromkeys(notes):
        notify(note)
    return complete


def notes_on_new_values(
    column: str, past: Floats, ahead: Floats, hierarchy: Hierarchy
) -> list[str]:
    """Names the series whose covariate leaves its past range, and the value farthest out."""
    low, high = (pick.reduce(past, axis=1, keepdims=True) for pick in (np.fmin, np.fmax))
    name, is_level, level = column.partition(LEVEL_MARK)
    excess = np.nan_to_num(ahead - high if is_level else np.maximum(ahead - high, low - ahead))
    if not (outside := (excess > 0).any(axis=1)).any():
        return []
    if is_level:
        return [
            f"Covariate {name!r} will be {level!r}, which is outside its history for "
            f"{name_leaves(hierarchy, outside)}. It counts there as the commonest level."
        ]
    leaf, step = np.unravel_index(excess.argmax(), excess.shape)
    return [
        f"Covariate {name!r} goes outside its history for {name_leaves(hierarchy, outside)}: as "
        f"far as {ahead[leaf, step]:g}, against {low[leaf, 0]:g} to {high[leaf, 0]:g}. Its effect "
        "is continued only as far as that history supports."
    ]


def name_leaves(hierarchy: Hierarchy, chosen: ArrayLike) -> str:
    return hierarchy.name(hierarchy.n_uppers + np.flatnonzero(chosen))

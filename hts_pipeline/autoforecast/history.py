"""A user's long table as complete arrays of leaves by periods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.autoforecast.calendar_terms import holiday_counts
from hts_pipeline.autoforecast.filling import carry_forward, clean_leaves
from hts_pipeline.autoforecast.frequency import Frequency, infer_frequency
from hts_pipeline.autoforecast.request import Request, check_size
from hts_pipeline.cleaning.history import Rules
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy, from_keys
from hts_pipeline.hierarchy.keys import TOTAL, node_rows
from hts_pipeline.hierarchy.naming import first_few

_LARGEST_VALUE = 1e100
_SERIALS = (25_569, 54_789)  # 1970 to 2050, in days as spreadsheets count them.


@dataclass(frozen=True)
class History:
    hierarchy: Hierarchy
    frequency: Frequency
    seasons: tuple[int, ...]
    values: Floats
    """(leaves, periods), NaN only before a series starts."""
    estimated: Bools
    """(leaves, periods): filled in, and so never scored."""
    ended: Bools
    """(leaves,): stopped for good."""
    covariates: Mapping[str, Floats]
    """Each is (leaves, periods and any future ones), NaN where not given."""
    replaced: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The keys, the time, `reported`, `value` and `reason`, wherever the two differ."""

    @property
    def periods(self) -> int:
        return self.values.shape[1]

    @property
    def nonnegative(self) -> bool:
        return bool(np.nanmin(self.values) >= 0)

    def settle(self, values: Floats) -> Floats:
        """All nodes from the leaves' rows, with ended series at zero and no new negatives."""
        leaves = np.maximum(values[-len(self.ended) :], 0 if self.nonnegative else -np.inf)
        leaves[self.ended] = 0
        return self.hierarchy.aggregate(leaves)


def build_history(
    table: pl.DataFrame, request: Request, notify: Callable[[str], None], *, screen: bool = True
) -> History:
    """Check `table`, which has the request's columns in their kinds, and clean it."""
    times, values = table[request.time], table[request.value]
    if values.is_null().all():
        raise InputError(f"Column {request.value!r} has no values.")
    if (values.abs() > _LARGEST_VALUE).any():
        raise InputError(f"Column {request.value!r} has values past the limit of {_LARGEST_VALUE}.")
    if request.season is None and times.dtype.is_integer() and times.is_between(*_SERIALS).all():
        raise InputError(
            f"Column {request.time!r} looks like a spreadsheet's serial dates ({times[0]}). Format "
            "it as dates; or, if it numbers periods, give --season (1 for none)."
        )
    frequency, period = infer_frequency(times)
    if request.keys:
        hierarchy = from_keys(table, request.levels)
        leaf = node_rows(hierarchy, table) - hierarchy.n_uppers
    else:
        hierarchy = replace(Hierarchy.flat([TOTAL]), levels={TOTAL: np.zeros(1, np.int64)})
        leaf = np.zeros(table.height, np.int64)
    periods = int(period[values.is_not_null().to_numpy()].max()) + 1
    check_size(hierarchy.n_nodes, int(period.max()) + 1, request)
    _refuse_duplicates(hierarchy, leaf, period, times)
    for key in request.keys:
        refuse_respellings(table, key, request.keys, request.time)
        refuse_total_rows(table, key, request.time, request.value)

    def spread(column: pl.Series) -> Floats:
        cells = np.full((hierarchy.n_leaves, period.max() + 1), np.nan)
        cells[leaf, period] = column.to_numpy()
        return cells

    given = spread(values)[:, :periods]
    if (empty := np.isnan(given).all(axis=1)).any():
        raise InputError(f"No values to forecast from for {name_leaves(hierarchy, empty)}.")
    if periods < 2:
        raise InputError(f"Column {request.value!r} has one period, and a history needs more.")
    seasons = frequency.seasons if request.season is None else (request.season,)
    stamps = frequency.times(periods)
    notify(
        f"{hierarchy.n_nodes:,} series, {periods:,} {frequency.name} periods "
        f"from {stamps[0]} to {stamps[-1]}."
    )
    if frequency.unit == "number" and request.season is None:
        notify("Numbered periods have no season unless --season gives its length.")
    if request.holidays and getattr(times.dtype, "time_zone", None) == "UTC":
        notify("Holidays fall on UTC days. For local days, give --time-zone.")
    drivers = [table[name] for name in request.covariates]
    if request.holidays:
        days_off = holiday_counts(request.holidays, frequency, int(period.max()) + 1)
        drivers.append(pl.Series(days_off[0, period]))
    reports = pl.DataFrame(
        {"series": leaf, "step": period, "reported": values}
        | {f"x{number}": driver for number, driver in enumerate(drivers)}
    )
    rules = Rules(seasons, frequency.days, request.missing, screen)
    clean = clean_leaves(reports, rules, hierarchy, stamps.alias(request.time), notify)
    covariates = {name: spread(table[name]) for name in request.covariates}
    return History(
        hierarchy,
        frequency,
        seasons,
        clean.values,
        clean.estimated,
        clean.ended,
        covariates,
        clean.replaced,
    )


def leaf_covariates(history: History, horizon: int, notify: Callable[[str], None]) -> Floats:
    """(leaves, covariates, periods + horizon), NaN only where a series is not running."""
    hierarchy, periods = history.hierarchy, history.periods
    complete = np.full((hierarchy.n_leaves, len(history.covariates), periods + horizon), np.nan)
    for index, (name, given) in enumerate(history.covariates.items()):
        cells = complete[:, index]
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
            notify(f"Covariate {name!r} keeps its last value through {gaps:,} empty cells.")
        cells[:] = carry_forward(cells)
        cells[:, :periods][~running] = np.nan
    return complete


def name_leaves(hierarchy: Hierarchy, chosen: ArrayLike) -> str:
    return hierarchy.name(hierarchy.n_uppers + np.flatnonzero(chosen))


def _refuse_duplicates(hierarchy: Hierarchy, leaf: Ints, period: Ints, times: pl.Series) -> None:
    repeats = ~pl.Series(leaf * (period.max() + 1) + period).is_first_distinct()
    if repeats.any():
        row = repeats.arg_true()[0]
        raise InputError(
            f"Duplicate rows: {hierarchy.leaves[leaf[row]]!r} has more than one at {times[row]} "
            f"({repeats.sum():,} extra in all). Remove or total them, or add the column that "
            "tells them apart to --levels."
        )


def refuse_respellings(table: pl.DataFrame, key: str, keys: Sequence[str], time: str) -> None:
    """Labels like NY and ny that never share a period are one series, typed in two ways."""

    def plain(labels: pl.Series) -> pl.Series:
        return labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")

    labels = table[key].unique().sort()
    if (alike := labels.filter(plain(labels).is_duplicated())).is_empty():
        return
    merged = table.select(*keys, time).with_columns(plain(table[key]))
    if not merged.is_duplicated().any():
        raise InputError(
            f"Column {key!r} spells a label in several ways: {first_few(alike)}. Use one of them."
        )


def refuse_total_rows(table: pl.DataFrame, key: str, time: str, column: str) -> None:
    """A label that always equals the sum of several others would be counted twice."""
    value = pl.col(column)
    sums = table.group_by(key).agg(value.sum()).filter(value != 0).sort(value.abs())
    if sums.height < 3:
        return
    label = sums[key][-1]
    signed = pl.when(pl.col(key).eq_missing(label)).then(value).otherwise(-value)
    by_time = table.group_by(time).agg(signed.sum().abs() <= 1e-3 * value.abs().sum())
    if by_time[column].all():
        raise InputError(
            f"In column {key!r}, {label!r} is the sum of the other labels and would be counted "
            "twice. Remove its rows: totals are added for you."
        )

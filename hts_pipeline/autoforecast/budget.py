"""A grand total that the user fixes, shared out as the forecasts are."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, read_table
from hts_pipeline.hierarchy.tables import Frame, to_polars

Total = float | Frame | Path | str

_LAYOUTS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%Y%m", "%G%V", "%Y%q")


@dataclass(frozen=True)
class Budget:
    history: History
    steps: int
    amounts: Floats
    """One for each step, or one for all of them together."""

    @classmethod
    def read(cls, total: Total, history: History, request: Request, **reading: Any) -> "Budget":
        if isinstance(total, Real):
            amounts = np.array([float(total)])
        else:
            times = history.frequency.times(history.periods + request.horizon)[history.periods :]
            keys = history.hierarchy.keys
            labels = pl.DataFrame() if keys is None else keys
            amounts = _read_amounts(total, times.alias(request.time), labels, reading)
        if not np.isfinite(amounts).all():
            raise InputError("The total must be a finite number.")
        if amounts.min() < 0 and (history.floors[~history.ended] == 0).all():
            raise InputError(
                f"A total is {amounts.min():g}, but the history is never negative, refunds aside."
            )
        return cls(history, request.horizon, amounts)

    def impose(
        self, point: Floats, paths: Floats, notify: Callable[[str], None]
    ) -> tuple[Floats, Floats]:
        """The forecast and its paths, each with the fixed total."""
        hierarchy = self.history.hierarchy
        leaves = np.dstack([point, paths])[hierarchy.n_uppers :]
        within = leaves[:, : self.steps]
        axes = (0,) if len(self.amounts) > 1 else (0, 1)
        free = within.sum(axis=(0, 1))
        gaps = self.amounts[:, None] - within.sum(axis=axes, keepdims=True)
        sizes = abs(within)
        # A path of nothing but zeros borrows the forecast's shares.
        sizes = np.where(sizes.any(axis=axes, keepdims=True), sizes, sizes[..., :1])
        sums = sizes.sum(axis=axes, keepdims=True)
        if ((sums == 0) & (gaps != 0))[..., 0].any():
            raise InputError("Every series is forecast as zero, so the total has no shares.")
        within += gaps * np.divide(sizes, sums, out=sizes, where=sums > 0)
        # What would take a series below its floor falls to the series that have none.
        floors = self.history.floors[:, None, None]
        if (unbounded := np.isinf(floors) & ~self.history.ended[:, None, None]).any():
            excess = np.maximum(floors - within, 0)
            shares = np.where(unbounded, np.maximum(sizes, np.finfo(float).eps), 0)
            shares /= shares.sum(axis=axes, keepdims=True)
            within += excess - shares * excess.sum(axis=axes, keepdims=True)
        digits = 0 if abs(free[0]) >= 1000 else 2
        fixed, mean, low, high = (
            f"{x:,.{digits}f}"
            for x in (self.amounts.sum(), free[0], *np.quantile(free[1:], (0.1, 0.9)))
        )
        notify(
            f"The total is fixed at {fixed}. Left free it is {mean}, "
            f"with an 80% interval of {low} to {high}. Quantiles take the total as met."
        )
        nodes = self.history.settle(leaves)
        return nodes[..., 0], nodes[..., 1:]


def _read_amounts(
    total: Any, times: pl.Series, keys: pl.DataFrame, reading: dict[str, Any]
) -> Floats:
    try:
        return _amounts_at(times, _table(total, times.name, keys, reading))
    except InputError:
        # One year of 2/1/2027 is ambiguous alone, but only one reading gives the periods ahead.
        fits = []
        for layout in () if reading["time_format"] else _LAYOUTS:
            with suppress(InputError):
                table = _table(total, times.name, keys, reading | {"time_format": layout})
                fits.append(_amounts_at(times, table))
        if len(fits) != 1:
            raise
        return fits[0]


def _table(total: Any, time: str, keys: pl.DataFrame, reading: dict[str, Any]) -> pl.DataFrame:
    """The times and the columns of numbers. Totals for a part of the hierarchy are refused."""
    table = read_table(
        total if isinstance(total, Path | str) else to_polars(total, "total"),
        dict.fromkeys(keys.columns, TEXT) | {time: TIME},
        optional=keys.columns,
        may_be_empty=keys.columns,
        others=NUMBER,
        keep_text=True,
        **reading,
    )
    text = table.select(pl.selectors.string())
    labels = {label.casefold() for key in keys for label in key.drop_nulls().unique()}
    for column in text:
        for label in column.drop_nulls().unique(maintain_order=True):
            if column.name in keys or label.casefold() in labels:
                raise InputError(
                    f"The totals name {label!r} in column {column.name!r}, but --total fixes the "
                    "grand total only. Remove the column, or split them with hts allocate --levels."
                )
    return table.drop(text.columns)


def _amounts_at(times: pl.Series, table: pl.DataFrame) -> Floats:
    time = times.name
    if table.width != 2:
        raise InputError(
            f"The totals need {time!r} and one column of numbers, and have {table.width - 1}."
        )
    stamps, values = table[time], table.drop(time).to_series()
    if stamps.dtype != times.dtype:
        raise InputError(f"Write the totals' times as the history's, such as {times[0]}.")
    inside = stamps.is_between(times[0], times[-1])
    stamps, values = stamps.filter(inside), values.filter(inside)
    for wrong, problem in (
        (stamps.filter(stamps.is_duplicated()), "several rows for"),
        (times.filter(~times.is_in(stamps.filter(values.is_not_null()).implode())), "no value for"),
        (stamps.filter(~stamps.is_in(times.implode())), "a row between periods, at"),
    ):
        if len(wrong):
            raise InputError(
                f"The totals have {problem} {wrong[0]}. Give one for each period from {times[0]} "
                f"to {times[-1]}, or one number for them all."
            )
    return values.gather(stamps.arg_sort()).to_numpy()

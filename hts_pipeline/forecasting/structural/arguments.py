"""Checks what a user gives `fit_structural`, and turns it into the model's inputs."""

from collections.abc import Container, Mapping
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.structural.design import COMPONENTS
from hts_pipeline.forecasting.structural.inputs import Inputs, clock_of

_SHORTEST_MONTH = 28
_TAKEN = (*COMPONENTS, "total", "lower", "median", "upper")


def read_times(times: Any) -> pl.Series:
    """As microsecond datetimes, dates or whole numbers."""
    try:
        stamps = pl.Series("time", times)
    except (TypeError, ValueError) as error:
        raise InputError(f"The times cannot be read: {str(error).splitlines()[0]}") from None
    if stamps.is_empty() or stamps.has_nulls():
        raise InputError("Every period needs a time, and there must be at least one.")
    if stamps.dtype.is_integer():
        return stamps.cast(pl.Int64)
    if stamps.dtype not in (pl.Date, pl.Datetime):
        raise InputError(f"The times must be dates, datetimes or whole numbers: {stamps.dtype}.")
    return stamps if stamps.dtype == pl.Date else stamps.dt.cast_time_unit("us")


def check_steps(history: pl.Series, future: pl.Series) -> None:
    """Rows count as consecutive periods, so none may be out of order or left out."""
    if len(history) < 2:
        raise InputError("The history is too short: it has one period.")
    stamps = pl.concat([history, future])
    clock = clock_of(stamps)
    steps = np.diff(clock)
    usual = np.median(steps[: len(history) - 1])
    odd = abs(steps - usual) > (0.15 * usual if usual >= _SHORTEST_MONTH else 1e-9)
    if stamps.dtype == pl.Datetime:  # Clocks change by an hour, at night.
        at_night = (24 * clock[:-1] + 1.5) % 24 < 5
        odd &= ~(np.isclose(24 * abs(steps - usual), 1) & (at_night | (usual > 1.5 / 24)))
    odd |= (usual <= 0) & (steps <= 0)
    if odd.any():
        at = int(odd.argmax())
        raise InputError(
            f"The times must rise in equal steps, but {stamps[at + 1]} follows {stamps[at]}. Give "
            "one row for every period, in order, with NaN for an unknown value."
        )


def numbers(values: ArrayLike, name: str, count: int) -> Floats:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be numbers.") from None
    if array.shape != (count,):
        raise InputError(f"There are {count:,} times, but the {name} have shape {array.shape}.")
    if np.isnan(array).all() or np.nanmax(abs(array)) > 1e100:
        raise InputError(f"The {name} are all unknown, or one is infinite or past 1e100.")
    return array


def read_inputs(
    stamps: pl.Series, covariates: Mapping[str, ArrayLike], holidays: Container[date] | None
) -> Inputs:
    if taken := [name for name in covariates if name in _TAKEN]:
        raise InputError(f"Rename the covariate {taken[0]!r}: the results use that name.")
    days_off = np.empty((0, len(stamps)))
    if holidays is not None:
        if isinstance(holidays, str) or not stamps.dtype.is_temporal():
            raise InputError("Holidays are a collection of dates, and need dated periods.")
        days = stamps.dt.date()
        days_off = np.array([days.is_in([d for d in days.unique() if d in holidays])], np.float64)
    known = {
        name: numbers(values, f"values of {name!r}", len(stamps))
        for name, values in covariates.items()
    }
    return Inputs(clock_of(stamps), known, days_off)

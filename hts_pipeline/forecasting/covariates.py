"""Rules for a user's covariates: how text becomes numbers, and how far an effect is trusted."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError

MAX_LEVELS = 50
LEVEL_MARK = " = "
"""Joins a category's name to a level's, to name the level's indicator."""
NO_LEVEL = "none"
# A slope is trusted in full if it rests on this many periods, and this share of the values' size.
_AMPLE_PERIODS, _AMPLE_RELATIVE_RANGE = 12, 0.05


def levels_of(column: pl.Series) -> pl.Series:
    """Each row's level, whatever its letter case. An empty cell means none."""
    return column.str.to_lowercase().fill_null(NO_LEVEL)


def check_levels(column: pl.Series) -> None:
    if (count := levels_of(column.unique()).n_unique()) > MAX_LEVELS:
        raise InputError(
            f"Covariate {column.name!r} has {count:,} different texts, such as "
            f"{column.drop_nulls()[0]!r}, and a category's limit is {MAX_LEVELS}. Group them, or "
            "write them as numbers."
        )


def as_numbers(column: pl.Series) -> list[pl.Series]:
    """A column of numbers as it is, and for a category an indicator of each level, in order."""
    if column.dtype != pl.String:
        return [column]
    levels = levels_of(column)
    return [
        (levels == level).alias(f"{column.name}{LEVEL_MARK}{level}")
        for level in levels.unique().sort()
    ]


def covariate_of(name: str) -> str:
    """The user's column behind one of `as_numbers`."""
    return name.partition(LEVEL_MARK)[0]


def informative(names: Sequence[str], past: Floats) -> tuple[Ints, int]:
    """The rows of one series' (covariates, periods) to fit, and how many of the last are levels.

    Each category's commonest level is the baseline. A level without a past counts as that one, and
    leaves the fit exactly as it would be if the level never came.
    """
    numbers, categories = [], defaultdict(list)
    for place, name in enumerate(names):
        if LEVEL_MARK not in name:
            numbers.append(place)
        elif (share := np.nansum(past[place])) > 0:
            categories[covariate_of(name)].append((-share, place))
    levels = [place for shares in categories.values() for _, place in sorted(shares)[1:]]
    return np.array(numbers + levels, np.int64), len(levels)


def trusted_range(past: Floats) -> tuple[float, float]:
    """The values at which a covariate's effect levels off: its range, and up to as much again.

    The margin shrinks if the slope rests on a few periods, or on a range that is tiny beside the
    values themselves, since it is then more likely chance than cause.
    """
    past = past[np.isfinite(past)]
    if not past.size:
        return 0.0, 0.0
    low, high = float(past.min()), float(past.max())
    if low == high:
        return low, high
    # Least squares weighs each period by its squared distance from the mean.
    weights = np.square((past - past.mean()) / (high - low))
    periods = weights.sum() ** 2 / np.square(weights).sum()
    relative_range = (high - low) / max(-low, high)
    trust = min(periods / _AMPLE_PERIODS, 1) ** 2 * min(relative_range / _AMPLE_RELATIVE_RANGE, 1)
    return low - trust * (high - low), high + trust * (high - low)

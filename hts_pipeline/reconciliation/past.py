"""Tables of residuals and history, cut to what each fold could have known."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.grids import Grid, on_one_clock
from hts_pipeline.hierarchy.history import actual_values, incoherent_rows
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.reconciliation.method import Requirement


class HistoryWarning(UserWarning):
    """A history can be used, but may not be what the user meant."""


@dataclass(frozen=True)
class StampedValues:
    """(nodes, slots) values with their stamps."""

    grid: Grid
    values: Floats

    def known_at(self, cutoffs: pl.Series | None, window: int | None) -> Iterator[Floats]:
        """The values known at each cutoff; without cutoffs, all of them, once."""
        for slots in known_slots(self.grid, cutoffs, window):
            # Indexing by an array would lay the copy out by column.
            yield self.values[:, slots] if isinstance(slots, slice) else self.values.take(slots, 1)


@dataclass
class Past:
    """The evidence for each forecast column.

    A column's residuals are those of the same name. In a table with actual values beside a
    model's column, as StatsForecast writes its fitted values, they are the difference.
    """

    residuals: Grid | None
    history: Grid | None
    models: Collection[str]
    _actuals: dict[str, StampedValues] = field(default_factory=dict)

    def has_residuals(self, model: str) -> bool:
        return self.residuals is not None or _holds_fitted(self.history, model)

    def records(self, model: str, needs: Collection[Requirement]) -> dict[str, StampedValues]:
        """Those of the needs that the tables can meet."""
        found = {
            Requirement.RESIDUALS: self._residuals,
            Requirement.HISTORY: self._history,
            Requirement.FITTED: self._fitted,
        }
        records = {need.value: find(model) for need, find in found.items() if need in needs}
        return {name: record for name, record in records.items() if record is not None}

    def _residuals(self, model: str) -> StampedValues | None:
        if not self.has_residuals(model):
            return None
        grid = self.residuals or self.history
        assert grid is not None
        if (absent := np.flatnonzero(~grid.present.any(axis=1))).size:
            raise InputError(f"No residuals for {grid.hierarchy.name(absent)}")
        if _holds_fitted(grid, model):
            return StampedValues(grid, grid.values(grid.columns.actual) - grid.values(model))
        return StampedValues(grid, grid.values(matching_column(grid, model, self.models)))

    def _history(self, model: str) -> StampedValues | None:
        grid = self.history or (self.residuals if _holds_fitted(self.residuals, model) else None)
        if grid is None:
            return None
        name = actual_column(grid, model, self.models)
        if name not in self._actuals:
            self._actuals[name] = StampedValues(grid, checked_history(grid, name))
        return self._actuals[name]

    def _fitted(self, model: str) -> StampedValues | None:
        history = self._history(model)
        if history is None:
            return None
        grid = history.grid
        if _holds_fitted(grid, model):
            return StampedValues(grid, grid.values(model))
        if (residuals := self._residuals(model)) is None:
            return None
        if residuals.grid.cutoffs is not None or grid.cutoffs is not None:
            raise InputError(
                f"With cutoffs, ERM needs one history holding {grid.columns.actual!r} "
                f"and the earlier forecasts as {model!r}"
            )
        summed = grid.hierarchy.aggregate(history.values[grid.hierarchy.n_uppers :])
        actual = np.where(np.isnan(history.values), summed, history.values)
        return StampedValues(grid, actual - at_times(residuals, times_of(grid)))


def folds(grid: Grid) -> tuple[pl.Series | None, list[slice]]:
    """The distinct cutoffs, if there are any, and the slots of each."""
    if (cutoffs := grid.cutoffs) is None:
        return None, [slice(None)]
    firsts = cutoffs.is_first_distinct().arg_true()
    return cutoffs.gather(firsts), [slice(*ends) for ends in pairwise([*firsts, len(cutoffs)])]


def known_slots(
    grid: Grid, cutoffs: pl.Series | None, window: int | None
) -> Iterator[Ints | slice]:
    """For each cutoff, the slots known by then, oldest first, in their last `window` times."""
    if cutoffs is None and window is None and grid.cutoffs is None:
        yield slice(None)
        return
    stamps = [stamp for stamp in (times_of(grid), grid.cutoffs, cutoffs) if stamp is not None]
    times, *others = on_one_clock(*stamps)
    limits = np.array([np.inf]) if cutoffs is None else others[-1]
    if grid.cutoffs is None:
        for end in np.searchsorted(times, limits, side="right").tolist():
            yield slice(max(0, end - (window or end)), end)
        return
    issued = others[0]
    in_sample = (times <= issued).all()
    for limit in limits:
        known = (times <= limit) & (issued <= limit)
        if in_sample and known.any():
            # Each cutoff has fitted values of its own, and the latest replace the earlier ones.
            known &= issued == issued[known].max()
        if window is not None and known.any():
            known &= times >= np.unique(times[known])[-window:][0]
        slots = np.flatnonzero(known)
        yield slots[np.argsort(times[slots], kind="stable")]


def reaches_into(past: Grid, forecasts: Grid) -> bool:
    """Whether forecasts without cutoffs would be fitted on their own times, or later ones."""
    if forecasts.cutoffs is not None:
        return False
    with suppress(InputError):  # Residuals may be numbered while forecasts are dated.
        seen, ahead = on_one_clock(times_of(past), times_of(forecasts))
        return bool(seen.max() >= ahead.min())
    return False


def check_window(window: int | None) -> None:
    if window is not None and window < 1:
        raise InputError(f"The window must be at least 1, not {window}")


def at_times(record: StampedValues, times: pl.Series) -> Floats:
    """A record's values at these times, NaN at those it lacks."""
    own, wanted = on_one_clock(times_of(record.grid), times)
    slots = np.minimum(np.searchsorted(own, wanted), len(own) - 1)
    return np.where(own[slots] == wanted, record.values[:, slots], np.nan)


def matching_column(grid: Grid, model: str, models: Collection[str]) -> str:
    """The column of the same name, or else the table's only one, unless that is another's."""
    names = grid.value_names
    if model in names:
        return model
    if len(names) == 1 and names[0] not in models:
        return names[0]
    raise InputError(f"No column {model!r} in the {grid.what}; found {first_few(names)}")


def actual_column(history: Grid, model: str, models: Collection[str]) -> str:
    actual = history.columns.actual
    return actual if actual in history.value_names else matching_column(history, model, models)


def checked_history(history: Grid, name: str, needed: Ints | None = None) -> Floats:
    """A history's (nodes, slots), with a warning if it does not add up or has empty ends."""
    values = actual_values(history, name, needed)
    top = history.hierarchy.n_uppers
    if (blank := np.flatnonzero((np.isnan(values[top:]) & history.present[top:]).any(1))).size:
        warnings.warn(
            f"The history of {history.hierarchy.name(top + blank)} starts or ends with empty "
            "values, which count as times when the series did not exist",
            HistoryWarning,
            stacklevel=2,
        )
    if (wrong := incoherent_rows(history.hierarchy, values)).size:
        warnings.warn(
            f"The history does not add up at {history.hierarchy.name(wrong)}; "
            "the sums of the leaves are used",
            HistoryWarning,
            stacklevel=2,
        )
    return values


def _holds_fitted(grid: Grid | None, model: str) -> bool:
    if grid is None or model == grid.columns.actual:
        return False
    return {model, grid.columns.actual} <= set(grid.value_names)


def times_of(grid: Grid) -> pl.Series:
    if grid.times is None:
        raise InputError(f"No column {grid.columns.time!r} in the {grid.what}")
    return grid.times

"""Reconcile a table of forecasts at several time grains, across series too if they add up."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import CrossTemporal, Hierarchy
from hts_pipeline.hierarchy.grids import NIXTLA, Columns, Grid
from hts_pipeline.hierarchy.inputs import as_hierarchy, series_of
from hts_pipeline.hierarchy.opening import Opening
from hts_pipeline.hierarchy.tables import Frame, as_text, to_polars, with_values
from hts_pipeline.reconciliation.column_roles import column_roles
from hts_pipeline.reconciliation.cross_temporal import fit_grains
from hts_pipeline.reconciliation.frames import moved_interval
from hts_pipeline.reconciliation.grain_times import (
    elapsed_parts,
    opening_of,
    periods_of,
    stamped_at_last_step,
)
from hts_pipeline.reconciliation.method import Requirement
from hts_pipeline.reconciliation.nonnegative import suggesting_allow_negative
from hts_pipeline.reconciliation.past import Past, StampedValues, check_window
from hts_pipeline.reconciliation.registry import get_method, methods_without
from hts_pipeline.reconciliation.rounding import round_tree
from hts_pipeline.threads import one_thread

_UNAVAILABLE = (Requirement.HISTORY, Requirement.COVARIANCE)


@one_thread()
def reconcile_grains(
    forecasts: Frame,
    hierarchy: Any = None,
    method: str | None = None,
    *,
    residuals: Frame | None = None,
    history: Frame | None = None,
    factors: Mapping[str, int] | None = None,
    week_start: str | None = None,
    closed: Collection[date] = (),
    nonnegative: bool | None = None,
    pin: Iterable[tuple[str, str]] = (),
    whole: bool = False,
    middle_level: str | None = None,
    window: int | None = None,
    columns: Columns = NIXTLA,
    notify: Callable[[str], None] = lambda message: None,
) -> Frame:
    """The forecasts made to add up over time, and over the hierarchy if there is one.

    Args:
        forecasts: As for `reconcile`, with a column `grain`. The finest grain's times are
            consecutive, but for weekdays or hours that they always skip. Every whole period within
            them has a forecast.
        hierarchy: As for `reconcile`. Without one, each series is reconciled over time alone.
        method: By default `wls_var` given residuals, and otherwise `wls_struct`.
        residuals: With a column `grain` too. Those of a grain serve all its periods.
        history: Actual values at the finest grain, for periods already under way.
        factors: Each grain's number of steps, in place of the calendar. A period's time is then
            that of its first step.
        week_start: The day on which weeks begin. Without it they must be stamped on Mondays.
        closed: Dates without steps, such as holidays among business days.
        nonnegative: By default, for a model none of whose forecasts is negative.
        pin: (id, grain) pairs that keep their base forecasts.
        whole: Round to whole units that still add up.
        middle_level: The level that middle-out keeps.
        window: Use only this many of the latest times of residuals.
        columns: The names of the tables' columns.
        notify: Is told which method was chosen, and which steps were taken as closed.

    Returns:
        The forecasts' rows, in their order and in the same kind of frame.

    Examples:
        >>> months = [date(2025, month, 1) for month in (1, 1, 2, 3)]
        >>> grains = ["quarter", "month", "month", "month"]
        >>> plan = pl.DataFrame({"grain": grains, "ds": months, "units": [36, 9, 10, 11]})
        >>> coherent = hts.reconcile_grains(plan.with_columns(unique_id=pl.lit("shop")))
        >>> coherent["units"].round().to_list()
        [33.0, 10.0, 11.0, 12.0]
    """
    table = to_polars(forecasts, "forecasts", [columns.grain, columns.time])
    if hierarchy is None:
        series = series_of(table, "forecasts", columns.id)
    else:
        series = as_hierarchy(hierarchy, columns.id)
    if method is None:
        method = "wls_struct" if residuals is None else "wls_var"
        notify(f"Method: {method}")
    chosen = get_method(method, middle_level=middle_level)
    if not chosen.needs.isdisjoint(_UNAVAILABLE):
        raise InputError(f"Across grains, use one of {', '.join(methods_without(*_UNAVAILABLE))}")
    check_window(window)
    errors = {}
    if Requirement.RESIDUALS in chosen.needs:
        if residuals is None:
            raise InputError(f"{method} needs residuals")
        given = to_polars(residuals, "residuals", [columns.grain])
        errors = _grids(given, series, "residuals", columns)
    actuals = None if history is None else Grid.of(history, series, "history", columns)
    pin = [(name, str(grain).lower()) for name, grain in pin]
    if factors is not None:
        factors = {str(grain).lower(): length for grain, length in factors.items()}

    # Row numbers ride along as text, so that they are not taken for values.
    row = "#" + max(table.columns, key=len)
    numbered = table.with_row_index(row).with_columns(pl.col(row).cast(pl.String))
    by_fold = numbered.partition_by(columns.cutoff) if columns.cutoff in table else [numbered]
    results: dict[str, np.ndarray] = {}
    records: dict[tuple[str, str], StampedValues] = {}
    folds = [_grids(fold, series, "forecasts", columns) for fold in by_fold]
    spacing = factors or opening_of(folds, errors, actuals, week_start, closed)
    if isinstance(spacing, Opening) and spacing.description:
        notify(f"Taken as closed: {spacing.description}")
    roles = None
    for grids in folds:
        periods = periods_of(grids, spacing, week_start)
        structure = CrossTemporal(series, periods)
        finest = grids[periods.grains[-1]]
        cutoff = None if finest.cutoffs is None else finest.cutoffs[:1]
        if roles is None:
            roles = column_roles(finest, _same_at_all_grains(grids))
            roles.report(notify)
        models = roles.models
        for model in models:
            known = {}
            for grain in errors.keys() & grids.keys():
                if (model, grain) not in records:
                    own = errors[grain]
                    if cutoff is not None:
                        own = stamped_at_last_step(own, grain, periods, factors, week_start)
                    past = Past(own, None, models).records(model, [Requirement.RESIDUALS])
                    records[model, grain] = past[Requirement.RESIDUALS]
                known[grain] = next(records[model, grain].known_at(cutoff, window))
            base = {grain: grid.complete(model) for grain, grid in grids.items()}
            elapsed = dict.fromkeys(grids, np.zeros(1))
            if isinstance(spacing, Opening):
                elapsed |= elapsed_parts(periods, actuals, model, models, spacing)
            remaining = {grain: base[grain] - elapsed[grain] for grain in grids}
            reconciler = fit_grains(structure, method, residuals=known, middle_level=middle_level)
            values: Mapping[str, np.ndarray] = reconciler.apply(
                remaining, nonnegative=bool(nonnegative), pin=pin
            )
            floored = bool((table[model] >= 0).all()) if nonnegative is None else nonnegative
            if floored and any((array < 0).any() for array in values.values()):
                with suggesting_allow_negative():
                    values = reconciler.apply(remaining, nonnegative=True, pin=pin)
            if whole:
                stacked = structure.stack(values)[:, None]
                values = structure.split(round_tree(structure.hierarchy, stacked)[:, 0])
            for grain, grid in grids.items():
                total = values[grain] + elapsed[grain]
                moved = {
                    edge: moved_interval(
                        grid.values(edge), total - base[grain], nonnegative, floored
                    )
                    for edge in roles.quantiles[model]
                }
                positions = grid.table[row].cast(pl.Int64).to_numpy()
                for name, array in {model: total, **moved}.items():
                    results.setdefault(name, np.empty(table.height))[positions] = grid.column(array)
    return with_values(forecasts, results)


def _same_at_all_grains(grids: dict[str, Grid]) -> list[str]:
    """The columns with the same values in long periods as in short ones."""
    first, *others = grids.values()
    return [
        name
        for name in first.value_names
        if others
        and (first.table[name] != 0).any()
        and all(set(grid.table[name]) == set(first.table[name]) for grid in others)
    ]


def _grids(table: pl.DataFrame, series: Hierarchy, what: str, columns: Columns) -> dict[str, Grid]:
    labels = as_text(table[columns.grain]).str.to_lowercase()
    if labels.has_nulls() or labels.is_empty():
        raise InputError(f"Empty {columns.grain} in the {what}")
    return {
        grain: Grid.of(table.filter(labels == grain), series, f"{what} by {grain}", columns)
        for grain in labels.unique(maintain_order=True)
    }

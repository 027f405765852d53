"""Reconcile tables of forecasts: every horizon, model and fold in one call."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.grids import NIXTLA, Columns, Grid
from hts_pipeline.hierarchy.inputs import as_hierarchy
from hts_pipeline.hierarchy.tables import Frame, with_values
from hts_pipeline.reconciliation.column_roles import column_roles
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.frame_inputs import BoundsById, read_bounds, read_covariance
from hts_pipeline.reconciliation.method import Evidence, Method, Requirement
from hts_pipeline.reconciliation.nonnegative import apply_with_floors, never_negative
from hts_pipeline.reconciliation.past import Past, StampedValues, check_window, folds, reaches_into
from hts_pipeline.reconciliation.reconciler import Reconciler, check_structure
from hts_pipeline.reconciliation.registry import get_method
from hts_pipeline.reconciliation.rounding import round_tree
from hts_pipeline.threads import one_thread


@one_thread()
def reconcile(
    forecasts: Frame,
    hierarchy: Any,
    method: str | Sequence[str] | None = None,
    *,
    residuals: Frame | None = None,
    history: Frame | None = None,
    covariance: Frame | Covariance | None = None,
    nonnegative: bool | None = None,
    bounds: BoundsById | Frame | None = None,
    pin: Iterable[str] = (),
    whole: bool = False,
    middle_level: str | int | None = None,
    window: int | None = None,
    columns: Columns = NIXTLA,
    notify: Callable[[str], None] = lambda message: None,
) -> Frame:
    """The forecasts made to add up, with the same rows and columns in the same kind of frame.

    Args:
        forecasts: `unique_id`, `ds`, optionally `cutoff`, and a column for each model. Actual
            values in `y` beside them stay as they are. So do columns such as a year or a
            price. Intervals and quantiles move with their forecast.
        hierarchy: A `Hierarchy`, or a frame or list of (parent, child) edges.
        method: A name in `METHODS`. A list of names repeats the rows, with a column `method`. By
            default `mint_custom` given a covariance, `mint_shrink` given residuals, and otherwise
            `wls_struct`.
        residuals: Actual minus forecast, in columns named like the forecasts'.
        history: Actual values, for shares and ERM. A fold sees only the residuals and history up
            to its cutoff.
        covariance: The id and a column for each id, or a column `variance`.
        nonnegative: True allows no value below zero, and False any. By default only series with
            a negative forecast or bound may have one.
        bounds: {id: (lower, upper)}, or a frame of the id, `lower`, `upper` and optionally `ds`.
        pin: Ids that keep their base forecasts.
        whole: Round to whole units that still add up. It needs a strict tree.
        middle_level: For middle-out: a level's name, its depth, or one of its nodes.
        window: Use only this many of the latest times of residuals and history.
        columns: The names of the tables' columns.
        notify: Is told which method was chosen, which columns were not reconciled, and if the
            past overlaps the forecasts.

    Returns:
        The forecasts' rows, in their order and in double precision.

    Examples:
        >>> base = pl.DataFrame({"unique_id": ["T", "A", "B"], "ds": 1, "ets": [10, 4, 3]})
        >>> hts.reconcile(base, {"T": ["A", "B"]}, "ols")["ets"].round(6).to_list()
        [9.0, 5.0, 4.0]
    """
    structure = as_hierarchy(hierarchy, columns.id)
    grid = Grid.of(forecasts, structure, "forecasts", columns)
    roles = column_roles(grid)
    roles.report(notify)
    models = roles.models
    if columns.actual in set(grid.value_names) - set(models):
        notify(f"Leaving {columns.actual} as it is: it holds the actual values")
    past = Past(
        None if residuals is None else Grid.of(residuals, structure, "residuals", columns),
        None if history is None else Grid.of(history, structure, "history", columns),
        models,
    )
    weights = None if covariance is None else read_covariance(covariance, structure, columns)
    check_window(window)
    if method is None:
        method = default_method(structure, past.has_residuals(models[0]), weights is not None)
        notify(f"Method: {method}")
    names = [method] if isinstance(method, str) else list(method)
    methods = {name: get_method(name, middle_level=middle_level) for name in names}
    if not methods:
        raise InputError("The list of methods is empty")
    for name, chosen in methods.items():
        check_structure(structure, chosen, name)
    if weights is not None and not any(Requirement.COVARIANCE in m.needs for m in methods.values()):
        raise InputError(f"Only mint_custom takes a covariance, not {', '.join(methods)}")
    pinned = [pin] if isinstance(pin, str) else [str(name) for name in pin]
    lower, upper = (None, None) if bounds is None else read_bounds(bounds, grid)
    if whole and lower is not None and upper is not None:
        lower, upper = np.ceil(lower), np.floor(upper)

    results: dict[str, dict[str, np.ndarray]] = {name: {} for name in methods}
    for model in models:
        base = grid.complete(model)
        if whole and pinned:
            _check_whole_pins(grid, base, pinned)
        floored = np.full(structure.n_nodes, bool(nonnegative))
        if nonnegative is None:
            floored = never_negative(structure, base, lower, upper)
        records = past.records(model, {need for m in methods.values() for need in m.needs})
        if model == models[0] and any(reaches_into(r.grid, grid) for r in records.values()):
            notify(
                "The residuals or history reach into the times forecast, and are used in full. "
                f"For a backtest, give the forecasts a column {columns.cutoff}"
            )
        for name, chosen in methods.items():
            _check_evidence(name, chosen, records, weights)
            values: np.ndarray = np.empty_like(base)
            for slots, reconciler in _by_fold(grid, name, chosen, records, weights, window):
                own = base[:, slots]
                low, high = (None if side is None else side[:, slots] for side in (lower, upper))
                values[:, slots] = (
                    reconciler.apply(own, nonnegative=True, lower=low, upper=high, pin=pinned)
                    if nonnegative
                    else apply_with_floors(reconciler, own, floored, low, high, pinned)
                )
            if whole:
                values = round_tree(structure, values)
            results[name][model] = grid.column(values)
            for edge in roles.quantiles[model]:
                moved = moved_interval(
                    grid.values(edge), values - base, nonnegative, floored[:, None], lower, upper
                )
                results[name][edge] = grid.column(moved)
    if isinstance(method, str):
        return with_values(forecasts, results[method])
    return _stacked(forecasts, results)


def default_method(hierarchy: Hierarchy, has_residuals: bool, has_covariance: bool) -> str:
    """The method that makes the most of what there is."""
    if has_covariance:
        return "mint_custom"
    if has_residuals:
        return "mint_shrink"
    return "wls_struct" if hierarchy.is_summed else "ols"


def _by_fold(
    grid: Grid,
    name: str,
    method: Method,
    records: dict[str, StampedValues],
    covariance: Covariance | None,
    window: int | None,
) -> Iterator[tuple[slice, Reconciler]]:
    """Each fold's slots and its fit. A method that learns nothing from the past is fitted once.

    The tables were checked as a whole, so the folds skip the checks of `fit`.
    """
    cutoffs, fold_slots = folds(grid)
    known = {need: records[need].known_at(cutoffs, window) for need in method.needs & set(records)}
    for fold, slots in enumerate(fold_slots if known else [slice(None)]):
        evidence = {str(need): next(values) for need, values in known.items()}
        try:
            rule = method.fit(grid.hierarchy, Evidence(**evidence, covariance=covariance))
        except TooLittleEvidenceError as error:
            if cutoffs is None:
                raise TooLittleEvidenceError(f"{name}: {error}") from None
            raise TooLittleEvidenceError(
                f"{name} at the cutoff {cutoffs[fold]}: {error}. A fold sees only what came up to "
                "its cutoff, so give earlier values, such as fitted ones, or drop that fold"
            ) from None
        yield slots, Reconciler(grid.hierarchy, rule)


def _check_evidence(
    name: str, method: Method, records: dict[str, StampedValues], covariance: Covariance | None
) -> None:
    lacking = method.needs - {*records, Requirement.SUMS, Requirement.TREE}
    if Requirement.FITTED in lacking:
        raise InputError(f"{name} needs history and residuals")
    if covariance is not None:
        lacking -= {Requirement.COVARIANCE}
    if lacking:
        raise InputError(f"{name} needs {' and '.join(sorted(lacking))}")


def _check_whole_pins(grid: Grid, base: Floats, pinned: list[str]) -> None:
    fractional = np.zeros(base.shape, bool)
    rows = grid.hierarchy.rows(pinned)
    fractional[rows] = base[rows] % 1 != 0
    grid.refuse(fractional, "Rounding would move these pinned forecasts, which are not whole")


def moved_interval(
    edge: Floats,
    change: Floats,
    nonnegative: bool | None,
    floored: Bools | bool,
    lower: Floats | None = None,
    upper: Floats | None = None,
) -> Floats:
    """Quantiles do not add up, so an interval keeps its width and follows its forecast."""
    values = edge + change
    if lower is not None and upper is not None:
        values = np.where(values < lower, lower, np.where(values > upper, upper, values))
    # An edge that was given below zero may stay there, unless nothing may.
    return np.where(floored & ((edge >= 0) | bool(nonnegative)), np.maximum(values, 0), values)


def _stacked(forecasts: Frame, results: dict[str, dict[str, np.ndarray]]) -> Frame:
    parts = [with_values(forecasts, values) for values in results.values()]
    if "method" in parts[0].columns:
        raise InputError("The forecasts already have a column named method")
    if isinstance(parts[0], pl.DataFrame):
        named = zip(parts, results, strict=True)
        return pl.concat(part.with_columns(method=pl.lit(name)) for part, name in named)
    import pandas as pd

    named = zip(parts, results, strict=True)
    keep_index = any(forecasts.index.names)
    return pd.concat(
        [part.assign(method=name) for part, name in named], ignore_index=not keep_index
    )

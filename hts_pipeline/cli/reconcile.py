"""`hts reconcile`: make a user's own point forecasts add up."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hts_pipeline.cli import options
from hts_pipeline.errors import InputError


def command(
    forecasts: Annotated[
        Path,
        Argument(
            help="CSV, Parquet or a workbook: unique_id, ds, any cutoff, and a column a model."
        ),
    ],
    hierarchy: options.Edges = None,
    levels: options.KeyLevels = None,
    method: Annotated[
        str,
        Option(
            help="bottom_up, top_down, middle_out (the last two also with _avg_prop or _prop_avg), "
            "ols, wls_struct, wls_var, mint_sample, mint_shrink, mint_custom, erm or erm_ridge; "
            "or several, with commas. By default mint_shrink given residuals, else wls_struct."
        ),
    ] = "",
    residuals: Annotated[
        Path | None, Option(help="Actual minus forecast, in the forecasts' columns.")
    ] = None,
    history: Annotated[Path | None, Option(help="Actual values, for shares and ERM.")] = None,
    covariance: Annotated[
        Path | None, Option(help="For mint_custom: unique_id, and variance or a column an id.")
    ] = None,
    nonnegative: Annotated[
        bool | None,
        Option(
            "--nonnegative/--allow-negative",
            help="Allow no value below zero, or any. By default only series that have one may.",
        ),
    ] = None,
    bounds: Annotated[
        Path | None, Option(help="Limits: unique_id, lower or upper or both, and any ds.")
    ] = None,
    pin: Annotated[
        list[str] | None,
        Option(help="An id that keeps its forecast; across grains, ID@GRAIN. May be repeated."),
    ] = None,
    whole: options.Whole = False,
    middle_level: Annotated[
        str | None, Option(help="For middle_out: a depth, the top being 0, or an id at that depth.")
    ] = None,
    window: options.Window = None,
    constraints: Annotated[
        Path | None,
        Option(help="In place of edges: a column an id, and a row of weights that sum to zero."),
    ] = None,
    week_start: options.WeekStart = None,
    closed: options.Closed = None,
    out: options.Out = None,
    id_col: options.IdColumn = "unique_id",
    time_col: options.TimeColumn = "ds",
    cutoff_col: options.CutoffColumn = "cutoff",
    actual_col: options.ActualColumn = "y",
    forecast_cols: options.ForecastColumns = "",
    grain_col: options.GrainColumn = "grain",
    parent_col: options.ParentColumn = "parent",
    child_col: options.ChildColumn = "child",
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Make your own forecasts add up, for every model, horizon and backtest fold at once.

    The result has the rows and columns of FORECASTS. If a column `grain` holds several of hour,
    day, week, month, quarter and year, the forecasts are made to add up over time too. With
    --levels, key columns name the series, and an empty key means "all".

    `hts reconcile base.csv --levels region/store --time-col date --pin total`

    `hts reconcile base.csv --hierarchy edges.csv --method ols`

    `hts reconcile base.csv --hierarchy edges.csv --residuals errors.csv --nonnegative`

    `hts reconcile plan.csv --hierarchy edges.csv --pin Total --bounds capacity.csv --round`
    """
    import numpy as np

    from hts_pipeline.cli.inputs import (
        column_names,
        plain_warnings,
        read_bounds,
        read_covariance,
        read_hierarchy,
        read_series,
        split_names,
    )
    from hts_pipeline.cli.keyed import hierarchy_with_totals, named_as, with_ids
    from hts_pipeline.cli.output import check_out, emit, say
    from hts_pipeline.files import NUMBER, read_table
    from hts_pipeline.hierarchy import from_constraints
    from hts_pipeline.hierarchy.grids import Columns
    from hts_pipeline.hierarchy.keys import parse_levels
    from hts_pipeline.reconciliation.frames import reconcile
    from hts_pipeline.reconciliation.grain_frames import reconcile_grains

    check_out(out, forecasts, hierarchy, residuals, history, covariance, bounds, constraints)
    columns = Columns(
        id_col, time_col, cutoff_col, actual_col, grain_col, column_names(forecast_cols)
    )
    text: dict[str, Any] = {"decimal": decimal, "encoding": encoding}
    clock: dict[str, Any] = {"time_format": time_format, "time_zone": time_zone}
    if sum(map(bool, (hierarchy, constraints, levels))) > 1:
        raise InputError("Give either --hierarchy or --constraints or --levels")
    keys = parse_levels(levels)[-1] if levels else ()
    structure = read_hierarchy(hierarchy, parent_col, child_col, **text) if hierarchy else None
    if constraints:
        weights = read_table(constraints, {}, others=NUMBER, notify=say, **text).fill_null(0)
        structure = from_constraints(weights.to_numpy(), weights.columns)
    read: Callable[..., Any] = partial(read_series, columns=columns, keys=keys, **clock, **text)
    base = read(forecasts, optional=(time_col,), keep_text=True, sheet=sheet)
    if has_grains := grain_col in base and base[grain_col].n_unique() > 1:
        read = partial(read, offsets="local")
        if getattr(base.schema.get(time_col), "time_zone", None):
            base = read(forecasts, keep_text=True, sheet=sheet)
    if levels:
        structure = hierarchy_with_totals([base], levels)

    def by_id(table: Any) -> Any:
        return with_ids(table, structure, id_col) if structure else table

    names = split_names(method)
    one = names[0] if names else None
    common: dict[str, Any] = {
        "residuals": residuals and by_id(read(residuals)),
        "history": history and by_id(read(history)),
        "nonnegative": nonnegative,
        "whole": whole,
        "middle_level": middle_level,
        "window": window,
        "columns": columns,
        "notify": say,
    }
    with plain_warnings():
        if has_grains:
            if bounds or covariance or len(names) > 1:
                raise InputError("Across grains, give one method and no --bounds or --covariance")
            pairs = [name.rpartition("@")[::2] for name in pin or []]
            if not all(name for name, _ in pairs):
                raise InputError("Across grains, write a pin as ID@GRAIN, such as Total@year")
            result = reconcile_grains(
                by_id(base),
                structure,
                one,
                pin=pairs,
                week_start=week_start,
                closed=closed or (),
                **common,
            )
        elif structure is None:
            raise InputError("Give the edges with --hierarchy, or the key columns with --levels")
        else:
            result = reconcile(
                by_id(base),
                structure,
                names if len(names) > 1 else one,
                covariance=covariance and read_covariance(covariance, id_col, **text),
                bounds=bounds and by_id(read_bounds(bounds, columns, keys, **clock, **text)),
                pin=pin or [],
                **common,
            )
    if levels:
        result = named_as(base, result, structure, id_col).with_columns(
            # An id column beside the keys only passes through.
            *(c.gather(np.arange(result.height) % len(c)) for c in base if c.name == id_col)
        )
        result = result.select(dict.fromkeys([*base.columns, *result.columns]).keys())
    emit(result, out)

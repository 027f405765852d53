"""`hts allocate`: split totals down a hierarchy or down in time."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hts_pipeline.cli import options
from hts_pipeline.errors import InputError


def command(
    totals: Annotated[
        Path,
        Argument(
            help="CSV, Parquet or a workbook: unique_id (the top, if left out), ds and values."
        ),
    ],
    hierarchy: options.Edges = None,
    levels: options.KeyLevels = None,
    history: Annotated[Path | None, Option(help="Actual values, whose shares are used.")] = None,
    forecasts: Annotated[Path | None, Option(help="Or forecasts, whose shares are used.")] = None,
    by: Annotated[
        str,
        Option(
            help="Take shares from the same month, quarter, week, weekday, day or hour only; "
            "or several, with commas."
        ),
    ] = "",
    proportions: Annotated[
        str, Option(help="prop_avg shares out the sums; avg_prop averages each time's shares.")
    ] = "prop_avg",
    window: options.Window = None,
    whole: options.Whole = False,
    grain: Annotated[str | None, Option(help="To split in time: the totals' grain.")] = None,
    to: Annotated[str | None, Option(help="To split in time: the finer grain.")] = None,
    smooth: Annotated[
        bool | None,
        Option(help="In time: avoid steps between totals. By default, for months and quarters."),
    ] = None,
    week_start: options.WeekStart = None,
    closed: options.Closed = None,
    out: options.Out = None,
    id_col: options.IdColumn = "unique_id",
    time_col: options.TimeColumn = "ds",
    cutoff_col: options.CutoffColumn = "cutoff",
    actual_col: options.ActualColumn = "y",
    forecast_cols: options.ForecastColumns = "",
    parent_col: options.ParentColumn = "parent",
    child_col: options.ChildColumn = "child",
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    subtotals: options.Subtotals = "refuse",
) -> None:
    """Split totals by the shares in a history or in forecasts, down a hierarchy or down in time.

    `hts allocate budget.csv --hierarchy edges.csv --history sales.csv --by month`

    `hts allocate budget.csv --levels region/store --time-col date --forecasts plan.csv --round`

    `hts allocate budget.csv --hierarchy edges.csv --forecasts cities.csv --round`

    `hts allocate budget.csv --grain month --to day --history daily.csv`
    """
    from hts_pipeline.cli.inputs import (
        column_names,
        plain_warnings,
        read_hierarchy,
        read_series,
        split_names,
        with_integer_keys,
    )
    from hts_pipeline.cli.keyed import hierarchy_of, read_keyed, with_keys
    from hts_pipeline.cli.output import check_out, emit, say
    from hts_pipeline.hierarchy.grids import Columns
    from hts_pipeline.hierarchy.keys import parse_levels
    from hts_pipeline.reconciliation.allocation import allocate
    from hts_pipeline.reconciliation.time_allocation import allocate_in_time

    check_out(out, totals, hierarchy, history, forecasts)
    if (grain is None) != (to is None) or sum(map(bool, (hierarchy, levels, grain))) != 1:
        raise InputError("Give either --hierarchy, or --grain and --to, or --levels")
    columns = Columns(
        id_col, time_col, cutoff_col, actual_col, forecasts=column_names(forecast_cols)
    )
    reading: dict[str, Any] = {
        "columns": columns,
        "time_format": time_format,
        "time_zone": time_zone,
        "offsets": "local" if by or grain else "utc",
        "decimal": decimal,
        "encoding": encoding,
    }

    def read(path: Path, is_totals: bool = False) -> Any:
        own: dict[str, Any] = reading | {"sheet": sheet if is_totals else None}
        if levels:
            return read_keyed(path, levels, is_totals=is_totals, subtotals=subtotals, **own)
        needs_ids = hierarchy is not None and not is_totals
        return read_series(path, optional=(time_col,) if needs_ids else (id_col, time_col), **own)

    amounts = read(totals, is_totals=True)
    common: dict[str, Any] = {
        "history": history and read(history),
        "forecasts": forecasts and read(forecasts),
        "by": split_names(by),
        "proportions": proportions,
        "window": window,
        "whole": whole,
        "columns": columns,
        "notify": say,
    }
    parts = common["history" if history else "forecasts"]
    with plain_warnings():
        if levels:
            if parts is None:
                raise InputError("With --levels, give --history or --forecasts")
            structure = hierarchy_of(parts, levels)
            result = with_keys(allocate(amounts, structure, **common), structure, id_col)
            result = with_integer_keys(result, parts, *parse_levels(levels)[-1])
        elif hierarchy is not None:
            edges = read_hierarchy(hierarchy, parent_col, child_col, encoding=encoding)
            result = allocate(amounts, edges, **common)
        else:
            assert grain is not None and to is not None
            result = allocate_in_time(
                amounts,
                grain,
                to,
                week_start=week_start,
                closed=closed or (),
                smooth=smooth,
                **common,
            )
    if actual_col in amounts and actual_col not in result:
        say(f"Leaving out {actual_col}: it holds the actual values")
    emit(with_integer_keys(result, parts, id_col), out)

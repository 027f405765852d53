"""`hts allocate`: split totals down a hierarchy or down in time."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hts_pipeline.cli import options
from hts_pipeline.errors import InputError


def command(
    totals: Annotated[
        Path, Argument(help="CSV or Parquet: unique_id (the top, if left out), ds and values.")
    ],
    hierarchy: options.Edges = None,
    levels: Annotated[
        str | None, Option(help="In place of edges: key columns, as in `hts forecast`.")
    ] = None,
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
        str, Option(help="avg_prop averages each time's shares; prop_avg shares out the sums.")
    ] = "avg_prop",
    window: options.Window = None,
    whole: options.Whole = False,
    grain: Annotated[str | None, Option(help="To split in time: the totals' grain.")] = None,
    to: Annotated[str | None, Option(help="To split in time: the finer grain.")] = None,
    week_start: options.WeekStart = None,
    closed: options.Closed = None,
    out: options.Out = None,
    id_col: options.IdColumn = "unique_id",
    time_col: options.TimeColumn = "ds",
    cutoff_col: options.CutoffColumn = "cutoff",
    actual_col: options.ActualColumn = "y",
    parent_col: options.ParentColumn = "parent",
    child_col: options.ChildColumn = "child",
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
) -> None:
    """Split totals by the shares in a history or in forecasts, down a hierarchy or down in time.

    `hts allocate budget.csv --hierarchy edges.csv --history sales.csv --by month`

    `hts allocate budget.csv --levels region/store --time-col date --forecasts plan.csv --round`

    `hts allocate budget.csv --hierarchy edges.csv --forecasts cities.csv --round`

    `hts allocate budget.csv --grain month --to day --history daily.csv`
    """
    from hts_pipeline.cli.inputs import plain_warnings, read_hierarchy, read_series, split_names
    from hts_pipeline.cli.keyed import hierarchy_of, read_keyed, with_keys
    from hts_pipeline.cli.output import check_out, emit, say
    from hts_pipeline.hierarchy.grids import Columns
    from hts_pipeline.reconciliation.allocation import allocate
    from hts_pipeline.reconciliation.time_allocation import allocate_in_time

    check_out(out)
    if (grain is None) != (to is None) or sum(map(bool, (hierarchy, levels, grain))) != 1:
        raise InputError("Give either --hierarchy, or --grain and --to, or --levels")
    columns = Columns(id_col, time_col, cutoff_col, actual_col)
    reading: dict[str, Any] = {
        "columns": columns,
        "time_format": time_format,
        "time_zone": time_zone,
        "offsets": "local" if by or grain else "utc",
    }

    def read(path: Path, is_totals: bool = False) -> Any:
        if levels:
            return read_keyed(path, levels, is_totals=is_totals, **reading)
        return read_series(path, optional=(id_col, time_col), **reading)

    amounts = read(totals, is_totals=True)
    common: dict[str, Any] = {
        "history": history and read(history),
        "forecasts": forecasts and read(forecasts),
        "by": split_names(by),
        "proportions": proportions,
        "window": window,
        "whole": whole,
        "columns": columns,
    }
    with plain_warnings():
        if levels:
            parts = common["history" if history else "forecasts"]
            if parts is None:
                raise InputError("With --levels, give --history or --forecasts")
            structure = hierarchy_of(parts, levels)
            result = with_keys(allocate(amounts, structure, **common), structure, id_col)
        elif hierarchy is not None:
            result = allocate(amounts, read_hierarchy(hierarchy, parent_col, child_col), **common)
        else:
            assert grain is not None and to is not None
            result = allocate_in_time(
                amounts, grain, to, week_start=week_start, closed=closed or (), notify=say, **common
            )
    if actual_col in amounts and actual_col not in result:
        say(f"Leaving out {actual_col}: it holds the actual values")
    emit(result, out)

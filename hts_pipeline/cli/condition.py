"""`hts condition`: make a user's own forecast distributions add up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hts_pipeline.cli import options
from hts_pipeline.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from hts_pipeline.hierarchy.grids import Columns

_DEFAULT_DRAWS = 1_000


def command(
    distributions: Annotated[
        list[Path],
        Argument(
            help="CSV, Parquet or workbooks with unique_id and any ds. Parameters: distribution "
            "(normal, poisson, nbinom), mean, and sd or size. Pmfs: value, probability. "
            "Samples: value and any sample."
        ),
    ],
    hierarchy: options.Edges = None,
    levels: options.KeyLevels = None,
    method: Annotated[
        str | None,
        Option(
            help="gaussian, t, convolution, enumeration, mixcond, tdcond, buis, project or "
            "bootstrap. By default the most exact that fits."
        ),
    ] = None,
    covariance: Annotated[
        Path | None,
        Option(help="unique_id and a column an id, for all nodes or all totals. It replaces sds."),
    ] = None,
    residuals: Annotated[
        Path | None,
        Option(help="unique_id, ds, and actual minus forecast. Their covariance replaces sds."),
    ] = None,
    keep_sd: Annotated[
        bool, Option("--keep-sd", help="Take only correlations from the covariance or residuals.")
    ] = False,
    dof: Annotated[
        float | None, Option(help="For t: degrees of freedom, if not learnt from residuals.")
    ] = None,
    quantiles: Annotated[
        str | None, Option(help="Levels such as 0.05,0.5,0.95. By default seven, 0.03 to 0.97.")
    ] = None,
    pmfs_out: Annotated[Path | None, Option(help="Write the counts' pmfs to this file.")] = None,
    draws_out: Annotated[Path | None, Option(help="Write joint draws to this file.")] = None,
    draws: Annotated[int | None, Option(help="How many to write, if not 1,000.")] = None,
    particles: Annotated[int, Option(help="The Monte Carlo size, if a method samples.")] = 20_000,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    continuous: Annotated[
        bool, Option("--continuous", help="Read samples as continuous even if they are whole.")
    ] = False,
    nonnegative: Annotated[
        bool, Option("--nonnegative", help="For project and bootstrap: no draw below zero.")
    ] = False,
    out: options.Out = None,
    id_col: options.IdColumn = "unique_id",
    time_col: options.TimeColumn = "ds",
    cutoff_col: options.CutoffColumn = "cutoff",
    actual_col: options.ActualColumn = "y",
    parent_col: options.ParentColumn = "parent",
    child_col: options.ChildColumn = "child",
    time_format: options.TimeFormat = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Make whole forecast distributions add up: Gaussian, count or mixed, for many times at once.

    The result has each node's mean, sd and quantiles, and the effective sample size if a method
    sampled. With --levels, key columns name the series, and an empty key means "all".

    `hts condition forecasts.csv --hierarchy edges.csv`

    `hts condition forecasts.csv --levels region/store --time-col date`

    `hts condition totals.csv item_pmfs.csv --hierarchy edges.csv --residuals errors.csv`

    `hts condition samples.parquet --hierarchy edges.csv --draws-out draws.parquet`
    """
    from hts_pipeline.cli.inputs import read_covariance, read_hierarchy, read_series
    from hts_pipeline.cli.keyed import hierarchy_with_totals, named_as, with_ids
    from hts_pipeline.cli.output import check_out, emit, say
    from hts_pipeline.conditioning.api import LEVELS, condition
    from hts_pipeline.hierarchy.grids import Columns
    from hts_pipeline.hierarchy.keys import parse_levels

    if bool(hierarchy) == bool(levels):
        raise InputError("Give either the edges with --hierarchy, or the key columns with --levels")
    targets = [path for path in (out, pmfs_out, draws_out) if path]
    for path in targets:
        check_out(path, *distributions, hierarchy, covariance, residuals)
    if len({path.resolve() for path in targets}) < len(targets):
        raise InputError("--out, --pmfs-out and --draws-out must be different files")
    if draws is not None and not draws_out:
        raise InputError("--draws needs --draws-out; --particles sets the Monte Carlo size")
    try:
        shares = [float(level) for level in quantiles.split(",")] if quantiles else LEVELS
    except ValueError:
        raise InputError(f"--quantiles takes numbers with commas, not {quantiles!r}") from None
    columns = Columns(id_col, time_col, cutoff_col, actual_col)
    reading: dict[str, Any] = {"time_format": time_format, "decimal": decimal, "encoding": encoding}
    keys = parse_levels(levels)[-1] if levels else ()
    tables = [_read(path, columns, keys, sheet=sheet, **reading) for path in distributions]
    if hierarchy:
        structure = read_hierarchy(hierarchy, parent_col, child_col, **reading)
    else:
        structure = hierarchy_with_totals(tables, levels or "")
    result = condition(
        [with_ids(table, structure, id_col) for table in tables],
        structure,
        method and method.strip().lower(),
        covariance=covariance and read_covariance(covariance, id_col, **reading),
        residuals=residuals
        and with_ids(read_series(residuals, columns, keys=keys, **reading), structure, id_col),
        keep_sd=keep_sd,
        dof=dof,
        draws=0 if not draws_out else _DEFAULT_DRAWS if draws is None else draws,
        particles=particles,
        quantiles=shares,
        continuous=continuous,
        nonnegative=nonnegative,
        seed=seed,
        columns=columns,
        notify=say,
    )
    if pmfs_out:
        emit(named_as(tables[0], result.pmfs(), structure, id_col), pmfs_out)
    if draws_out:
        emit(named_as(tables[0], result.samples(), structure, id_col), draws_out)
    emit(named_as(tables[0], result.summary(), structure, id_col), out)


def _read(path: Path, columns: "Columns", keys: tuple[str, ...], **reading: Any) -> "pl.DataFrame":
    import polars as pl

    from hts_pipeline.conditioning.tables import NUMBERS, SHORT_NAMES
    from hts_pipeline.files import NUMBER, TEXT, TIME, read_table

    names = keys or (columns.id,)
    kinds = {columns.time: TIME, columns.cutoff: TIME, "distribution": TEXT}
    kinds |= dict.fromkeys([*NUMBERS, *SHORT_NAMES], NUMBER) | dict.fromkeys(names, TEXT)
    ignored: list[str] = []
    table = read_table(
        path,
        kinds,
        optional=[name for name in kinds if keys or name != columns.id],
        may_be_empty=keys,
        others=NUMBER,
        keep_integers=names,
        notify=ignored.append,
        **reading,
    )
    # Without their dates, the samples of several days would pass for those of one.
    if ignored and "value" in table and not {columns.time, "probability", "p"} & set(table.columns):
        raise InputError(f"{ignored[0]} Remove it, or name the dates with --time-col.")
    # A file of totals may leave out the keys that they sum over.
    return table.with_columns(pl.lit(None, pl.String).alias(k) for k in keys if k not in table)

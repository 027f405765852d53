"""`hts forecast`: from a file of history to coherent forecasts with intervals."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hts_pipeline.cli import forecast_options as described
from hts_pipeline.cli import options
from hts_pipeline.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_PLANNING = "Planning"


def command(
    data: Annotated[Path, Argument(help="CSV, Parquet or a workbook: the history, long or wide.")],
    horizon: Annotated[
        int | None,
        Option(help="How many of the data's periods to forecast.", show_default="the lead time"),
    ] = None,
    time: described.Time = "ds",
    value: described.Value = "y",
    levels: described.Levels = None,
    covariates: described.Covariates = "",
    holidays: described.Holidays = None,
    models: described.Models = "",
    methods: described.Methods = "",
    grains: Annotated[
        str, Option(help="Grains to forecast and reconcile, such as day,week,month.")
    ] = "",
    total: Annotated[
        str | None,
        Option(
            metavar="NUMBER|FILE",
            help="Fix the grand total: one number for the whole horizon, or a file with the time "
            "column and a number for each period.",
        ),
    ] = None,
    overrides: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Your changes: keys, the time or start and end, and add, scale or set.",
            rich_help_panel=_PLANNING,
        ),
    ] = None,
    life_cycles: described.LifeCycles = None,
    quantiles: Annotated[
        str | None,
        Option(help="In place of the usual seven, such as 0.05,0.95.", rich_help_panel=_PLANNING),
    ] = None,
    lead_time: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Give each series one row: its sum over the next N periods.",
            rich_help_panel=_PLANNING,
        ),
    ] = None,
    service_level: Annotated[
        str | None,
        Option(
            metavar="CHANCE",
            help="Such as 0.95: adds the stock that meets the lead time's demand so often.",
            rich_help_panel=_PLANNING,
        ),
    ] = None,
    paths: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the sample paths.", rich_help_panel=_PLANNING),
    ] = None,
    backtest: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write past origins' forecasts beside the actual values.",
            rich_help_panel=_PLANNING,
        ),
    ] = None,
    accuracy: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write their WAPE, bias and coverage by level.",
            rich_help_panel=_PLANNING,
        ),
    ] = None,
    weight_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The worth of one unit, which weights those scores.",
            rich_help_panel=_PLANNING,
        ),
    ] = None,
    season: described.Season = None,
    missing: described.Missing = "auto",
    screen: described.Screen = True,
    sum_by: described.SumBy = None,
    subtotals: options.Subtotals = "refuse",
    time_format: options.TimeFormat = None,
    time_zone: options.TimeZone = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    seed: described.Seed = 0,
    jobs: described.Jobs = None,
    dask_scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit the models on this Dask cluster.")
    ] = None,
    out: options.Out = None,
    replaced: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the values that were replaced.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an HTML page of charts and scores.")
    ] = None,
) -> None:
    """Forecast your own history at every level, with intervals, in numbers that add up.

    Picks the model and the reconciliation method by rolling cross-validation. Trailing rows with
    an empty value supply future covariates. In the result, an empty key means "all".

    `hts forecast trips.csv --time quarter --value trips --horizon 8 --levels "state/city*purpose"`

    `hts forecast sales.csv --time date --value units --horizon 12 --levels store --total 96000`

    `hts forecast sales.csv --horizon 12 --levels store --covariates price,ads:sum --holidays CN`

    `hts forecast orders.csv --horizon 90 --grains day,week,month --models total=arima`

    `hts forecast sales.csv --horizon 12 --levels store --out plan.csv --report plan.html`

    `hts forecast sales.csv --levels item --lead-time 14 --service-level 0.95`
    """
    from rich.progress import Progress

    from hts_pipeline.autoforecast import forecast
    from hts_pipeline.cli.output import (
        check_out,
        emit,
        emit_parts,
        messages,
        refuse_overwriting,
        say,
    )

    inputs = data, total, overrides, life_cycles
    tables = {"replaced": replaced, "backtest": backtest, "accuracy": accuracy}
    results = tables | {"out": out, "paths": paths}
    for name, file in results.items():
        check_out(file, *inputs, option=f"--{name}")
    written = [file.resolve() for file in results.values() if file]
    if len(set(written)) < len(written):
        raise InputError("Two results would be written to one file. Give each its own name.")
    refuse_overwriting(report, *inputs)
    with Progress(console=messages, transient=True, disable=not messages.is_terminal) as bar:
        task, said = bar.add_task("Reading", total=None), set[tuple[str, int]]()

        def progress(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)
            # A log gets a line for each tenth of a long stage.
            if bar.disable and total >= 200 and (stage, 10 * done // total) not in said:
                said.add((stage, 10 * done // total))
                say(f"{stage}: {done:,} of {total:,}")

        result = forecast(
            data,
            horizon,
            time=time,
            value=value,
            levels=levels,
            covariates=covariates,
            holidays=holidays,
            models=models,
            methods=methods,
            grains=grains,
            total=None if total is None else _number_or_file(total),
            overrides=overrides,
            life_cycles=life_cycles,
            quantiles=quantiles,
            lead_time=lead_time,
            service_level=service_level,
            weight_by=weight_by,
            season=season,
            missing=missing,
            screen=screen,
            time_format=time_format,
            time_zone=time_zone,
            sheet=sheet,
            decimal=decimal,
            encoding=encoding,
            sum_by=sum_by,
            subtotals=subtotals,
            seed=seed,
            jobs=jobs,
            dask_scheduler=dask_scheduler,
            report=report,
            notify=say,
            progress=progress,
        )
    say(_comparison_text(result.comparison))
    if report is not None:
        say(f"Wrote the report to {report}")
    emit(result.forecasts, out)
    if backtest or accuracy or weight_by:
        say(_accuracy_text(result.accuracy, weight_by))
    for name, file in tables.items():
        if file is not None:
            emit(getattr(result, name), file)
    if paths is not None:
        emit_parts(result.paths_in_parts(), paths)


def _number_or_file(total: str) -> float | Path:
    from hts_pipeline.files.workbook import split_sheet

    if split_sheet(total)[0].exists():
        return Path(total)
    try:
        return float(total)
    except ValueError:
        raise InputError(f"--total is no file, nor a plain number like 96000: {total}") from None


def _accuracy_text(accuracy: "pl.DataFrame", weight_by: str | None) -> str:
    weighted = f", weighted by {weight_by}" if weight_by else ""
    rows: list[tuple[str, ...]] = [("level", "WAPE", "bias", "in 50%", "in 80%", "in 94%")]
    for level, _, *scores in accuracy.rows():
        rows.append((level, *("-" if score is None else f"{score:.1%}" for score in scores)))
    width = max(len(row[0]) for row in rows)
    lines = (f"{level:{width}}" + "".join(f"{x:>9}" for x in cells) for level, *cells in rows)
    return "\n".join([f"The backtest{weighted}; a positive bias is too high a forecast:", *lines])


def _comparison_text(comparison: "pl.DataFrame") -> str:
    """Every model's score under every method, and the winner's by level."""
    lines = ["Cross-validated RMSSE, averaged over levels; lower is better, * marks the choice:"]
    has_grains = "grain" in comparison.columns
    for table in comparison.partition_by("grain") if has_grains else [comparison]:
        cells = {
            (model, method): "-" if score is None else f"{score:.3f}{'*' if chosen else ' '}"
            for model, method, score, chosen in table["model", "method", "rmsse", "chosen"].rows()
        }
        models, methods = (table[name].unique(maintain_order=True) for name in ("model", "method"))
        width = max(len(name) for name in [*models, "quarter"])
        title = table["grain"][0] if has_grains else ""
        lines.append(f"{title:{width}}" + "".join(f"  {method:>6} " for method in methods))
        for model in models:
            row = (
                f"  {cells.get((model, method), ''):>{max(len(method), 6) + 1}}"
                for method in methods
            )
            lines.append(f"{model:{width}}{''.join(row)}".rstrip())
        winner = table.filter("chosen").row(0, named=True)
        by_level = (f"{name[6:]} {winner[name]:.3f}" for name in winner if name[:6] == "rmsse_")
        lines.append(f"By level: {', '.join(by_level)}")
    if comparison.group_by("model").len()["len"].n_unique() > 1:
        lines.append("A model with blanks is a part of the ensemble, and is not chosen alone.")
    return "\n".join(lines)

"""`hts forecast`: from a file of history to coherent forecasts with intervals."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hts_pipeline.cli import forecast_options as described
from hts_pipeline.cli import options
from hts_pipeline.errors import InputError

if TYPE_CHECKING:
    import polars as pl


def command(
    data: Annotated[Path, Argument(help="CSV, Parquet or a workbook: the history, long or wide.")],
    horizon: described.Horizon,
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
    """
    from rich.progress import Progress

    from hts_pipeline.autoforecast import forecast
    from hts_pipeline.cli.output import check_out, emit, messages, refuse_overwriting, say

    check_out(out, data, total)
    check_out(replaced, data, total, out)
    refuse_overwriting(report, data, total)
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
            report=report,
            notify=say,
            progress=progress,
        )
    say(_comparison_text(result.comparison))
    if report is not None:
        say(f"Wrote the report to {report}")
    if replaced is not None:
        emit(result.replaced, replaced)
    emit(result.forecasts, out)


def _number_or_file(total: str) -> float | Path:
    from hts_pipeline.files.workbook import split_sheet

    if split_sheet(total)[0].exists():
        return Path(total)
    try:
        return float(total)
    except ValueError:
        raise InputError(f"--total is no file, nor a plain number like 96000: {total}") from None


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
            row = (f"  {cells[model, method]:>{max(len(method), 6) + 1}}" for method in methods)
            lines.append(f"{model:{width}}{''.join(row)}")
        winner = table.filter("chosen").row(0, named=True)
        by_level = (f"{name[6:]} {winner[name]:.3f}" for name in winner if name[:6] == "rmsse_")
        lines.append(f"By level: {', '.join(by_level)}")
    return "\n".join(lines)

"""`forecast`: a table of history in, coherent forecasts with quantiles out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.backtest import Progress
from hts_pipeline.autoforecast.budget import Budget, Total
from hts_pipeline.autoforecast.grains import (
    coarser_grain_advice,
    plan_grains,
    reconcile_grains,
    sum_periods,
)
from hts_pipeline.autoforecast.history import History, build_history, leaf_covariates
from hts_pipeline.autoforecast.request import Names, Request, check_size, split_names
from hts_pipeline.autoforecast.single_grain import Choice, Session, choose
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.result_checks import checked_quantiles
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.hierarchy.tables import Frame, like
from hts_pipeline.hierarchy.user_history import ReadOptions


@dataclass(frozen=True)
class Forecast:
    """What `forecast` returns. Its frames are of the kind that it was given."""

    forecasts: Frame
    """The keys, null where summed over; `grain` if asked for; the time; `forecast`; quantiles."""
    comparison: Frame = field(repr=False)
    """Each model and method, best first, with its RMSSE overall and by level, and `chosen`."""
    model: str
    method: str
    notes: tuple[str, ...]
    """What was assumed, filled in or given up on."""
    replaced: Frame = field(repr=False)
    """The keys, the time, `reported`, `value` and `reason`, wherever the history was changed."""


def forecast(
    data: Frame | Path | str,
    horizon: int,
    *,
    time: str = "ds",
    value: str = "y",
    levels: str | None = None,
    covariates: Names = (),
    holidays: str | None = None,
    models: Names | Mapping[str, str] = (),
    methods: Names = (),
    grains: Names = (),
    total: Total | None = None,
    season: int | None = None,
    missing: str = "auto",
    screen: bool = True,
    time_format: str | None = None,
    time_zone: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sum_by: str | None = None,
    subtotals: str = "refuse",
    seed: int = 0,
    jobs: int | None = None,
    report: Path | str | None = None,
    notify: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Forecast every series of a hierarchy, in numbers that add up.

    Args:
        data: A Polars or pandas frame, or a CSV or Parquet file, with one row per bottom series
            and period. Trailing rows with an empty value supply future covariates.
        horizon: The number of the data's periods to forecast.
        levels: The key columns; `/` nests and `*` crosses. None for a single series.
        covariates: Columns known in advance. Totals average them, or sum those given as NAME:sum.
            A column of text, or one given as NAME:category, is a category.
        holidays: A country's code, such as "CN" or "AU-VIC".
        models: The models to compare. LEVEL=MODEL, or a mapping, fixes the model of a level.
        methods: The reconciliation methods to compare.
        grains: Coarser grains, such as "week,month", to forecast too and reconcile with.
        total: Fixes the grand total: a number for the whole horizon, or a frame or file with the
            time column and a number for each period.
        season: The length of a cycle in periods, in place of the calendar's.
        missing: What a period without a row means: "zero", "fill" (unknown) or "auto".
        screen: Whether to replace outliers, outages, padding and an unfinished last period.
        time_format: How ambiguous dates are written, such as "%d/%m/%Y".
        time_zone: The zone whose days count, for times that have a zone or offsets from UTC.
        sheet, decimal, encoding, sum_by, subtotals: How to read the data; see `ReadOptions`.
        jobs: The most processes to use; all cores by default.
        report: Where to write an HTML page of charts and scores that opens offline.
        notify: Told each of the result's notes as it arises.
    """
    if isinstance(models, Mapping):
        models = [f"{level}={model}" for level, model in models.items()]
    if seed < 0 or (jobs is not None and jobs < 1):
        raise InputError("The seed cannot be negative, and the jobs must be at least 1.")
    if report is not None:
        # Imported here, so that a forecast without a report starts sooner.
        from hts_pipeline.autoforecast.report import build_report
        from hts_pipeline.report.html import check_destination, write_page

        check_destination(Path(report))
    request = Request(
        horizon=horizon,
        time=time,
        value=value,
        levels=levels or "",
        covariate_specs=split_names(covariates),
        model_specs=split_names(models),
        methods=tuple(map(str.lower, split_names(methods))),
        grains=tuple(map(str.lower, split_names(grains))),
        holidays=holidays,
        season=season,
        missing=missing,
    )
    notes: list[str] = []

    def note(message: str) -> None:
        notes.append(message)
        if notify is not None:
            notify(message)

    reading: dict[str, Any] = {
        "time_format": time_format,
        "time_zone": time_zone,
        "offsets": "local" if request.grains or holidays else "dates",
        "decimal": decimal,
        "encoding": encoding,
    }
    options = ReadOptions(time_format, time_zone, sheet, decimal, encoding, sum_by, subtotals)
    given = request.read(data, options, reading["offsets"], note)
    table = given.cast(dict.fromkeys(request.keys, pl.String))
    data = given if isinstance(data, Path | str) else data
    session = Session(request, np.random.default_rng(seed), jobs, note, progress or _quiet)
    history = build_history(table, request, note, screen=screen)
    budget = None if total is None else Budget.read(total, history, request, **reading)
    choice, forecasts, comparison = _run(history, budget, session)
    if report is not None:
        finest = forecasts.filter(grain=forecasts["grain"][0]) if request.grains else forecasts
        write_page(build_report(choice, finest, request, notes), Path(report))
    kinds = pl.Schema({key: given.schema[key] for key in request.keys})
    forecasts, replaced = (like(data, rows.cast(kinds)) for rows in (forecasts, history.replaced))
    model, method = comparison.filter("chosen").select("model", "method").row(0)
    return Forecast(forecasts, like(data, comparison), model, method, tuple(notes), replaced)


def _run(
    history: History, budget: Budget | None, session: Session
) -> tuple[Choice, pl.DataFrame, pl.DataFrame]:
    request, hierarchy, horizon = session.request, history.hierarchy, session.request.horizon
    if request.grains and history.frequency.calendar:
        raise InputError(
            f"Grains need even steps or plain months, and these {history.frequency.name} periods "
            "follow a business calendar. Leave out --grains."
        )
    calendar = plan_grains(history, request.grains, horizon) if request.grains else None
    if calendar is None and (advice := coarser_grain_advice(history.frequency, horizon)):
        session.notify(advice)
    if calendar is not None and calendar.horizon > horizon:
        horizon = calendar.horizon
        check_size(hierarchy.n_nodes, history.periods, len(history.covariates), horizon)
        session.notify(f"Forecasting {horizon:,} steps, so that every grain has a whole period.")
    covariates = leaf_covariates(history, horizon, session.notify)
    if request.covariates:
        session.notify("Scores and intervals take the covariates' values as known in advance.")
    choice = choose(history, covariates, horizon, session)
    times = history.frequency.times(history.periods + horizon)[-horizon:].alias(request.time)
    point = choice.point
    if calendar is not None:
        point, comparisons = reconcile_grains(choice, covariates, calendar, session)
    paths = choice.paths(point)
    if budget is not None:
        point, paths = budget.impose(point, paths, session.notify)
    # A fixed total need not be whole, and nor then are its parts.
    table = partial(_table, choice.backtest.panel, session.notify, round_counts=budget is None)
    if calendar is None:
        return choice, table(times, point, paths), choice.comparison

    points = calendar.future.aggregate(point)
    sums = sum_periods(calendar.future, paths)
    starts = {**calendar.future.starts, calendar.future.grains[-1]: times}
    forecasts = {
        grain: table(starts[grain].alias(request.time), points[grain], sums[grain])
        for grain in comparisons
    }
    return choice, _by_grain(forecasts, len(request.keys)), _by_grain(comparisons, 0)


def _table(
    panel: Panel,
    notify: Callable[[str], None],
    times: pl.Series,
    point: Floats,
    paths: Floats,
    round_counts: bool,
) -> pl.DataFrame:
    hierarchy = panel.hierarchy
    quantiles, moved = checked_quantiles(panel, point, paths, round_counts=round_counts)
    if moved.size:
        notify(
            f"The quantiles of {hierarchy.name(moved)} missed the forecast, and are centred on it."
        )
    nodes, steps = np.indices(point.shape).reshape(2, -1)
    return pl.DataFrame(
        [
            *(hierarchy.keys[nodes] if hierarchy.keys is not None else ()),
            times.gather(steps),
            pl.Series("forecast", point.ravel()),
            *(pl.Series(name, q.ravel()) for name, q in quantiles.items()),
        ]
    )


def _by_grain(tables: Mapping[str, pl.DataFrame], position: int) -> pl.DataFrame:
    return pl.concat(
        table.insert_column(position, pl.lit(grain).alias("grain"))
        for grain, table in tables.items()
    )


def _quiet(stage: str, done: int, total: int) -> None:
    pass

"""`forecast`: a table of history in, coherent forecasts with quantiles out."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hts_pipeline.autoforecast.backtest import Progress
from hts_pipeline.autoforecast.budget import Budget, Total
from hts_pipeline.autoforecast.grains import (
    Calendar,
    coarser_grain_advice,
    plan_grains,
    reconcile_grains,
)
from hts_pipeline.autoforecast.history import History, build_history, leaf_covariates
from hts_pipeline.autoforecast.life_cycles.planning import (
    lineup_of,
    with_newcomers,
    without_idle_gaps,
)
from hts_pipeline.autoforecast.life_cycles.reading import read_plan
from hts_pipeline.autoforecast.outlook import Outlook
from hts_pipeline.autoforecast.overrides import Overrides
from hts_pipeline.autoforecast.readout import Readout, by_grain
from hts_pipeline.autoforecast.request import Names, Request, check_size, model_specs, split_names
from hts_pipeline.autoforecast.result import Forecast
from hts_pipeline.autoforecast.single_grain import Choice, Session, choose
from hts_pipeline.autoforecast.track_record import TrackRecord
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.tables import Frame, like
from hts_pipeline.hierarchy.user_history import ReadOptions


def forecast(
    data: Frame | Path | str,
    horizon: int | None = None,
    *,
    time: str = "ds",
    value: str = "y",
    levels: str | None = None,
    covariates: Names = (),
    holidays: str | None = None,
    models: Any = (),
    methods: Names = (),
    grains: Names = (),
    total: Total | None = None,
    overrides: Frame | Path | str | None = None,
    life_cycles: Frame | Path | str | None = None,
    quantiles: str | Iterable[float] | None = None,
    lead_time: int | None = None,
    service_level: float | str | None = None,
    weight_by: str | None = None,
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
    dask_scheduler: str | None = None,
    report: Path | str | None = None,
    notify: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Forecast every series of a hierarchy, in numbers that add up.

    Args:
        data: A Polars or pandas frame, or a CSV, Parquet or Excel file, with one row per bottom
            series and period. Trailing rows with an empty value supply future covariates.
        horizon: The number of the data's periods to forecast; by default the lead time.
        time: The column of dates, times or period numbers; or two, as "Year,Week".
        value: The column to forecast.
        levels: The key columns; `/` nests and `*` crosses. None for a single series.
        covariates: Columns known in advance. Totals average them, or sum those given as NAME:sum.
            A column of text, or one given as NAME:category, is a category.
        holidays: A country's code, such as "CN" or "AU-VIC".
        models: The models to compare: names, models of statsforecast or scikit-learn regressors.
            LEVEL=MODEL, or a mapping, fixes the model of a level.
        methods: The reconciliation methods to compare.
        grains: Coarser grains, such as "week,month", to forecast too and reconcile with.
        total: Fixes the grand total: a number for the whole horizon, or a frame or file with the
            time column and a number for each period.
        overrides: A frame or file of changes at any series and periods: the keys, the time or
            `start` and `end`, and an amount under `add`, `scale` or `set`.
        life_cycles: A frame or file with keys, and the dates `launch` and `end`. A new series
            follows its siblings, or else the one that it is `like`, times `scale`.
        quantiles: Those to give in place of the usual seven, such as (0.05, 0.95).
        lead_time: Give each series one row, for the sum over so many periods.
        service_level: The chance of meeting that demand. Adds `order_up_to` and `safety_stock`.
        weight_by: A column with the worth of one unit, by which `accuracy` is weighted.
        season: The length of a cycle in periods, in place of the calendar's.
        missing: What a period without a row means: "zero", "fill" (unknown) or "auto".
        screen: Whether to replace outliers, outages, padding and an unfinished last period.
        time_format: How ambiguous dates are written, such as "%d/%m/%Y".
        time_zone: The zone whose days count, for times that have a zone or offsets from UTC.
        sheet: The sheet of a workbook; by default, the one that has the columns.
        decimal: The decimal mark, if numbers like 1,234 hide it.
        encoding: Of a CSV file that is not UTF-8, such as "cp1252".
        sum_by: Total transactions by "hour", "day", "week", "month", "quarter" or "year".
        subtotals: What becomes of series that are sums of others: "refuse", "drop" or "keep".
        seed: Of the sample paths.
        jobs: The most processes to use; all cores by default.
        dask_scheduler: The address of a Dask cluster, on which the models are then fitted.
        report: Where to write an HTML page of charts and scores that opens offline.
        notify: Told each of the result's notes as it arises.
        progress: Told a stage's name, the steps done and their total.

    Returns:
        The forecasts, with their paths, backtest and notes.

    Raises:
        InputError: The data or an argument is wrong, or the job is too large.

    Examples:
        >>> history = pl.DataFrame({
        ...     "store": ["A"] * 12 + ["B"] * 12,
        ...     "ds": [*range(12)] * 2,
        ...     "y": [10, 20, 30] * 4 + [5, 7, 6] * 4,
        ... })
        >>> result = hts.forecast(history, 1, levels="store", season=3, models="seasonal_naive")
        >>> result.forecasts.select("store", pl.col("forecast").round(6)).rows()
        [(None, 15.0), ('A', 10.0), ('B', 5.0)]
    """
    if seed < 0 or (jobs is not None and jobs < 1):
        raise InputError("The seed cannot be negative, and the jobs must be at least 1.")
    if report is not None:
        # Imported here, so that a forecast without a report starts sooner.
        from hts_pipeline.autoforecast.report import build_report
        from hts_pipeline.report.html import check_destination, write_page

        check_destination(Path(report))
    if (horizon := lead_time if horizon is None else horizon) is None:
        raise InputError("Give --horizon, the number of periods to forecast, or --lead-time.")
    request = Request(
        horizon=horizon,
        time=time,
        value=value,
        levels=levels or "",
        covariate_specs=split_names(covariates),
        model_specs=model_specs(models),
        methods=tuple(map(str.lower, split_names(methods))),
        grains=tuple(map(str.lower, split_names(grains))),
        holidays=holidays,
        season=season,
        missing=missing,
        weight_by=weight_by,
    )
    readout = Readout.of(request, quantiles, lead_time, service_level)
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
    table = request.read(data, options, reading["offsets"], note, compact=True)
    session = Session(
        request, np.random.default_rng(seed), dask_scheduler or jobs, note, progress or _quiet
    )
    history, given = build_history(table, request, note, screen=screen), table.schema
    del table  # It may take more memory than all that follows.
    data = pl.DataFrame() if isinstance(data, Path | str) else data
    plans = _Plans(total, overrides, life_cycles, reading)
    choice, outlook, calendar, comparison = _run(history, plans, session)
    forecasts = readout.table(outlook, calendar, note)
    if report is not None:
        # The page shows the series that have a past. Their totals include any new ones.
        rows, count = outlook.panel.hierarchy.rows(history.hierarchy.ids), len(outlook.times)
        usual = outlook.table(lambda message: None)[(count * rows[:, None] + range(count)).ravel()]
        write_page(build_report(choice, usual, request, notes), Path(report))
    kinds = _key_types(given, outlook.panel.hierarchy.keys)
    model, method = comparison.filter("chosen").select("model", "method").row(0)
    record = TrackRecord(choice.backtest, time, readout.levels, history.unit_values, seed)
    return Forecast(
        like(data, forecasts.cast(kinds)),
        like(data, comparison),
        model,
        method,
        tuple(notes),
        history.replaced,
        outlook,
        record,
        kinds,
    )


class _Plans(NamedTuple):
    """What a user knows of the future, as it was given, and the options to read it with."""

    total: Total | None
    overrides: Frame | Path | str | None
    life_cycles: Frame | Path | str | None
    reading: dict[str, Any]


def _key_types(given: pl.Schema, keys: pl.DataFrame | None) -> pl.Schema:
    """Integers where they were given and any new series' labels are such, and otherwise text."""
    kinds = pl.Schema()
    for labels in () if keys is None else keys:
        kind = given[labels.name]
        fits = kind.is_integer() and labels.cast(kind, strict=False).cast(pl.String).equals(labels)
        kinds[labels.name] = kind if fits else pl.String
    return kinds


def _run(
    history: History, plans: _Plans, session: Session
) -> tuple[Choice, Outlook, Calendar | None, pl.DataFrame]:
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
    entries, planned, lineup = list(history.announced), history, None
    if plans.life_cycles is not None:
        stop = history.periods + horizon
        entries += read_plan(
            plans.life_cycles, request.keys, history.frequency, stop, **plans.reading
        )
    if entries:
        lineup = lineup_of(history, entries, horizon, session.notify)
        history, planned = (
            without_idle_gaps(history, lineup, horizon),
            with_newcomers(history, lineup),
        )
        check_size(planned.hierarchy.n_nodes, history.periods, len(history.covariates), horizon)
    budget = None
    if plans.total is not None:
        budget = Budget.read(plans.total, planned, request, **plans.reading)
    overrides = Overrides.read(plans.overrides, planned, request, horizon, **plans.reading)
    covariates = leaf_covariates(history, horizon, session.notify)
    if request.covariates:
        session.notify("Scores and intervals take the covariates' values as known in advance.")
    choice = choose(history, covariates, horizon, session)
    times = history.frequency.times(history.periods + horizon)[-horizon:].alias(request.time)
    point, comparison = choice.point, choice.comparison
    if calendar is not None:
        point, comparisons = reconcile_grains(choice, covariates, calendar, session)
        comparison = by_grain(comparisons, 0)
    paths, panel = choice.paths(point), choice.backtest.panel
    if lineup is not None:
        (point, paths), panel = lineup.apply(point, paths, session.random), lineup.panel
    if budget is not None:
        point, paths = budget.impose(point, paths, session.notify)
    point, paths = overrides.impose(point, paths, budget, session.notify)
    # A fixed total need not be whole, and nor then are its parts.
    outlook = Outlook(panel, times, point, paths, round_counts=budget is None)
    return choice, outlook, calendar, comparison


def _quiet(stage: str, done: int, total: int) -> None:
    pass

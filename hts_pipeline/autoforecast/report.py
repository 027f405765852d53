"""The report of one `forecast`: the pipeline's page, filled from a user's own data."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import time

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.report_inputs import quality, responses
from hts_pipeline.autoforecast.report_scores import accuracy, last_backtest
from hts_pipeline.autoforecast.report_series import pick_series
from hts_pipeline.autoforecast.request import QUANTILES, Request
from hts_pipeline.autoforecast.single_grain import Choice
from hts_pipeline.report.content import (
    Fans,
    Glance,
    Methods,
    Report,
    Section,
    Series,
    Timeline,
    Times,
)
from hts_pipeline.report.tables import Cell, Column, Table, Tile, amount, change, counted

MOST_SERIES = 500
# Even in double precision, this many values keep the page under 10 MB.
_MOST_VALUES = 350_000
_LEAST_LOOKBACK, _MOST_LOOKBACK = 48, 2000
_MOST_PARTS = 13
_FAN = ("forecast", "q03", "q25", "q75", "q97")
_KNOWN_COVARIATES = "Perfect-foresight covariates"


def build_report(
    choice: Choice, forecasts: pl.DataFrame, request: Request, notes: Sequence[str]
) -> Report:
    """`forecasts` are the result's rows at the data's own grain, by node and then period."""
    history, backtest = choice.history, choice.backtest
    nodes, periods = backtest.values.shape
    horizon, reach = forecasts.height // nodes, backtest.plan.reach
    usual = np.clip(max(4 * horizon, 3 * backtest.plan.season), _LEAST_LOOKBACK, _MOST_LOOKBACK)
    lookback = int(min(max(usual, reach), periods))
    cells = 2 * lookback + len(_FAN) * horizon + choice.comparison["method"].n_unique() * reach
    sizes = np.nansum(abs(backtest.values[:, -lookback:]), axis=1)
    rows, series = pick_series(history.hierarchy, sizes, min(MOST_SERIES, _MOST_VALUES // cells))

    times = _labels(history.frequency.times(periods + horizon))
    zone = getattr(history.frequency.dtype, "time_zone", None) or ""
    series = [replace(one, clock=zone) for one in series]
    recent, seen = backtest.values[rows, -lookback:], backtest.observed[rows, -lookback:]
    timeline = Timeline(
        {zone: times[periods - lookback :]},
        np.where(seen, recent, np.nan),
        np.where(seen, np.nan, recent),
    )
    ahead = {
        name: forecasts[name].to_numpy().reshape(nodes, horizon)[rows]
        for name in ("forecast", *QUANTILES)
    }
    model, method = choice.comparison.filter("chosen").select("model", "method").row(0)
    how = f"{model} with {method}" if nodes > 1 else model
    labels = [_KNOWN_COVARIATES] if request.covariates else []
    shown = "Go down the hierarchy to any series." if nodes > 1 else "The history and what follows."
    if len(rows) < nodes:
        shown = f"The page holds {len(rows):,} of the {nodes:,} series: each level's largest."
    return Report(
        title=f"Forecast of {request.value}",
        subtitle=f"{counted(nodes, 'series', 'series')}, "
        f"{counted(horizon, f'{history.frequency.name} period')} ahead, by {how}",
        unit=request.value,
        step="period",
        series=series,
        timeline=timeline,
        glance=_glance(series, timeline, ahead, backtest.plan.season, notes, labels),
        fans=Fans(
            title="Forecasts against actuals",
            summary=shown,
            labels=labels,
            origins=[lookback],
            captions=[f"From the data to {times[periods - 1]}."],
            values={name: ahead[name][:, None] for name in _FAN},
            lookback=lookback,
        ),
        methods=_methods(choice, rows, times, lookback, labels),
        accuracy=accuracy(choice, times[:periods], labels),
        quality=quality(history, times[:periods]),
        responses=responses(
            history, np.where(backtest.observed[0], backtest.values[0], np.nan), request
        ),
        caveats=dict.fromkeys(
            labels,
            "Scores and intervals take the covariates as known in advance. If they are themselves "
            "forecasts, as weather is, the accuracy shown is an upper bound.",
        ),
    )


def _labels(times: pl.Series) -> Times:
    if times.dtype.is_integer():
        return times.to_list()
    if times.dtype == pl.Date or (times.dt.time() == time()).all():
        return times.dt.strftime("%Y-%m-%d").to_list()
    return times.dt.strftime("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(":00").to_list()


def _glance(
    series: Sequence[Series],
    timeline: Timeline,
    ahead: dict[str, Floats],
    season: int,
    notes: Sequence[str],
    labels: list[str],
) -> Glance:
    point, lookback = ahead["forecast"], timeline.observed.shape[1]
    horizon = point.shape[1]
    times = timeline.clocks[series[0].clock][lookback:]
    # Whole seasons back, so that like is compared with like.
    lag = -(-horizon // season) * season
    history = np.where(np.isnan(timeline.observed), timeline.filled, timeline.observed)
    earlier = history[:, -lag:][:, :horizon].sum(axis=1) + (0 if lag <= lookback else np.nan)
    totals, when = point.sum(axis=1), f"{counted(lag, 'period')} earlier"

    def tile(label: str, step: int) -> Tile:
        interval = (
            f"80% interval: {amount(ahead['q10'][0, step])} to {amount(ahead['q90'][0, step])}"
        )
        return Tile(f"{label}, {times[step]}", amount(point[0, step]), "", interval)

    parts = [row for row, one in enumerate(series) if 0 in one.parents]
    parts = [row for row in parts if series[row].level == series[parts[0]].level]
    largest = sorted(parts, key=lambda row: -abs(totals[row]))[:_MOST_PARTS]
    rows = [
        [
            Cell(series[row].name, series=row),
            Cell(amount(totals[row]), bar=totals[row] / (abs(totals[largest[0]]) or 1)),
            Cell(amount(point[row].max())),
            Cell(change(totals[row], earlier[row])),
        ]
        for row in largest
    ]
    columns = [
        Column(series[parts[0]].level if parts else "", is_number=False),
        Column("All periods"),
        Column("Highest", on_phones=False),
        Column("Change"),
    ]
    return Glance(
        title="The forecast at a glance",
        summary=f"From {times[0]} to {times[-1]}." if horizon > 1 else f"For {times[0]}.",
        labels=labels,
        tiles=[
            tile("First", 0),
            tile("Highest", int(point[0].argmax())),
            Tile("All periods", amount(totals[0]), "", f"The sum of {counted(horizon, 'period')}"),
            Tile("Change", change(totals[0], earlier[0]), "", f"From {when}"),
        ],
        chart_title="The total",
        steps=(0, horizon),
        lag=lag,
        lag_name=when,
        table_title="Its largest parts",
        table=Table(columns, rows, f"Change is from {when}."),
        warnings_title="Notes on the data and the forecast",
        warnings=notes,
    )


def _methods(
    choice: Choice, rows: Ints, times: Times, lookback: int, labels: list[str]
) -> Methods | Section:
    title = "One forecast at each level"
    if len(rows) == 1:
        return Section(title=title, summary="A single series has nothing to reconcile.")
    origin = int(choice.backtest.plan.past_origins[-1])
    is_leaf = rows >= choice.history.hierarchy.n_uppers
    return Methods(
        title=title,
        summary=f"From the data to {times[origin - 1]}.",
        labels=labels,
        origin=origin - choice.history.periods + lookback,
        series=int(np.where(is_leaf, abs(choice.point[rows]).sum(axis=1), -1).argmax()),
        forecasts={choice.comparison.filter("chosen")["model"][0]: last_backtest(choice, rows)},
    )

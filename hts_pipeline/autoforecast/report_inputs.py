"""A report's sections on the data: what was filled in, and the response to each covariate."""

from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.report_series import series_name
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.report.content import (
    Curves,
    Episode,
    Quality,
    Response,
    Responses,
    Section,
    Times,
)
from hts_pipeline.report.responses import fitted_curves, means
from hts_pipeline.report.tables import Cell, Column, Table, percent

_MOST_LISTED, _MOST_BARS, _MOST_POINTS, _MOST_COVARIATES = 10, 100, 1000, 12
_PERIODS_AROUND = 48
_REASON = "missing"
_COLUMNS = (Column("Series", is_number=False), Column("Imputed"), Column("Periods"))


def quality(history: History, times: Times) -> Quality | Section:
    estimated, running = history.estimated, np.isfinite(history.values)
    title = "Data quality"
    summary = f"{estimated.sum():,} of the {running.sum():,} values were imputed from earlier ones."
    if not estimated.any():
        return Section(title=title, summary=f"None of the {running.sum():,} values was imputed.")
    pooled = ceil(history.periods / _MOST_BARS)
    starts = np.arange(0, history.periods, pooled)
    imputed, total = (np.add.reduceat(cells.sum(axis=0), starts) for cells in (estimated, running))
    shares = estimated.sum(axis=1) / running.sum(axis=1)
    rows, episodes = [], []
    for leaf in np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_LISTED)]:
        name = series_name(history.hierarchy, history.hierarchy.n_uppers + leaf)
        share = Cell(percent(shares[leaf]), bar=shares[leaf] / shares.max())
        periods = Cell(f"{estimated[leaf].sum():,}", f"of {running[leaf].sum():,}")
        rows.append([Cell(name), share, periods])
        last = np.flatnonzero(estimated[leaf])[-1]
        around = slice(max(last - _PERIODS_AROUND, 0), last + _PERIODS_AROUND)
        used, filled = history.values[leaf, around], estimated[leaf, around]
        reasons = [_REASON if is_filled else None for is_filled in filled]
        episodes.append(
            Episode(name, "", times[around], np.where(filled, np.nan, used), used, reasons)
        )
    note = f"Values imputed in each {'period' if pooled == 1 else f'{pooled:,} periods'}."
    return Quality(
        title=title,
        summary=f"{summary} They are never scored.",
        flagged=Curves(times[::pooled], {_REASON: imputed}, total, note),
        table=Table(_COLUMNS, rows),
        episodes=episodes,
    )


def responses(history: History, total: Floats, request: Request) -> Responses | Section:
    """The grand total against each covariate. `total` is NaN where it was not observed."""
    if not request.covariates:
        return Section(title="Covariates", summary="This forecast was given no covariates.")
    names = list(request.covariates)[:_MOST_COVARIATES]
    columns = [total, *(_of_total(history, name, request.covariates[name]) for name in names)]
    times, values = periods = history.frequency.times(history.periods), np.stack(columns)
    by_day = history.frequency.days < 1
    # Within a day, the daily cycle would hide the response. Working days need their gaps put in.
    if times.dtype.is_temporal() and history.frequency.days < 2:
        times, values = means(times.dt.date(), values, "1d")
    times, values = times.tail(_MOST_POINTS), values[:, -_MOST_POINTS:]
    curves = fitted_curves((times, values), periods if by_day else None, sweeps=40)
    point = "Days" if by_day else "Periods"
    value = f"{request.value}, daily mean" if by_day else request.value
    return Responses(
        title="Covariates",
        summary="The total against each covariate. The curve is the structural model's response, "
        "net of the seasons, the other covariates and slow changes in level.",
        responses=[
            Response(f"Total against {name}", name, value, {point: values[[index, 0]]}, curve)
            for index, (name, curve) in enumerate(zip(names, curves, strict=True), 1)
        ],
    )


def _of_total(history: History, covariate: str, is_summed: bool) -> Floats:
    cells = np.ma.masked_invalid(history.covariates[covariate][:, : history.periods])
    return (cells.sum(axis=0) if is_summed else cells.mean(axis=0)).filled(np.nan)

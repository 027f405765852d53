"""Forecasts from many origins. A model is only ever handed days up to its origin."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import HtsError
from hts_pipeline.forecasting.filling import filled
from hts_pipeline.forecasting.fit_cache import cached_fit
from hts_pipeline.forecasting.guard import guarded
from hts_pipeline.forecasting.model import Forecaster, Model
from hts_pipeline.forecasting.panel import Panel, Series
from hts_pipeline.forecasting.refits import first_day_read, refit_day

logger = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class OriginForecast:
    """The forecast issued at the end of `day`, for the series that existed in its last hour."""

    day: date
    ids: tuple[str, ...]
    values: Floats
    fallbacks: list[str | None]


def rolling_forecasts(
    model: Model,
    panel: Panel,
    days: Iterable[date],
    horizon: int,
    cache: Path | None = None,
    workers: int = 1,
    guard: bool = True,
) -> Iterator[OriginForecast]:
    """One forecast for each day, in no fixed order. The panel lists parents before children.

    Days that share a fit form one task, and tasks run on `workers` processes. Without `guard`,
    the naive forecast only replaces one that has no finite value to show.
    """
    sharing: defaultdict[tuple[date, tuple[Series, ...]], list[date]] = defaultdict(list)
    for day in sorted(days):
        exists = ~np.isnan(panel.window(day, 1).values[:, 0, -1])
        members = tuple(panel.series[row] for row in np.flatnonzero(exists))
        fitted_on = refit_day(model, day, partial(_days_held, panel, model.training_days))
        sharing[fitted_on, members].append(day)

    tasks = (
        delayed(_forecast_days)(
            model,
            _days_read(model, panel, served).select(members),
            fitted_on,
            served,
            horizon,
            cache,
            guard,
        )
        for (fitted_on, members), served in sharing.items()
    )
    parallel = Parallel(n_jobs=workers if len(sharing) > 1 else 1, return_as="generator_unordered")
    for forecasts in parallel(tasks):
        yield from forecasts


def _days_held(panel: Panel, length: int, last_day: date) -> int:
    if last_day < panel.first_day:
        return 0
    return int((~np.isnan(panel.window(last_day, length).values[0]).any(axis=1)).sum())


def _days_read(model: Model, panel: Panel, served: list[date]) -> Panel:
    return panel.window(served[-1], (served[-1] - first_day_read(model, served[0])).days + 1)


def _forecast_days(
    model: Model,
    panel: Panel,
    fitted_on: date,
    days: list[date],
    horizon: int,
    cache: Path | None,
    guard: bool,
) -> list[OriginForecast]:
    distinct, rows = without_duplicates(panel)
    forecasts = []
    # One thread everywhere: the number of threads changes how sums are rounded.
    with threadpool_limits(1):
        history = filled(distinct.window(fitted_on, model.training_days))
        forecaster = _attempt(partial(cached_fit, model, history, horizon, cache), fitted_on)
        for day in days:
            recent = filled(distinct.window(day, model.context_days))
            forecast = _attempt(partial(_forecast, forecaster, recent, horizon), day)
            values, reasons = guarded(forecast, recent, horizon, keep_absurd=not guard)
            forecasts.append(
                OriginForecast(day, panel.ids, values[rows], [reasons[r] for r in rows])
            )
    return forecasts


def _forecast(forecaster: Forecaster | None, recent: Panel, horizon: int) -> Floats | None:
    return None if forecaster is None else forecaster.forecast(recent, horizon)


def _attempt(step: Callable[[], T], day: date) -> T | None:
    try:
        return step()
    except (HtsError, OSError, MemoryError):
        raise
    except Exception as error:
        logger.warning("A model failed on %s, so the naive forecast stands in: %r", day, error)
        return None


def without_duplicates(panel: Panel) -> tuple[Panel, list[int]]:
    """Leave out each middle node that has one child. Also gives every series' row in the result."""
    children = Counter(series.parent for series in panel.series)
    stand_in = {series.id: series.id for series in panel.series}
    lifted: dict[str | None, str | None] = {}
    kept = []
    for series in panel.series:
        series = replace(series, parent=lifted.get(series.parent, series.parent))
        if series.parent is not None and children[series.id] == 1:
            lifted[series.id] = series.parent
        else:
            kept.append(series)
    for series in reversed(panel.series):
        if series.parent in lifted:
            stand_in[str(series.parent)] = stand_in[series.id]
    distinct = panel.select(kept)
    return distinct, [distinct.ids.index(stand_in[series_id]) for series_id in panel.ids]

"""Forecasts from many origins. A model is only ever handed days up to its origin."""

import logging
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import HtsError
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.filling import filled
from hts_pipeline.forecasting.guard import guarded
from hts_pipeline.forecasting.model import Model
from hts_pipeline.forecasting.panel import Panel, Series
from hts_pipeline.forecasting.refits import first_day_read, refit_day
from hts_pipeline.forecasting.workers import completed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OriginForecast:
    """The forecast issued at the end of `day`, for the series that existed in its last hour."""

    day: date
    ids: tuple[str, ...]
    values: Floats
    fallbacks: list[str | None]


@dataclass(frozen=True)
class _Outcome:
    forecasts: list[OriginForecast]
    failures: list[str]
    new_fit: bytes | None
    cache_file: Path | None


@dataclass(frozen=True)
class _Task:
    """The days that share a fit. It holds all that it reads, so it can run on any machine."""

    model: Model
    panel: Panel
    fitted_on: date
    days: list[date]
    horizon: int
    guard: bool
    fit: bytes | None = None
    cache_file: Path | None = None

    def using(self, cache: Path) -> "_Task":
        """With the cached fit in place of the training days, or else the file to keep it in."""
        history = self.panel.window(self.fitted_on, self.model.training_days)
        file = fit_cache.entry(cache, self.model, history, self.horizon)
        if fit := fit_cache.load(file):
            length = (self.days[-1] - self.days[0]).days + self.model.context_days
            return replace(self, fit=fit, panel=self.panel.window(self.days[-1], length))
        return replace(self, cache_file=file)

    def __call__(self) -> _Outcome:
        distinct, rows = without_duplicates(self.panel)
        forecasts = []
        failures: list[str] = []
        forecaster = pickle.loads(self.fit) if self.fit else None
        # One thread everywhere: the number of threads changes how sums are rounded.
        with threadpool_limits(1):
            if not self.fit:
                history = filled(distinct.window(self.fitted_on, self.model.training_days))
                with _noting_failure(failures, self.fitted_on):
                    forecaster = self.model.fit(history, self.horizon)
            for day in self.days:
                recent = filled(distinct.window(day, self.model.context_days))
                forecast = None
                if forecaster is not None:
                    with _noting_failure(failures, day):
                        forecast = forecaster.forecast(recent, self.horizon)
                values, reasons = guarded(
                    forecast, recent, self.horizon, keep_absurd=not self.guard
                )
                forecasts.append(
                    OriginForecast(day, self.panel.ids, values[rows], [reasons[r] for r in rows])
                )
        new_fit = pickle.dumps(forecaster) if self.cache_file and forecaster is not None else None
        return _Outcome(forecasts, failures, new_fit, self.cache_file)


def rolling_forecasts(
    model: Model,
    panel: Panel,
    days: Iterable[date],
    horizon: int,
    cache: Path | None = None,
    workers: int | str = 1,
    guard: bool = True,
) -> Iterator[OriginForecast]:
    """One forecast for each day, in no fixed order. The panel lists parents before children.

    Days that share a fit form one task. `workers` is a number of processes to run the tasks, or
    the address of a Dask scheduler. Without `guard`, the naive forecast only replaces one that has
    no finite value to show.
    """
    sharing: defaultdict[tuple[date, tuple[Series, ...]], list[date]] = defaultdict(list)
    for day in sorted(days):
        exists = ~np.isnan(panel.window(day, 1).values[:, 0, -1])
        members = tuple(panel.series[row] for row in np.flatnonzero(exists))
        fitted_on = refit_day(model, day, partial(_days_held, panel, model.training_days))
        sharing[fitted_on, members].append(day)
    if not sharing:
        return
    if len(sharing) == 1 and isinstance(workers, int):
        workers = 1

    def tasks() -> Iterator[_Task]:
        for (fitted_on, members), served in sharing.items():
            read = _days_read(model, panel, served).select(members)
            task = _Task(model, read, fitted_on, served, horizon, guard)
            yield task.using(cache) if cache else task

    for outcome in completed(tasks(), workers):
        if outcome.cache_file and outcome.new_fit:
            fit_cache.save(outcome.cache_file, outcome.new_fit)
        for failure in outcome.failures:
            logger.warning(failure)
        yield from outcome.forecasts


def _days_held(panel: Panel, length: int, last_day: date) -> int:
    if last_day < panel.first_day:
        return 0
    return int((~np.isnan(panel.window(last_day, length).values[0]).any(axis=1)).sum())


def _days_read(model: Model, panel: Panel, served: list[date]) -> Panel:
    return panel.window(served[-1], (served[-1] - first_day_read(model, served[0])).days + 1)


@contextmanager
def _noting_failure(failures: list[str], day: date) -> Iterator[None]:
    """Failures travel with the result, because a worker's log does not reach the run's."""
    try:
        yield
    except (HtsError, OSError, MemoryError):
        raise
    except Exception as error:
        failures.append(f"A model failed on {day}, so the naive forecast stands in: {error!r}")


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

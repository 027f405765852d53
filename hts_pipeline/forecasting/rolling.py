"""Forecasts from many origins, for any model and panel. A fit sees only the steps before it."""

import logging
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import HtsError
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.guard import guarded
from hts_pipeline.forecasting.hourly import HourlyModel
from hts_pipeline.forecasting.model import Forecaster, Forecasts, Model, Refit, first_step_read
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import Recipe
from hts_pipeline.forecasting.workers import completed
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.threads import one_thread

logger = logging.getLogger(__name__)

_LEAST_VINTAGE_DAYS, _AMPLE_VINTAGE_DAYS = 10, 60

Weights = Mapping[str, Floats]
"""For each level of a recipe, its models' weights, which sum to one."""


@dataclass(frozen=True)
class Fold:
    """The origins that share the fit made at `fitted_at`, which comes back if it `is_wanted`."""

    model: Model
    fitted_at: int
    origins: Ints
    horizon: int
    fit: bytes | None = None
    cache_file: Path | None = None
    is_wanted: bool = False


@dataclass(frozen=True)
class Outcome:
    """`fallbacks` is (series, origins) of places in `guard.REASONS`."""

    fold: Fold
    forecasts: Forecasts
    fallbacks: Ints
    failures: list[str]
    fit: bytes | None


@dataclass(frozen=True)
class Task:
    """It holds all that it reads, so it can run on any machine. `tag` comes back with it."""

    panel: Panel
    tag: int
    folds: Sequence[Fold]
    guard: bool = True
    residuals: int = 0
    """How many of each fit's last one-step errors to bring back."""

    def __call__(self) -> tuple[int, list[Outcome]]:
        # Models that are given the very same history share the work of adjusting it.
        history_at, outcomes = cache(self.panel.window), []
        # One thread everywhere: the number of threads changes how sums are rounded.
        with one_thread():
            for fold in self.folds:
                training = fold.model.windows(self.panel.frequency).training
                outcomes.append(self._run(fold, history_at(fold.fitted_at, training)))
        return self.tag, outcomes

    def _run(self, fold: Fold, history: Panel) -> Outcome:
        failures: list[str] = []
        forecaster: Forecaster | None = None
        made = None
        with _noting_failure(failures, self.panel, fold.fitted_at):
            forecaster = (
                pickle.loads(fold.fit) if fold.fit else fold.model.fit(history, fold.horizon)
            )
            made = forecaster.backtest(self.panel, fold.origins, fold.horizon)
        each = [made.values[:, place] if made else None for place in range(len(fold.origins))]
        # An origin at which the model fails must not take the others with it.
        for place, origin in enumerate(fold.origins if forecaster and not made else ()):
            with _noting_failure(failures, self.panel, origin):
                assert forecaster
                each[place] = forecaster.backtest(self.panel, origin[None], fold.horizon).values[
                    :, 0
                ]
        context = fold.model.windows(self.panel.frequency).context
        values, fallbacks = zip(
            *(
                guarded(
                    forecast,
                    self.panel.window(origin, context),
                    fold.horizon,
                    is_demand=isinstance(fold.model, HourlyModel),
                    keep_absurd=not self.guard,
                )
                for forecast, origin in zip(each, fold.origins, strict=True)
            ),
            strict=True,
        )
        residuals = self._residuals(history, made) if self.residuals else None
        fit = None
        if forecaster and (fold.cache_file or fold.is_wanted):
            # A user's model may not pickle, which must not cost its forecast.
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                fit = fold.fit or pickle.dumps(forecaster)
        return Outcome(
            replace(fold, fit=None),
            Forecasts(np.stack(values, axis=1), residuals, made.spread if made else None),
            np.stack(fallbacks, axis=1),
            failures,
            fit,
        )

    def _residuals(self, history: Panel, made: Forecasts | None) -> Floats:
        """The naive forecast's stand in where a model has none. NaN before the history."""
        first = np.array([history.stop - self.residuals])
        now, before = (
            history.following(history.values, first - lag, self.residuals)[:, 0]
            for lag in (0, history.frequency.per_day)
        )
        residuals = now - before
        if made and made.residuals is not None:
            own = made.residuals[:, -self.residuals :]
            own = np.pad(own, ((0, 0), (self.residuals - own.shape[1], 0)), constant_values=np.nan)
            residuals = np.where(np.isnan(own).all(axis=1, keepdims=True), residuals, own)
        return residuals


@dataclass(frozen=True)
class OriginForecast:
    """(series, horizon) values, for the panel's `rows` that existed just before the origin."""

    origin: int
    rows: Ints
    values: Floats
    fallbacks: Ints
    fit: bytes | None = None


def rolling_forecasts(
    model: Model,
    panel: Panel,
    origins: Iterable[int],
    horizon: int,
    cache: Path | None = None,
    workers: int | str = 1,
    guard: bool = True,
    fits_from: float = np.inf,
    keep_revised_fits: bool = False,
) -> Iterator[OriginForecast]:
    """One forecast for each origin, in no fixed order, refitting when the model's calendar says.

    `workers` is a number of processes, or the address of a Dask scheduler. Without `guard`, the
    naive forecast only replaces one that has no finite value to show. Origins from `fits_from` on
    come with their pickled fit. With `keep_revised_fits`, a cached fit still serves after a
    revision to its newest training days.
    """
    sharing: defaultdict[tuple[int, bytes], list[int]] = defaultdict(list)
    for origin in sorted(origins):
        exists = ~np.isnan(panel.values[:, origin - 1 - panel.start])
        sharing[refit_origin(model, panel, origin), exists.tobytes()].append(origin)
    if len(sharing) <= 1 and isinstance(workers, int):
        workers = 1
    served_rows: list[tuple[Ints, Ints]] = []

    def tasks() -> Iterator[Task]:
        for tag, ((fitted_at, exists), served) in enumerate(sharing.items()):
            length = served[-1] - first_step_read(model, panel.frequency, served[0])
            rows = np.flatnonzero(np.frombuffer(exists, bool))
            members = panel.hierarchy.select(rows)
            kept, places = distinct_series(members)
            served_rows.append((rows, places))
            read = panel.window(served[-1], length, horizon).select(rows[kept])
            is_wanted = served[-1] >= fits_from
            fold = Fold(model, fitted_at, np.array(served), horizon, is_wanted=is_wanted)
            task = Task(read, tag, [fold], guard)
            yield _using_cache(task, cache, keep_revised_fits) if cache else task

    for tag, (outcome,) in completed(tasks(), workers) if sharing else ():
        fold = outcome.fold
        if fold.cache_file and outcome.fit:
            fit_cache.save(fold.cache_file, outcome.fit)
        for failure in outcome.failures:
            logger.warning(failure)
        rows, same = served_rows[tag]
        for place, origin in enumerate(fold.origins.tolist()):
            values, fallbacks = (
                outcome.forecasts.values[same, place],
                outcome.fallbacks[same, place],
            )
            fit = outcome.fit if origin >= fits_from else None
            yield OriginForecast(origin, rows, values, fallbacks, fit)


def refit_origin(model: Model, panel: Panel, origin: int) -> int:
    """Where the fit that serves an origin is made: as early as the history allows."""
    training = model.windows(panel.frequency).training

    def is_allowed(refit: Refit) -> bool:
        held = np.isfinite(panel.window(refit.origin, training).values[0]).sum()
        return bool(held >= min(refit.least_steps, training))

    allowed = (refit.origin for refit in filter(is_allowed, model.refits(panel.frequency, origin)))
    usual = next(allowed, origin)
    if not panel.vintages:
        return usual
    # Weather that began lately is worth the next fit on the model's calendar.
    fresher = next(allowed, usual)
    had, has = (_days_with_vintages(panel.window(at, training)) for at in (usual, fresher))
    return fresher if had < min(has, _AMPLE_VINTAGE_DAYS) and has >= _LEAST_VINTAGE_DAYS else usual


def _days_with_vintages(panel: Panel) -> int:
    last_step = panel.frequency.per_day - 1
    known = (np.isfinite(x[..., last_step]).any(axis=0).sum() for x in panel.vintages.values())
    return int(max(known))


def distinct_series(hierarchy: Hierarchy) -> tuple[Ints, Ints]:
    """The rows to fit, and each series' place among them. A total of one series is that series,
    but the top stays."""
    twins = hierarchy.twins.copy()
    twins[0] = 0
    return np.unique(twins, return_inverse=True)


def blend(
    recipe: Recipe, levels: Mapping[str, Ints], made: Mapping[str, Floats], weights: Weights
) -> Floats:
    """A candidate's array, from its models' arrays, whose first axis is the series."""
    blended = np.empty_like(next(iter(made.values())))
    for level, rows in levels.items():
        parts = zip(recipe[level], weights[level], strict=True)
        blended[rows] = sum(weight * made[model][rows] for model, weight in parts)
    return blended


def _using_cache(task: Task, folder: Path, keep_revised: bool) -> Task:
    """With the cached fit in place of the training steps, or else the file to keep it in."""
    (fold,) = task.folds
    training, context = fold.model.windows(task.panel.frequency)
    history = task.panel.window(fold.fitted_at, training)
    file = fit_cache.entry(folder, fold.model, history, fold.horizon)
    if fit := fit_cache.load(file) or (fit_cache.load_unrevised(file) if keep_revised else None):
        first, last = fold.origins[[0, -1]].tolist()
        read = task.panel.window(last, last - first + context, fold.horizon)
        return replace(task, panel=read, folds=[replace(fold, fit=fit)])
    return replace(task, folds=[replace(fold, cache_file=file)])


@contextmanager
def _noting_failure(failures: list[str], panel: Panel, origin: int) -> Iterator[None]:
    """Failures travel with the result, because a worker's log does not reach the run's."""
    try:
        yield
    except (HtsError, OSError, MemoryError):
        raise
    except Exception as error:
        last = panel.frequency.stamps([origin - 1])[0]
        failures.append(
            f"A model failed on the data to {last}, so the naive forecast stands in: {error!r}"
        )

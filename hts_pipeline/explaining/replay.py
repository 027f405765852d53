"""Makes a published forecast again from other inputs, with the fits and weights that issued it."""

import logging
import pickle
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.explaining.covariates import with_future_covariates
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.guard import guarded
from hts_pipeline.forecasting.model import Forecaster
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import MODELS
from hts_pipeline.forecasting.rolling import Weights, blend, distinct_series, refit_origin
from hts_pipeline.pipeline import kept_fits
from hts_pipeline.pipeline.arrays import (
    StoredForecasts,
    model_inputs,
    read_forecasts,
    read_model_panel,
    read_published,
)
from hts_pipeline.pipeline.dataset import BLEND, PER_LEVEL, Dataset
from hts_pipeline.pipeline.model_weights import model_weights
from hts_pipeline.pipeline.record import lead_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.reconcile import reconcile_origin
from hts_pipeline.settings import NO_WEATHER
from hts_pipeline.warehouse.table import PARTITION_DAY

logger = logging.getLogger(__name__)


class FitGoneError(HtsError):
    """A fit is not kept, and the caller cannot wait for a new one."""


class IssuedForecast:
    """The stored forecasts and inputs of the origin `day`, and of the origin before it.

    A fit that is not kept is made again if `may_fit`, and then kept if `may_keep`.
    """

    def __init__(self, dataset: Dataset, day: date, may_fit: bool, may_keep: bool) -> None:
        self.day, self.may_fit, self.may_keep = day, may_fit, may_keep
        self.days = dataset.partitions.back(day, 1)
        self.choices = _choices(dataset, self.days)
        if day not in self.choices:
            raise InputError(f"This home has no forecast from {day}. See `hts status`.")
        model, method, self.horizon = self.choices[day]
        # A blend is replayed by the model behind it, and the outside forecast is what is left.
        self.is_blended, self.variant = model == BLEND, (dataset.model_behind(model), method)
        self.run = Run(_as_issued(dataset, day, *self.variant, self.horizon), self.days)
        recipe = self.run.recipes[self.variant[0]]
        self.models = sorted({name for names in recipe.values() for name in names})
        self.fits: dict[Path, bytes] = {}

    @cached_property
    def published(self) -> Floats:
        """(series, the two days, horizon). NaN where there is none."""
        return read_published(self.run, self.days, self.horizon)["forecast"]

    @cached_property
    def reconciled(self) -> Floats:
        """Like `published`, by the newer origin's model and method, before floors and ceilings."""
        run, only = self.run, dict(zip(("model", "method"), self.variant, strict=True))
        stored = read_forecasts(run, run.tables.reconciled, self.days, self.horizon, **only)
        return stored[self.variant].values

    @cached_property
    def panel(self) -> Panel:
        """The history that forecasting reads, which is much shorter than `training`."""
        run, partitions = self.run, self.run.partitions
        context = max(
            run.models[name].windows(partitions.frequency).context for name in self.models
        )
        first = partitions.number(self.days.first) + 1 - ceil(context / partitions.steps)
        days = DayRange(min(partitions.day(max(first, 0)), self._error_days.first), self.day)
        return read_model_panel(run, days)[0]

    @cached_property
    def training(self) -> Panel:
        """The history that fitting reads."""
        run = self.run
        first = min(run.first_day_read(run.models[name], self.days.first) for name in self.models)
        return read_model_panel(run, DayRange(first, self.day))[0]

    def reconcile(self, day: date, base: Floats) -> Floats:
        """(members, horizon): what the weights of `day` make of those base forecasts."""
        history, stored = self._history_and_base
        values = stored.values.copy()
        place = self.run.partitions.number(day) - self.run.partitions.number(self._error_days.first)
        values[self.members(day), place] = base
        blocks = reconcile_origin(
            self.run, day, {self.variant: 0}, history, replace(stored, values=values)
        )
        return next(blocks).columns["forecast"]

    def members(self, day: date) -> Ints:
        """The rows of the series that the forecast from one of the two days covers."""
        return np.flatnonzero(~np.isnan(self.reconciled[:, int(day == self.day), 0]))

    @property
    def _error_days(self) -> DayRange:
        return self.run.partitions.back(self.days, self.run.reconciling_lookback)

    @cached_property
    def _history_and_base(self) -> tuple[Panel, StoredForecasts]:
        run, model = self.run, self.variant[0]
        length = len(run.partitions.numbers(self._error_days)) * run.partitions.steps
        base = read_forecasts(run, run.tables.base, self._error_days, self.horizon, model=model)
        return self.panel.window(self.panel.stop, length), base[model,]


@dataclass(frozen=True)
class Replay:
    """The forecast from one of an issue's two days. `inputs` are its members' at its origin."""

    issue: IssuedForecast
    day: date
    inputs: Panel
    forecasters: dict[str, Forecaster | None]
    weights: Weights

    @classmethod
    def of(cls, issue: IssuedForecast, day: date) -> "Replay":
        """With the kept fits, and the covariates as those saw them."""
        run, rows = issue.run, issue.members(day)
        origin, members = run.partitions.origin(day), run.members(rows)
        inputs = issue.panel.window(origin, origin, issue.horizon).select(rows, members)
        forecasters, ahead = {}, dict[str, Floats]()
        for name in issue.models:
            if (kept := kept_fits.load(run, day, name)) and kept.series == members.ids:
                forecasters[name], ahead = pickle.loads(kept.fit), ahead | kept.ahead
            else:
                forecasters[name] = _refit(issue, day, name)
        if ahead:
            # A fit knows its covariates by their order, and a category's levels come and go.
            unseen = np.zeros((len(rows), inputs.values.shape[1] + issue.horizon))
            covariates = {name: inputs.covariates.get(name, unseen) for name in ahead}
            inputs = replace(inputs, covariates=covariates)
        return cls(
            issue, day, with_future_covariates(inputs, ahead), forecasters, _weights(issue, day)
        )

    def __call__(self, inputs: Panel) -> Floats:
        """(the run's series, horizon): the reconciled forecast from these inputs."""
        issue = self.issue
        values = np.full((issue.run.hierarchy.n_nodes, issue.horizon), np.nan)
        values[issue.members(self.day)] = issue.reconcile(self.day, self.base(inputs))
        return values

    def base(self, inputs: Panel) -> Floats:
        """(members, horizon): the base forecast from the end of these inputs."""
        run, horizon, made = self.issue.run, self.issue.horizon, {}
        distinct, places = distinct_series(inputs.hierarchy)
        for name, forecaster in self.forecasters.items():
            context = run.models[name].windows(inputs.frequency).context
            recent = model_inputs(run, name, inputs).window(inputs.stop, context, horizon)
            recent = recent.select(distinct)
            values = forecaster.forecast(recent, horizon) if forecaster else None
            is_hourly, keep_absurd = MODELS[name].is_hourly, not run.settings.guard
            made[name] = guarded(values, recent, horizon, is_hourly, keep_absurd)[0][places]
        return blend(
            run.recipes[self.issue.variant[0]], inputs.hierarchy.levels, made, self.weights
        )


def _choices(dataset: Dataset, days: DayRange) -> dict[date, tuple[str, str, int]]:
    """Each day's published model, method and horizon."""
    rows = (
        dataset.store.scan(dataset.tables.published, days)
        .filter(series_id=dataset.top)
        .group_by(PARTITION_DAY, "model", "method")
        .agg(lead_of(dataset).max())
    )
    return {day: (model, method, n) for day, model, method, n in rows.collect().iter_rows()}


def _as_issued(dataset: Dataset, day: date, model: str, method: str, horizon: int) -> Dataset:
    """The dataset under the options that issued a forecast, as its stored rows show them."""
    tables, one = dataset.tables, DayRange(day, day)
    shown: dict[str, Any] = {"methods": (method,), "horizon": horizon}
    if model != PER_LEVEL:
        levels = dataset.settings.levels.items()
        plain = {name: level.model_copy(update={"model": None}) for name, level in levels}
        shown |= {"models": (model,), "levels": plain}
    elif not dataset.level_models:
        raise InputError(
            f"The forecast from {day} had a model for each level. The settings do not."
        )
    if "source" in tables.covariates.schema:
        labels = dataset.store.scan(tables.base, one).filter(model=model).select(tables.names.label)
        shown["weather"] = NO_WEATHER
        if labels.max().collect().item() and (
            newest := dataset.store.newest_day(tables.covariates, day)
        ):
            rows = dataset.store.scan(tables.covariates, DayRange(newest, newest))
            shown["weather"] = rows.select(pl.first("source")).collect().item()
    issued = type(dataset)(dataset.home, dataset.settings.model_copy(update=shown))
    issued.store = dataset.store
    return issued


def _weights(issue: IssuedForecast, day: date) -> Weights:
    run, model = issue.run, issue.variant[0]
    if kept := kept_fits.load_weights(run, day, model):
        return kept
    if not issue.may_fit:
        raise FitGoneError(f"The weights of {model} that served {day} are not kept.")
    weights = model_weights(run, issue.training)(model, day)
    if issue.may_keep:
        kept_fits.save_weights(run, day, model, weights)
    return weights


def _refit(issue: IssuedForecast, day: date, name: str) -> Forecaster | None:
    """From the cache if its training data is unchanged. None if the model fails, as it did then."""
    if not issue.may_fit:
        raise FitGoneError(f"The fit of {name} that served {day} is not kept.")
    run, model, rows = issue.run, issue.run.models[name], issue.members(day)
    panel = model_inputs(run, name, issue.training)
    fitted_at = refit_origin(model, panel, run.partitions.origin(day))
    history = panel.window(fitted_at, model.windows(panel.frequency).training)
    history = history.select(rows[distinct_series(run.members(rows))[0]])
    file = fit_cache.entry(run.dataset.home.fits, model, history, issue.horizon)
    if not (fit := issue.fits.get(file) or fit_cache.load(file, touch=False)):
        if MODELS[name].is_hourly or MODELS[name].is_slow:
            logger.warning("The fit of %s is not in the cache, so it is made again.", name)
        try:
            fit = issue.fits[file] = pickle.dumps(model.fit(history, issue.horizon))
        except (HtsError, OSError, MemoryError):
            raise
        except Exception:
            return None
    if issue.may_keep:
        with suppress(OSError):  # A reader may not be allowed to write in the home.
            kept_fits.save(run, day, name, rows, fit, replace(panel, covariates={}))
    forecaster: Forecaster = pickle.loads(fit)
    return forecaster

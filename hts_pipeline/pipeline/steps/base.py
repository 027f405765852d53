"""`base_forecasts`: every model's forecast of every series."""

import logging
import warnings
from collections import Counter, deque
from collections.abc import Generator, Iterator, Set
from contextlib import closing
from datetime import date

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.guard import REASONS
from hts_pipeline.forecasting.panel import GUIDANCE_DAYS, Panel
from hts_pipeline.forecasting.registry import MODELS
from hts_pipeline.forecasting.rolling import (
    OriginForecast,
    Weights,
    blend,
    refit_origin,
    rolling_forecasts,
)
from hts_pipeline.pipeline import kept_fits, record
from hts_pipeline.pipeline.adjustments.bad_history import BadHistoryMarks
from hts_pipeline.pipeline.arrays import model_inputs, read_model_panel
from hts_pipeline.pipeline.keys import DayKeys, digest
from hts_pipeline.pipeline.model_weights import model_weights
from hts_pipeline.pipeline.record import Variant
from hts_pipeline.pipeline.rows import ForecastBlock, rows_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.blend import blend_outside

logger = logging.getLogger(__name__)

# CPU seconds for one origin, fits included. They order the models and start the progress bar off.
_ROUGH_SECONDS = {
    "previous_day": 0.005,
    "hourly_ets": 0.02,
    "hourly_ensemble": 0.2,
    "hourly_chronos": 14.0,
}
_ROUGH_OTHERS = 0.1

_Due = dict[date, dict[Variant, int]]


def forecast(run: Run, requested: Set[date]) -> None:
    dataset, tables, partitions = run.dataset, run.tables, run.partitions
    history = run.store.keys(tables.history, run.history_days)
    history_keys, covariate_keys = DayKeys(history), DayKeys(run.store.keys(tables.covariates))
    guidance_keys = DayKeys(run.store.keys(tables.guidance) if tables.guidance else {})

    def key_of(day: date, variant: Variant) -> int:
        parts: list[object] = [dataset.settings_key(variant[0])]
        for name in _component_models(run, variant):
            read = DayRange(run.first_day_read(run.models[name], day), day)
            parts += [run.models[name], history_keys.within(read)]
            if dataset.takes_covariates(name):
                parts.append(covariate_keys.within(dataset.covariates_read(read)))
            if MODELS[name].uses_guidance:
                parts.append(guidance_keys.within(partitions.back(read, GUIDANCE_DAYS)))
        return digest(*parts)

    days = dataset.forecastable(partitions.days(run.base_days), history)
    variants = [(name,) for name in dataset.models]
    blends = [(name,) for name in dataset.blends]
    changes = record.pending_changes(run, tables.base, days, requested, variants, key_of, blends)
    if changes.kept_from_other_settings:
        logger.warning(
            "The forecasts of %s were made under other settings, and are kept. Weights, "
            "intervals and scores draw on them.",
            partitions.describe(changes.kept_from_other_settings),
        )
    for name in run.models:
        steps = len(_days_of(run, name, changes.due))
        run.progress.expect(steps, name, _rough_seconds(name) / run.workers)
    commits = [commit for batch in run.batches(changes.due, len(variants)) for commit in batch]
    for batch in partitions.batches(changes.due, 48, run.days_in_memory(len(variants))):
        due = {day: changes.due[day] for day in batch}
        parts = deque(part for commit in commits if (part := [d for d in commit if d in due]))
        # When a commit fails, joblib's advice on the tasks left over would only bury the cause.
        with warnings.catch_warnings(), closing(_forecast_batches(run, due, parts)) as made:
            warnings.filterwarnings("ignore", module="joblib")
            for part, blocks in made:
                rows = rows_of(run, tables.base, blocks)
                record.commit(run, tables.base, rows, {day: changes.kept[day] for day in part})
    blend_outside(run, requested)
    fit_cache.trim(dataset.home.fits)
    kept_fits.trim(run)


def _rough_seconds(model: str) -> float:
    return _ROUGH_SECONDS.get(model, _ROUGH_OTHERS * (10 if MODELS[model].is_slow else 1))


def _component_models(run: Run, variant: Variant) -> list[str]:
    return sorted({name for names in run.recipes[variant[0]].values() for name in names})


def _days_of(run: Run, model: str, due: _Due) -> set[date]:
    """The days that need a model's forecast, for itself or as part of another."""
    variants = {(name,) for name in run.recipes if model in _component_models(run, (name,))}
    return {day for day in due if variants & due[day].keys()}


def _forecast_batches(
    run: Run, due: _Due, parts: deque[list[date]]
) -> Generator[tuple[list[date], list[ForecastBlock]], None, None]:
    """Each part's days and forecasts, oldest first, as soon as every model has made them."""
    dataset, partitions = run.dataset, run.partitions
    first = min(run.first_day_read(model, min(due)) for model in run.models.values())
    panel, labels = read_model_panel(run, DayRange(first, max(due)))
    weights_of, kept_from = (
        model_weights(run, panel),
        partitions.shift(run.days.last, 1 - kept_fits.DAYS),
    )
    days_of = {name: _days_of(run, name, due) for name in run.models}
    awaited = Counter(day for days in days_of.values() for day in days)
    made: dict[date, dict[str, OriginForecast]] = {day: {} for day in due}

    def ready() -> Iterator[tuple[list[date], list[ForecastBlock]]]:
        while parts and not any(awaited[day] for day in parts[0]):
            part, blocks = parts.popleft(), []
            for day in part:
                codes, of_day = (
                    labels[:, partitions.number(day) - partitions.number(first)],
                    made.pop(day),
                )
                for variant, key in due[day].items():
                    weights = weights_of(variant[0], day)
                    if day >= kept_from:
                        kept_fits.save_weights(run, day, variant[0], weights)
                    blocks.append(_block(run, day, variant, key, of_day, weights, codes))
            yield part, blocks

    # The dearest model goes last, so that its work is committed as it comes in.
    for name in sorted(run.models, key=_rough_seconds):
        days = {partitions.origin(day): day for day in days_of[name]}
        for issued in rolling_forecasts(
            run.models[name],
            seen := model_inputs(run, name, panel),
            days,
            run.settings.horizon,
            # The other models take less time to fit again than to store.
            dataset.home.fits if MODELS[name].is_hourly or MODELS[name].is_slow else None,
            run.settings.dask_scheduler or run.workers,
            run.settings.guard,
            partitions.origin(kept_from),
            _keeps_revised_fits(run, name, panel),
        ):
            if issued.fit:
                kept_fits.save(run, days[issued.origin], name, issued.rows, issued.fit, seen)
            made[days[issued.origin]][name] = issued
            awaited[days[issued.origin]] -= 1
            run.progress.advance(1, name)
            yield from ready()
    yield from ready()


def _keeps_revised_fits(run: Run, name: str, panel: Panel) -> bool:
    """The schedule goes on with the fit that it has, unless a user marked its last days as bad."""
    if not (run.live and MODELS[name].is_hourly):
        return False
    partitions = run.partitions
    fitted_at = refit_origin(run.models[name], panel, partitions.origin(run.days.first))
    settled = partitions.day(fitted_at // partitions.steps - 1) - fit_cache.REVISABLE_DAYS * DAY
    return not BadHistoryMarks(run).any_since(settled)


def _block(
    run: Run,
    day: date,
    variant: Variant,
    key: int,
    made: dict[str, OriginForecast],
    weights: Weights,
    labels: Ints,
) -> ForecastBlock:
    recipe, nodes = run.recipes[variant[0]], next(iter(made.values())).rows
    levels = run.members(nodes).levels
    values = blend(recipe, levels, {name: one.values for name, one in made.items()}, weights)
    fallbacks, codes = np.zeros((2, len(nodes)), np.int64)
    for level, rows in levels.items():
        fallbacks[rows] = np.max([made[name].fallbacks[rows] for name in recipe[level]], axis=0)
        codes[rows] = labels[nodes[rows]] * any(map(run.dataset.takes_covariates, recipe[level]))
    notes = {"fallback": [REASONS[reason] for reason in fallbacks]}
    return ForecastBlock(day, variant, key, nodes, {"forecast": values}, codes, notes)

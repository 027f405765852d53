"""`base_forecasts`: every model's forecast of every node."""

import logging
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from datetime import date

import numpy as np

from hts_pipeline.days import DayRange, describe
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.refits import first_day_read
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.stages.calendar import forecastable, in_batches
from hts_pipeline.stages.choices import PER_LEVEL
from hts_pipeline.stages.integrity import record
from hts_pipeline.stages.keys import DayKeys, digest
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.blocks import Block, rows_of
from hts_pipeline.stages.shapes.covariates import read_covariates
from hts_pipeline.stages.shapes.layout import Variant, read_demand
from hts_pipeline.warehouse.tables import BASE_FORECASTS, HIERARCHY_DEMAND, WEATHER

logger = logging.getLogger(__name__)
# When a commit fails, joblib's advice on the tasks left over would only bury the cause.
warnings.filterwarnings("ignore", r"\d+ tasks .* adjusting the input task iterator")

# CPU seconds for one origin, fits included. They order the models and start the progress bar off.
_ROUGH_SECONDS = {"seasonal_naive": 0.005, "ets": 0.02, "chronos": 14.0}

_Due = dict[date, dict[Variant, int]]


def forecast(run: Run, requested: Set[date]) -> None:
    demand = run.store.keys(HIERARCHY_DEMAND, run.history_days)
    demand_keys = DayKeys(demand)
    weather_keys = DayKeys(run.store.keys(WEATHER, run.history_days))

    def key_of(day: date, variant: Variant) -> int:
        (name,) = variant
        if name == PER_LEVEL:
            return digest([key_of(day, (model,)) for model in run.level_models.values()])
        read = DayRange(first_day_read(run.models[name], day), day)
        parts = [run.models[name], run.settings_key(name), demand_keys.within(read)]
        if run.takes_weather(name):
            parts.append(weather_keys.within(read))
        return digest(*parts)

    days = forecastable(run.base_days, demand)
    variants = [(name,) for name in run.model_names]
    plan = record.plan(run, BASE_FORECASTS, days, requested, variants, key_of)
    if plan.kept_from_other_settings:
        logger.warning(
            "The forecasts of %s were made under other settings, and are kept. Weights, "
            "intervals and scores draw on them.",
            describe(plan.kept_from_other_settings),
        )
    # The dearest model goes last, so that its work is committed as it comes in.
    models = sorted(run.models, key=_rough_seconds)
    for name in models:
        steps = len(_days_of(run, name, plan.due))
        run.progress.expect(steps, name, _rough_seconds(name) / run.workers)
    for batch in in_batches(plan.due, months=48):
        due = {day: plan.due[day] for day in batch}
        for month, blocks in _months(run, models, due):
            rows = rows_of(run, BASE_FORECASTS, blocks)
            record.commit(run, BASE_FORECASTS, rows, {day: plan.kept[day] for day in month})
    fit_cache.trim(run.home.fits)


def _rough_seconds(model: str) -> float:
    return _ROUGH_SECONDS.get(model, 0.5)


def _days_of(run: Run, model: str, due: _Due) -> set[date]:
    """The days that need a model's forecast, for itself or as some level's."""
    variants = {(model,), *([(PER_LEVEL,)] if model in run.level_models.values() else [])}
    return {day for day in due if variants & due[day].keys()}


def _months(run: Run, models: Sequence[str], due: _Due) -> Iterator[tuple[list[date], list[Block]]]:
    """Each month's days and forecasts, oldest first, as soon as every model has made them."""
    panel = read_demand(run, DayRange(run.first_day_read(min(due)), max(due)))
    days_of = {name: _days_of(run, name, due) for name in models}
    awaited = Counter(day for days in days_of.values() for day in days)
    months = deque(in_batches(due, months=1))
    made: dict[tuple[date, Variant], Block] = {}

    def ready() -> Iterator[tuple[list[date], list[Block]]]:
        while months and not any(awaited[day] for day in months[0]):
            month = months.popleft()
            yield month, [block for day in month for block in _blocks_of(run, day, due, made)]

    for name in models:
        for block in _model_blocks(run, name, panel, days_of[name]):
            made[block.day, block.variant] = block
            awaited[block.day] -= 1
            run.progress.advance(1, name)
            yield from ready()
    yield from ready()


def _blocks_of(
    run: Run, day: date, due: _Due, made: dict[tuple[date, Variant], Block]
) -> Iterator[Block]:
    for variant, key in due[day].items():
        block = _per_level(run, day, made) if variant == (PER_LEVEL,) else made[day, variant]
        yield replace(block, key=key)


def _model_blocks(run: Run, name: str, panel: Panel, days: Set[date]) -> Iterator[Block]:
    weather = np.zeros(panel.values.shape[:2], dtype=np.int64)
    if days and run.takes_weather(name):
        covariates, weather = read_covariates(run, panel)
        panel = replace(panel, covariates=covariates)
    node_of = {series_id: node for node, series_id in enumerate(panel.ids)}
    model, horizon = run.models[name], run.settings.horizon
    workers = run.settings.dask_scheduler or run.workers
    for issued in rolling_forecasts(
        model, panel, days, horizon, run.home.fits, workers, run.settings.guard
    ):
        nodes = np.array([node_of[series_id] for series_id in issued.ids])
        yield Block(
            issued.day,
            (name,),
            0,
            nodes,
            {"forecast_mw": issued.values},
            weather[nodes, (issued.day - panel.first_day).days],
            {"fallback": issued.fallbacks},
        )


def _per_level(run: Run, day: date, blocks: dict[tuple[date, Variant], Block]) -> Block:
    """Each node's forecast from the model that the settings give its level."""
    nodes = blocks[day, (run.level_models["authority"],)].nodes
    chosen = [blocks[day, (run.level_models[level],)] for level in run.nodes["level"].gather(nodes)]
    return Block(
        day,
        (PER_LEVEL,),
        0,
        nodes,
        {"forecast_mw": np.array([b.columns["forecast_mw"][row] for row, b in enumerate(chosen)])},
        np.array([block.weather[row] for row, block in enumerate(chosen)]),
        {"fallback": [block.labels["fallback"][row] for row, block in enumerate(chosen)]},
    )

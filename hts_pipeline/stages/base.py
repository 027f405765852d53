"""`base_forecasts`: every model's forecast of every node."""

import logging
from collections.abc import Iterator, Set
from dataclasses import replace
from datetime import date

import numpy as np

from hts_pipeline.days import DayRange, describe
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.refits import first_day_read
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.stages import record
from hts_pipeline.stages.blocks import Block, rows_of
from hts_pipeline.stages.calendar import forecastable, in_batches
from hts_pipeline.stages.covariates import read_covariates
from hts_pipeline.stages.keys import DayKeys, digest
from hts_pipeline.stages.layout import Variant, read_demand
from hts_pipeline.stages.run import PER_LEVEL, Run
from hts_pipeline.warehouse.tables import BASE_FORECASTS, HIERARCHY_DEMAND, WEATHER

logger = logging.getLogger(__name__)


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
    run.progress.expect(sum(map(len, plan.due.values())))
    for batch in in_batches(plan.due, months=48):
        blocks = _forecast_days(run, {day: plan.due[day] for day in batch})
        for month in in_batches(batch, months=1):
            rows = rows_of(run, BASE_FORECASTS, [block for block in blocks if block.day in month])
            record.commit(run, BASE_FORECASTS, rows, {day: plan.kept[day] for day in month})
    fit_cache.trim(run.home.fits)


def _forecast_days(run: Run, due: dict[date, dict[Variant, int]]) -> list[Block]:
    panel = read_demand(run, DayRange(run.first_day_read(min(due)), max(due)))
    combined = [day for day in due if (PER_LEVEL,) in due[day]]
    blocks = {}
    for name in run.models:
        days = {day for day in due if (name,) in due[day]}
        if name in run.level_models.values():
            days.update(combined)
        for block in _model_blocks(run, name, panel, days):
            blocks[block.day, block.variant] = block
            run.progress.advance(1)
    for day in combined:
        blocks[day, (PER_LEVEL,)] = _per_level(run, day, blocks)
    return [
        replace(blocks[day, variant], key=key) for day in due for variant, key in due[day].items()
    ]


def _model_blocks(run: Run, name: str, panel: Panel, days: Set[date]) -> Iterator[Block]:
    weather = np.zeros(panel.values.shape[:2], dtype=np.int64)
    if days and run.takes_weather(name):
        covariates, weather = read_covariates(run, panel)
        panel = replace(panel, covariates=covariates)
    node_of = {series_id: node for node, series_id in enumerate(panel.ids)}
    model, horizon = run.models[name], run.settings.horizon
    for issued in rolling_forecasts(
        model, panel, days, horizon, run.home.fits, run.workers, run.settings.guard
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

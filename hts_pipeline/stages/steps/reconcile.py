"""`reconciled_forecasts`: each model's base forecasts under each method."""

from collections.abc import Iterator, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation.metrics import count
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import METHODS, Need, Reconciler, TooLittleEvidenceError, fit
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.integrity import record
from hts_pipeline.stages.keys import DayKeys, digest
from hts_pipeline.stages.run import WEIGHT_DAYS, Run
from hts_pipeline.stages.shapes.blocks import Block, rows_of
from hts_pipeline.stages.shapes.layout import (
    Forecasts,
    Variant,
    read_demand,
    read_forecasts,
    scored,
)
from hts_pipeline.stages.shapes.trees import tree_of
from hts_pipeline.warehouse.tables import BASE_FORECASTS, HIERARCHY_DEMAND, RECONCILED_FORECASTS

FALLBACK = "bottom_up"
_LEAST_ERROR_DAYS = 7


@dataclass(frozen=True)
class _Past:
    """Arrays of (nodes, days, hours) that start on the same day."""

    demand: Floats
    actual: Floats
    base: Forecasts


def reconcile(run: Run, requested: Set[date]) -> None:
    base_keys = record.variant_keys(run, BASE_FORECASTS, run.base_days)
    demand_keys = DayKeys(run.store.keys(HIERARCHY_DEMAND, run.base_days))
    lookback = run.reconciling_lookback

    def key_of(day: date, variant: Variant) -> int:
        base = base_keys[variant[:1]].ending(day, lookback)
        return digest(variant, run.settings.horizon, base, demand_keys.ending(day, lookback))

    days = sorted(run.store.keys(BASE_FORECASTS, run.reconciled_days))
    variants = [(model, method) for model in run.model_names for method in run.settings.methods]
    plan = record.plan(run, RECONCILED_FORECASTS, days, requested, variants, key_of)
    run.progress.expect(len(plan.due))
    for batch in in_batches(plan.due, months=12):
        read = DayRange.spanning(batch).with_lookback(lookback)
        demand = read_demand(run, read)
        actual = scored(demand)
        base = read_forecasts(run, BASE_FORECASTS, read, run.settings.horizon)
        pasts = {model: _Past(demand.values, actual, base[model,]) for model in run.model_names}
        months = in_batches(batch, months=1)
        # The next month is computed while this one is validated and written.
        with threadpool_limits(1), ThreadPoolExecutor(1) as ahead:
            made = ahead.map(partial(_reconcile_days, run, plan, read.first, pasts), months)
            for month, blocks in zip(months, made, strict=True):
                rows = rows_of(run, RECONCILED_FORECASTS, blocks)
                record.commit(run, RECONCILED_FORECASTS, rows, {d: plan.kept[d] for d in month})
                run.progress.advance(len(month))


def _reconcile_days(
    run: Run, plan: record.Plan, first_day: date, pasts: Mapping[str, _Past], days: list[date]
) -> list[Block]:
    blocks: list[Block] = []
    for day in days:
        for model, past in pasts.items():
            due = {variant: key for variant, key in plan.due[day].items() if variant[0] == model}
            blocks += _reconcile_origin(run, day, (day - first_day).days, due, past)
    return blocks


def _reconcile_origin(
    run: Run, day: date, origin: int, due: Mapping[Variant, int], past: _Past
) -> Iterator[Block]:
    tree = tree_of(run, past.base.mw[:, origin])
    base = past.base.mw[tree.nodes, origin]
    weather = past.base.weather_drawn_on(origin - run.reconciling_lookback, origin + 1)[tree.nodes]

    known = slice(origin - WEIGHT_DAYS + 1, origin + 1)
    demand, actual = past.demand[tree.nodes, known], past.actual[tree.nodes, known]
    results: dict[Variant, list[tuple[Floats, bool]]] = {variant: [] for variant in due}
    for lead_day in range(1, run.lead_days + 1):
        leads = slice(24 * (lead_day - 1), 24 * lead_day)
        earlier = past.base.mw[tree.nodes, known.start - lead_day : known.stop - lead_day, leads]
        evidence = _evidence(demand, actual, earlier)
        for variant, parts in results.items():
            reconciler = _fitted(tree.hierarchy, variant[1], evidence)
            stand_in = reconciler or fit(tree.hierarchy, FALLBACK)
            parts.append((stand_in.apply(base[:, leads]), reconciler is None))

    for variant, parts in results.items():
        values, fell_back = zip(*parts, strict=True)
        columns = {"forecast_mw": np.concatenate(values, axis=1)}
        labels = {"fallback": FALLBACK if any(fell_back) else None}
        yield Block(day, variant, due[variant], tree.nodes, columns, weather, labels)


def _evidence(demand: Floats, actual: Floats, earlier: Floats) -> dict[Need, Floats]:
    """What each need gets, from the window's days and the forecasts that aimed at them."""
    nodes, _, hours = earlier.shape
    residuals = (actual[..., :hours] - earlier).reshape(nodes, -1)
    # A series with too few errors, new or long unreported, is held at its base forecast.
    too_few = count(residuals) < _LEAST_ERROR_DAYS * hours
    residuals[too_few] = 0.0
    evidence = {Need.HISTORY: demand[..., :hours].reshape(nodes, -1)}
    if too_few.mean() < 0.5:
        evidence |= {Need.RESIDUALS: residuals, Need.FITTED: earlier.reshape(nodes, -1)}
    return evidence


def _fitted(hierarchy: Hierarchy, method: str, evidence: dict[Need, Floats]) -> Reconciler | None:
    needs = METHODS[method].needs - {Need.SUMS, Need.TREE}
    if not needs <= evidence.keys():
        return None
    try:
        return fit(hierarchy, method, **{need.value: evidence[need] for need in needs})
    except TooLittleEvidenceError:
        return None

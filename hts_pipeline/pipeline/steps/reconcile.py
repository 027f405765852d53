"""`reconciled_forecasts`: each model's base forecasts under each method."""

from collections.abc import Iterator, Mapping, Set
from datetime import date
from functools import partial
from itertools import chain

import numpy as np

from hts_pipeline.days import DayRange
from hts_pipeline.evaluation.backtest import in_blocks
from hts_pipeline.evaluation.containment import contained
from hts_pipeline.evaluation.weights import fit_on_errors
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.arrays import StoredForecasts, read_forecasts, read_panel
from hts_pipeline.pipeline.keys import DayKeys, digest
from hts_pipeline.pipeline.prefetch import prefetched
from hts_pipeline.pipeline.record import Variant
from hts_pipeline.pipeline.rows import ForecastBlock, rows_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.reconciliation import fit

FALLBACK, SUM_OF_PARTS = "bottom_up", "sum_of_parts"
_LEAST_ERROR_PARTITIONS = 7


def reconcile(run: Run, requested: Set[date]) -> None:
    tables, back, lookback = run.tables, run.partitions.back, run.reconciling_lookback
    base_keys = record.variant_keys(run, tables.base, run.base_days)
    history_keys = DayKeys(run.store.keys(tables.history, run.base_days))

    def key_of(day: date, variant: Variant) -> int:
        read = back(day, lookback)
        inputs = base_keys[variant[:1]].within(read), history_keys.within(read)
        return digest(variant, run.settings.horizon, *inputs)

    days = sorted(run.store.keys(tables.base, run.reconciled_days))
    models = [*run.dataset.blends, *run.dataset.models]
    variants = [(model, method) for model in models for method in run.settings.methods]
    changes = record.pending_changes(run, tables.reconciled, days, requested, variants, key_of)
    run.progress.expect(len(changes.due))
    for parts in run.batches(changes.due, len(variants)):
        read = back(DayRange(parts[0][0], parts[-1][-1]), lookback)
        base = read_forecasts(run, tables.base, read, run.settings.horizon)
        reconcile_day = partial(_reconcile_day, run, changes, read_panel(run, read), base)
        with prefetched(reconcile_day, parts, threads=1) as reconciled:
            for part, blocks in reconciled:
                rows = rows_of(run, tables.reconciled, list(chain(*blocks)))
                kept = {day: changes.kept[day] for day in part}
                record.commit(run, tables.reconciled, rows, kept)
                run.progress.advance(len(part))


def _reconcile_day(
    run: Run,
    changes: record.PendingChanges,
    panel: Panel,
    base: Mapping[Variant, StoredForecasts],
    day: date,
) -> list[ForecastBlock]:
    blocks: list[ForecastBlock] = []
    for model in (*run.dataset.blends, *run.dataset.models):
        if due := {v: key for v, key in changes.due[day].items() if v[0] == model}:
            blocks += reconcile_origin(run, day, due, panel, base[model,])
    return blocks


def reconcile_origin(
    run: Run, day: date, due: Mapping[Variant, int], panel: Panel, base: StoredForecasts
) -> Iterator[ForecastBlock]:
    """The block of each variant that is `due`, from one model's `base` forecasts up to `day`."""
    steps = run.partitions.steps
    stop = (run.partitions.origin(day) - panel.start) // steps
    nodes = np.flatnonzero(~np.isnan(base.values[:, stop - 1, 0]))
    hierarchy, forecast = run.members(nodes), base.values[nodes, stop - 1]
    start = stop - run.dataset.error_window(day)
    history, actual = (
        in_blocks(x, steps)[nodes, start:stop] for x in (panel.values, panel.observed)
    )
    reconciled = {variant: np.empty_like(forecast) for variant in due}
    fallbacks = {variant: np.full(len(nodes), None) for variant in due}
    for lead in range(run.weighted_leads):
        own = slice(lead * steps, (lead + 1) * steps)
        served = own if lead + 1 < run.weighted_leads else slice(own.start, None)
        earlier = base.values[nodes, start - lead - 1 : stop - lead - 1, own]
        width = earlier.shape[2]
        past, errors = (
            x.reshape(len(nodes), -1) for x in (history[..., :width], actual[..., :width] - earlier)
        )
        ahead, aside = forecast[:, served], np.zeros(hierarchy.n_uppers, bool)
        if not run.dataset.is_demand:  # Demand has its own, tighter guard on each base forecast.
            ahead, aside = contained(hierarchy, ahead, past, errors)
        for variant, values in reconciled.items():
            least = _LEAST_ERROR_PARTITIONS * width
            reconciler = fit_on_errors(
                hierarchy, variant[1], past, errors, least, not run.dataset.is_demand
            )
            if reconciler is None:
                reconciler, fallbacks[variant][:] = fit(hierarchy, FALLBACK), FALLBACK
            elif variant[1] != FALLBACK:
                fallbacks[variant][np.flatnonzero(aside)] = SUM_OF_PARTS
            values[:, served] = reconciler.apply(ahead)
    labels = base.labels_drawn_on(stop - 1 - run.reconciling_lookback, stop)[nodes]
    for variant, values in reconciled.items():
        notes = {"fallback": fallbacks[variant].tolist()}
        yield ForecastBlock(day, variant, due[variant], nodes, {"forecast": values}, labels, notes)

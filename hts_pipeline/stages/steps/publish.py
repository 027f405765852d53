"""`published_forecasts` and `published_daily`: one chosen forecast per origin, with intervals."""

import logging
from collections.abc import Mapping, Sequence, Set
from datetime import date

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import selection
from hts_pipeline.evaluation.alignment import by_origin
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.reconciliation import fit
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.choices import PER_LEVEL
from hts_pipeline.stages.integrity import record
from hts_pipeline.stages.integrity.consistency import half_published
from hts_pipeline.stages.keys import DayKeys, digest
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.blocks import Block, rows_of
from hts_pipeline.stages.shapes.layout import (
    Forecasts,
    Variant,
    read_demand,
    read_forecasts,
    scored,
)
from hts_pipeline.stages.shapes.trees import Tree, tree_of
from hts_pipeline.stages.steps.intervals import (
    DailyFigures,
    daily_figures,
    daily_rows,
    hourly_quantiles,
    paths_around,
)
from hts_pipeline.warehouse.table import IS_LIVE
from hts_pipeline.warehouse.tables import (
    HIERARCHY_DEMAND,
    PUBLISHED_DAILY,
    PUBLISHED_FORECASTS,
    RECONCILED_FORECASTS,
)

logger = logging.getLogger(__name__)


def publish(run: Run, requested: Set[date]) -> None:
    models = [PER_LEVEL] if run.level_models else run.model_names
    candidates = [(model, method) for model in models for method in run.settings.methods]
    live = record.live_days(run.store, run.published_days)
    newly_live = requested if run.live else set()
    due = _due(run, requested, candidates, live)
    run.progress.expect(len(due))
    for batch in in_batches(due, months=12):
        read = DayRange.spanning(batch).with_lookback(run.publishing_lookback)
        publisher = _Publisher(run, read, candidates)
        for month in in_batches(batch, months=1):
            with threadpool_limits(1):
                issued = Parallel(run.workers, prefer="threads")(
                    delayed(publisher.issue)(day, due[day], day in live or day in newly_live)
                    for day in month
                )
            blocks, figures = zip(*issued, strict=True)
            nothing_kept: dict[date, list[Variant]] = {day: [] for day in month}
            # The hourly table goes last: a day counts as published once it is there.
            record.commit(run, PUBLISHED_DAILY, daily_rows(run, blocks, figures), nothing_kept)
            hourly = rows_of(run, PUBLISHED_FORECASTS, blocks)
            record.commit(run, PUBLISHED_FORECASTS, hourly, nothing_kept)
            run.progress.advance(len(month))


def _due(
    run: Run, requested: Set[date], candidates: Sequence[Variant], live: Set[date]
) -> dict[date, int]:
    reconciled = record.variant_keys(run, RECONCILED_FORECASTS, run.reconciled_days)
    demand = DayKeys(run.store.keys(HIERARCHY_DEMAND, run.history_days))
    variants = record.held_variants(run, PUBLISHED_FORECASTS, run.published_days).values()
    held = {day: one for by_day in variants for day, one in by_day.items()}
    warm_up = record.mere_warm_up(run, run.published_days)
    settings = run.settings_key(None)
    replaceable = record.replaceable_days(run, requested)
    lookback = run.publishing_lookback
    torn = half_published(run.store, run.days)
    due = {}
    for day in sorted(run.store.keys(RECONCILED_FORECASTS, run.published_days)):
        forecasts = (reconciled[candidate].ending(day, lookback) for candidate in candidates)
        key = digest(demand.ending(day, lookback), *forecasts)
        is_unsettled = day in torn or (run.live and day not in live)
        if (
            day not in held
            or (day in replaceable and (held[day].key != key or is_unsettled))
            or (day in warm_up and held[day].settings != settings)
        ):
            due[day] = key
        elif day in requested and held[day].settings != settings:
            logger.warning(
                "The forecast from %s was issued under other settings, and is kept. "
                "`hts backfill --reissue` replaces it.",
                day,
            )
    return due


class _Publisher:
    """Holds the candidates' forecasts from a range of origins, and what came of them."""

    def __init__(self, run: Run, days: DayRange, candidates: Sequence[Variant]) -> None:
        self._run, self._days, self._candidates = run, days, candidates
        horizon = run.settings.horizon
        self._demand: Panel = read_demand(run, days)
        self._forecasts: Mapping[Variant, Forecasts] = read_forecasts(
            run, RECONCILED_FORECASTS, days, horizon
        )
        # The first days only give the losses their scale.
        actual = scored(read_demand(run, days.with_lookback(selection.SCALE_DAYS)))
        scale = selection.loss_scale(actual)[:, selection.SCALE_DAYS :]
        outcomes = by_origin(actual[:, selection.SCALE_DAYS :], horizon)
        levels = [np.flatnonzero(run.nodes["level"] == level) for level in LEVELS]
        self._losses = np.array(
            [
                selection.daily_loss(outcomes - self._forecasts[candidate].mw, scale, levels)
                for candidate in candidates
            ]
        )

    def issue(self, day: date, key: int, is_live: bool) -> tuple[Block, DailyFigures]:
        """The origin's hourly forecast, and its figures for `published_daily`."""
        run, stop = self._run, (day - self._days.first).days + 1
        names = ["/".join(candidate) for candidate in self._candidates]
        choice = selection.choose(self._losses[:, :stop], names, day)
        variant = self._candidates[choice.candidate]
        chosen = self._forecasts[variant]

        tree = tree_of(run, chosen.mw[:, stop - 1])
        length = run.publishing_lookback + 1
        recent = self._demand.window(day, length).select([run.series[n] for n in tree.nodes])
        forecast = _non_negative(tree, chosen.mw[tree.nodes, stop - 1], recent)
        earlier = chosen.mw[tree.nodes, stop - length : stop]
        paths, basis = paths_around(tree, forecast, earlier, recent)
        block = Block(
            day,
            variant,
            key,
            tree.nodes,
            {"forecast_mw": forecast, **hourly_quantiles(paths)},
            chosen.weather_drawn_on(stop - length, stop)[tree.nodes],
            {"selection_reason": choice.reason, "interval_basis": basis, IS_LIVE: is_live},
        )
        return block, daily_figures(run, block, paths)


def _non_negative(tree: Tree, forecast: Floats, recent: Panel) -> Floats:
    """The nearest coherent forecast without a negative value, each series moving by its size."""
    if forecast.min() >= 0:
        return forecast
    size = np.nanmean(recent.values[:, -1], axis=1)
    reconciler = fit(tree.hierarchy, "mint_custom", covariance=np.square(size))
    return reconciler.apply(forecast, nonnegative=True)

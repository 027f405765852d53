"""`published_forecasts`: one chosen forecast per origin, with intervals."""

import logging
from collections.abc import Sequence, Set
from dataclasses import replace
from datetime import date
from functools import cache
from math import ceil

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics, selection
from hts_pipeline.evaluation.backtest import Backtest, backtest_origins, in_blocks
from hts_pipeline.evaluation.paths import admit_shifts, path_errors, sample_paths
from hts_pipeline.evaluation.provisional import provisional_reason
from hts_pipeline.evaluation.result_checks import (
    below_ceilings,
    checked_quantiles,
    plausible_forecast,
)
from hts_pipeline.evaluation.weights import apply_above
from hts_pipeline.forecasting.hourly import Days
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.arrays import read_columns, read_forecasts, read_panel
from hts_pipeline.pipeline.consistency import half_published
from hts_pipeline.pipeline.dataset import PER_LEVEL
from hts_pipeline.pipeline.keys import DayKeys, digest
from hts_pipeline.pipeline.record import Variant
from hts_pipeline.pipeline.rows import Block, rows_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import quantiles_of
from hts_pipeline.reconciliation import fit
from hts_pipeline.warehouse.table import IS_LIVE
from hts_pipeline.warehouse.tables import PROVISIONAL

logger = logging.getLogger(__name__)

_LEAST_OWN_ORIGINS = 10


def publish(run: Run, requested: Set[date]) -> None:
    dataset, tables = run.dataset, run.tables
    models = [PER_LEVEL] if dataset.level_models else dataset.models
    candidates = [(model, method) for model in models for method in run.settings.methods]
    live = record.live_days(dataset, run.published_days)
    due = _due(run, requested, candidates, live)
    live |= requested if run.live else set()
    run.progress.expect(len(due))
    for parts in run.batches(due, len(candidates)):
        publisher = _Publisher(run, DayRange(parts[0][0], parts[-1][-1]), candidates)
        for part in parts:
            with threadpool_limits(1):
                issued = Parallel(run.workers, prefer="threads")(
                    delayed(publisher.issue)(day, due[day], day in live) for day in part
                )
            blocks, daily = zip(*issued, strict=True)
            nothing_kept: dict[date, list[Variant]] = {day: [] for day in part}
            if tables.daily:
                record.commit(run, tables.daily, pl.concat(daily), nothing_kept)
            # This table goes last: a day counts as published once it is there.
            record.commit(
                run, tables.published, rows_of(run, tables.published, blocks), nothing_kept
            )
            run.progress.advance(len(part))


def _due(
    run: Run, requested: Set[date], candidates: Sequence[Variant], live: Set[date]
) -> dict[date, int]:
    reconciled = record.variant_keys(run, run.tables.reconciled, run.reconciled_days)
    history = DayKeys(run.store.keys(run.tables.history, run.history_days))
    held = record.published_by_day(run.dataset, run.published_days)
    warm_up = record.unscored_warm_up(run, run.published_days)
    settings = run.dataset.settings_key(None)
    replaceable = record.replaceable_days(run, requested)
    torn = half_published(run.dataset, run.days)
    due = {}
    for day in sorted(run.store.keys(run.tables.reconciled, run.published_days)):
        read = run.partitions.back(day, run.publishing_lookback)
        key = digest(history.within(read), *(reconciled[one].within(read) for one in candidates))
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
        self._run, self._candidates, partitions = run, candidates, run.partitions
        read = partitions.back(days, run.publishing_lookback)
        self._origins = partitions.origins(read)
        # The season before gives the first errors their scale.
        season = ceil(partitions.frequency.season / partitions.steps)
        first = min(partitions.back(read, season).first, run.first_day_seen(days.first))
        self._panel = read_panel(run, DayRange(first, days.last))
        if not run.dataset.is_demand:
            (self._reported,) = read_columns(
                run, run.tables.clean, days, [run.tables.names.reported]
            )
            self._first_reported = partitions.number(days.first) * partitions.steps
        self._stored = read_forecasts(run, run.tables.reconciled, read, run.settings.horizon)
        backtest = Backtest.of(self._panel, self._origins, self._stored[candidates[0]].values)
        # Forecasts made before a model could see the season favour the naive one.
        self._two_seasons = 2 * partitions.frequency.season
        is_seasoned = (self._origins >= self._two_seasons)[:, None]
        every, seasoned = [], []
        for candidate in candidates:
            squares = np.square(backtest.using(self._stored[candidate].values).errors)
            squares = in_blocks(squares, partitions.steps)
            sums = metrics.total(squares), metrics.count(squares)
            every.append([_by_target(one) for one in sums])
            seasoned.append([_by_target(one * is_seasoned) for one in sums])
        # Squares and counts, each (candidates, series, the partitions aimed at).
        self._every, self._seasoned = np.swapaxes(every, 0, 1), np.swapaxes(seasoned, 0, 1)
        self._contest = cache(self._hold_contest)

    def issue(self, day: date, key: int, is_live: bool) -> tuple[Block, pl.DataFrame | None]:
        """The origin's forecast, and its rows of the daily table if the dataset has one."""
        run, dataset, stop = self._run, self._run.dataset, self._stop(day)
        names = ["/".join(candidate) for candidate in self._candidates]
        days, margin = dataset.contest(day)
        choice = selection.choose(list(map(self._contest, days)), names, margin)
        variant = self._candidates[choice.candidate]
        chosen = self._stored[variant]

        nodes = np.flatnonzero(~np.isnan(chosen.values[:, stop - 1, 0]))
        length, origin = run.publishing_lookback + 1, run.partitions.origin(day)
        first_step = run.partitions.number(run.first_day_seen(day)) * run.partitions.steps
        recent = self._panel.window(origin, origin - first_step)
        recent = recent.select(nodes, run.members(nodes))
        forecast = _floored(recent, chosen.values[nodes, stop - 1])
        known = slice(stop - length, stop)
        backtest, basis = self._backtest(recent, self._origins[known], chosen.values[nodes, known])
        random = np.random.default_rng([dataset.seed, day.toordinal()])
        if dataset.is_demand:
            forecast = below_ceilings(recent, forecast)
            errors = path_errors(backtest, forecast, random, adaptive=True)
            paths = below_ceilings(recent, sample_paths(backtest, forecast, errors, adaptive=True))
            quantiles, remarks = quantiles_of(paths), ""
        else:
            reported = self._reported[nodes, origin - 1 - self._first_reported]
            forecast, paths, quantiles, remarks = _checked(backtest, forecast, reported, random)
        block = Block(
            day,
            variant,
            key,
            nodes,
            {"forecast": forecast, **quantiles},
            chosen.labels_drawn_on(stop - length, stop)[nodes],
            {
                "selection_reason": choice.reason + remarks,
                "interval_basis": basis,
                PROVISIONAL.name: provisional_reason(recent),
                IS_LIVE: is_live,
            },
        )
        return block, dataset.daily_rows(run, block, paths) if run.tables.daily else None

    def _stop(self, day: date) -> int:
        return int(self._origins.searchsorted(self._run.partitions.origin(day))) + 1

    def _hold_contest(self, day: date) -> selection.Contest:
        partitions, length = self._run.partitions, self._run.dataset.error_window(day)
        window = slice(self._stop(day) - length, self._stop(day))
        steps = length * partitions.steps + partitions.frequency.season
        scales = selection.error_scales(self._panel.window(partitions.origin(day), steps))
        has_room = partitions.origin(day) - length * partitions.steps >= self._two_seasons
        squares, counts = (self._seasoned if has_room else self._every)[..., window]

        def score(squares: Floats, counts: Floats) -> Floats:
            return metrics.mean(
                selection.rmsse(metrics.ratio(squares, counts), scales, self._panel)
            )

        periods = int(counts[0].any(axis=0).sum())
        return selection.Contest(
            f"over the {periods} {partitions.noun}s to {day}",
            score(metrics.total(squares), metrics.total(counts)),
            score(squares.swapaxes(1, 2), counts.swapaxes(1, 2)),
        )

    def _backtest(self, recent: Panel, origins: Ints, earlier: Floats) -> tuple[Backtest, str]:
        """The errors that paths are made of, and whose they are."""
        horizon, is_adaptive = earlier.shape[2], self._run.dataset.is_demand
        if not is_adaptive:
            spread, horizon = backtest_origins(
                recent.frequency, recent.stop, horizon, len(earlier), whole_days=True
            )
            origins, earlier = spread, earlier[:, origins.searchsorted(spread), :horizon]
        outcomes = recent.following(recent.values[:1], origins, horizon)
        if np.isfinite(outcomes - earlier[:1]).all(axis=2).sum() >= min(
            _LEAST_OWN_ORIGINS, len(origins)
        ):
            return Backtest.of(recent, origins, earlier), "own"
        if is_adaptive:
            days = Days.of(recent, 0).filled()
            values, trust = (x.reshape(len(x), -1) for x in (days.values, days.trust))
            recent = replace(
                recent, values=values, trust=trust, start=recent.stop - values.shape[1]
            )
            origins = origins[origins > recent.start]
        naive = recent.naive(origins, horizon, recent.frequency.per_day)
        return Backtest.of(recent, origins, naive), "naive"


def _by_target(by_lead: Floats | Ints) -> Floats:
    """(series, partitions) from (series, origins, leads): the sum of all that aimed at each."""
    sums = np.zeros(by_lead.shape[:2])
    for lead in range(1, by_lead.shape[2] + 1):
        sums[:, lead:] += by_lead[:, :-lead, lead - 1]
    return sums


def _checked(
    backtest: Backtest, forecast: Floats, reported: Floats, random: np.random.Generator
) -> tuple[Floats, Floats, dict[str, Floats], str]:
    """The forecast, paths and quantiles to issue, and remarks on whatever failed a check."""
    panel, hierarchy = backtest.panel, backtest.panel.hierarchy
    leaves = slice(hierarchy.n_uppers, None)
    backtest, forecast, failed = plausible_forecast(backtest, forecast)
    paths = sample_paths(backtest, forecast, path_errors(backtest, forecast, random))
    paths = admit_shifts(hierarchy, paths, reported[leaves], panel.values[leaves, -1])
    quantiles, moved = checked_quantiles(panel, forecast, paths)
    remarks = (
        (failed, "seasonal_naive stands in for the implausible forecast of"),
        (moved, "quantiles were centred on the forecast of"),
    )
    said = "".join(f"; {remark} {hierarchy.name(rows)}" for rows, remark in remarks if rows.size)
    return forecast, paths, quantiles, said


def _floored(recent: Panel, forecast: Floats) -> Floats:
    """The nearest coherent forecast with no series below its floor, each moving by its size."""
    if (forecast >= recent.floors[:, None]).all():
        return forecast
    sizes = np.nan_to_num(metrics.mean(abs(recent.values))) + abs(forecast).mean(axis=1)
    reconciler = fit(recent.hierarchy, "mint_custom", covariance=np.square(sizes))
    return apply_above(reconciler, forecast, recent.floors[recent.hierarchy.n_uppers :])

"""`published_forecasts`: one chosen forecast per origin, with intervals."""

import logging
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from math import ceil
from typing import Any, Protocol

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics, selection
from hts_pipeline.evaluation.backtest import Backtest, in_blocks
from hts_pipeline.evaluation.provisional import provisional_reason
from hts_pipeline.forecasting.registry import contenders
from hts_pipeline.pipeline import record, revisions
from hts_pipeline.pipeline.arrays import read_columns, read_forecasts, read_panel
from hts_pipeline.pipeline.consistency import half_published_days
from hts_pipeline.pipeline.dataset import PER_LEVEL
from hts_pipeline.pipeline.issued_paths import without_paths
from hts_pipeline.pipeline.keys import DayKeys, digest
from hts_pipeline.pipeline.prefetch import prefetched
from hts_pipeline.pipeline.recipes import Recipe, settings_read
from hts_pipeline.pipeline.record import Variant
from hts_pipeline.pipeline.rows import ForecastBlock, rows_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths, draw_paths
from hts_pipeline.warehouse.table import IS_LIVE, Table
from hts_pipeline.warehouse.tables import PROVISIONAL, RECIPE

logger = logging.getLogger(__name__)


class PathConsumer(Protocol):
    """A hook that derives something from each origin's sample paths, which are never stored."""

    def take(self, block: ForecastBlock, paths: Paths) -> Any:
        """Called on several threads at once. It must not change the paths."""

    def commit(self, days: Sequence[date], taken: Sequence[Any]) -> None:
        """Called with what was taken from each of the days, just before they are published."""


@dataclass(frozen=True)
class _DailyRows:
    run: Run
    table: Table

    def take(self, block: ForecastBlock, paths: Paths) -> pl.DataFrame:
        return self.run.dataset.daily_rows(self.run, block, paths.values)

    def commit(self, days: Sequence[date], taken: Sequence[pl.DataFrame]) -> None:
        record.commit(self.run, self.table, pl.concat(taken), {day: [] for day in days})


def publish(run: Run, requested: Set[date]) -> None:
    dataset, tables = run.dataset, run.tables
    models = [*dataset.blends, *([PER_LEVEL] if dataset.level_models else contenders(run.recipes))]
    candidates = [(model, method) for model in models for method in run.settings.methods]
    live = record.live_days(dataset, run.published_days)
    due = _due(run, requested, candidates, live)
    live |= requested if run.live else set()
    held = run.store.keys(tables.published, run.published_days).keys()
    run.progress.expect(len(due))
    for parts in run.batches(due, len(candidates)):
        publisher = _Publisher(run, DayRange(parts[0][0], parts[-1][-1]), candidates)
        with prefetched(partial(publisher.issue, due, live), parts, run.workers) as issued:
            for part, made in issued:
                blocks, taken = zip(*made, strict=True)
                for consumer, own in zip(
                    publisher.path_consumers, zip(*taken, strict=True), strict=True
                ):
                    consumer.commit(part, own)
                # This table goes last: a day counts as published once it is there.
                rows = rows_of(run, tables.published, blocks)
                record.commit(run, tables.published, rows, {day: [] for day in part})
                run.progress.advance(len(part))
    if due.keys() & held:
        revisions.drop_unread(run)


def _path_consumers(run: Run) -> list[PathConsumer]:
    daily = [_DailyRows(run, run.tables.daily)] if run.tables.daily else []
    return [*daily, *run.dataset.path_consumers(run)]


def _due(
    run: Run, requested: Set[date], candidates: Sequence[Variant], live: Set[date]
) -> dict[date, int]:
    reconciled = record.variant_keys(run, run.tables.reconciled, run.reconciled_days)
    history = DayKeys(run.store.keys(run.tables.history, run.history_days))
    held = record.published_by_day(run.dataset, run.published_days)
    warm_up = record.unscored_warm_up(run, run.published_days)
    settings = run.dataset.settings_key(None)
    replaceable = record.replaceable_days(run, requested)
    half_published = half_published_days(run.dataset, run.days)
    due = {}
    for day in sorted(run.store.keys(run.tables.reconciled, run.published_days)):
        read = run.partitions.back(day, run.publishing_lookback)
        inputs = history.within(read), *(reconciled[one].within(read) for one in candidates)
        key = digest(*inputs, *run.dataset.life_cycle_entries(day))
        is_unsettled = day in half_published or (run.live and day not in live)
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
    if run.reissue:
        # Reissue those whose paths cannot be redrawn. Each needs a new key, or `record.commit`
        # would take the old rows for this run's own, and keep no copy of them.
        for day in without_paths(run.dataset, requested - due.keys()):
            due[day] = digest(held[day].key)
    return due


class _Publisher:
    """Holds the candidates' forecasts and errors for a range of origins, to select among them."""

    def __init__(self, run: Run, days: DayRange, candidates: Sequence[Variant]) -> None:
        self._run, self._candidates, partitions = run, candidates, run.partitions
        self.path_consumers, self._revision = (
            _path_consumers(run),
            revisions.next_revision(run.dataset),
        )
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
        has_two_seasons = (self._origins >= self._two_seasons)[:, None]
        every, seasoned = [], []
        for candidate in candidates:
            squares = np.square(backtest.using(self._stored[candidate].values).errors)
            squares = in_blocks(squares, partitions.steps)
            sums = metrics.total(squares), metrics.count(squares)
            every.append([_by_target(one) for one in sums])
            seasoned.append([_by_target(one * has_two_seasons) for one in sums])
        # Squares and counts, each (candidates, series, the partitions aimed at).
        self._every, self._seasoned = np.swapaxes(every, 0, 1), np.swapaxes(seasoned, 0, 1)
        self._contest = cache(self._score_candidates)

    def issue(
        self, keys: Mapping[date, int], live: Set[date], day: date
    ) -> tuple[ForecastBlock, list[Any]]:
        """The origin's forecast, and what each consumer takes from its paths."""
        run, dataset, stop = self._run, self._run.dataset, self._stop(day)
        names = ["/".join(candidate) for candidate in self._candidates]
        days, margin = dataset.selection_days(day)
        choice = selection.choose(list(map(self._contest, days)), names, margin)
        variant = self._candidates[choice.candidate]
        chosen = self._stored[variant]

        nodes = np.flatnonzero(~np.isnan(chosen.values[:, stop - 1, 0]))
        length, origin = run.publishing_lookback + 1, run.partitions.origin(day)
        first_step = run.partitions.number(run.first_day_seen(day)) * run.partitions.steps
        recent = self._panel.window(origin, origin - first_step)
        life_cycles = dataset.life_cycles(recent)
        recent = recent.select(nodes, run.members(nodes))
        forecasts, ids = chosen.values[nodes, stop - length : stop], recent.hierarchy.ids
        reported = {}
        if not dataset.is_demand:
            last = self._reported[nodes, origin - 1 - self._first_reported]
            replaced = np.flatnonzero(np.isfinite(last) & (last != recent.values[:, -1]))
            reported = {ids[row]: last[row] for row in replaced}
        recipe = Recipe(
            revision=self._revision,
            steps=recent.values.shape[1],
            origins=length,
            absent_steps=_gaps(recent.values[0]),
            absent_origins=_gaps(forecasts[0, :, 0]),
            reported=reported,
            life_cycles=life_cycles,
            settings=settings_read(run.settings),
        )
        paths = draw_paths(dataset, day, recent, forecasts, reported, life_cycles)
        if life_cycles:
            ids, nodes = paths.hierarchy.ids, run.hierarchy.rows(paths.hierarchy.ids)
        block = ForecastBlock(
            day,
            variant,
            keys[day],
            nodes,
            {"forecast": paths.forecast, **paths.quantiles},
            chosen.labels_drawn_on(stop - length, stop)[nodes],
            {
                "selection_reason": choice.reason + paths.remarks,
                "interval_basis": paths.basis,
                PROVISIONAL.name: provisional_reason(recent),
                IS_LIVE: day in live,
                RECIPE.name: [
                    recipe.model_dump_json(exclude_defaults=True) if code == dataset.top else None
                    for code in ids
                ],
            },
        )
        return block, [consumer.take(block, paths) for consumer in self.path_consumers]

    def _stop(self, day: date) -> int:
        return int(self._origins.searchsorted(self._run.partitions.origin(day))) + 1

    def _score_candidates(self, day: date) -> selection.Contest:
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


def _by_target(by_lead: Floats | Ints) -> Floats:
    """(series, partitions) from (series, origins, leads): the sum of all that aimed at each."""
    sums = np.zeros(by_lead.shape[:2])
    for lead in range(1, by_lead.shape[2] + 1):
        sums[:, lead:] += by_lead[:, :-lead, lead - 1]
    return sums


def _gaps(values: Floats) -> list[tuple[int, int]]:
    """The (start, stop) of each run of NaN."""
    edges = np.flatnonzero(np.diff(np.isnan(values), prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))

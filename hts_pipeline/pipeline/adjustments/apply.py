"""Applies adjustments to a published forecast, and to its quantiles and sample paths."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.result_checks import checked_quantiles
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.grid.zones import REMAINDER
from hts_pipeline.hierarchy import from_edges
from hts_pipeline.pipeline.adjustments.effects import Effect, adjustments_by_origin
from hts_pipeline.pipeline.adjustments.time_spans import format_times
from hts_pipeline.pipeline.arrays import read_panel
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.rows import ForecastBlock
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths
from hts_pipeline.quantiles import QUANTILES, quantiles_of
from hts_pipeline.reconciliation.changes import Change, ChangedForecast, apply_changes

logger = logging.getLogger(__name__)


def adjusted_paths(dataset: Dataset, paths: Paths) -> Paths:
    """A published forecast's paths, moved by the adjustments that it has.

    Args:
        dataset: The home's.
        paths: As they were published, with any lower level.

    Returns:
        The paths behind `adjusted_forecasts`, or `paths` itself if there is no adjustment.
    """
    if not (plan := adjustments_by_origin(dataset, paths.day).get(paths.day)) or not plan.standing:
        return paths
    untouched = PublishedForecast(Run(dataset, DayRange(paths.day, paths.day)), paths.day)
    changed, hierarchy = untouched.apply_compatible(plan.standing), untouched.hierarchy
    values = changed.paths(paths.values[paths.hierarchy.rows(hierarchy.ids)])
    quantiles = untouched.quantiles(changed, values)
    return replace(
        paths, hierarchy=hierarchy, forecast=changed.forecast, values=values, quantiles=quantiles
    )


class PublishedForecast:
    """One origin's published forecast as arrays, before adjustments, with any zones."""

    def __init__(self, run: Run, day: date) -> None:
        dataset, days, self._names = run.dataset, DayRange(day, day), run.tables.names
        self._run, self._day, forecast = run, day, pl.col(self._names.forecast)
        rows = run.store.scan(run.tables.published, days).collect()
        self._nodes = np.sort(run.hierarchy.rows(rows["series_id"].unique()))
        self.hierarchy, self._parents = run.members(self._nodes), {}
        if run.tables.lower:
            edges = dataset.scan(run.tables.nodes).select("parent_id", "series_id").collect()
            lower = edges.filter(~pl.col("series_id").is_in(run.hierarchy.ids))
            self._parents = dict(lower.select("series_id", "parent_id").iter_rows())
            # Zones that do not sum to their parent belong to a forecast that was just replaced.
            totals = rows.select(self._names.time, parent_id="series_id", total=forecast)
            parts = (
                dataset.scan(run.tables.published, days)
                .collect()
                .join(lower, on="series_id")
                .join(totals, on=["parent_id", self._names.time])
                .filter(
                    forecast.sum()
                    .over("parent_id", self._names.time)
                    .is_close(pl.col("total"))
                    .all()
                    .over("parent_id")
                )
            )
            if parts.height:
                rows = rows.vstack(parts.select(rows.columns))
                known = edges.drop_nulls().join(rows, on="series_id", how="semi")
                self.hierarchy = from_edges(known.sort("series_id").rows())
        self._rows = rows.sort(pl.col("series_id").cast(self.hierarchy.id_type), self._names.time)
        self.forecast = self._array("forecast")
        self._steps = run.partitions.origin(day) + np.arange(self.forecast.shape[1])

    def apply(self, effects: Sequence[Effect], later: Sequence[int] = ()) -> ChangedForecast:
        """Apply adjustments.

        Args:
            effects: Those of series that this forecast lacks are passed over, except that what is
                added to a lower level's still goes to its parent.
            later: Steps after the horizon to try them on too, with its last forecast standing in.

        Returns:
            The changed forecast.

        Raises:
            ContradictionError: They cannot all hold.
        """
        steps, ids = np.union1d(self._steps, np.array(later, np.int64)), self.hierarchy.ids
        changes = []
        for one in effects:
            stands_in = one.kind == "add" and one.series_id not in ids
            if (name := self._parents.get(one.series_id) if stands_in else one.series_id) in ids:
                own = slice(*steps.searchsorted([one.start, one.stop]))
                label = f"#{one.id}, {one.kind} {one.amount:,.10g} at {one.series_id}"
                changes.append(Change(ids.index(name), own, one.kind, one.amount, label))
        forecast = self.forecast.take(np.arange(len(steps)), axis=1, mode="clip")
        times = format_times(
            self._run.dataset, self._run.partitions.frequency.stamps(steps)
        ).to_list()
        return apply_changes(
            self.hierarchy, forecast, changes, self._floors, times, remainders=self._remainders
        )

    def apply_compatible(self, effects: Sequence[Effect]) -> ChangedForecast:
        """Like `apply`, but skip, with a warning, each effect that contradicts older ones."""
        try:
            return self.apply(effects)
        except InputError:
            kept, changed = list[Effect](), self.apply([])
        for one in effects:
            try:
                changed = self.apply([*kept, one])
                kept.append(one)
            except InputError as error:
                logger.warning("The forecast from %s leaves out #%d. %s", self._day, one.id, error)
        return changed

    def adjusted_rows(
        self, changed: ChangedForecast, scored: ChangedForecast, paths: Paths | None
    ) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The rows to store.

        Args:
            changed: By the adjustments that stand.
            scored: By those that stood when each step became known.
            paths: The published ones. Without them, the intervals only move with the forecast.

        Returns:
            Those of `adjusted_forecasts`, and of `adjusted_daily` if the dataset has it.
        """
        moved, ids = None, self.hierarchy.ids
        if paths and set(ids) <= set(paths.hierarchy.ids):
            moved = changed.paths(paths.values[paths.hierarchy.rows(ids)])
        columns = {
            "forecast": changed.forecast,
            "untouched_forecast": self.forecast,
            "scored_forecast": scored.forecast,
            **self.quantiles(changed, moved),
        }
        rows = self._rows.with_columns(
            pl.Series(self._names.in_unit(name), values.ravel()) for name, values in columns.items()
        )
        return rows, self._daily(changed, moved)

    def quantiles(self, changed: ChangedForecast, paths: Floats | None) -> dict[str, Floats]:
        """The quantiles of the adjusted `paths`. Without paths, the published ones are shifted."""
        if paths is None:
            found = {q: self._array(q) + changed.forecast - self.forecast for q in QUANTILES}
        elif self._run.dataset.is_demand:
            found = quantiles_of(paths)
        else:
            found = checked_quantiles(self._recent, changed.forecast, paths)[0]
        is_free = self.hierarchy.aggregate(np.isinf(self._floors) & ~self._remainders) > 0
        is_free[self.hierarchy.n_uppers :] |= self._remainders
        floors = np.where(is_free, -np.inf, 0)[:, None]
        return {
            q: np.where(changed.is_touched, np.maximum(found[q], floors), self._array(q))
            for q in QUANTILES
        }

    def _array(self, column: str) -> Floats:
        values = self._rows[self._names.in_unit(column)]
        return values.to_numpy().reshape(self.hierarchy.n_nodes, -1)

    @cached_property
    def _recent(self) -> Panel:
        """Recent history, for floors and quantile checks. A new series gets its mean forecast."""
        panel = read_panel(self._run, DayRange(self._run.first_day_seen(self._day), self._day))
        panel = panel.select(self._nodes, self.hierarchy)
        is_new = np.isnan(panel.values).all(axis=1)
        panel.values[is_new], panel.trust[is_new] = self.forecast[is_new].mean(axis=1)[:, None], 1
        return panel

    @cached_property
    def _remainders(self) -> Bools:
        leaves = self.hierarchy.leaves
        return np.array([name in self._parents and name.endswith(REMAINDER) for name in leaves])

    @cached_property
    def _floors(self) -> Floats:
        """(leaves,) lower bounds. Remainders, and leaves with a negative quantile, have none."""
        leaves = slice(self.hierarchy.n_uppers, None)
        floors = 0.0 if self._run.dataset.is_demand else self._recent.floors[leaves]
        is_below = (self._array("q03")[leaves] < 0).any(axis=1)
        return np.where(is_below | self._remainders, -np.inf, floors)

    def _daily(self, changed: ChangedForecast, paths: Floats | None) -> pl.DataFrame | None:
        if not (table := self._run.tables.daily):
            return None
        series, ids = pl.col("series_id"), np.array(self.hierarchy.ids)
        rows = self._run.dataset.scan(table, DayRange(self._day, self._day)).collect()
        rows, key = rows.filter(series.is_in(ids.tolist())), list(table.key)
        if paths is None:
            after, before = (
                rows[key].join(self._days(x, x[..., None]), on=key, maintain_order="left")
                for x in (changed.forecast, self.forecast)
            )
            amounts = rows.select(pl.selectors.contains("_mw"))
            return rows.with_columns(
                (x + after[x.name] - before[x.name]).clip(x.clip(None, 0)) for x in amounts
            )
        days = self._days(changed.forecast, paths)
        days = days.filter(series.is_in(ids[changed.is_touched.any(axis=1)].tolist()))
        return rows.update(days.select(*key, pl.selectors.starts_with("peak", "energy")), on=key)

    def _days(self, forecast: Floats, paths: Floats) -> pl.DataFrame:
        parts = []
        for run in self._run.dataset.by_level(self._run):
            _, own, nodes = np.intersect1d(self.hierarchy.ids, run.hierarchy.ids, True, True)
            columns, notes = {"forecast": forecast[own]}, {"provisional": None}
            block = ForecastBlock(self._day, (), 0, nodes, columns, np.zeros_like(nodes), notes)
            parts += [run.dataset.daily_rows(run, block, paths[own])] if own.size else []
        return pl.concat(parts)

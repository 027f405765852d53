"""The sample paths of published forecasts, drawn again from what they were drawn from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError, PathsError
from hts_pipeline.pipeline.arrays import (
    POSITION,
    nan_array,
    read_columns,
    read_panel,
    scatter,
    with_positions,
)
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.recipes import Issue, Recipe, issues_in, with_settings_read
from hts_pipeline.pipeline.record import lead_of
from hts_pipeline.pipeline.revisions import former_cells
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths, draw_paths
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.threads import one_thread
from hts_pipeline.warehouse.table import Table

# As a share of a series' largest quantile. Another processor may round differently.
_TOLERANCE = 1e-6


def issued_paths(dataset: Dataset, day: date, original: bool = False) -> Paths:
    """The paths behind the quantiles of one published forecast.

    Args:
        dataset: The home's.
        day: The partition at whose end the forecast starts.
        original: Take the forecast that was first issued, if a reissue has replaced it.

    Raises:
        PathsError: They cannot be drawn again as they were.
    """
    table, issue = find_issue(dataset, day, original)
    return _Inputs(dataset, table, [issue]).paths(issue)


def find_issue(dataset: Dataset, day: date, original: bool) -> tuple[Table, Issue]:
    """The forecast that `issued_paths` takes for these arguments, and the table that has it."""
    published = dataset.tables.published
    for table in [*[dataset.tables.superseded[published.name]] * original, published]:
        if issues := issues_in(dataset, [table], DayRange(day, day)):
            return table, issues[0]
    raise InputError(f"This home has no forecast from the end of {day}. See `hts status`.")


def paths_of(dataset: Dataset, days: Collection[date]) -> Iterator[Paths]:
    """As `issued_paths`, for each of the `days` that has a forecast. They share their reading."""
    return (inputs.paths(issue) for inputs, issue in _with_inputs(dataset, days))


def without_paths(dataset: Dataset, days: Collection[date]) -> Iterator[date]:
    """Those of the `days` whose forecast in `dataset` has paths that cannot be drawn again."""
    for inputs, issue in _with_inputs(dataset, days):
        try:
            inputs.paths(issue)
        except PathsError:
            yield issue.day


def _with_inputs(dataset: Dataset, days: Collection[date]) -> Iterator[tuple["_Inputs", Issue]]:
    table, wanted = dataset.tables.published, set(days)
    issues = issues_in(dataset, [table], DayRange.spanning(wanted)) if wanted else []

    def shared(issue: Issue) -> object:
        recipe = issue.recipe and (issue.recipe.revision, issue.recipe.settings)
        return issue.horizon, issue.model, issue.method, recipe

    for _, alike in groupby((issue for issue in issues if issue.day in wanted), shared):
        by_day = {issue.day: issue for issue in alike}
        for batch in dataset.partitions.batches(by_day, months=4):
            inputs = _Inputs(dataset, table, [by_day[day] for day in batch])
            yield from ((inputs, by_day[day]) for day in batch)


class _Inputs:
    """History and reconciled forecasts as they were for some issues of one variant and revision."""

    def __init__(self, dataset: Dataset, table: Table, issues: Sequence[Issue]) -> None:
        first, days = issues[0], DayRange(issues[0].day, issues[-1].day)
        read = first.recipe.settings if first.recipe else {}
        settings = with_settings_read(dataset.settings, read, first.horizon)
        then = type(dataset)(dataset.home, settings)
        then.store = dataset.store
        self._run, self._table = Run(then, days), table
        self._recipes = {one.day: one.recipe or self._likely_recipe(one.day) for one in issues}
        run, tables, partitions = self._run, then.tables, then.partitions
        recipes, revision = self._recipes.items(), self._recipes[first.day].revision

        # Each table is read before its copies, which a writer commits first.
        seen = min(partitions.shift(day, 1 - r.steps // partitions.steps) for day, r in recipes)
        days = DayRange(seen, days.last)
        self._panel = read_panel(run, days)
        former = former_cells(then, tables.history, days, revision)
        cells = with_positions(former, run, days, tables.names.time).collect()
        at = cells["_node"], cells["_offset"] * partitions.steps + cells["_step"]
        self._panel.values[at] = cells[tables.names.value]
        self._panel.trust[at] = (1 - cells["imputed_share"]).fill_null(0)

        days = DayRange(min(partitions.shift(day, 1 - r.origins) for day, r in recipes), days.last)
        self._first_origin = partitions.number(days.first)
        self._forecasts, column = nan_array(run, days, first.horizon), tables.names.forecast
        for rows in (
            then.store.scan(tables.reconciled, days),
            former_cells(then, tables.reconciled, days, revision),
        ):
            chosen = rows.filter(model=first.model, method=first.method)
            scatter(self._forecasts, self._placed(chosen, days, [column]), column)

    def paths(self, issue: Issue) -> Paths:
        run, day, recipe = self._run, issue.day, self._recipes[issue.day]
        published = self._published(issue)
        nodes = shown = np.flatnonzero(~np.isnan(published["forecast"][:, 0]))
        stop = run.partitions.number(day) - self._first_origin + 1
        if recipe.life_cycles:  # A new series has no reconciled forecast.
            nodes = shown[~np.isnan(self._forecasts[shown, stop - 1, 0])]
        recent = self._panel.window(run.partitions.origin(day), recipe.steps)
        recent = recent.select(nodes, run.members(nodes))
        forecasts = self._forecasts[nodes, stop - recipe.origins : stop]
        for start, stop in recipe.absent_steps:
            recent.values[:, start:stop], recent.trust[:, start:stop] = np.nan, 0
        for start, stop in recipe.absent_origins:
            forecasts[:, start:stop] = np.nan
        if np.isnan(forecasts[:, -1]).any() or np.isnan(recent.values[0]).all():
            raise self._refusal(issue)
        with one_thread():
            paths = draw_paths(
                run.dataset, day, recent, forecasts, recipe.reported, recipe.life_cycles
            )
        drawn = np.stack([paths.forecast, *paths.quantiles.values()])
        wanted = np.stack(list(published.values()))[:, shown]
        if (
            drawn.shape != wanted.shape
            or not (abs(drawn - wanted) <= _TOLERANCE * abs(wanted).max(axis=(0, 2))[:, None]).all()
        ):
            raise self._refusal(issue)
        quantiles = dict(zip(QUANTILES, wanted[1:], strict=True))
        return replace(paths, forecast=wanted[0], quantiles=quantiles)

    def _published(self, issue: Issue) -> dict[str, Floats]:
        """The forecast and its quantiles, each (series, horizon)."""
        run, days = self._run, DayRange(issue.day, issue.day)
        columns = {name: run.tables.names.in_unit(name) for name in ("forecast", *QUANTILES)}
        rows = run.store.scan(self._table, days).filter(issued_at=issue.issued_at)
        found = self._placed(rows, days, list(columns.values()))
        return {
            name: scatter(nan_array(run, days, issue.horizon), found, column)[:, 0]
            for name, column in columns.items()
        }

    def _placed(self, rows: pl.LazyFrame, days: DayRange, columns: list[str]) -> pl.DataFrame:
        run = self._run
        rows = with_positions(rows, run, days, "origin", lead_of(run.dataset) - 1)
        rows = rows.filter(pl.col("_step") < run.settings.horizon)
        return rows.select(*POSITION, *columns).collect()

    def _likely_recipe(self, day: date) -> Recipe:
        """What today's settings would read, for a forecast that does not say."""
        run, partitions = self._run, self._run.partitions
        (last,) = read_columns(
            run, run.tables.clean, DayRange(day, day), [run.tables.names.reported]
        )
        reported = zip(run.hierarchy.ids, last[:, -1], strict=True)
        return Recipe(
            steps=partitions.origin(day)
            - partitions.number(run.first_day_seen(day)) * partitions.steps,
            origins=run.publishing_lookback + 1,
            reported={code: value for code, value in reported if np.isfinite(value)},
        )

    def _refusal(self, issue: Issue) -> PathsError:
        day, cause = issue.day, "another version issued it, or rows that it read were lost"
        if not issue.recipe:
            cause = "an earlier version issued it, which did not keep what they were drawn from"
        remedy = f"`hts backfill --start {day} --end {day} --reissue` issues it anew."
        if self._table is not self._run.tables.published:
            remedy = "Ask for the forecast that replaced it instead."
        return PathsError(
            f"The paths of the forecast from {day} cannot be drawn again as they were: {cause}. "
            + remedy
        )

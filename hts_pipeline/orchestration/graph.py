"""What every asset does around its own step: its declaration, its checks and its failures."""

import logging
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg

from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError
from hts_pipeline.orchestration.chance_alerts import review_chances
from hts_pipeline.orchestration.checks import check_results, check_specs
from hts_pipeline.orchestration.location import Location, report_link
from hts_pipeline.orchestration.materializations import other_materializations, step_results
from hts_pipeline.orchestration.resources import RunSession
from hts_pipeline.pipeline.notes import TablesBehind
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import Table

logger = logging.getLogger(__name__)

# Of the steps that are ready, Dagster runs the highest first. Zones' steps follow deliveries.
PRIORITY, LOWER_PRIORITY = "dagster/priority", -2

Step = Callable[[Run, Set[date]], None]
"""Brings the requested days up to date, and fills in the other days that the run lacks."""


@dataclass(frozen=True)
class _Asset:
    """`upstream` has every asset that it depends on, near or far, in the order of declaration."""

    tables: Sequence[Table]
    activity: str
    step: Step
    upstream: Sequence["_Asset"]

    @property
    def name(self) -> str:
        return self.tables[0].name

    def follows(self, other: "_Asset") -> bool:
        return any(other is one for one in self.upstream)


class Graph:
    """Collects a dataset's asset definitions, as the `asset` decorator declares them."""

    def __init__(self, location: Location) -> None:
        self.location, self.definitions = location, list[dg.AssetsDefinition]()
        self._assets: list[_Asset] = []

    def asset(
        self, tables: Sequence[Table], activity: str, deps: Sequence[Table] = ()
    ) -> Callable[[Step], Step]:
        """Declare the asset of each of these tables, which one step writes."""
        location, names = self.location, {table.name for table in deps}
        lower = {table.name for table in location.dataset.tables.lower}

        def declare(step: Step) -> Step:
            near = [one for one in self._assets if names & {table.name for table in one.tables}]
            upstream = [a for a in self._assets if any(b is a or b.follows(a) for b in near)]
            self._assets.append(asset := _Asset(tables, activity, step, upstream))

            @dg.multi_asset(
                name=location.name(asset.name),
                specs=[self._spec(table, deps) for table in tables],
                check_specs=check_specs(location, tables),
                backfill_policy=dg.BackfillPolicy.single_run(),
                can_subset=True,
                required_resource_keys={location.name("home")},
                op_tags={PRIORITY: str(LOWER_PRIORITY * (asset.name in lower))},
            )
            def compute(context: dg.AssetExecutionContext) -> Iterator[Any]:
                session = getattr(context.resources, location.name("home"))
                try:
                    yield from self._compute(context, session, asset)
                except (HtsError, OSError) as error:
                    context.log.error(str(error))
                    raise dg.Failure(str(error)) from error

            self.definitions.append(compute)
            return step

        return declare

    def _spec(self, table: Table, deps: Sequence[Table]) -> dg.AssetSpec:
        location = self.location
        columns = [
            dg.TableColumn(
                column.name,
                str(column.dtype.base_type()),
                column.description,
                dg.TableColumnConstraints(nullable=column.nullable),
            )
            for column in table.visible
        ]
        return dg.AssetSpec(
            location.key(table),
            deps=list(map(location.key, deps)),
            description=table.description,
            metadata={"dagster/column_schema": dg.TableSchema(columns), **report_link(location)},
            group_name=location.prefix or location.dataset.group,
            kinds={"deltalake"},
            # Even the list of nodes: one unpartitioned asset would split a backfill in three.
            partitions_def=location.partitions,
            skippable=True,
        )

    def _compute(
        self, context: dg.AssetExecutionContext, session: RunSession, asset: _Asset
    ) -> Iterator[Any]:
        run = session.run(_days(context, session, asset))
        run.progress.log = context.log.info
        if context.selected_asset_keys:
            selected = self._selected(context)
            try:
                self._build(session, asset, selected)
            except Exception:
                yield from other_materializations(self.location, session, run, except_for=())
                raise
            yield from step_results(context, self.location, session, run)
            if not any(one.follows(asset) for one in selected):
                self._finish(session, asset)
        yield from check_results(context, self.location, run)

    def _selected(self, context: dg.AssetExecutionContext) -> list[_Asset]:
        """The assets of the whole run, of which Dagster tells a step only its own."""
        keys, steps = (
            context.job_def.asset_layer.selected_asset_keys,
            context.run.step_keys_to_execute,
        )
        return [
            asset
            for asset in self._assets
            if keys & set(map(self.location.key, asset.tables))
            and (not steps or self.location.name(asset.name) in steps)
        ]

    def _build(self, session: RunSession, asset: _Asset, selected: Sequence[_Asset]) -> None:
        """An upstream asset that the run left out first fills in the days that it lacks."""
        run, recovery = session.begin()
        days = set(run.partitions.days(run.days))
        left_out = [one for one in asset.upstream if not any(one is other for other in selected)]
        for one in (*(one for one in left_out if one.name not in session.built), asset):
            is_refreshed = one is asset or recovery.has_forecast
            with run.progress.of(one.activity):
                one.step(run, days if is_refreshed else set())
                for table in one.tables:
                    run.store.tidy(table)
            session.built.add(one.name)
            if is_refreshed:
                TablesBehind.of(run.dataset.home).without(one.name, days).write(run.dataset.home)

    def _finish(self, session: RunSession, asset: _Asset) -> None:
        """End the run: note the tables that it left behind, close its journal entry, and report."""
        run, recovery = session.begin()
        # Zones' tables are not noted as behind: `hts status` has a separate line for them.
        lower, home = {table.name for table in run.tables.lower}, run.dataset.home
        later = [one for one in self._assets if one.follows(asset) and one.name not in lower]
        changed = {day for commit in run.store.commits for day in commit.rows if day}
        if days := changed & set(run.partitions.days(run.days)):
            names = [one.name for one in later]
            TablesBehind.of(home).plus(names, asset.name, days).write(home)
        recovery.end(is_whole=not later)
        if not any(one.name == run.tables.published.name for one in later):
            if run.live:
                review_chances(run.dataset)
            _refresh_report(run)


def requested_days(context: dg.AssetExecutionContext) -> DayRange:
    """The partitions of the step's run."""
    if not (context.has_partition_key or context.has_partition_key_range):
        raise HtsError("Choose the partitions to materialize.")
    keys = context.partition_key_range
    return DayRange(date.fromisoformat(keys.start), date.fromisoformat(keys.end))


def _days(context: dg.AssetExecutionContext, session: RunSession, asset: _Asset) -> DayRange:
    """A run of checks alone has no partitions, and looks at the newest that the table holds."""
    if context.has_partition_key or context.has_partition_key_range or context.selected_asset_keys:
        return requested_days(context)
    tables, table = session.dataset.tables, asset.tables[0]
    table = tables.published if table.part_of else table  # A lower level may well be empty.
    if not (newest := session.dataset.store.newest_day(table)):
        raise HtsError(f"{table.name} is empty, so there is nothing to check yet.")
    return DayRange(newest, newest)


def _refresh_report(run: Run) -> None:
    from hts_pipeline.summaries.report import write_report

    try:
        with run.progress.of("Writing the report"):
            write_report(run.dataset.home)
    except Exception as error:
        # The forecast is published by now, and must reach its users even without its page.
        logger.warning("The report was not refreshed: %s", error)

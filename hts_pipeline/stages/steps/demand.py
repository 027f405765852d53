"""`demand_clean`, `hierarchy_nodes` and `hierarchy_demand`.

Besides the days that the run needs, every held day that a revision has outdated is rebuilt.
"""

from collections.abc import Set
from datetime import date

from hts_pipeline.cleaning.demand import LOOKBACK_DAYS, clean_demand
from hts_pipeline.days import DayRange
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.keys import DayKeys, changed, digest, keyed, with_day
from hts_pipeline.stages.run import Run
from hts_pipeline.warehouse.sql import SqlModels
from hts_pipeline.warehouse.tables import (
    DEMAND_CLEAN,
    DEMAND_RAW,
    HIERARCHY_DEMAND,
    HIERARCHY_NODES,
)


def clean(run: Run, requested: Set[date]) -> None:
    raw, held = run.store.keys(DEMAND_RAW), run.store.keys(DEMAND_CLEAN)
    raw_keys, needed = DayKeys(raw), run.history_days
    placements = sorted(run.settings.placements.items())
    keys = {
        day: digest(raw_keys.ending(day, LOOKBACK_DAYS), placements)
        for day in raw
        if day in needed or day in held
    }
    authorities = demand_authorities(run.settings.placements)
    due = changed(keys, held)
    run.progress.expect(len(due))
    for batch in in_batches(due, months=36):
        days = DayRange.spanning(batch)
        reported = run.store.scan(DEMAND_RAW, days.with_lookback(LOOKBACK_DAYS)).collect()
        rows = with_day(clean_demand(reported, authorities, days))
        run.store.replace_days(DEMAND_CLEAN, keyed(rows, keys, batch), batch)
        run.progress.advance(len(batch))


def aggregate(run: Run, requested: Set[date]) -> None:
    nodes = run.nodes.select(HIERARCHY_NODES.schema.names())
    if not run.store.scan(HIERARCHY_NODES).collect().equals(nodes):
        run.store.replace_all(HIERARCHY_NODES, nodes)
    keys = run.store.keys(DEMAND_CLEAN)
    for batch in in_batches(changed(keys, run.store.keys(HIERARCHY_DEMAND)), months=12):
        cleaned = run.store.scan(DEMAND_CLEAN, DayRange.spanning(batch)).collect()
        models = SqlModels(demand_clean=cleaned, hierarchy_nodes=nodes)
        rows = with_day(models.frame("hierarchy_demand").sort("series_id", "hour_ending"))
        run.store.replace_days(HIERARCHY_DEMAND, keyed(rows, keys, batch), batch)

"""A zone's forecast is a share of its authority's, so it is explained through that share."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation.metrics import ratio
from hts_pipeline.explaining.replay import IssuedForecast
from hts_pipeline.explaining.typical import by_time_of_day, typical_steps
from hts_pipeline.pipeline.record import lead_of
from hts_pipeline.warehouse.table import PARTITION_DAY


@dataclass(frozen=True)
class ParentShare:
    """A zone's share of its parent by lead: `now`, in the `previous` forecast, and `typical`."""

    parent_id: str
    now: Floats
    previous: Floats
    typical: Floats

    @classmethod
    def of(cls, issue: IssuedForecast, series_id: str) -> "ParentShare | None":
        """None for a series that is not a zone, or is not in the `issue`."""
        dataset, partitions, run = issue.run.dataset, issue.run.partitions, issue.run
        names, steps = run.tables.names, partitions.steps
        nodes = dataset.scan(run.tables.nodes).filter(series_id=series_id).collect()
        if nodes.is_empty() or nodes["level"].item() in dataset.levels:
            return None
        (row,) = run.hierarchy.rows([parent_id := nodes["parent_id"].item()])

        forecasts = np.full((2, issue.horizon + steps), np.nan)
        rows = dataset.scan(run.tables.published, issue.days).filter(series_id=series_id)
        is_newer = (pl.col(PARTITION_DAY) == issue.day).cast(pl.Int64)
        rows = rows.filter(lead_of(dataset) <= issue.horizon)
        found = rows.select(is_newer, lead_of(dataset) - 1, names.forecast).collect()
        which, lead, values = (column.to_numpy() for column in found)
        forecasts[which, lead] = values
        forecasts[:, :-steps] = ratio(forecasts[:, :-steps], issue.published[row])
        previous, now = forecasts[0, steps:], forecasts[1, :-steps]
        if np.isnan(now).all():
            return None

        # Its history comes late, so only the steps that it has are compared with its parent's.
        count = min(typical_steps(partitions.frequency), issue.panel.values.shape[1])
        past = np.full((1, count), np.nan)
        rows = dataset.scan(run.tables.history, partitions.back(issue.day, count // steps - 1))
        step = partitions.frequency.steps(pl.col(names.time)) - issue.panel.stop
        found = rows.filter(series_id=series_id).select(step, names.value).collect()
        past[0, found[names.time]] = found[names.value]
        parents = np.where(np.isnan(past), np.nan, issue.panel.values[row, -count:])
        typical = ratio(*(by_time_of_day(x, steps, issue.horizon)[0] for x in (past, parents)))
        return cls(parent_id, now, previous, np.where(np.isnan(typical), now, typical))

"""Forecasts that people have supplied, as each origin knew them."""

from math import ceil

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.adjustments import entered
from hts_pipeline.pipeline.arrays import blank
from hts_pipeline.pipeline.run import Run


def read_outside(run: Run, days: DayRange, horizon: int) -> Floats:
    """The newest value that each origin could use.

    Args:
        run: Its series are the rows.
        days: The partitions at whose ends the origins are.
        horizon: The steps to read after each.

    Returns:
        (series, origins, horizon), NaN where nothing had been supplied.
    """
    partitions, names, values = run.partitions, run.tables.names, blank(run, days, horizon)
    leads = ceil(horizon / partitions.steps)
    aimed_at = DayRange(days.first, partitions.shift(days.last, leads))
    files = entered(run.dataset).select("revoked_on_day", adjustment="id")
    rows = run.store.scan(run.tables.outside, aimed_at).collect().join(files, on="adjustment")
    if rows.is_empty():
        return values
    origins = partitions.days(days)
    rows = rows.sort("usable_from", "adjustment").select(
        pl.col("series_id").cast(run.hierarchy.id_type, strict=False).to_physical().alias("node"),
        step=partitions.frequency.steps(pl.col(names.time)) - partitions.origin(origins[0]),
        value=names.forecast,
        first=pl.lit(pl.Series(origins)).search_sorted(pl.col("usable_from"), "left"),
        last=pl.lit(pl.Series(origins)).search_sorted(
            pl.col("revoked_on_day").fill_null(origins[-1]), "right"
        ),
    )
    for lead in range(leads):
        origin = pl.col("step") // partitions.steps - lead
        known = (
            rows.with_columns(origin=origin, step=pl.col("step") - origin * partitions.steps)
            .filter(pl.col("origin").is_between("first", "last", "left"), pl.col("step") < horizon)
            .drop_nulls("node")
            .unique(["node", "origin", "step"], keep="last")
        )
        values[*(np.asarray(known[name]) for name in ("node", "origin", "step"))] = known["value"]
    return values

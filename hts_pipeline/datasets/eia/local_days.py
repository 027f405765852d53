"""Which hours of a forecast are each local day, and that day's peak and energy."""

from dataclasses import replace
from datetime import date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY, HOUR
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.rows import ForecastBlock, series_rows
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import quantiles_of


def tomorrow_of(dataset: Dataset, day: date, time_zone: str) -> date:
    """The local day after the one on which a partition's forecast goes out."""
    return dataset.issue_moment(day).astimezone(ZoneInfo(time_zone)).date() + DAY


@lru_cache(maxsize=4096)
def whole_local_days(origin: datetime, time_zone: str, horizon: int) -> dict[date, slice]:
    """The leads of each local day that the forecast from an origin covers whole."""

    def hours_to_midnight(local_day: date) -> int:
        return (datetime.combine(local_day, time(), ZoneInfo(time_zone)) - origin) // HOUR

    candidates = (origin.date() + offset * DAY for offset in range(horizon // 24 + 2))
    spans = {one: slice(hours_to_midnight(one), hours_to_midnight(one + DAY)) for one in candidates}
    return {one: span for one, span in spans.items() if span.start >= 0 and span.stop <= horizon}


def daily_rows(run: Run, block: ForecastBlock, paths: Floats) -> pl.DataFrame:
    """The block's rows of `published_daily`."""
    zones, parts = run.nodes["time_zone"].to_numpy()[block.nodes], []
    origin, table = run.partitions.end(block.day), run.tables.daily
    assert table
    for time_zone in dict.fromkeys(zones):
        same = np.flatnonzero(zones == time_zone)
        for local_day, leads in whole_local_days(origin, time_zone, paths.shape[1]).items():
            hours = paths[same, leads]
            peak = hours.max(axis=1)
            chance = (hours == peak[:, None]).mean(axis=2)
            parts.append(
                {
                    "row": same,
                    "local_day": np.full(len(same), np.datetime64(local_day)),
                    "peak_lead": leads.start + 1 + chance.argmax(axis=1),
                    "peak_hour_probability": chance.max(axis=1),
                    "energy_mwh": block.columns["forecast"][same, leads].sum(axis=1),
                    "peak_{}_mw": peak,
                    "energy_{}_mwh": hours.sum(axis=1),
                }
            )
    if not parts:
        return table.schema.to_frame()
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for template in ("peak_{}_mw", "energy_{}_mwh"):
        figures |= {template.format(q): x for q, x in quantiles_of(figures.pop(template)).items()}
    notes = {"provisional": block.notes["provisional"]}
    heads = series_rows(run, table, [replace(block, variant=(), notes=notes)])
    return (
        heads[figures["row"]]
        .hstack(pl.DataFrame(figures))
        .with_columns(
            peak_mw="peak_q50_mw", peak_hour=pl.col("origin") + pl.duration(hours="peak_lead")
        )
        .select(table.schema.names())
    )

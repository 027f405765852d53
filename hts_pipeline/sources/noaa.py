"""Each authority's hourly weather, from NOAA's 3-hourly runs at its load centres' airports."""

from collections.abc import Collection
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY
from hts_pipeline.grid.authorities import STAMP
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.sources.noaa_cycles import DAYS_READ, due_cycles
from hts_pipeline.sources.noaa_formats import COVARIATES, STEP_HOURS
from hts_pipeline.sources.noaa_runs import NoaaRuns

# A run ends 72 hours after its cycle, which is less than a day after the origin.
LONGEST_LEAD = 96

_STEP = f"{STEP_HOURS}h"
_STEPS = (24 + LONGEST_LEAD) // STEP_HOURS + 2
_LEAST_LOAD_COVERED = 0.5


def read_noaa(
    runs: NoaaRuns, series_ids: Collection[str], moments: pl.DataFrame, horizon: int
) -> pl.DataFrame | None:
    """Leads -23 to `horizon` from each `origin`, out of the runs at hand by its `issue`."""
    centres = load_centres().filter(pl.col("series_id").is_in(list(series_ids)))
    if centres.is_empty() or moments.is_empty():
        return None
    codes = centres["series_id"].unique(maintain_order=True)
    weights = np.zeros((len(codes), len(runs.stations)))
    for code, station, load in centres.select("series_id", "station", "load_mw").rows():
        weights[codes.index_of(code), runs.stations.index(station)] += load

    leads = np.arange(-23, min(horizon, LONGEST_LEAD) + 1)
    position = (
        moments["origin"].dt.hour().to_numpy()[:, None] % STEP_HOURS + 24 + leads
    ) / STEP_HOURS
    days = np.arange(moments.height)[:, None]
    parts = []
    for name, at_stations in zip(COVARIATES, _spliced(runs, moments), strict=True):
        means = _weighted_means(at_stations, weights)
        before, after = (means[:, days, side(position).astype(int)] for side in (np.floor, np.ceil))
        values = before + (after - before) * (position % 1)
        row, day, lead = np.nonzero(~np.isnan(values))
        parts.append(
            pl.DataFrame(
                {
                    "origin": moments["origin"][day],
                    "series_id": codes[row],
                    "lead": leads[lead],
                    "value": values[row, day, lead].round(2),
                }
            ).with_columns(covariate=pl.lit(name))
        )
    return pl.concat(parts).with_columns(
        hour_ending=pl.col("origin") + pl.duration(hours="lead"), is_foresight=False
    )


def runs_used(runs: NoaaRuns, issue: datetime) -> dict[str, datetime]:
    """Each station's newest run of the 24 hours that an issue time looks to."""
    due = due_cycles(issue)[0]
    rows = runs.read(due - DAY, due).filter(pl.col("run") > due - DAY)
    return dict(rows.group_by("station").agg(pl.max("run")).rows())


def _spliced(runs: NoaaRuns, moments: pl.DataFrame) -> NDArray[np.float32]:
    """(covariates, stations, origins, steps from the day before): the newest value of each."""
    cycles = [due_cycles(issue) for issue in moments["issue"]]
    rows = runs.read(min(map(min, cycles)) - DAY, max(map(max, cycles))).with_columns(
        pl.col("station").cast(pl.Enum(runs.stations)).to_physical()
    )
    held = rows.select("station", "run").unique().sort("run")
    slots = moments.select(
        day=pl.int_range(pl.len()), start=pl.col("origin").dt.truncate(_STEP) - DAY
    )
    values = np.full((len(COVARIATES), len(runs.stations), len(slots), _STEPS), np.nan, np.float32)
    # Older runs are written first, for newer ones to replace.
    for back in reversed(range(DAYS_READ)):
        chosen = (
            slots.with_columns(due=pl.Series([own[back] for own in cycles], dtype=STAMP))
            .join(held.select("station").unique(), how="cross")
            .sort("due")
            .join_asof(
                held,
                left_on="due",
                right_on="run",
                by="station",
                tolerance="23h",
                check_sortedness=False,
            )
            .join(rows, on=["station", "run"], maintain_order="right")
            .with_columns(step=(pl.col("valid") - pl.col("start")).dt.total_hours() // STEP_HOURS)
            .filter(pl.col("step").is_between(0, _STEPS - 1))
        )
        for own, name in zip(values, COVARIATES, strict=True):
            station, day, step, value = chosen.select("station", "day", "step", name).drop_nulls()
            own[station.to_numpy(), day.to_numpy(), step.to_numpy()] = value.to_numpy()
    return values


def _weighted_means(values: NDArray[np.float32], weights: Floats) -> Floats:
    """(authorities, origins, steps), from (stations, origins, steps).

    A station that is absent from a whole forecast is done without. One that lacks only some steps
    voids them, since leaving it out there would look like a change in the weather.
    """
    known = ~np.isnan(values)
    expected = np.tensordot(weights, known.any(axis=2, keepdims=True), 1)
    covered = np.tensordot(weights, known, 1)
    is_fair = np.isclose(covered, expected)
    is_fair &= covered >= _LEAST_LOAD_COVERED * weights.sum(axis=1)[:, None, None]
    totals = np.tensordot(weights, np.nan_to_num(values), 1)
    return np.asarray(np.divide(totals, covered, out=np.full_like(totals, np.nan), where=is_fair))

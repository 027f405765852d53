"""The scores that only published forecasts have: intervals, local days, and the operators'."""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.alignment import by_lead_day, by_origin, naive_by_origin
from hts_pipeline.evaluation.clock_offsets import OFFSET_DAYS, in_step
from hts_pipeline.forecasting.local_days import whole_local_days
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.layout import (
    LEAD,
    blank,
    read_demand,
    read_hourly,
    scatter,
    scored,
    with_positions,
)
from hts_pipeline.warehouse.tables import (
    DEMAND_RAW,
    INTERVALS,
    PUBLISHED_DAILY,
    PUBLISHED_FORECASTS,
    QUANTILES,
)

# EIA says that these authorities forecast other load than they report.
INCOMPARABLE = ("AVA", "FPC", "GVL", "LGEE", "PSEI", "SEC", "SPA", "TEPC")
_OPERATOR_LEAD_DAYS = 2
# An operator's value this many times off is a reporting fault, not a forecast.
_FAULT_FACTOR = 3.0
# One that has missed by this share for weeks is forecasting some other load.
_OTHER_LOAD_MISS = 0.2


def published_scores(run: Run, demand: Panel, horizon: int) -> dict[str, Floats]:
    """Columns of `forecast_metrics` as (nodes, origins, lead days), for the panel's days."""
    origins = demand.days
    rows = with_positions(run.store.scan(PUBLISHED_FORECASTS, origins), run, origins, LEAD - 1)
    names = ["forecast", *QUANTILES]
    stored = rows.select("node", "offset", "step", *(f"{name}_mw" for name in names)).collect()
    mw = {name: scatter(blank(run, origins, horizon), stored, f"{name}_mw") for name in names}

    outcomes = by_origin(scored(demand), horizon)
    errors = outcomes - mw["forecast"]
    crps = metrics.crps(outcomes, [mw[name] for name in QUANTILES], list(QUANTILES.values()))
    coverage = {
        f"coverage_{width}": metrics.covered(outcomes, mw[lower], mw[upper])
        for width, (lower, upper) in INTERVALS.items()
    }
    return {
        **{
            name: metrics.mean(by_lead_day(hourly))
            for name, hourly in ({"crps": crps} | coverage).items()
        },
        **_local_day_scores(run, demand, outcomes, errors),
        **_operator_scores(run, demand, outcomes, errors),
    }


def _local_day_scores(
    run: Run, demand: Panel, outcomes: Floats, errors: Floats
) -> dict[str, Floats]:
    """Each local day is scored under the lead day in which it ends."""
    origins, horizon = demand.days, errors.shape[2]
    ahead = (pl.col("local_day") - pl.col("origin").dt.date()).dt.total_days()
    rows = with_positions(run.store.scan(PUBLISHED_DAILY, origins), run, origins, ahead).collect()
    peaks = scatter(blank(run, origins, horizon // 24), rows, "peak_mw")
    naive_errors = outcomes - naive_by_origin(demand.values, horizon)

    scores = np.full((3, *by_lead_day(errors).shape[:3]), np.nan)
    for (time_zone,), nodes in run.nodes.with_row_index().group_by("time_zone"):
        same = nodes["index"].to_numpy()
        for offset, day in enumerate(origins):
            for local_day, leads in whole_local_days(day, str(time_zone), horizon).items():
                hours = (same, offset, leads)
                ours = np.abs(errors[hours]).mean(axis=1)
                scores[:, same, offset, (leads.stop - 1) // 24] = (
                    peaks[same, offset, (local_day - day).days - 1] - outcomes[hours].max(axis=1),
                    ours,
                    np.where(np.isnan(ours), np.nan, np.abs(naive_errors[hours]).mean(axis=1)),
                )
    return dict(zip(("peak_error_mw", "local_day_mae", "local_day_naive_mae"), scores, strict=True))


def _operator_scores(
    run: Run, demand: Panel, outcomes: Floats, errors: Floats
) -> dict[str, Floats]:
    days = demand.days.with_lookback(OFFSET_DAYS)
    (stated,) = read_hourly(run, DEMAND_RAW, days, ["operator_forecast_mw"])
    history = read_demand(run, days)
    sound = (stated < history.values * _FAULT_FACTOR) & (stated > history.values / _FAULT_FACTOR)
    sound[run.nodes["series_id"].is_in(INCOMPARABLE).to_numpy()] = False
    stated, actual = np.where(sound, stated, np.nan), scored(history)
    aligned = in_step(stated, actual)
    aligned[metrics.trailing_mean(np.abs(stated / actual - 1), OFFSET_DAYS) > _OTHER_LOAD_MISS] = (
        np.nan
    )

    theirs = outcomes - by_origin(aligned[:, OFFSET_DAYS:], errors.shape[2])
    theirs[..., 24 * _OPERATOR_LEAD_DAYS :] = np.nan
    unmatched = np.isnan(theirs + errors)
    theirs, ours = (by_lead_day(np.where(unmatched, np.nan, side)) for side in (theirs, errors))
    hours = metrics.count(theirs)
    return {
        "operator_hours": np.where(hours > 0, hours, np.nan),
        "operator_mae": metrics.mae(theirs),
        "mae_on_operator_hours": metrics.mae(ours),
    }

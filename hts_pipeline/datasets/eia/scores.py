"""The scores that only demand has: local days, and the operators' own forecasts."""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets.eia.local_days import whole_local_days
from hts_pipeline.datasets.eia.tables import PUBLISHED_DAILY, TABLES
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, in_blocks
from hts_pipeline.evaluation.clock_offsets import OFFSET_DAYS, in_step
from hts_pipeline.pipeline.arrays import blank, positioned, read_columns, read_panel, scatter
from hts_pipeline.pipeline.run import Run

# EIA says that these authorities forecast other load than they report.
INCOMPARABLE = ("AVA", "FPC", "GVL", "LGEE", "PSEI", "SEC", "SPA", "TEPC")
_OPERATOR_LEAD_DAYS = 2
# An operator's value this many times off is a reporting fault, not a forecast.
_FAULT_FACTOR = 3.0
# One that has missed by this share for weeks is forecasting some other load.
_OTHER_LOAD_MISS = 0.2


def local_day_scores(run: Run, published: Backtest) -> dict[str, Floats]:
    """Each local day is scored under the lead day in which it ends."""
    origins, horizon = _days_of(run, published), published.horizon
    outcomes, errors = published.actuals, published.errors
    ahead = (pl.col("local_day") - pl.col("origin").dt.date()).dt.total_days()
    rows = positioned(run.store.scan(PUBLISHED_DAILY, origins), run, origins, "origin", ahead)
    peaks = scatter(blank(run, origins, horizon // 24), rows.collect(), "peak_mw")
    naive_errors = outcomes - published.panel.naive(published.origins, horizon, 24)

    scores = np.full((3, *in_blocks(errors, 24).shape[:3]), np.nan)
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


def operator_scores(run: Run, published: Backtest) -> dict[str, Floats]:
    days, errors = _days_of(run, published).with_lookback(OFFSET_DAYS), published.errors
    history = read_panel(run, days)
    (stated,) = read_columns(run, TABLES.raw, days, ["operator_forecast_mw"])
    sound = (stated < history.values * _FAULT_FACTOR) & (stated > history.values / _FAULT_FACTOR)
    sound[run.nodes["series_id"].is_in(INCOMPARABLE).to_numpy()] = False
    stated, actual = (in_blocks(x, 24) for x in (np.where(sound, stated, np.nan), history.observed))
    aligned = in_step(stated, actual)
    aligned[metrics.trailing_mean(np.abs(stated / actual - 1), OFFSET_DAYS) > _OTHER_LOAD_MISS] = (
        np.nan
    )

    hourly = aligned.reshape(len(aligned), -1)
    theirs = published.actuals - history.following(hourly, published.origins, published.horizon)
    theirs[..., 24 * _OPERATOR_LEAD_DAYS :] = np.nan
    unmatched = np.isnan(theirs + errors)
    theirs, ours = (in_blocks(np.where(unmatched, np.nan, side), 24) for side in (theirs, errors))
    hours = metrics.count(theirs)
    return {
        "operator_hours": np.where(hours > 0, hours, np.nan),
        "operator_mae": metrics.mae(theirs),
        "mae_on_operator_hours": metrics.mae(ours),
    }


def _days_of(run: Run, published: Backtest) -> DayRange:
    return DayRange(*(run.partitions.day(int(at) // 24 - 1) for at in published.origins[[0, -1]]))

"""The scores that only demand has: tomorrow, other local days, and the operators' forecasts."""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.datasets.eia.local_days import tomorrow_of, whole_local_days
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, in_blocks
from hts_pipeline.evaluation.clock_offsets import OFFSET_DAYS, in_step
from hts_pipeline.pipeline.arrays import (
    nan_array,
    read_columns,
    read_panel,
    scatter,
    with_positions,
)
from hts_pipeline.pipeline.run import Run

# EIA says that these authorities forecast other load than they report.
INCOMPARABLE = ("AVA", "FPC", "GVL", "LGEE", "PSEI", "SEC", "SPA", "TEPC")
_OPERATOR_LEAD_DAYS = 2
# An operator's value this many times off is a reporting fault, not a forecast.
_FAULT_FACTOR = 3.0
# One that has missed by this share for weeks is forecasting some other load.
_OTHER_LOAD_MISS = 0.2


def demand_scores(run: Run, published: Backtest) -> dict[str, Floats]:
    """EIA's own columns of `forecast_metrics`, as (series, origins, lead days)."""
    actuals, ours = published.actuals, published.errors
    naive = actuals - published.panel.naive(published.origins, published.horizon, 24)
    theirs = _operators_errors(run, published)
    scores, is_tomorrow = _local_days(run, published, naive)
    is_early = np.arange(published.horizon) < 24 * _OPERATOR_LEAD_DAYS

    def count(hours: Bools) -> Floats:
        counts = metrics.total(in_blocks(hours.astype(float), 24))
        return np.where(counts > 0, counts, np.nan)

    def mae(errors: Floats, hours: Bools) -> Floats:
        return metrics.mae(in_blocks(np.where(hours, errors, np.nan), 24))

    def mape(errors: Floats, hours: Bools) -> Floats:
        return mae(metrics.ratio(errors, actuals), hours)

    scored, matched = is_tomorrow & ~np.isnan(ours), ~np.isnan(ours + theirs)
    return scores | {
        "tomorrow_hours": count(scored),
        "tomorrow_mape": mape(ours, scored),
        "tomorrow_naive_mape": mape(naive, scored),
        "tomorrow_operator_hours": count(matched & is_tomorrow),
        "tomorrow_operator_mape": mape(theirs, matched & is_tomorrow),
        "tomorrow_mape_on_operator_hours": mape(ours, matched & is_tomorrow),
        "operator_hours": count(matched & is_early),
        "operator_mae": mae(theirs, matched & is_early),
        "mae_on_operator_hours": mae(ours, matched & is_early),
    }


def _local_days(
    run: Run, published: Backtest, naive_errors: Floats
) -> tuple[dict[str, Floats], Bools]:
    """Each local day's scores, under the lead day in which it ends, and which leads are tomorrow.

    A forecast that ends before tomorrow does has none, since night hours alone would flatter it.
    """
    origins, horizon = _days_of(run, published), published.horizon
    outcomes, errors = published.actuals, published.errors
    assert run.tables.daily
    ahead = (pl.col("local_day") - pl.col("origin").dt.date()).dt.total_days()
    rows = with_positions(run.store.scan(run.tables.daily, origins), run, origins, "origin", ahead)
    peaks = scatter(nan_array(run, origins, horizon // 24 + 1), rows.collect(), "peak_mw")

    names = ("peak_error_mw", "local_day_mae", "local_day_naive_mae", "tomorrow_peak_error")
    scores = np.full((len(names), *in_blocks(errors, 24).shape[:3]), np.nan)
    is_tomorrow = np.zeros(errors.shape, bool)
    for (zone,), nodes in run.nodes.with_row_index().group_by("time_zone"):
        same = nodes["index"].to_numpy()
        for offset, day in enumerate(origins):
            origin, headline = run.partitions.end(day), tomorrow_of(run.dataset, day, str(zone))
            for local_day, leads in whole_local_days(origin, str(zone), horizon).items():
                hours, cell = (same, offset, leads), (same, offset, (leads.stop - 1) // 24)
                ours, peak = np.abs(errors[hours]).mean(axis=1), outcomes[hours].max(axis=1)
                miss = peaks[same, offset, (local_day - origin.date()).days] - peak
                naive = np.where(np.isnan(ours), np.nan, np.abs(naive_errors[hours]).mean(axis=1))
                scores[:3, *cell] = miss, ours, naive
                if local_day == headline:
                    scores[3, *cell] = metrics.ratio(miss, peak)
                    is_tomorrow[hours] = ~np.isnan(published.forecasts[hours][:, -1:])
    return dict(zip(names, scores, strict=True)), is_tomorrow


def _operators_errors(run: Run, published: Backtest) -> Floats:
    """For the hours of each lead. NaN where the operator's forecast cannot be compared."""
    days = _days_of(run, published).with_lookback(OFFSET_DAYS)
    history = read_panel(run, days)
    (stated,) = read_columns(run, TABLES.raw, days, ["operator_forecast_mw"])
    is_plausible = (stated < history.values * _FAULT_FACTOR) & (
        stated > history.values / _FAULT_FACTOR
    )
    is_plausible[run.nodes["series_id"].is_in(INCOMPARABLE).to_numpy()] = False
    stated, actual = (
        in_blocks(x, 24) for x in (np.where(is_plausible, stated, np.nan), history.observed)
    )
    aligned = in_step(stated, actual)
    aligned[metrics.trailing_mean(np.abs(stated / actual - 1), OFFSET_DAYS) > _OTHER_LOAD_MISS] = (
        np.nan
    )
    hourly = aligned.reshape(len(aligned), -1)
    return published.actuals - history.following(hourly, published.origins, published.horizon)


def _days_of(run: Run, published: Backtest) -> DayRange:
    return DayRange(*(run.partitions.day(int(at) // 24 - 1) for at in published.origins[[0, -1]]))

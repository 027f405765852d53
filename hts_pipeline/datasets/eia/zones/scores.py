"""`zone_metrics`: the zones' reported values against the forecasts that aimed at them."""

from collections.abc import Set
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.datasets.eia.scores import demand_scores
from hts_pipeline.datasets.eia.tables import TABLES, ZONE_TABLES
from hts_pipeline.datasets.eia.zones.dataset import zone_run
from hts_pipeline.datasets.eia.zones.history import HISTORY
from hts_pipeline.datasets.eia.zones.record import FORECASTS
from hts_pipeline.days import HOUR, DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, in_blocks
from hts_pipeline.forecasting.shares import HISTORY_DAYS
from hts_pipeline.grid.zones import IS_REMAINDER
from hts_pipeline.pipeline.arrays import read_panel, read_published
from hts_pipeline.pipeline.keys import DayKeys, changed_days, digest, with_input_keys
from hts_pipeline.pipeline.rows import series_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.score import interval_scores
from hts_pipeline.pipeline.steps.score_adjustments import adjustment_scores
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY

METRICS = ZONE_TABLES.metrics
_EMPTY = METRICS.schema.to_frame().drop(INPUT_KEY)
# A remainder is near zero, so an error as a share of it says nothing.
_AS_SHARES = ("tomorrow_hours", "tomorrow_mape", "tomorrow_naive_mape", "tomorrow_peak_error")


def score(run: Run, requested: Set[date]) -> None:
    """Every day that is scored above, whenever its zones' values arrive or change."""
    store, leads = run.store, run.dataset.lookbacks.leads
    if not (cleaned := store.keys(HISTORY)):
        return
    held, history, issued = store.keys(METRICS), DayKeys(cleaned), DayKeys(store.keys(FORECASTS))
    keys = {}
    for day in cleaned.keys() & (store.keys(TABLES.metrics).keys() | held.keys()):
        aimed_from = run.partitions.back(day, leads)
        if (forecasts := issued.within(aimed_from)) or day in held:
            seen = history.within(aimed_from.with_lookback(HISTORY_DAYS))
            keys[day] = digest(seen, forecasts, METRICS.schema.names())
    zones, due = zone_run(run), changed_days(keys, held)
    run.progress.expect(len(due))
    for batch in run.partitions.batches(due, months=6):
        rows = with_input_keys(_scores(zones, DayRange.spanning(batch)), keys, batch)
        store.replace_days(METRICS, rows, batch if rows.height else held.keys() & batch)
        run.progress.advance(len(batch))


def _scores(run: Run, days: DayRange) -> pl.DataFrame:
    read = days.with_lookback(run.dataset.lookbacks.leads)
    rows, lead = run.store.scan(FORECASTS, read), pl.col("hour_ending") - pl.col("origin")
    if not (horizon := rows.select(lead.dt.total_hours().max()).collect().item()):
        return _EMPTY
    panel, origins = read_panel(run, read.with_lookback(HISTORY_DAYS)), run.partitions.origins(read)
    quantiles = read_published(run, read, horizon, list(QUANTILES))
    published = Backtest.of(panel, origins, quantiles["forecast"])
    errors = in_blocks(published.errors, 24)
    naive = in_blocks(published.using(panel.naive(origins, horizon, 24)).errors, 24)
    changes = in_blocks(abs(panel.observed[:, 24:] - panel.observed[:, :-24]), 24)
    scale = metrics.trailing_mean(changes, HISTORY_DAYS)[:, -len(origins) :, None]
    columns = {
        "hours": metrics.count(errors),
        "mae": (mae := metrics.mae(errors)),
        "rmse": metrics.rmse(errors),
        "mase": metrics.ratio(mae, scale),
        "naive_mae": metrics.mae(np.where(np.isnan(errors), np.nan, naive)),
        **interval_scores(published, quantiles, 24),
        **demand_scores(run, published),
        **adjustment_scores(run, read, published.actuals, quantiles),
    }
    cells = node, offset, ahead = np.nonzero(columns["hours"])
    notes = rows.filter(lead == HOUR).select(
        "series_id", "model", "method", "weather", PARTITION_DAY
    )
    scores = (
        pl.DataFrame({name: x[cells] for name, x in columns.items()}, nan_to_null=True)
        .with_columns(
            *series_of(run, node, with_level=True),
            pl.Series(PARTITION_DAY, list(read)).gather(offset),
            lead_day=ahead + 1,
            is_published=True,
        )
        .join(notes.collect(), on=["series_id", PARTITION_DAY])
        .with_columns(
            pl.when(~IS_REMAINDER).then(pl.col(_AS_SHARES)),
            day=pl.col(PARTITION_DAY) + pl.duration(days="lead_day"),
        )
        .with_columns(pl.col("day").alias(PARTITION_DAY))
    )
    whole = pl.concat([_EMPTY, scores], how="diagonal_relaxed")
    return whole.cast(_EMPTY.schema).sort(METRICS.key)

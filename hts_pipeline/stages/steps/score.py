"""`forecast_metrics`: each day's reported hours against the forecasts that aimed at them."""

from collections.abc import Iterator, Mapping, Set
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.alignment import by_lead_day, by_origin, naive_by_origin
from hts_pipeline.forecasting.model import MAX_LEAD_DAYS
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.integrity import record
from hts_pipeline.stages.keys import DayKeys, changed, digest, keyed
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.blocks import weather_labels
from hts_pipeline.stages.shapes.layout import read_demand, read_forecasts, scored
from hts_pipeline.stages.steps.published_scores import published_scores
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY
from hts_pipeline.warehouse.tables import (
    BASE_FORECASTS,
    FORECAST_METRICS,
    HIERARCHY_DEMAND,
    PUBLISHED_FORECASTS,
    RECONCILED_FORECASTS,
)


def score(run: Run, requested: Set[date]) -> None:
    """Besides the requested days, every scored day whose demand or forecasts may have changed."""
    demand = run.store.keys(HIERARCHY_DEMAND)
    held = run.store.keys(FORECAST_METRICS)
    demand_keys = DayKeys(demand)
    keys = {
        day: digest(demand_keys.ending(day, metrics.MASE_DAYS + MAX_LEAD_DAYS))
        for day in (requested | held.keys()) & demand.keys()
    }
    aimed_at = DayRange(run.days.first, run.days.last + MAX_LEAD_DAYS * DAY)
    due = {*changed(keys, held), *(day for day in keys if day in aimed_at)}
    run.progress.expect(len(due))
    for batch in in_batches(due, months=6):
        rows = _scores(run, DayRange.spanning(batch))
        run.store.replace_days(FORECAST_METRICS, keyed(rows, keys, batch), batch)
        run.progress.advance(len(batch))


def _scores(run: Run, days: DayRange) -> pl.DataFrame:
    origins = days.with_lookback(MAX_LEAD_DAYS)
    # Stored forecasts may reach further than today's settings do.
    published = record.held_variants(run, PUBLISHED_FORECASTS, origins)
    horizons = [*record.held_variants(run, BASE_FORECASTS, origins).values(), *published.values()]
    horizon = max((held.horizon for by_day in horizons for held in by_day.values()), default=0)
    if not horizon:
        return FORECAST_METRICS.schema.to_frame().drop(INPUT_KEY)
    history = read_demand(run, origins.with_lookback(metrics.MASE_DAYS))
    demand = history.window(origins.last, len(origins))
    scale = metrics.daily_change(scored(history), metrics.MASE_DAYS)[:, -len(origins) :, None]
    outcomes = by_origin(scored(demand), horizon)
    naive_errors = by_lead_day(outcomes - naive_by_origin(demand.values, horizon))

    parts = []
    for model, method, errors, weather in _errors(run, origins, outcomes):
        mae = metrics.mae(errors)
        columns: dict[str, Floats | Ints] = {
            "hours": metrics.count(errors),
            "mae": mae,
            "rmse": metrics.rmse(errors),
            "mase": metrics.ratio(mae, scale),
            "naive_mae": metrics.mae(np.where(np.isnan(errors), np.nan, naive_errors)),
        }
        rows = _cells(columns).with_columns(
            model=pl.lit(model),
            method=pl.lit(method),
            weather=weather_labels(np.repeat(weather.ravel(), mae.shape[2])),
        )
        parts.append(rows.filter(pl.col("hours") > 0))

    chosen = pl.DataFrame(
        [
            ((day - origins.first).days, *variant, True)
            for variant, by_day in published.items()
            for day in by_day
        ],
        schema={"offset": pl.Int64, "model": pl.String, "method": pl.String, "is_published": bool},
        orient="row",
    )
    # A published forecast can be shorter than the reconciled one, which later runs may extend.
    extras = _cells(published_scores(run, demand, horizon)).drop_nulls("crps")
    extras = extras.join(chosen, on="offset")
    day = pl.lit(origins.first) + pl.duration(days=pl.col("offset") + pl.col("lead_day"))
    return (
        pl.concat(parts)
        .join(extras, on=["node", "offset", "lead_day", "model", "method"], how="left")
        .join(run.nodes.select("series_id", "level").with_row_index("node"), on="node")
        .with_columns(
            pl.col("is_published").fill_null(False),
            pl.col("lead_day", "hours", "operator_hours").cast(pl.Int32),
            day.alias(PARTITION_DAY),
            day=day,
        )
        .sort(FORECAST_METRICS.key)
    )


def _errors(
    run: Run, origins: DayRange, outcomes: Floats
) -> Iterator[tuple[str, str, Floats, Ints]]:
    """Each stored variant's (nodes, origins, lead days, 24) errors, with its weather codes."""
    for table in (BASE_FORECASTS, RECONCILED_FORECASTS):
        for variant, forecasts in read_forecasts(run, table, origins, outcomes.shape[2]).items():
            model, method = (*variant, "base")[:2]
            yield model, method, by_lead_day(outcomes - forecasts.mw), forecasts.weather


def _cells(columns: Mapping[str, Floats | Ints]) -> pl.DataFrame:
    """Arrays of (nodes, origins, lead days) as rows that say where each cell was."""
    node, offset, lead = np.indices(next(iter(columns.values())).shape).reshape(3, -1)
    flat = {name: values.ravel() for name, values in columns.items()}
    return pl.DataFrame(
        {"node": node.astype(np.uint32), "offset": offset, "lead_day": lead + 1, **flat},
        nan_to_null=True,
    )

"""Stored weather as the covariates that models are given."""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.layout import (
    FORECAST,
    FORESIGHT,
    LEAD,
    MISSING,
    NOT_ASKED,
    blank,
    scatter,
    with_positions,
)
from hts_pipeline.stages.steps.weather import source_label
from hts_pipeline.warehouse.tables import WEATHER

# A total's covariate needs this share of its load to have one.
_LEAST_LOAD_COVERED = 0.5


def read_covariates(run: Run, demand: Panel) -> tuple[dict[str, Floats], Ints]:
    """The panel's covariates, and (nodes, days) `WEATHER_CODES` for the forecasts that use them."""
    steps = 24 + run.settings.horizon
    covariates: dict[str, Floats] = {}
    foresight = np.zeros(len(demand.days), dtype=bool)
    for batch in in_batches(demand.days, months=6):
        stored = run.store.scan(WEATHER, DayRange.spanning(batch))
        rows = (
            with_positions(stored, run, demand.days, LEAD + 23)
            .filter(pl.col("source") == source_label(run), pl.col("step") < steps)
            .select("node", "offset", "step", "covariate", "value", "is_foresight")
            .collect()
        )
        foresight[rows.filter("is_foresight")["offset"].unique()] = True
        for (name,), part in rows.partition_by("covariate", as_dict=True).items():
            scatter(covariates.setdefault(name, blank(run, demand.days, steps)), part, "value")

    known = np.zeros(demand.values.shape[:2], dtype=bool)
    for name, values in covariates.items():
        _fill_totals(values, demand)
        values[~_uses(run, name)] = np.nan
        known |= ~np.isnan(values[..., 24:]).all(axis=2)
    codes = np.where(known, np.where(foresight, FORESIGHT, FORECAST), MISSING)
    codes[~_uses(run, None)] = NOT_ASKED
    return dict(sorted(covariates.items())), codes


def _uses(run: Run, covariate: str | None) -> Bools:
    """Which nodes the settings allow this covariate, or with None any covariate at all."""
    barred = [
        name
        for name, level in run.settings.levels.items()
        if level.covariates is not None
        and (covariate not in level.covariates if covariate else not level.covariates)
    ]
    return ~run.nodes["level"].is_in(barred).to_numpy()


def _fill_totals(values: Floats, demand: Panel) -> None:
    """A total without values of its own gets its children's, weighted by that day's load."""
    load = np.nan_to_num(demand.values).mean(axis=2, keepdims=True)
    parents = demand.parents
    for total in sorted(set(parents) - {-1}, reverse=True):
        children = parents == total
        weights = np.where(np.isnan(values[children]), 0, load[children])
        covered = weights.sum(axis=0)
        enough = (covered > 0) & (covered >= _LEAST_LOAD_COVERED * load[children].sum(axis=0))
        weighted = (weights * np.nan_to_num(values[children])).sum(axis=0)
        np.divide(weighted, covered, out=values[total], where=enough & np.isnan(values[total]))

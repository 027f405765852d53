"""Sample paths around a published forecast, and the quantiles, peaks and energy read off them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import HOUR, end_of
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.alignment import by_origin, naive_by_origin
from hts_pipeline.forecasting.filling import filled
from hts_pipeline.forecasting.local_days import whole_local_days
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.paths import LEAST_ORIGINS, path_errors
from hts_pipeline.reconciliation import fit
from hts_pipeline.reconciliation.bootstrap import sample_paths
from hts_pipeline.stages.blocks import Block, series_rows
from hts_pipeline.stages.layout import scored
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.trees import Tree
from hts_pipeline.warehouse.tables import PUBLISHED_DAILY, QUANTILES

_LEAST_SHARE_OF_DAY = 0.1


def paths_around(
    tree: Tree, forecast: Floats, earlier: Floats, recent: Panel
) -> tuple[Floats, str]:
    """Coherent (nodes, horizon, paths), and whose errors they are made of.

    `earlier` is (nodes, origins, horizon): the same variant's forecasts from the panel's days.
    """
    horizon = forecast.shape[1]
    outcomes = by_origin(recent.values, horizon)
    basis = "own"
    if (~np.isnan(outcomes[0] - earlier[0]).any(axis=1)).sum() < LEAST_ORIGINS:
        recent = filled(recent)
        outcomes = by_origin(recent.values, horizon)
        basis, earlier = "naive", naive_by_origin(recent.values, horizon)
    earlier = np.concatenate([earlier[:, :-1], forecast[:, None]], axis=1)
    # Errors are measured against the forecast, which some methods can push to zero or below.
    floor = _LEAST_SHARE_OF_DAY * metrics.mean(recent.values)[..., None]
    errors = path_errors(
        tree.hierarchy, np.maximum(earlier, floor), outcomes, by_origin(scored(recent), horizon)
    )
    np.maximum(errors, -forecast[..., None], out=errors)
    return sample_paths(fit(tree.hierarchy, "bottom_up"), forecast, errors, errors.shape[2]), basis


def hourly_quantiles(paths: Floats) -> dict[str, Floats]:
    return _quantiles(paths, "{}_mw")


def daily_rows(run: Run, block: Block, paths: Floats) -> pl.DataFrame:
    """The block's rows of `published_daily`."""
    rows_on_clock = defaultdict(list)
    for row, node in enumerate(block.nodes):
        rows_on_clock[run.series[node].time_zone].append(row)
    rows, local_days, peaks, energies, totals, likely_leads, chances = [], [], [], [], [], [], []
    for time_zone, same in rows_on_clock.items():
        for local_day, leads in whole_local_days(block.day, time_zone, paths.shape[1]).items():
            hours = paths[same, leads]
            peak = hours.max(axis=1)
            chance = (hours == peak[:, None]).mean(axis=2)
            rows += same
            local_days += [local_day] * len(same)
            peaks.append(peak)
            energies.append(hours.sum(axis=1))
            totals.append(block.columns["forecast_mw"][same, leads].sum(axis=1))
            likely_leads.append(leads.start + 1 + chance.argmax(axis=1))
            chances.append(chance.max(axis=1))
    if not rows:
        return pl.DataFrame(schema=PUBLISHED_DAILY.schema)
    peak_quantiles = _quantiles(np.concatenate(peaks), "peak_{}_mw")
    figures = pl.DataFrame(
        {
            "local_day": local_days,
            "peak_mw": peak_quantiles["peak_q50_mw"],
            "peak_hour": [end_of(block.day) + int(n) * HOUR for n in np.concatenate(likely_leads)],
            "peak_hour_probability": np.concatenate(chances),
            "energy_mwh": np.concatenate(totals),
            **peak_quantiles,
            **_quantiles(np.concatenate(energies), "energy_{}_mwh"),
        }
    )
    heads = series_rows(run, PUBLISHED_DAILY, [replace(block, variant=(), labels={})])
    return heads[rows].hstack(figures).select(PUBLISHED_DAILY.schema.names())


def _quantiles(paths: Floats, template: str) -> dict[str, Floats]:
    """A new outcome falls below the k-th of n exchangeable paths with chance k / (n + 1)."""
    ordered = np.sort(paths, axis=-1)
    count = ordered.shape[-1]
    columns = {}
    for name, level in QUANTILES.items():
        rank = np.clip(level * (count + 1) - 1, 0, count - 1)
        below, above = ordered[..., int(np.floor(rank))], ordered[..., int(np.ceil(rank))]
        columns[template.format(name)] = np.minimum(below + (above - below) * (rank % 1), above)
    return columns

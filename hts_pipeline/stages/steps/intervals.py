"""Sample paths around a published forecast, and the quantiles, peaks and energy read off them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.alignment import by_origin, naive_by_origin
from hts_pipeline.forecasting.filling import filled
from hts_pipeline.forecasting.local_days import whole_local_days
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.paths import LEAST_ORIGINS, path_errors
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.blocks import Block, series_rows
from hts_pipeline.stages.shapes.layout import scored
from hts_pipeline.stages.shapes.trees import Tree
from hts_pipeline.warehouse.tables import PUBLISHED_DAILY, QUANTILES

DailyFigures = dict[str, np.ndarray]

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
    leaves = errors + forecast[tree.hierarchy.n_uppers :, :, None]
    return tree.hierarchy.aggregate(np.maximum(leaves, 0, out=leaves)), basis


def hourly_quantiles(paths: Floats) -> dict[str, Floats]:
    return _quantiles(paths, "{}_mw")


def daily_figures(run: Run, block: Block, paths: Floats) -> DailyFigures:
    """A value for each of the block's nodes and whole local days. `row` is the node's place."""
    rows_on_clock = defaultdict(list)
    for row, node in enumerate(block.nodes):
        rows_on_clock[run.series[node].time_zone].append(row)
    parts = []
    for time_zone, same in rows_on_clock.items():
        for local_day, leads in whole_local_days(block.day, time_zone, paths.shape[1]).items():
            hours = paths[same, leads]
            peak = hours.max(axis=1)
            chance = (hours == peak[:, None]).mean(axis=2)
            parts.append(
                {
                    "row": np.array(same),
                    "local_day": np.full(len(same), np.datetime64(local_day)),
                    "peak_lead": leads.start + 1 + chance.argmax(axis=1),
                    "peak_hour_probability": chance.max(axis=1),
                    "energy_mwh": block.columns["forecast_mw"][same, leads].sum(axis=1),
                    "peaks": peak,
                    "energies": hours.sum(axis=1),
                }
            )
    if not parts:
        return {}
    figures = _joined(parts)
    peaks, energies = figures.pop("peaks"), figures.pop("energies")
    return figures | _quantiles(peaks, "peak_{}_mw") | _quantiles(energies, "energy_{}_mwh")


def daily_rows(run: Run, blocks: Sequence[Block], figures: Sequence[DailyFigures]) -> pl.DataFrame:
    """The blocks' rows of `published_daily`."""
    starts = accumulate((len(block.nodes) for block in blocks), initial=0)
    parts = [
        part | {"row": part["row"] + start}
        for part, start in zip(figures, starts, strict=False)
        if part
    ]
    if not parts:
        return pl.DataFrame(schema=PUBLISHED_DAILY.schema)
    rows = pl.DataFrame(_joined(parts))
    heads = series_rows(run, PUBLISHED_DAILY, [replace(b, variant=(), labels={}) for b in blocks])
    return (
        heads[rows["row"]]
        .hstack(rows)
        .with_columns(
            peak_mw="peak_q50_mw", peak_hour=pl.col("origin") + pl.duration(hours="peak_lead")
        )
        .select(PUBLISHED_DAILY.schema.names())
    )


def _joined(parts: Sequence[DailyFigures]) -> DailyFigures:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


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

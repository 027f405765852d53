"""`forecast_metrics`: each partition's reported values against the forecasts that aimed at them."""

from collections.abc import Mapping, Set
from datetime import date
from math import ceil

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import UNRECONCILED, Backtest, in_blocks
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.arrays import read_forecasts, read_panel, read_published
from hts_pipeline.pipeline.keys import DayKeys, changed_days, digest, with_input_keys
from hts_pipeline.pipeline.rows import labels_of, series_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.score_adjustments import adjustment_scores
from hts_pipeline.quantiles import INTERVALS, QUANTILES
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY


def score(run: Run, requested: Set[date]) -> None:
    """Besides the requested days, every scored day whose history or forecasts may have changed."""
    partitions, lookbacks, table = run.partitions, run.dataset.lookbacks, run.tables.metrics
    history, held = run.store.keys(run.tables.history), run.store.keys(table)
    history_keys, depth = DayKeys(history), lookbacks.scale + lookbacks.leads
    # The columns count, so that the stored days gain any score that is new.
    keys = {
        day: digest(history_keys.within(partitions.back(day, depth)), table.schema.names())
        for day in (requested | held.keys()) & history.keys()
    }
    aimed_at = DayRange(run.days.first, partitions.shift(run.days.last, lookbacks.leads))
    due = {*changed_days(keys, held), *(day for day in keys if day in aimed_at)}
    run.progress.expect(len(due))
    most = run.days_in_memory(len(run.recipes) * (1 + len(run.settings.methods)))
    for batch in partitions.batches(due, 6, most):
        rows = _scores(run, DayRange.spanning(batch))
        run.store.replace_days(table, with_input_keys(rows, keys, batch), batch)
        run.progress.advance(len(batch))


def _scores(run: Run, days: DayRange) -> pl.DataFrame:
    dataset, tables, partitions, names = run.dataset, run.tables, run.partitions, run.tables.names
    read, steps = partitions.back(days, dataset.lookbacks.leads), partitions.steps
    # Stored forecasts may reach further than today's settings do.
    chosen = record.stored_variants(dataset, tables.published, read)
    variants = [*record.stored_variants(dataset, tables.base, read).values(), *chosen.values()]
    horizon = max((held.horizon for by_day in variants for held in by_day.values()), default=0)
    if not horizon:
        return tables.metrics.schema.to_frame().drop(INPUT_KEY)
    panel, origins = (
        read_panel(run, partitions.back(read, dataset.lookbacks.scale)),
        partitions.origins(read),
    )
    season, quantiles = dataset.naive_season, read_published(run, read, horizon, list(QUANTILES))
    published = Backtest.of(panel, origins, quantiles["forecast"])
    changes = np.full_like(panel.observed, np.nan)
    changes[:, season:] = abs(panel.observed[:, season:] - panel.observed[:, :-season])
    # The first season that is read has no changes, so no origin's window may reach into it.
    window = dataset.lookbacks.scale + 1 - ceil(season / steps)
    scale = metrics.trailing_mean(in_blocks(changes, steps), window)
    naive = in_blocks(published.using(panel.naive(origins, horizon, season)).errors, steps)
    extras = interval_scores(published, quantiles, steps) | dict(
        dataset.extra_scores(run, published)
    )
    extras |= adjustment_scores(run, read, published.actuals, quantiles)
    number = np.array(partitions.numbers(read))[:, None] + np.arange(1, naive.shape[2] + 1)
    is_wanted = np.isin(number, partitions.numbers(days))

    parts = []
    for table in (tables.base, tables.reconciled):
        for variant, stored in read_forecasts(run, table, read, horizon).items():
            errors = in_blocks(published.using(stored.values).errors, steps)
            was_chosen = np.array([day in chosen.get(variant, ()) for day in partitions.days(read)])
            # A published forecast can be shorter than the reconciled one, which later runs extend.
            is_published = was_chosen[:, None] & ~np.isnan(extras["crps"])
            is_scored = is_wanted & ~np.isnan(errors).all(axis=3)
            if steps == 1:  # Every lead of every variant would take more room than the forecasts.
                is_scored[..., 1:] &= is_published[..., 1:]
            cells = node, offset, lead = np.nonzero(is_scored)
            own, is_published = errors[cells], is_published[cells]
            columns: dict[str, Floats | Ints] = {
                names.lead: lead + 1,
                names.steps: metrics.count(own),
                "mae": metrics.mae(own),
                "rmse": metrics.rmse(own),
                "mase": metrics.ratio(metrics.mae(own), scale[node, offset - len(origins)]),
                "naive_mae": metrics.mae(np.where(np.isnan(own), np.nan, naive[cells])),
                **{name: np.where(is_published, x[cells], np.nan) for name, x in extras.items()},
            }
            model, method = (*variant, UNRECONCILED)[:2]
            parts.append(
                pl.DataFrame(columns, nan_to_null=True).with_columns(
                    *series_of(run, node, with_level=True),
                    labels_of(run, stored.labels[node, offset]),
                    pl.Series(names.period, partitions.days(days)).gather(
                        number[offset, lead] - partitions.numbers(days).start
                    ),
                    model=pl.lit(model),
                    method=pl.lit(method),
                    is_published=is_published,
                )
            )
    whole = {name: kind for name, kind in tables.metrics.schema.items() if kind == pl.Int32}
    unused = tables.metrics.schema.to_frame().drop(INPUT_KEY, *parts[0].columns)
    rows = pl.concat([pl.concat(parts), unused], how="diagonal").cast(whole)  # type: ignore[arg-type]
    return rows.with_columns(pl.col(names.period).alias(PARTITION_DAY)).sort(tables.metrics.key)


def interval_scores(
    published: Backtest, quantiles: Mapping[str, Floats], steps: int
) -> dict[str, Floats]:
    """CRPS and coverage of the `published` forecasts' `quantiles`, by blocks of `steps` leads."""
    actuals, levels = published.actuals, list(QUANTILES.values())
    scores = {"crps": metrics.crps(actuals, [quantiles[name] for name in QUANTILES], levels)}
    for width, (lower, upper) in INTERVALS.items():
        scores[f"coverage_{width}"] = metrics.covered(actuals, quantiles[lower], quantiles[upper])
    return {name: metrics.mean(in_blocks(values, steps)) for name, values in scores.items()}

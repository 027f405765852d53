"""The `outside_blend` rows of `base_forecasts`: our forecast, moved towards an outside one."""

from collections.abc import Set
from datetime import date

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.adjustments.effects import adjustment_rows, adjustments_of
from hts_pipeline.pipeline.adjustments.outside_forecasts import read_outside
from hts_pipeline.pipeline.arrays import read_forecasts, read_panel
from hts_pipeline.pipeline.dataset import BLEND
from hts_pipeline.pipeline.keys import DayKeys, digest
from hts_pipeline.pipeline.record import Variant
from hts_pipeline.pipeline.rows import ForecastBlock, rows_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.adjustment_tables import OUTSIDE

# The least-squares weight is shrunk by n / (n + this), where n is the number of past origins.
_SHRINKAGE_ORIGINS = 2
# A gap is clipped at this many times the largest past gap or error, as it is probably a typo.
_MOST_GAP_RATIO = 2


def blend_outside(run: Run, requested: Set[date]) -> None:
    """Bring the blend up to date, from the stored forecasts of the model behind it."""
    dataset, tables, partitions = run.dataset, run.tables, run.partitions
    if not dataset.blends:
        return
    own, lookback = (dataset.model_behind(BLEND),), dataset.lookbacks.errors
    horizon, held = (
        run.settings.horizon,
        record.stored_variants(dataset, tables.base, run.base_days),
    )
    own_keys = DayKeys({day: one.key for day, one in held[own].items()})
    history_keys = DayKeys(run.store.keys(tables.history, run.base_days))
    files = adjustments_of(dataset, adjustment_rows(dataset), OUTSIDE)

    def key_of(day: date, variant: Variant) -> int:
        read = partitions.back(day, lookback)
        usable = [(one.id, min(one.revoked_on_day or day, day)) for one in files]
        return digest(usable, own_keys.within(read), history_keys.within(read))

    days = sorted(day for day in held[own] if day in run.blended_days)
    others = held.keys() - {(BLEND,)}
    changes = record.pending_changes(run, tables.base, days, requested, [(BLEND,)], key_of, others)
    for parts in run.batches(changes.due, len(held) + 1):
        read = partitions.back(DayRange(parts[0][0], parts[-1][-1]), lookback)
        base, panel = (
            read_forecasts(run, tables.base, read, horizon, model=own[0])[own],
            read_panel(run, read),
        )
        gaps, origins = read_outside(run, read, horizon) - base.values, partitions.origins(read)
        errors = panel.following(panel.observed, origins, horizon) - base.values
        for part in parts:
            blocks = []
            for day in part:
                at = int(origins.searchsorted(partitions.origin(day)))
                nodes, past = (
                    np.flatnonzero(~np.isnan(base.values[:, at, 0])),
                    slice(at - lookback, at),
                )
                is_known = origins[past, None] + np.arange(horizon) < origins[at]
                known = np.where(is_known, errors[nodes, past], np.nan)
                values = base.values[nodes, at] + blend_shift(
                    gaps[nodes, at], gaps[nodes, past], known
                )
                labels, key = base.labels[nodes, at], changes.due[day][BLEND,]
                blocks.append(
                    ForecastBlock(
                        day, (BLEND,), key, nodes, {"forecast": values}, labels, {"fallback": None}
                    )
                )
            kept = {day: changes.kept[day] for day in part}
            record.commit(run, tables.base, rows_of(run, tables.base, blocks), kept)


def blend_shift(gap: Floats, past_gaps: Floats, past_errors: Floats) -> Floats:
    """How far to move a forecast: by the share of the gap that would have served best so far.

    Args:
        gap: (series, leads): the outside forecast minus ours, NaN where there is none.
        past_gaps: The same as (series, origins, leads), for earlier origins.
        past_errors: The actual values minus ours there, NaN where they are not known.

    Returns:
        (series, leads), zero for a series that has no record yet.
    """
    is_paired = ~np.isnan(past_gaps + past_errors)
    gaps, errors = (np.where(is_paired, x, 0).reshape(len(x), -1) for x in (past_gaps, past_errors))
    best = metrics.ratio(metrics.total(gaps * errors), metrics.total(gaps * gaps))
    origins = is_paired.any(axis=2).sum(axis=1)
    weights = np.nan_to_num(best).clip(0, 1) * origins / (origins + _SHRINKAGE_ORIGINS)
    most = _MOST_GAP_RATIO * np.maximum(abs(gaps), abs(errors)).max(axis=1, keepdims=True)
    return weights[:, None] * np.nan_to_num(gap).clip(-most, most)

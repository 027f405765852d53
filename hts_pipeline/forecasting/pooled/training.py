"""A sample of the history's series, origins and leads, whose size is capped."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hts_pipeline.arrays import AnyFloats, Bools, Ints
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.pooled.decomposition import Decomposition
from hts_pipeline.forecasting.pooled.features import Inputs, describe
from hts_pipeline.forecasting.pooled.windows import quotient

_LEAST_STEPS = 8
_FEW_CASES, _MOST_CASES, _LEADS_A_CASE = 600, 20_000, 3
_MOST_CELLS = 3_000_000
# How far the chance of being drawn follows a series' size, and a row's weight its usual error.
_SIZE_POWER, _ERROR_POWER = 0.7, 0.8


class Training(NamedTuple):
    """The rows to learn from.

    Attributes:
        inputs: In parts.
        has_target: For each row of the inputs. The other arrays have only those rows.
        targets: The errors of the plain forecast, over its scale.
        weights: Their mean is 1.
        cells: How many values the history has.
    """

    inputs: list[Inputs]
    has_target: Bools
    targets: AnyFloats
    weights: AnyFloats
    cells: int

    def table(self, columns: Callable[[Inputs], Iterable[AnyFloats]]) -> AnyFloats:
        """(targets, columns)"""
        return np.concatenate([x.table(columns(x)) for x in self.inputs])[self.has_target]


def training_rows(history: Panel, parts: Decomposition, horizon: int) -> Training | None:
    """What to learn from `history`, split into `parts`, for `horizon`. None if there is nothing."""
    steps = history.values.shape[1]
    if steps < _LEAST_STEPS:
        return None
    series, origins, leads, counts = _cases(parts, horizon)
    described, targets, weights = [], [], []
    for rows in parts.chunks(np.unique(series), steps):
        block, chosen = parts.block(history, rows, steps, steps + horizon), np.isin(series, rows)
        own, at = block.rows.searchsorted(series[chosen]), origins[chosen]
        inputs = describe(parts, block, history.frequency, own, at, leads[chosen])
        aimed = at[:, None] + leads[chosen]
        errors = quotient(block.values[own[:, None], aimed] - inputs.base, inputs.scale)
        is_measured = history.trust[series[chosen, None], aimed.clip(max=steps - 1)] > 0.5
        described.append(inputs)
        targets.append(np.where(is_measured, errors, np.nan).ravel())
        weights.append((counts[chosen, None] * inputs.scale.clip(max=3) ** _ERROR_POWER).ravel())
    if np.isnan(target := np.concatenate(targets)).all():
        return None
    cells = int(np.isfinite(history.values).sum())
    weight = np.concatenate(weights)[used := np.isfinite(target)]
    weight = (weight / weight.mean()).astype(np.float32)
    return Training(described, used, target[used], weight, cells)


def _cases(parts: Decomposition, horizon: int) -> tuple[Ints, Ints, Ints, Ints]:
    """Series in rising order, origins, (cases, leads) leads, and how often each case was drawn.

    Each level counts alike, and within it large series and late origins count for more.
    """
    random, level, steps = np.random.default_rng(0), parts.family.level, parts.stop - parts.start
    shares = quotient(parts.units, np.bincount(level, parts.units)[level], 0) ** _SIZE_POWER + 1e-9
    pool = np.arange(len(level))
    if len(pool) * steps > _MOST_CELLS:
        pool = random.choice(pool, _MOST_CELLS // steps + 1, p=shares / shares.sum())
        shares = np.ones_like(shares)
    # Where there is room, only origins that had a season are learned from.
    season = max(parts.cycles, default=1)
    origins = np.arange(season + 2 if 2 * steps >= 3 * season + 8 else 3, steps)
    recency = np.exp2(2 * (origins - steps) / max(steps, 120))
    cells, per_case = len(pool) * len(origins), min(_LEADS_A_CASE, horizon)
    draws = min(max(min(4 * cells, _FEW_CASES), cells // 2, 2 * cells - _MOST_CASES), _MOST_CASES)
    series = random.choice(pool, draws, p=shares[pool] / shares[pool].sum())
    at = random.choice(origins, draws, p=recency / recency.sum())
    cases, counts = np.unique(series * steps + at, return_counts=True)
    leads = (np.arange(per_case) + random.random((len(cases), 1))) * horizon / per_case
    return cases // steps, cases % steps, leads.astype(np.int64), counts

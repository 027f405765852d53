"""Exact conditioning of a few small counts on any structure, by listing all their values."""

import numpy as np
from scipy import special

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.errors import ConflictError, check_limit
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.sums import DEEP, SHALLOW
from hts_pipeline.conditioning.target import Marginal, Target
from hts_pipeline.conditioning.tilting import centred

MAX_LISTED = 30_000_000
# What is listed must outweigh the dropped tails by this much, in logs.
_LEAST_LOG_MARGIN = 28


def enumeration_size(forecasts: Forecasts, depth: float = SHALLOW) -> Floats:
    """(slots,): the combinations of the leaves' values to list, times the number of nodes."""
    low, high = forecasts.window(depth)[:, forecasts.hierarchy.n_uppers :]
    logs = np.log(high - low + 1).sum(axis=0)
    return forecasts.hierarchy.n_nodes * np.exp(np.minimum(logs, 50))


def enumeration(forecasts: Forecasts, request: Request) -> Accumulator:
    results = Accumulator(forecasts.layout, request, counts=True)
    forecasts = centred(forecasts)
    for slot in range(forecasts.layout.slots):
        try:
            values, mass = _weigh(forecasts, slot, SHALLOW)
        except ConflictError:
            values, mass = _weigh(forecasts, slot, DEEP)
        pmfs: list[tuple[int, int, np.ndarray]] = [
            (row, int(own.min()), np.bincount((own - own.min()).astype(np.int64), mass)[None])
            for row, own in enumerate(values)
        ]
        results.add_windows(np.array([slot]), pmfs)
        results.make_room(values.max())
        results.draws[:, slot] = values[:, request.random.choice(len(mass), request.draws, p=mass)]
    return results


def _weigh(forecasts: Forecasts, slot: int, depth: float) -> tuple[Floats, Floats]:
    """Every coherent column of the nodes' values, and its probability."""
    hierarchy, top = forecasts.hierarchy, forecasts.hierarchy.n_uppers
    check_limit(enumeration_size(forecasts, depth)[slot], MAX_LISTED, "values to list", "use buis")
    margins = [Marginal.of(forecasts, row, slot) for row in range(top, hierarchy.n_nodes)]
    target = Target.of(forecasts, slot, hierarchy.aggregation, margins)
    axes = [np.arange(low, high + 1) for low, high in forecasts.window(depth)[:, top:, slot].T]
    leaves = np.empty((0, 1))
    for axis in axes:
        leaves = np.vstack([leaves.repeat(len(axis), axis=1), np.tile(axis, leaves.shape[1])])
    values = hierarchy.summing @ leaves
    logs = sum(margin.log_density(own) for margin, own in zip(margins, leaves, strict=True))
    factors = [
        (np.array([row]), own.log_density(values[row]) - own.peak)
        for row, own in target.totals.items()
    ]
    factors += [(block.rows, block.log_density(values[block.rows])) for block in target.blocks]
    for rows, factor in factors:
        logs = logs + factor
        if not logs.max() > _LEAST_LOG_MARGIN - depth:
            raise ConflictError.at(target.name(rows))
    return values, special.softmax(logs)

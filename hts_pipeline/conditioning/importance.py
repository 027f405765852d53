"""Bottom-up importance sampling, with its weights in logs.

Zambon, Azzimonti and Corani (2024), "Efficient probabilistic reconciliation of forecasts for
real-valued and count time series".
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.categorical import narrowest_int
from hts_pipeline.conditioning.target import CorrelatedTotals, Target


@dataclass(frozen=True)
class Particles:
    leaves: np.ndarray
    """(leaves, particles): equally likely, in random order. Counts are as narrow as their sum."""
    ess: float
    hardest: Ints
    """The totals that cost the most of the effective sample size."""


@dataclass(eq=False)
class _Group:
    """Leaves that have been weighed together, and are independent of all others."""

    leaves: Ints
    logs: Floats
    parts: list["_Group"] = field(default_factory=list)
    picked: Ints = field(init=False)


def importance_sample(target: Target, size: int, random: np.random.Generator) -> Particles:
    """The effective sample size is that of the worst leaf, counting every resampling above it.

    It is zero if some total allows none of the particles.
    """
    largest = sum(margin.largest for margin in target.leaves)
    values = np.empty(
        (len(target.leaves), size), narrowest_int(int(largest)) if largest < np.inf else float
    )
    for leaf, margin in enumerate(target.leaves):
        values[leaf] = margin.draw(size, random)
    groups: list[_Group] = []
    owner = np.full(len(values), -1)
    least, hardest = np.inf, np.empty(0, np.int64)
    for total, under in _in_order(target, owner, groups):
        touched = np.unique(owner[under])
        if len(touched) > 1 or touched[0] < 0:
            parts = [groups[number] for number in touched if number >= 0]
            for part in parts:
                _resample(part, values, random)
            members = np.unique(np.concatenate([under, *(part.leaves for part in parts)]))
            owner[members] = len(groups)
            groups.append(_Group(members, np.zeros(size), parts))
        group = groups[owner[under[0]]]
        before = _effective_sample_size(group.logs) if group.logs.any() else size
        if isinstance(total, CorrelatedTotals):
            rows = total.rows
            group.logs += total.log_density(target.aggregation[rows] @ values)
        else:
            rows = np.array([total])
            group.logs += target.totals[total].log_density(
                values[under].sum(axis=0, dtype=values.dtype)
            )
        if not (after := _effective_sample_size(group.logs)):
            return Particles(values, 0.0, rows)
        if after / before < least:
            least, hardest = after / before, rows

    ess = float(size)
    waiting: list[tuple[_Group, np.ndarray]] = []
    for number in np.unique(owner[owner >= 0]):
        _resample(groups[number], values, random)
        waiting.append((groups[number], np.ones(size)))
    while waiting:
        group, copies = waiting.pop()
        copies = np.bincount(group.picked, copies, size)
        ess = min(ess, size**2 / float(copies @ copies))
        waiting += [(part, copies) for part in group.parts]
    return Particles(values, ess, hardest)


def _in_order(
    target: Target, owner: Ints, groups: list[_Group]
) -> Iterator[tuple[int | CorrelatedTotals, Ints]]:
    """Totals with their leaves, smallest first. Those that cut across a group wait for the end."""
    totals: list[tuple[int | CorrelatedTotals, Ints]] = [
        (row, target.under(row)) for row in target.totals
    ]
    totals += [(b, np.unique(target.aggregation[b.rows].indices)) for b in target.blocks]
    crossing = []
    for total, under in sorted(totals, key=lambda pair: len(pair[1])):
        owners = owner[under]
        held = sum(len(groups[number].leaves) for number in np.unique(owners[owners >= 0]))
        if held > np.count_nonzero(owners >= 0):
            crossing.append((total, under))
        else:
            yield total, under
    yield from crossing


def _effective_sample_size(logs: Floats) -> float:
    """Kish's, from log weights."""
    if (peak := logs.max()) == -np.inf:
        return 0.0
    weights = np.exp(logs - peak)
    return float(weights.sum() ** 2 / (weights @ weights))


def _resample(group: _Group, values: np.ndarray, random: np.random.Generator) -> None:
    """Systematic resampling, shuffled so that groups are paired at random."""
    size = len(group.logs)
    running = np.exp(group.logs - group.logs.max()).cumsum()
    edges = np.minimum(running / running[-1] * size + random.random(), size).astype(np.int64)
    group.picked = np.bincount(edges, minlength=size)[:size].cumsum()
    random.shuffle(group.picked)
    for leaf in group.leaves:
        values[leaf] = values[leaf].take(group.picked, mode="clip")

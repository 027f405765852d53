"""The history that a model sees: the series of one hierarchy, on one time grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.hierarchy import Hierarchy

__all__ = ["Frequency", "Panel"]

GUIDANCE_DAYS = 2
"""The furthest that guidance reaches past an origin."""

LEAST_TRUST_SCORED = 0.9
_LEAST_INTERMITTENT_ZEROS = 0.1
# Negative values are refunds while they are this few, or else this rare and this small in sum.
_FEW_REFUNDS, _FEW_REFUNDS_SHARE = 3, 0.2
_RARE_REFUNDS_SHARE, _RARE_REFUNDS_AMOUNT = 0.05, 0.1


@dataclass(frozen=True, eq=False)
class Panel:
    """Steps are numbered from the frequency's first. An origin is the number of the first step
    that its forecast cannot see.

    Attributes:
        values: (series, steps), a row for each of the hierarchy's nodes. NaN where a series did
            not exist.
        trust: (series, steps). The share of each value that was measured rather than filled.
        covariates: name -> (series, steps and any later ones), known in advance. NaN if unknown.
        vintages: For covariates that are forecasts themselves: name -> (series, days, a day's
            steps + horizon), as known at the end of each day. NaN if unknown.
        start: The number of the first step.
        time_zones: Each series' clock, where it is not the frequency's.
        holidays: Whose holidays the series keep, such as "CN" or "AU-VIC".
        guidance: Somebody else's forecast of the series themselves, laid out as a vintage whose
            horizon is `GUIDANCE_DAYS`.
    """

    hierarchy: Hierarchy
    frequency: Frequency
    values: Floats
    trust: Floats
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    vintages: Mapping[str, Floats] = field(default_factory=dict)
    start: int = 0
    time_zones: tuple[str, ...] = ()
    holidays: str | None = None
    guidance: Floats | None = None

    @classmethod
    def from_leaves(
        cls, hierarchy: Hierarchy, frequency: Frequency, values: Floats, estimated: Bools
    ) -> "Panel":
        """Every node's history, from (leaves, steps) values of which some were filled in."""
        trust = np.ones((hierarchy.n_nodes, values.shape[1]))
        if estimated.any():
            size, filled = (hierarchy.aggregate(abs(values) * part) for part in (1, estimated))
            trust -= np.divide(filled, size, out=np.zeros_like(size), where=size > 0).clip(max=1)
            trust[hierarchy.n_uppers :] = ~estimated
        return cls(hierarchy, frequency, hierarchy.aggregate(values), trust)

    @property
    def stop(self) -> int:
        """The origin at the panel's end."""
        return self.start + self.values.shape[1]

    @cached_property
    def observed(self) -> Floats:
        """The values that count as actuals: measured, or for a total under 10% filled."""
        return np.where(self.trust > LEAST_TRUST_SCORED, self.values, np.nan)

    @cached_property
    def floors(self) -> Floats:
        """(series,): zero or minus infinity. A total has a floor if all of its leaves do."""
        unbounded = np.isinf(floors_of(self.values[self.hierarchy.n_uppers :]))
        return np.where(self.hierarchy.aggregate(unbounded) > 0, -np.inf, 0.0)

    @cached_property
    def is_intermittent(self) -> Bools:
        """(series,): whether zero is one of a series' ordinary values."""
        zeros, known = (self.values == 0).sum(axis=1), np.isfinite(self.values).sum(axis=1)
        return zeros > _LEAST_INTERMITTENT_ZEROS * known

    @cached_property
    def is_count(self) -> Bools:
        """(series,): whether every measured value under a series is whole."""
        leaves = self.observed[self.hierarchy.n_uppers :]
        return self.hierarchy.aggregate((abs(leaves - leaves.round()) > 0).any(axis=1)) == 0

    def window(self, stop: int, length: int, ahead: int = 0) -> "Panel":
        """Up to `length` steps before `stop`, with covariates for `ahead` more. No copy is made."""
        end = max(stop - self.start, 0)
        begin, per_day = max(end - length, 0), self.frequency.per_day
        days = slice(begin // per_day, end // per_day)
        return replace(
            self,
            values=self.values[:, begin:end],
            trust=self.trust[:, begin:end],
            covariates={name: x[:, begin : end + ahead] for name, x in self.covariates.items()},
            vintages={name: x[:, days] for name, x in self.vintages.items()},
            start=self.start + begin,
            guidance=None if self.guidance is None else self.guidance[:, days],
        )

    def select(self, rows: Ints, hierarchy: Hierarchy | None = None) -> "Panel":
        """These series. They form `hierarchy`, or else what is left of the panel's own."""
        return replace(
            self,
            hierarchy=hierarchy or self.hierarchy.select(rows),
            values=self.values[rows],
            trust=self.trust[rows],
            covariates={name: x[rows] for name, x in self.covariates.items()},
            vintages={name: x[rows] for name, x in self.vintages.items()},
            time_zones=tuple(self.time_zones[row] for row in rows) if self.time_zones else (),
            guidance=None if self.guidance is None else self.guidance[rows],
        )

    def following(self, values: Floats, origins: Ints, horizon: int) -> Floats:
        """(series, origins, horizon): what followed each origin in `values`, which is laid out as
        the panel's own. NaN outside the panel."""
        return _at(values, (origins - self.start)[:, None] + np.arange(horizon))

    def naive(self, origins: Ints, horizon: int, season: int) -> Floats:
        """(series, origins, horizon): the last `season` steps before each origin, repeated."""
        steps = (origins - self.start - season)[:, None] + np.arange(horizon) % season
        return _at(self.values, steps)


def floors_of(values: Floats) -> Floats:
    """Zero for each row that is never negative but for refunds, and minus infinity for the rest."""
    negative = values < 0
    count, known = negative.sum(axis=1), np.isfinite(values).sum(axis=1)
    refunded, sold = -values.sum(axis=1, where=negative), values.sum(axis=1, where=values > 0)
    few = (count <= np.minimum(_FEW_REFUNDS, _FEW_REFUNDS_SHARE * known)) & (sold > 0)
    rare = (count <= _RARE_REFUNDS_SHARE * known) & (refunded <= _RARE_REFUNDS_AMOUNT * sold)
    # A spell below zero, such as a frost or a loss, is where the series really goes.
    twice = negative[:, 1:] & negative[:, :-1]
    has_spell = (twice[:, 1:] & twice[:, :-1]).any(axis=1) | twice[:, -1:].any(axis=1)
    return np.where((few | rare) & ~has_spell, 0.0, -np.inf)


def node_covariate(hierarchy: Hierarchy, leaves: Floats, is_summed: bool) -> Floats:
    """(nodes, steps): a total has the sum or the mean of the leaves that have a value."""
    totals = hierarchy.aggregate(leaves)
    return totals if is_summed else totals / np.maximum(hierarchy.aggregate(np.isfinite(leaves)), 1)


def _at(values: Floats, steps: Ints) -> Floats:
    found = values.take(steps, axis=1, mode="clip")
    found[:, (steps < 0) | (steps >= values.shape[1])] = np.nan
    return found

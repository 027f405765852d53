"""Shares of a whole. Parts that sum to nothing share it equally."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints

# A sum this small beside its terms is rounding error.
_CANCELLED = 1e-12


@dataclass(frozen=True)
class Groups:
    """Rows that each belong to one of `count` wholes."""

    of: Ints
    count: int

    @cached_property
    def _membership(self) -> sparse.csc_array:
        rows = len(self.of)
        return sparse.csc_array(
            (np.ones(rows), self.of, np.arange(rows + 1)), shape=(self.count, rows)
        )

    def sums(self, parts: Floats) -> Floats:
        return parts.sum(axis=0, keepdims=True) if self.count == 1 else self._membership @ parts

    def fractions(self, parts: Floats) -> Floats:
        """Each part of (rows, columns) over its group's sum, or zero where that sum is nothing."""
        sums = self.sums(parts)
        sizes = sums if parts.min(initial=0) == 0 else self.sums(abs(parts))
        sums[abs(sums) <= _CANCELLED * sizes] = np.inf
        return parts / (sums if self.count == 1 else sums[self.of])

    def shares(self, parts: Floats) -> Floats:
        """Like `fractions`, but they always sum to one."""
        fractions = self.fractions(parts)
        empty = self.sums(fractions) == 0
        if empty.any():
            fractions += empty[self.of] / np.bincount(self.of)[self.of, None]
        return fractions


def historical_shares(groups: Groups, history: Floats, average: bool) -> Floats:
    """(rows, 1): the average of the proportions, or else the proportions of the averages.

    A missing value counts as nothing, and times when a group sums to nothing are left out.
    """
    missing = np.isnan(history)
    parts = np.where(missing, 0.0, history) if missing.any() else history
    if average:
        parts = groups.fractions(parts)
    return groups.shares(parts.sum(axis=1, keepdims=True))

"""Smooth benchmarking of a series to totals over longer periods (Denton, 1971).

The result is the indicator times a ratio. The ratio has the least squared second differences that
meet every total, so a straight line stays straight.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.reconciliation.shares import Groups

_STEPS_AT_ONCE = 200_000


def smooth_ratios(indicator: Floats, periods: Groups, totals: Floats, adjacent: Bools) -> Floats:
    """(steps, series) ratios for an indicator of that shape and (periods, series) totals.

    `adjacent` says whether each period but the last ends where the next begins. The ratio is NaN
    in a period without a neighbour, and in a run of periods where it would not stay positive.
    """
    width = max(1, _STEPS_AT_ONCE // len(indicator))
    blocks = [slice(first, first + width) for first in range(0, indicator.shape[1], width)]
    return np.hstack([_solve(indicator[:, b], periods, totals[:, b], adjacent) for b in blocks])


def _solve(indicator: Floats, periods: Groups, totals: Floats, adjacent: Bools) -> Floats:
    sums = periods.sums(indicator)
    usable = (totals > 0) & (sums > 0) & (periods.sums(np.minimum(indicator, 0)) == 0)
    # The series are laid end to end, and a run of linked periods never spans two of them.
    linked = np.pad(usable[1:] & usable[:-1] & adjacent[:, None], ((1, 0), (0, 0))).T.ravel()
    period = (periods.of + periods.count * np.arange(indicator.shape[1])[:, None]).ravel()
    steps = np.flatnonzero((linked | np.roll(linked, -1))[period])
    ratios = np.full(indicator.size, np.nan)
    if count := len(steps):
        run = np.cumsum(~linked)[period[steps]]
        solved, row = np.unique(period[steps], return_inverse=True)
        shares = indicator.T.ravel()[steps] / sums.T.ravel()[period[steps]]
        means = sparse.csr_array((shares, (row, np.arange(count))))
        bends = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(count - 2, count))
        bends = bends.tocsr()[np.flatnonzero(run[2:] == run[:-2])]
        system = sparse.block_array([[bends.T @ bends, means.T], [means, None]], format="csc")
        targets = totals.T.ravel()[solved] / sums.T.ravel()[solved]
        found = spsolve(system, np.concatenate([np.zeros(count), targets]))[:count]
        ratios[steps] = np.where(np.isin(run, run[~(found > 0)]), np.nan, found)
    return ratios.reshape(indicator.T.shape).T

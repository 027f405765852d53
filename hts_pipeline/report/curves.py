"""Errors over time and by lead, as percentages of what was observed."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.report.content import Curves, Times
from hts_pipeline.report.tables import counted
from hts_pipeline.report.wording import Wording

_MOST_LEVELS, _MOST_LEADS = 16, 200


@dataclass(frozen=True)
class Errors:
    """Sums over one level's series, each (origins, leads), on the values that all forecast."""

    absolute: Mapping[str, Floats]
    observed: Floats
    counts: Ints
    wording: Wording

    def over_time(self, origins: Times, leads: slice, pooled: int, note: str) -> Curves:
        """A point for each `pooled` origins. `note` ends the caption."""
        return self._curves(origins, leads, 1, pooled, note)

    def by_lead(self) -> Curves:
        leads = list(range(1, self.counts.shape[1] + 1))
        return self._curves(leads, slice(None), 0, ceil(len(leads) / _MOST_LEADS), ".")

    def _curves(self, x: Times, leads: slice, summed: int, pooled: int, note: str) -> Curves:
        # The last point takes what is left over, which would be too little to stand alone.
        starts = np.arange(0, len(x) - pooled + 1, pooled)

        def pool(cells: np.ndarray) -> np.ndarray:
            return np.add.reduceat(cells[:, leads].sum(axis=summed), starts)

        observed, counts = pool(self.observed), pool(self.counts)
        observed[observed == 0] = np.nan
        lines = {name: 100 * pool(cells) / observed for name, cells in self.absolute.items()}
        behind = counted(counts.sum(), self.wording.step)
        note = f"Absolute error as a share of {self.wording.quantity}, on {behind}{note}"
        return Curves(x[::pooled][: len(starts)], lines, counts, note)


def errors_by_level(backtests: Mapping[str, Backtest], wording: Wording) -> dict[str, Errors]:
    """For the levels that a page has room for. The backtests share their origins."""
    first = next(iter(backtests.values()))
    levels, found = list(first.panel.hierarchy.levels.items()), {}
    for level, rows in levels[:-1][: _MOST_LEVELS - 1] + levels[-1:]:
        actuals = first.actuals[rows]
        misses = {name: abs(actuals - one.forecasts[rows]) for name, one in backtests.items()}
        scored = np.logical_and.reduce([np.isfinite(miss) for miss in misses.values()])
        absolute = {name: miss.sum(axis=0, where=scored) for name, miss in misses.items()}
        observed = abs(actuals).sum(axis=0, where=scored)
        found[level] = Errors(absolute, observed, scored.sum(axis=0), wording)
    return found

"""Errors over time and by lead, as percentages of what was observed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.report.content import Curves, Times


@dataclass(frozen=True)
class Errors:
    """Sums over one level's series, each (origins, leads), on the values that all forecast."""

    absolute: Mapping[str, Floats]
    observed: Floats
    counts: Ints

    @classmethod
    def of(cls, actuals: Floats, forecasts: Mapping[str, Floats], rows: Ints) -> "Errors":
        """From arrays of (series, origins, leads)."""
        actuals = actuals[rows]
        misses = {name: abs(actuals - forecast[rows]) for name, forecast in forecasts.items()}
        scored = np.logical_and.reduce([np.isfinite(miss) for miss in misses.values()])
        absolute = {name: miss.sum(axis=0, where=scored) for name, miss in misses.items()}
        return cls(absolute, abs(actuals).sum(axis=0, where=scored), scored.sum(axis=0))

    def over_time(self, origins: Times, leads: slice, pooled: int, note: str) -> Curves:
        """A point for each `pooled` origins."""
        return self._curves(origins, leads, 1, pooled, note)

    def by_lead(self, pooled: int, note: str) -> Curves:
        """A point for each `pooled` leads."""
        leads = list(range(1, self.counts.shape[1] + 1))
        return self._curves(leads, slice(None), 0, pooled, note)

    def _curves(self, x: Times, leads: slice, summed: int, pooled: int, note: str) -> Curves:
        # The last point takes what is left over, which would be too little to stand alone.
        starts = np.arange(0, len(x) - pooled + 1, pooled)

        def pool(cells: np.ndarray) -> np.ndarray:
            return np.add.reduceat(cells[:, leads].sum(axis=summed), starts)

        observed = pool(self.observed)
        observed[observed == 0] = np.nan
        lines = {name: 100 * pool(cells) / observed for name, cells in self.absolute.items()}
        return Curves(x[::pooled][: len(starts)], lines, pool(self.counts), note)

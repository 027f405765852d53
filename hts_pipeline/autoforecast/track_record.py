"""The chosen model's forecasts from past origins, and their WAPE, bias and coverage by level."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.outlook import beside, labels_of
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.paths import path_errors, sample_paths
from hts_pipeline.evaluation.result_checks import checked_quantiles
from hts_pipeline.quantiles import INTERVALS, QUANTILES

_FEWEST_EARLIER_ORIGINS = 4
# An origin's intervals take a set of paths, so a large forecast gets them at fewer origins.
_FORECASTS_WITH_INTERVALS = 100_000


@dataclass(frozen=True)
class TrackRecord:
    """`unit_values` are the leaves', by which the scores are weighted."""

    chosen: Backtest
    time: str
    levels: Mapping[str, float]
    unit_values: Floats | None
    seed: int

    def table(self) -> pl.DataFrame:
        """The keys, the time, `origin`, `lead`, `actual`, `forecast` and the quantiles."""
        backtest = self._backtest
        panel, origins = backtest.panel, backtest.origins
        has_begun = ~np.isnan(panel.following(panel.values, origins - 1, 1))
        cells = nodes, places, leads = np.nonzero(
            np.broadcast_to(has_begun, backtest.actuals.shape)
        )
        stamps = panel.frequency.times(panel.stop).alias(self.time)
        columns = {"actual": backtest.actuals, "forecast": backtest.forecasts}
        columns |= {name: self._quantiles[name] for name in self.levels}
        return beside(
            labels_of(panel.hierarchy, nodes, stamps.gather(origins[places] + leads)),
            [
                stamps.gather(origins[places] - 1).alias("origin"),
                pl.Series("lead", leads + 1),
                *(pl.Series(name, x[cells], nan_to_null=True) for name, x in columns.items()),
            ],
        )

    def accuracy(self) -> pl.DataFrame:
        """For each `level`: its `series`, `wape`, `bias` and each interval's coverage."""
        backtest, hierarchy = self._backtest, self._backtest.panel.hierarchy

        def by_series(values: Floats) -> Floats:
            return values.reshape(hierarchy.n_nodes, -1)

        errors, sizes = by_series(backtest.errors), by_series(abs(backtest.actuals))
        prices = counted = np.ones(hierarchy.n_nodes)
        if self.unit_values is not None:
            # A total's unit is worth the mean of its leaves', by what each sold.
            sold = metrics.total(sizes)[hierarchy.n_uppers :]
            prices = np.nan_to_num(
                metrics.ratio(*map(hierarchy.aggregate, (sold * self.unit_values, sold)))
            )
            counted = prices * np.nan_to_num(metrics.mean(sizes))
        worth = prices * metrics.total(sizes)
        fractions = {
            "wape": (prices * metrics.total(abs(errors)), worth),
            "bias": (prices * metrics.total(-errors), worth),
        }
        for percent, edges in INTERVALS.items():
            hits = by_series(
                metrics.covered(backtest.actuals, *(self._quantiles[q] for q in edges))
            )
            fractions[f"coverage_{percent}"] = (
                counted * metrics.total(hits),
                counted * metrics.count(hits),
            )
        levels = hierarchy.levels.values()
        return pl.DataFrame(
            {"level": list(hierarchy.levels), "series": [len(rows) for rows in levels]}
            | {
                name: metrics.ratio(*(np.array([x[rows].sum() for rows in levels]) for x in parts))
                for name, parts in fractions.items()
            },
            nan_to_null=True,
        )

    @cached_property
    def _backtest(self) -> Backtest:
        """With no leaf below its floor, as in the forecast itself."""
        panel, top = self.chosen.panel, self.chosen.panel.hierarchy.n_uppers
        leaves = np.maximum(self.chosen.forecasts[top:], panel.floors[top:, None, None])
        return self.chosen.using(panel.hierarchy.aggregate(leaves))

    @cached_property
    def _quantiles(self) -> dict[str, Floats]:
        """Each origin's, from the errors that were known at it. NaN where there were too few."""
        backtest, levels = self._backtest, {**QUANTILES, **self.levels}
        origins, forecasts = backtest.origins, backtest.forecasts
        # As at the history's end, errors that do not reach the whole horizon are extended.
        reaches = np.clip(2 * (origins - origins[0]) // 3, 1, backtest.horizon)
        known = origins.searchsorted(origins - reaches, side="right")
        places = np.flatnonzero(known >= _FEWEST_EARLIER_ORIGINS)[::-1]
        most = min(max(_FORECASTS_WITH_INTERVALS // forecasts[:, 0].size, 1), len(places))
        found = {name: np.full(forecasts.shape, np.nan) for name in levels}
        random = np.random.default_rng(self.seed)
        for place in places[np.linspace(0, len(places) - 1, most).round().astype(int)]:
            panel, point = (
                backtest.panel.window(origins[place], origins[place]),
                forecasts[:, place],
            )
            earlier = Backtest.of(
                panel, origins[: known[place]], forecasts[:, : known[place], : reaches[place]]
            )
            paths = sample_paths(earlier, point, path_errors(earlier, point, random))
            for name, values in checked_quantiles(panel, point, paths, levels)[0].items():
                found[name][:, place] = values
        return found

"""An origin's sample paths, drawn in one way for publishing and for whoever asks later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import Backtest, backtest_origins
from hts_pipeline.evaluation.paths import admit_shifts, path_errors, sample_paths
from hts_pipeline.evaluation.result_checks import (
    below_ceilings,
    checked_quantiles,
    plausible_forecast,
)
from hts_pipeline.evaluation.weights import apply_above
from hts_pipeline.forecasting.hourly import Days
from hts_pipeline.forecasting.life_cycle import LifeCycle
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.quantiles import quantiles_of
from hts_pipeline.reconciliation import fit

_LEAST_OWN_ORIGINS = 10


@dataclass(frozen=True, eq=False)
class Paths:
    """A forecast and its coherent sample paths, with a row for each of `hierarchy.ids`.

    Attributes:
        day: The partition at whose end the forecast starts.
        hierarchy: The members at that origin.
        forecast: (series, horizon).
        values: (series, horizon, paths), all equally likely.
        quantiles: As published, from `q03` to `q97`, each (series, horizon).
        basis: Whose errors the paths are made of: `own` or `naive`.
        remarks: On whatever failed a check.
    """

    day: date
    hierarchy: Hierarchy
    forecast: Floats
    values: Floats
    quantiles: dict[str, Floats]
    basis: str = "own"
    remarks: str = ""


def draw_paths(
    dataset: Dataset,
    day: date,
    recent: Panel,
    forecasts: Floats,
    reported: Mapping[str, float],
    life_cycles: Sequence[LifeCycle] = (),
) -> Paths:
    """The forecast to issue at the end of a partition, with its paths and quantiles.

    Whatever this reads must be in a `Recipe` or be kept by `revisions`, to be read again later.

    Args:
        dataset: It gives the seed and the kind of intervals.
        day: The partition.
        recent: The members' history up to the origin.
        forecasts: (series, origins, horizon), reconciled, from the partitions up to `day`.
        reported: By series, the last value as reported, where screening replaced it.
        life_cycles: Launches and ends. They may add series to those of `recent`.
    """
    origins = dataset.partitions.origins(dataset.partitions.back(day, forecasts.shape[1] - 1))
    hierarchy, forecast = recent.hierarchy, _floored(recent, forecasts[:, -1].copy())
    backtest, basis = _backtest(recent, origins, forecasts, dataset.is_demand)
    random = np.random.default_rng([dataset.seed, day.toordinal()])
    if dataset.is_demand:
        forecast = below_ceilings(recent, forecast)
        errors = path_errors(backtest, forecast, random, adaptive=True)
        paths = below_ceilings(recent, sample_paths(backtest, forecast, errors, adaptive=True))
        return Paths(day, hierarchy, forecast, paths, quantiles_of(paths), basis)

    last = np.array([reported.get(leaf, np.nan) for leaf in hierarchy.leaves])
    backtest, forecast, failed = plausible_forecast(backtest, forecast)
    paths = sample_paths(backtest, forecast, path_errors(backtest, forecast, random))
    paths = admit_shifts(hierarchy, paths, last, recent.values[hierarchy.n_uppers :, -1])
    notes = []
    if life_cycles:
        from hts_pipeline.autoforecast.life_cycles.lineup import Lineup  # Most homes have none.

        lineup = Lineup(recent, np.ones(hierarchy.n_leaves, bool), life_cycles)
        (forecast, paths), notes = (
            lineup.apply(forecast, paths, random),
            lineup.notes(paths.shape[1]),
        )
        recent, hierarchy = lineup.panel, lineup.hierarchy
        failed = hierarchy.rows(backtest.panel.hierarchy.ids[row] for row in failed)
    quantiles, moved = checked_quantiles(recent, forecast, paths)
    remarks = (
        (failed, "seasonal_naive stands in for the implausible forecast of"),
        (moved, "quantiles were centred on the forecast of"),
    )
    said = "".join(f"; {remark} {hierarchy.name(rows)}" for rows, remark in remarks if rows.size)
    said += "".join(f"; {note}" for note in notes)
    return Paths(day, hierarchy, forecast, paths, quantiles, basis, said)


def _backtest(
    recent: Panel, origins: Ints, earlier: Floats, is_adaptive: bool
) -> tuple[Backtest, str]:
    """The errors that paths are made of, and whose they are."""
    horizon = earlier.shape[2]
    if not is_adaptive:
        spread, horizon = backtest_origins(
            recent.frequency, recent.stop, horizon, len(earlier), whole_days=True
        )
        origins, earlier = spread, earlier[:, origins.searchsorted(spread), :horizon]
    outcomes = recent.following(recent.values[:1], origins, horizon)
    if np.isfinite(outcomes - earlier[:1]).all(axis=2).sum() >= min(
        _LEAST_OWN_ORIGINS, len(origins)
    ):
        return Backtest.of(recent, origins, earlier), "own"
    if is_adaptive:
        days = Days.of(recent, 0).filled()
        values, trust = (x.reshape(len(x), -1) for x in (days.values, days.trust))
        recent = replace(recent, values=values, trust=trust, start=recent.stop - values.shape[1])
        origins = origins[origins > recent.start]
    naive = recent.naive(origins, horizon, recent.frequency.per_day)
    return Backtest.of(recent, origins, naive), "naive"


def _floored(recent: Panel, forecast: Floats) -> Floats:
    """The nearest coherent forecast with no series below its floor, each moving by its size."""
    if (forecast >= recent.floors[:, None]).all():
        return forecast
    sizes = np.nan_to_num(metrics.mean(abs(recent.values))) + abs(forecast).mean(axis=1)
    reconciler = fit(recent.hierarchy, "mint_custom", covariance=np.square(sizes))
    return apply_above(reconciler, forecast, recent.floors[recent.hierarchy.n_uppers :])

"""What joint reconciliation of hourly and daily forecasts does to the error on real US demand.

python benchmarks/reconciliation_grains.py --data ../shared --year 2023

Each UTC day is forecast from the end of the day before: its hours by one of the pipeline's models,
and its total by a regression that sees only daily totals. Weights come from the errors of the
earlier days. Values that are 10% imputed or more are not scored.
"""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import typer

import hts_pipeline as hts
from hts_pipeline.arrays import Floats
from hts_pipeline.cleaning.demand import LOOKBACK_DAYS, clean_demand
from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation.backtest import in_blocks
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import full_name, load_model
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.grid.nodes import hierarchy_nodes
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.sources.eia import EiaSource

ERROR_DAYS, TRAINING_DAYS = 56, 300
LAGS = np.array([1, 2, 3, 7, 8])
METHODS = ("bottom_up", "ols", "wls_struct", "wls_var", "mint_shrink")


def load(data: Path, days: DayRange) -> Panel:
    """The cleaned demand of the authorities that exist throughout, and of their totals."""
    with TemporaryDirectory() as cache:
        source = EiaSource(str(data / "eia930"), Path(cache))
        raw = source.read(list(days.with_lookback(LOOKBACK_DAYS)))
    clean = clean_demand(raw, demand_authorities(), days)
    clean = clean.filter(pl.len().over("series_id") == 24 * len(days))
    nodes = hierarchy_nodes().filter(
        (pl.col("level") != LEVELS[-1]) | pl.col("series_id").is_in(set(clean["series_id"]))
    )
    hierarchy = hts.from_edges(nodes["parent_id", "series_id"].drop_nulls().rows(), LEVELS)
    clean = clean.sort(pl.col("series_id").cast(hierarchy.id_type), "hour_ending")
    demand, imputed = (
        clean[name].to_numpy().reshape(-1, 24 * len(days)) for name in ("demand_mw", "is_imputed")
    )
    values = hierarchy.aggregate(demand)
    zones = dict(nodes["series_id", "time_zone"].rows())
    return Panel(
        hierarchy,
        EiaDataset.partitions.frequency,
        values,
        hierarchy.aggregate(demand * ~imputed) / values,
        start=EiaDataset.partitions.origin(days.first) - 24,
        time_zones=tuple(zones[name] for name in hierarchy.ids),
    )


def daily_forecast(totals: Floats) -> Floats:
    """The next day of (series, days), by ridge regression of logs on lags and the weekday."""
    logs = np.log(totals[:, -TRAINING_DAYS:])
    level = logs.mean(axis=1, keepdims=True)
    logs -= level
    days = np.arange(LAGS.max(), logs.shape[1] + 1)
    weekdays = np.broadcast_to(np.eye(7)[days % 7], (len(logs), len(days), 7))
    features = np.concatenate([logs[:, days[:, None] - LAGS], weekdays], axis=2)
    known = features[:, :-1].transpose(0, 2, 1)
    gram = known @ features[:, :-1] + 1e-3 * np.eye(features.shape[2])
    weights = np.linalg.solve(gram, known @ logs[:, days[:-1], None])
    return np.exp(level + (features[:, -1:] @ weights)[:, 0])


def main(data: Path = Path("../shared"), year: int = 2023, model: str = "ets") -> None:
    scored = DayRange(date(year, 1, 1), date(year, 12, 31))
    panel = load(data, scored.with_lookback(ERROR_DAYS + TRAINING_DAYS))
    hierarchy, origins = panel.hierarchy, range(panel.start + 24 * TRAINING_DAYS, panel.stop, 24)
    issued = rolling_forecasts(load_model(full_name(model, is_demand=True)), panel, origins, 24)
    hourly = {one.origin: one.values for one in issued}
    demand = in_blocks(panel.values, 24)
    totals = demand.sum(axis=2)
    daily = [daily_forecast(totals[:, :day]) for day in range(TRAINING_DAYS, totals.shape[1])]
    # Each is (series, days, periods).
    base = {"hour": np.stack([hourly[at] for at in origins], 1), "day": np.stack(daily, 1)}
    actual = {"hour": demand[:, TRAINING_DAYS:], "day": totals[:, TRAINING_DAYS:, None]}
    trust = in_blocks(panel.trust, 24)[:, TRAINING_DAYS:]
    counted = {"hour": trust > 0.9, "day": trust.mean(axis=2, keepdims=True) > 0.9}
    errors = {grain: actual[grain] - base[grain] for grain in base}

    structure = hts.CrossTemporal(hierarchy, hts.from_factors(24, {"hour": 1, "day": 24}))
    results = {}
    for label in (*METHODS, "mint_shrink, by origin"):
        method, _, by_origin = label.partition(",")
        results[label] = result = {grain: values.copy() for grain, values in base.items()}
        for day in range(ERROR_DAYS, len(origins)):
            past = {grain: own[:, day - ERROR_DAYS : day] for grain, own in errors.items()}
            residuals = {
                grain: own.transpose(0, 2, 1) if by_origin else own.reshape(len(own), -1)
                for grain, own in past.items()
            }
            reconciler = hts.fit_grains(structure, method, residuals=residuals)
            for grain, values in reconciler.apply(
                {g: own[:, day] for g, own in base.items()}
            ).items():
                result[grain][:, day] = values

    def mae(forecasts: dict[str, Floats], grain: str) -> Floats:
        misses = abs(forecasts[grain] - actual[grain])[:, ERROR_DAYS:]
        return misses.mean(axis=(1, 2), where=counted[grain][:, ERROR_DAYS:])

    print(f"Mean change in each series' MAE from its base forecast; {len(scored)} days, {model}")
    print("| Method |", " | ".join(f"{g}: {level}" for g in base for level in LEVELS), "|")
    for label, result in results.items():
        ratios = [mae(result, grain) / mae(base, grain) for grain in base]
        changes = (own[rows].mean() - 1 for own in ratios for rows in hierarchy.levels.values())
        print(f"| {label} |", " | ".join(f"{change:+.1%}" for change in changes), "|")


if __name__ == "__main__":
    typer.run(main)

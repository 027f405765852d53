"""Held-out accuracy and coverage of `forecast`, beside the plain Nixtla recipe.

The recipe is StatsForecast's AutoETS at every node, then hierarchicalforecast's `mint_shrink` with
Gaussian intervals. Both sides get every core and the same bottom-level rows, and each window is
held out in turn. `python -m benchmarks --only forecast/` times them.

    python benchmarks/own_forecast.py [--data ../shared] [--only quarterly] [--windows 3]
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hts_pipeline.autoforecast import forecast
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.quantiles import QUANTILES

INTERVALS = {50: ("q25", "q75"), 80: ("q10", "q90"), 94: ("q03", "q97")}


@dataclass(frozen=True)
class Case:
    data: pl.DataFrame
    levels: str
    horizon: int
    season: int
    step: str

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        return parse_levels(self.levels)


def quarterly(folder: Path) -> Case:
    data = pl.read_parquet(folder / "reconciliation/tourism_quarterly.parquet")
    return Case(data.rename({"quarter": "ds", "trips": "y"}), "state/region*purpose", 8, 4, "1q")


def monthly(folder: Path) -> Case:
    wide = pl.read_parquet(folder / "reconciliation/tourism_monthly_bottom.parquet")
    code = pl.col("variable").str
    data = wide.unpivot(index="month").select(
        state=code.head(1),
        zone=code.head(2),
        region=code.head(3),
        purpose=code.tail(3),
        ds="month",
        y="value",
    )
    return Case(data, "state/zone/region*purpose", 12, 12, "1mo")


def node_name(keys: tuple[str, ...]) -> pl.Expr:
    return pl.concat_str(pl.lit("all"), *keys, separator="/", ignore_nulls=True).alias("unique_id")


def ours(case: Case, history: pl.DataFrame) -> pl.DataFrame:
    result = forecast(history, case.horizon, levels=case.levels)
    print(f"  chose {result.model} with {result.method}")
    return result.forecasts.select(node_name(case.groupings[-1]), "ds", "forecast", *QUANTILES)


def recipe(case: Case, history: pl.DataFrame) -> pl.DataFrame:
    from hierarchicalforecast.core import HierarchicalReconciliation
    from hierarchicalforecast.methods import MinTrace
    from hierarchicalforecast.utils import aggregate
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    spec = [["top", *keys] for keys in case.groupings]
    nodes, summing, tags = aggregate(history.with_columns(top=pl.lit("all")), spec)
    engine = StatsForecast([AutoETS(case.season)], freq=case.step, n_jobs=-1)
    base = engine.forecast(df=nodes, h=case.horizon, fitted=True, level=list(INTERVALS))
    reconciled = HierarchicalReconciliation([MinTrace("mint_shrink")]).reconcile(
        Y_hat_df=base,
        Y_df=engine.forecast_fitted_values().select("unique_id", "ds", "y", "AutoETS"),
        S_df=summing,
        tags=tags,
        level=list(INTERVALS),
    )
    name = "AutoETS/MinTrace_method-mint_shrink"
    columns = {"forecast": name, "q50": name}
    for level, (low, high) in INTERVALS.items():
        columns |= {low: f"{name}-lo-{level}", high: f"{name}-hi-{level}"}
    # Trips cannot be negative, so the recipe is not charged for saying so.
    return reconciled.select(
        "unique_id", "ds", **{new: pl.col(old).clip(0) for new, old in columns.items()}
    )


def pinball() -> pl.Expr:
    losses = [
        pl.max_horizontal(p * (pl.col("y") - pl.col(q)), (p - 1) * (pl.col("y") - pl.col(q)))
        for q, p in QUANTILES.items()
    ]
    return pl.mean_horizontal(losses).mean()


def coverage() -> list[pl.Expr]:
    return [
        pl.col("y").is_between(pl.col(low), pl.col(high)).mean().alias(f"in_{level}")
        for level, (low, high) in INTERVALS.items()
    ]


def score(case: Case, forecasts: pl.DataFrame) -> pl.DataFrame:
    """Each level's means over its series, scaled by the seasonal changes before the origin."""
    actuals = pl.concat(
        case.data.group_by(*keys, "ds")
        .agg(pl.col("y").sum())
        .select(node_name(keys), "ds", "y", level=pl.lit("/".join(keys) or "total"))
        .sort("ds")
        for keys in case.groupings
    )
    change = pl.col("y").diff(case.season).filter(pl.col("ds") < forecasts["ds"].min())
    actuals = actuals.with_columns(scale=change.pow(2).mean().sqrt().over("unique_id"))
    joined = actuals.join(forecasts, on=["unique_id", "ds"], maintain_order="left")
    assert joined.height == forecasts.height
    scale = pl.col("scale").first()
    by_series = joined.group_by("level", "unique_id", maintain_order=True).agg(
        ((pl.col("y") - pl.col("forecast")).pow(2).mean().sqrt() / scale).alias("rmsse"),
        (pinball() / scale).alias("pinball"),
        *coverage(),
    )
    return by_series.drop("unique_id").group_by("level", maintain_order=True).mean()


def tourism(case: Case, windows: int) -> None:
    times = case.data["ds"].unique().sort()
    sides: dict[str, Callable[[Case, pl.DataFrame], pl.DataFrame]] = {"hts": ours, "recipe": recipe}
    scores = []
    for window in range(1, windows + 1):
        history = case.data.filter(pl.col("ds") < times[-window * case.horizon])
        for side, run in sides.items():
            scores.append(score(case, run(case, history)).with_columns(side=pl.lit(side)))
            rmsse, held = scores[-1]["rmsse", "in_94"].mean().row(0)
            print(f"  window {window}, {side}: RMSSE {rmsse:.3f}, {held:.0%} in the 94% interval")
    table = pl.concat(scores)
    print(table.group_by("level", "side", maintain_order=True).mean())
    print(table.drop("level").group_by("side", maintain_order=True).mean())


def victoria(folder: Path, windows: int) -> None:
    data = pl.read_csv(folder / "victoria/victoria_2014.csv", try_parse_dates=True)
    data = data.rename({"time_local": "ds", "demand_gw": "y"})
    rows = []
    for covariates in ("temp_c", ""):
        for window in range(1, windows + 1):
            end = data.height - 168 * (window - 1)
            hidden = data.head(end).with_columns(pl.when(pl.row_index() < end - 168).then("y"))
            result = forecast(hidden, 168, covariates=covariates)
            rows.append(
                result.forecasts.join(data, on="ds").select(
                    pl.lit("perfect foresight" if covariates else "none").alias("temperature"),
                    pl.lit(window).alias("window"),
                    (pl.col("y") - pl.col("forecast")).abs().mean().alias("mae_gw"),
                    pinball().alias("pinball_gw"),
                    *coverage(),
                )
            )
    table = pl.concat(rows)
    print(table, table.drop("window").group_by("temperature", maintain_order=True).mean(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--only", choices=["quarterly", "monthly", "victoria"])
    parser.add_argument("--windows", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    pl.Config(tbl_rows=50, tbl_cols=20, float_precision=3, tbl_hide_column_data_types=True)
    for name in [options.only] if options.only else ["quarterly", "monthly", "victoria"]:
        print(name)
        if name == "victoria":
            victoria(options.data, options.windows)
        else:
            case = {"quarterly": quarterly, "monthly": monthly}[name](options.data)
            tourism(case, options.windows)


if __name__ == "__main__":
    main()

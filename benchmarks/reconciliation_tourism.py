"""What reconciling does to the error of AutoETS on monthly Australian tourism, level by level.

python benchmarks/reconciliation_tourism.py --data ../shared --years 3

Each of the last years is forecast 12 months ahead from the ten years before it.
"""

from pathlib import Path

import numpy as np
import polars as pl
import typer
from statsforecast.models import AutoETS

import hts_pipeline as hts

MONTHS, TRAINING = 12, 120
METHODS = ("bottom_up", "ols", "wls_struct", "wls_var", "mint_shrink", "erm_ridge")
PLACES = {0: "Australia", 1: "States", 2: "Zones", 3: "Regions"}


def level_of(name: str) -> str:
    """Ids are a letter each for state, zone and region, then perhaps a purpose of travel."""
    if name == "Total":
        return PLACES[0]
    if name[-1].islower():
        return f"{PLACES[len(name) - 3]} by purpose"
    return PLACES[len(name)]


def main(data: Path = Path("../shared"), years: int = 3) -> None:
    folder = data / "reconciliation"
    hierarchy = hts.from_edges(pl.read_parquet(folder / "tourism_monthly_agg.parquet").rows())
    leaves = pl.read_parquet(folder / "tourism_monthly_bottom.parquet")[list(hierarchy.leaves)]
    actual = hierarchy.aggregate(leaves.to_numpy().T)
    squares = {name: np.zeros(hierarchy.n_nodes) for name in ("base", *METHODS)}
    for origin in actual.shape[1] - MONTHS * np.arange(1, years + 1):
        history, future = actual[:, origin - TRAINING : origin], actual[:, origin:][:, :MONTHS]
        fits = [AutoETS(MONTHS).forecast(series, MONTHS, fitted=True) for series in history]
        base, fitted = (np.array([one[part] for one in fits]) for part in ("mean", "fitted"))
        squares["base"] += np.square(base - future).sum(axis=1)
        for method in METHODS:
            reconciler = hts.fit(
                hierarchy, method, residuals=history - fitted, history=history, fitted=fitted
            )
            squares[method] += np.square(reconciler.apply(base, nonnegative=True) - future).sum(1)

    levels = np.array([level_of(name) for name in hierarchy.ids])
    print("Change in mean RMSE from the base forecasts")
    print("| Level | Series |", " | ".join(METHODS), "|")
    for level in dict.fromkeys(levels.tolist()):
        errors = {name: np.sqrt(sums[levels == level]).mean() for name, sums in squares.items()}
        changes = (f"{errors[method] / errors['base'] - 1:+.1%}" for method in METHODS)
        print(f"| {level} | {(levels == level).sum()} |", " | ".join(changes), "|")


if __name__ == "__main__":
    typer.run(main)

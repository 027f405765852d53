"""`hts forecast` under the protocol of HINT and HierE2E, beside their published scores.

    python -m benchmarks.published_scores --data ../shared/own-data

Scaled CRPS on the last horizon: 99 quantiles, with the loss and |y| summed over all series.
"""

from pathlib import Path

import polars as pl
import typer

from benchmarks.own_data import SETS, ours, split
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.quantiles import named_quantiles

PERCENTILES = named_quantiles([percent / 100 for percent in range(1, 100)])
# HINT's and HierE2E's, as the former's table gives them.
PUBLISHED = {
    "labour": (0.0067, 0.0171),
    "traffic": (0.0589, 0.0426),
    "tourismsmall": (0.0536, 0.0761),
    "tourismlarge": (0.1176, 0.1424),
    "wiki2": (0.2447, 0.2592),
}


def scaled_crps(forecasts: pl.DataFrame, actuals: pl.DataFrame, levels: str) -> float:
    groupings, y = parse_levels(levels), pl.col("y")
    totals = (actuals.group_by(*level, "date").agg(y.sum()) for level in groupings)
    both = pl.concat(totals, how="diagonal").join(
        forecasts, on=[*groupings[-1], "date"], nulls_equal=True
    )
    pinball = pl.mean_horizontal(
        (level - (y < pl.col(name)).cast(pl.Float64)) * (y - pl.col(name))
        for name, level in PERCENTILES.items()
    )
    return both.select(2 * pinball.sum() / y.abs().sum()).item()


def main(data: Path = Path("../shared/own-data")) -> None:
    for name, (hint, end_to_end) in PUBLISHED.items():
        known, actuals = split(pl.read_parquet(data / f"{name}.parquet"), SETS[name], 1)
        made = ours(known, SETS[name], quantiles=list(PERCENTILES.values()))
        score = scaled_crps(made, actuals, SETS[name].levels)
        print(f"{name:14} {score:.4f}  HINT {hint:.4f}  HierE2E {end_to_end:.4f}", flush=True)


if __name__ == "__main__":
    typer.run(main)

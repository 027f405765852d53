"""How often the bottom series' intervals hold, on two sets whose rows are absent as recorded.

    python -m benchmarks.own_coverage --data ../shared/own-data

Each of the last two horizons is forecast from the rows before it, without `--missing`. An interval
includes its ends.
"""

from pathlib import Path

import polars as pl
import typer

from benchmarks.own_data import SETS
from hts_pipeline import forecast
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.quantiles import INTERVALS

# What an absent row really is: no sale, or an unrecorded week that cannot be scored.
RECORDED = {"walmart_as_recorded": 0.0, "orange_juice_as_recorded": None}


def held_out_leaves(rows: pl.DataFrame, name: str, windows_back: int) -> pl.DataFrame:
    """Each scored cell's quantiles and `y`, and the `lowest` value that its series had before."""
    chosen = SETS[name.removesuffix("_as_recorded")]
    keys, dates = list(parse_levels(chosen.levels)[-1]), rows["date"].unique().sort()
    ahead = dates[len(dates) - windows_back * chosen.horizon :][: chosen.horizon]
    past = rows.filter(pl.col("date") < ahead[0]).drop_nulls("y")
    series = past.group_by(keys).agg(lowest=pl.min("y"))
    future = series.join(ahead.to_frame(), how="cross").join(rows, [*keys, "date"], "left")
    # A week without a row has no covariates either, and keeps the last ones.
    known = (
        pl.concat([past, future.drop("y", "lowest")], how="diagonal")
        .sort("date")
        .with_columns(pl.col(chosen.covariates.split(",")).forward_fill().over(keys))
    )
    result = forecast(
        known, chosen.horizon, time="date", levels=chosen.levels, covariates=chosen.covariates
    )
    actuals = future.with_columns(pl.col("y").fill_null(pl.lit(RECORDED[name]))).drop_nulls("y")
    return actuals.join(result.forecasts, [*keys, "date"])


def coverage(cells: pl.DataFrame) -> dict[str, float]:
    """Shares of all cells, and as `_wide` of those whose interval has any width."""
    shares = {}
    for percent, (low, high) in INTERVALS.items():
        inside = pl.col("y").is_between(low, high)
        shares[f"in_{percent}"] = inside.mean()
        shares[f"in_{percent}_wide"] = inside.filter(pl.col(high) > pl.col(low)).mean()
    negative = pl.col("q10") < 0
    return cells.select(
        **shares,
        negative_q10=negative.mean(),
        negative_q10_never_negative=negative.filter(pl.col("lowest") >= 0).mean(),
    ).row(0, named=True)


def main(data: Path = Path("../shared/own-data"), skip_windows: int = 0) -> None:
    for name in RECORDED:
        rows = pl.read_parquet(data / f"{name}.parquet")
        windows = {back: held_out_leaves(rows, name, skip_windows + back) for back in (1, 2)}
        for label, cells in {**windows, "both": pl.concat(windows.values())}.items():
            shares = (f"{key} {share:.1%}" for key, share in coverage(cells).items())
            print(name, label, f"{cells.height:,} cells:", ", ".join(shares), flush=True)


if __name__ == "__main__":
    typer.run(main)

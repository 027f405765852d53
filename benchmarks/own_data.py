"""`hts forecast` on nine real hierarchies, scored by scaled pinball loss.

    python -m benchmarks.own_data --data ../shared/own-data

Each of the last two horizons is forecast from the rows before it. A level's loss is twice the mean
pinball loss of the seven quantiles over the sum of |y|. Levels are averaged, and then windows.
"""

import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import typer

from hts_pipeline import forecast
from hts_pipeline.hierarchy.keys import parse_levels

QUANTILES = {f"q{percent:02}": percent / 100 for percent in (3, 10, 25, 50, 75, 90, 97)}
SPOILED_SHARE = 0.01


class Set(NamedTuple):
    levels: str
    horizon: int
    chronos_loss: float
    covariates: str = ""


SETS = {
    "labour": Set("state/sex/status", 12, 0.0057),
    "traffic": Set("half/quarter/lane", 7, 0.0368),
    "tourismsmall": Set("purpose/state/area", 4, 0.0622),
    "tourismlarge": Set("state/zone/region*purpose", 12, 0.0928),
    "wiki2": Set("language/access/agent/article", 7, 0.1573),
    "m5_foods": Set("item", 28, 0.2067, "snap"),
    "walmart": Set("store*dept", 13, 0.0240, "holiday"),
    "orange_juice": Set("store*brand", 8, 0.2027, "price,deal,feat"),
    "carparts": Set("part", 6, 0.4092),
}


def scaled_loss(forecasts: pl.DataFrame, actuals: pl.DataFrame, levels: str) -> float:
    """Both frames have the keys and `date`. A total counts only where all its leaves are known."""
    groupings = parse_levels(levels)
    keys, y = groupings[-1], pl.col("y")
    forecasts, actuals = (
        rows.cast(dict.fromkeys(keys, pl.String)) for rows in (forecasts, actuals)
    )
    pinball = pl.mean_horizontal(
        (level - (y < pl.col(name)).cast(pl.Float64)) * (y - pl.col(name))
        for name, level in QUANTILES.items()
    )
    losses = []
    for level in groupings:
        totals = actuals.group_by(*level, "date").agg(y.sum(), known=y.is_not_null().all())
        of_level = forecasts.filter(pl.col(key).is_null() != (key in level) for key in keys)
        both = totals.filter("known").join(of_level, on=[*level, "date"])
        if both.height:
            losses.append(both.select(2 * pinball.sum() / y.abs().sum()).item())
    return float(np.mean(losses))


def spoil(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """1% of the values, each ×10 or zeroed. The last period has its share, and at least one."""
    random = np.random.default_rng(seed)
    known = rows["y"].is_not_null()
    is_last = rows["date"] == rows["date"].filter(known).max()
    factors = np.ones(rows.height)
    for among in (known & ~is_last, known & is_last):
        places = among.arg_true().to_numpy()
        picked = random.choice(places, math.ceil(SPOILED_SHARE * len(places)), replace=False)
        factors[picked] = random.choice([0, 10], len(picked))
    return rows.with_columns(pl.col("y") * factors)


def window_loss(
    rows: pl.DataFrame,
    chosen: Set,
    windows_back: int,
    spoil_seed: int | None = None,
    screen: bool = True,
) -> float:
    dates = rows["date"].unique().sort()
    ahead = dates[len(dates) - windows_back * chosen.horizon :][: chosen.horizon]
    date = pl.col("date")
    known = rows.filter(date <= ahead[-1]).with_columns(pl.when(date < ahead[0]).then("y"))
    # In early windows, a few series have not begun.
    known = known.filter(pl.col("y").is_not_null().any().over(parse_levels(chosen.levels)[-1]))
    if spoil_seed is not None:
        known = spoil(known, spoil_seed + windows_back)
    result = forecast(
        known,
        chosen.horizon,
        time="date",
        levels=chosen.levels,
        covariates=chosen.covariates,
        screen=screen,
    )
    return scaled_loss(result.forecasts, rows.filter(date.is_in(ahead.implode())), chosen.levels)


def main(
    data: Path = Path("../shared/own-data"),
    only: str = "",
    skip_windows: int = 0,
    spoil_seed: int | None = None,
    screen: bool = True,
) -> None:
    """`--skip-windows 2` scores the two horizons before, on which to make choices.

    `--spoil-seed 0` spoils the history, and still scores against the clean future.
    """
    ratios = []
    for name in only.split(",") if only else SETS:
        rows, started = pl.read_parquet(data / f"{name}.parquet"), time.perf_counter()
        loss = np.mean(
            [
                window_loss(rows, SETS[name], skip_windows + back, spoil_seed, screen)
                for back in (1, 2)
            ]
        )
        ratios.append(loss / SETS[name].chronos_loss)
        seconds = time.perf_counter() - started
        print(
            f"{name:14} {loss:.5f}  {ratios[-1]:.3f} of Chronos-2's  {seconds:5.1f} s", flush=True
        )
    print(f"Geometric mean ratio: {np.exp(np.mean(np.log(ratios))):.4f}")


if __name__ == "__main__":
    typer.run(main)

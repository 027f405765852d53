"""`hts forecast` on nine real hierarchies, scored by scaled pinball loss.

    python -m benchmarks.own_data --data ../shared/own-data
    python -m benchmarks.own_data --beside recipe,chronos   # needs the bench and chronos extras

Each of the last two horizons is forecast from the rows before it. A level's loss is twice the mean
pinball loss of the seven quantiles over the sum of |y|. Levels are averaged, and then windows.
"""

import math
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import typer

from hts_pipeline import forecast
from hts_pipeline.autoforecast.filling import carry_forward
from hts_pipeline.forecasting.frequency import infer_frequency
from hts_pipeline.forecasting.panel import Panel, node_covariate
from hts_pipeline.hierarchy import from_keys
from hts_pipeline.hierarchy.keys import node_rows, parse_levels

QUANTILES = {f"q{percent:02}": percent / 100 for percent in (3, 10, 25, 50, 75, 90, 97)}
SPOILED_SHARE = 0.01
PEERS = {
    "recipe": "benchmarks.tuned_recipe:recipe_quantiles",
    "chronos": "hts_pipeline.forecasting.general_chronos:chronos_quantiles",
}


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


def split(rows: pl.DataFrame, chosen: Set, windows_back: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that a forecast is given, with those ahead left empty, and what came of those."""
    dates, date = rows["date"].unique().sort(), pl.col("date")
    ahead = dates[len(dates) - windows_back * chosen.horizon :][: chosen.horizon]
    known = rows.filter(date <= ahead[-1]).with_columns(pl.when(date < ahead[0]).then("y"))
    # In early windows, a few series have not begun.
    known = known.filter(pl.col("y").is_not_null().any().over(parse_levels(chosen.levels)[-1]))
    return known, rows.filter(date.is_in(ahead.implode()))


def ours(known: pl.DataFrame, chosen: Set, **options: Any) -> pl.DataFrame:
    given = {"time": "date", "levels": chosen.levels, "covariates": chosen.covariates, "jobs": 1}
    return forecast(known, chosen.horizon, **given | options).forecasts


def peers(name: str, known: pl.DataFrame, chosen: Set) -> pl.DataFrame:
    """The quantiles of `recipe` or `chronos`, which get every node. Gaps keep the last value."""
    hierarchy, horizon = from_keys(known, chosen.levels), chosen.horizon
    frequency, steps = infer_frequency(known["date"])
    leaves = node_rows(hierarchy, known) - hierarchy.n_uppers

    def spread(column: str) -> np.ndarray:
        cells = np.full((hierarchy.n_leaves, steps.max() + 1), np.nan)
        cells[leaves, steps] = known[column].to_numpy()
        return carry_forward(cells)

    values = spread("y")[:, :-horizon]
    panel = Panel.from_leaves(hierarchy, frequency, values, np.zeros(values.shape, bool))
    names = filter(None, chosen.covariates.split(","))
    covariates = {name: node_covariate(hierarchy, spread(name), False) for name in names}
    predict = resolve_name(PEERS[name])
    quantiles = predict(replace(panel, covariates=covariates), horizon, list(QUANTILES.values()))
    nodes, leads = np.indices(quantiles.shape[:2]).reshape(2, -1)
    columns = dict(zip(QUANTILES, quantiles.clip(0).reshape(len(nodes), -1).T, strict=True))
    return hierarchy.keys[nodes].with_columns(date=frequency.stamps(panel.stop + leads), **columns)


def window_loss(
    rows: pl.DataFrame,
    chosen: Set,
    windows_back: int,
    spoil_seed: int | None = None,
    screen: bool = True,
) -> float:
    known, actuals = split(rows, chosen, windows_back)
    if spoil_seed is not None:
        known = spoil(known, spoil_seed + windows_back)
    return scaled_loss(ours(known, chosen, screen=screen), actuals, chosen.levels)


def inside_80(forecasts: pl.DataFrame, actuals: pl.DataFrame, levels: str) -> float:
    """The share of the leaves' values that their 80% intervals hold, ends included."""
    keys = dict.fromkeys(parse_levels(levels)[-1], pl.String)
    both = actuals.cast(keys).join(forecasts.cast(keys), on=[*keys, "date"])
    return both.select(pl.col("y").is_between("q10", "q90").mean()).item()


def main(
    data: Path = Path("../shared/own-data"),
    only: str = "",
    skip_windows: int = 0,
    spoil_seed: int | None = None,
    screen: bool = True,
    beside: str = typer.Option("", help="Peers to run too: recipe, chronos, or both with a comma."),
) -> None:
    """`--skip-windows 2` scores the two horizons before, on which to make choices.

    `--spoil-seed 0` spoils the history, and still scores against the clean future. Ratios are to
    Chronos-2's recorded loss on the last two horizons, so they mean nothing on others.
    """
    contestants = {"ours": partial(ours, screen=screen)}
    contestants |= {name: partial(peers, name) for name in filter(None, beside.split(","))}
    ratios, seconds = defaultdict(list), defaultdict(float)
    for name in only.split(",") if only else SETS:
        rows, chosen = pl.read_parquet(data / f"{name}.parquet"), SETS[name]
        for who, predict in contestants.items():
            scores, started = [], time.process_time()
            for back in (skip_windows + 1, skip_windows + 2):
                known, actuals = split(rows, chosen, back)
                known = known if spoil_seed is None else spoil(known, spoil_seed + back)
                made = predict(known, chosen)
                scores.append([f(made, actuals, chosen.levels) for f in (scaled_loss, inside_80)])
            (loss, inside), took = np.mean(scores, axis=0), time.process_time() - started
            ratios[who].append(loss / chosen.chronos_loss)
            seconds[who] += took
            print(
                f"{name:14} {who:8} {loss:.5f}  {ratios[who][-1]:.3f} of Chronos-2's  "
                f"{inside:.0%} in 80%  {took:5.1f} CPU s",
                flush=True,
            )
    for who, own in ratios.items():
        ratio = np.exp(np.log(own).mean())
        print(f"{who}: geometric mean ratio {ratio:.4f}, {seconds[who]:.0f} CPU s")


if __name__ == "__main__":
    typer.run(main)

"""`hts forecast` on a SIMULATED table of M5's shape: 42,840 series, 1,941 days, prices, 28 ahead.

    python -m benchmarks.simulated_m5 --folder /tmp/m5
    python -m benchmarks.simulated_m5 --folder /tmp/m5 --items 305 --beside-recipe   # a tenth

It is for time and memory, from start-up to exit. Accuracy on simulated sales says nothing.
"""

import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import typer

from benchmarks.measure import hts, run
from benchmarks.own_data import Set, peers

LEVELS, HORIZON, DAYS, ITEMS = "state/store*category/department/item", 28, 1941, 3049
STORES = [
    f"{state}_{n + 1}" for state, count in (("CA", 4), ("TX", 3), ("WI", 3)) for n in range(count)
]
DEPARTMENTS = {
    "FOODS_1": 216,
    "FOODS_2": 398,
    "FOODS_3": 823,
    "HOBBIES_1": 416,
    "HOBBIES_2": 149,
    "HOUSEHOLD_1": 532,
    "HOUSEHOLD_2": 515,
}
_FIRST = date(2011, 1, 29)


def simulate(items: int = ITEMS, seed: int = 0) -> pl.LazyFrame:
    """Sparse daily counts, with launches, stock-outs, weekly prices and a closed Christmas Day.

    As in M5, an item has zeros and no price before its launch. The last 28 days have prices only.
    """
    random, steps = np.random.default_rng(seed), np.arange(DAYS + HORIZON)
    dates = pl.date_range(_FIRST, _FIRST + timedelta(len(steps) - 1), eager=True)
    is_open = ((dates.dt.month() != 12) | (dates.dt.day() != 25)).to_numpy()
    week, weeks = steps // 7, steps[-1] // 7 + 1
    calendar = is_open * np.array([1.2, 1.2, 0.95, 0.9, 0.85, 0.9, 1.0])[steps % 7]
    every = np.repeat(list(DEPARTMENTS), list(DEPARTMENTS.values()))
    departments = every[np.arange(items) * ITEMS // items]
    popularity, list_price = random.lognormal([[-0.6], [1.2]], [[1.1], [0.7]], (2, items))
    launch = np.where(random.random(items) < 0.45, 0, random.integers(0, 1700, items))
    yearly = 1 + 0.15 * np.sin(2 * np.pi * (steps / 365.25 + random.random((items, 1))))
    rows = np.repeat(np.arange(items), len(steps))
    names = pl.DataFrame({"department": departments}).with_columns(
        category=pl.col("department").str.split("_").list.first(),
        item=pl.format("{}_{}", "department", pl.int_range(pl.len())),
    )
    stores = []
    for store in STORES:
        discount = np.where(random.random((items, weeks)) < 0.04, 0.8, 1)[:, week]
        drift = np.exp(random.normal(0, 0.03, (items, weeks)).cumsum(axis=1))[:, week]
        in_stock = (random.random((items, weeks // 4 + 1)) > 0.06)[:, week // 4]
        is_launched = steps >= launch[:, None]
        size = (popularity * random.lognormal(0, 0.4, items))[:, None]
        mean = size * drift * yearly * calendar * discount**-2 * in_stock * is_launched
        sales = random.poisson(mean * random.gamma(3, 1 / 3, mean.shape)).astype(np.float32)
        sales[:, DAYS:] = np.nan
        price = np.where(is_launched, (list_price[:, None] * discount).round(2), np.nan)
        stores.append(
            names.cast(pl.Categorical)[rows]
            .with_columns(
                date=dates.gather(np.tile(steps, items)),
                y=pl.Series(sales.ravel(), nan_to_null=True).cast(pl.Int32),
                price=pl.Series(price.ravel(), nan_to_null=True),
            )
            .lazy()
            .select(pl.lit(store[:2]).alias("state"), pl.lit(store).alias("store"), pl.all())
        )
    return pl.concat(stores).cast({pl.Categorical: pl.String})


def main(
    folder: Path = typer.Option(...), items: int = ITEMS, jobs: int = 2, beside_recipe: bool = False
) -> None:
    """The simulated table is kept in the folder, and used again. The recipe runs on one core."""
    folder.mkdir(parents=True, exist_ok=True)
    data, out = folder / f"simulated_m5_{items}.parquet", folder / "forecasts.parquet"
    if not data.exists():
        simulate(items).sink_parquet(data)
    options = ["--time", "date", "--levels", LEVELS, "--covariates", "price", "--jobs", jobs]
    used = run(hts("forecast", data, "--horizon", HORIZON, *options, "--out", out))
    series = pl.scan_parquet(out).select(pl.len()).collect().item() // HORIZON
    print(
        f"Simulated M5, {series:,} series: {used.wall_s:.0f} s, {used.cpu_s:.0f} CPU s, "
        f"{used.peak_mib / 1024:.1f} GiB at most",
        flush=True,
    )
    if beside_recipe:
        started = time.process_time()
        peers("recipe", pl.read_parquet(data), Set(LEVELS, HORIZON, np.nan, "price"))
        print(f"The tuned recipe: {time.process_time() - started:.0f} CPU s")


if __name__ == "__main__":
    typer.run(main)

"""Time and peak memory of `mint_shrink` on large simulated structures, with 100 residuals.

python benchmarks/reconciliation_scale.py m5
python benchmarks/reconciliation_scale.py tree --leaves 1000000

The peak is the whole process's, inputs included, so each case needs a process of its own.
"""

import resource
import time

import numpy as np
import polars as pl
import typer

import hts_pipeline as hts

RESIDUALS, LEADS = 100, 28
M5_LEVELS = "state/store*category/department/item"


def m5_keys(stores: int = 10) -> pl.DataFrame:
    """3,049 items in 7 departments and 3 categories, sold in 10 stores in 3 states."""
    department = np.tile(np.repeat(np.arange(7), [416, 149, 532, 515, 216, 398, 823]), stores)
    store = np.repeat(np.arange(stores), 3049)
    return labels(
        state=np.digitize(store, [4, 7]),
        store=store,
        category=np.digitize(department, [2, 4]),
        department=department,
        item=np.tile(np.arange(3049), stores),
    )


def labels(**columns: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(columns).select(
        pl.format(f"{name}{{}}", name).alias(name) for name in columns
    )


def main(case: str, leaves: int = 1_000_000, nonnegative: bool = False) -> None:
    leaf = np.arange(leaves)
    if case == "m5":
        keys, levels = m5_keys(), M5_LEVELS
    else:
        keys, levels = labels(a=leaf // 10_000, b=leaf // 100, c=leaf), "a/b/c"
    start = time.perf_counter()
    hierarchy = hts.from_keys(keys, levels)
    building = time.perf_counter() - start

    rng = np.random.default_rng(0)
    residuals = rng.standard_normal((hierarchy.n_nodes, RESIDUALS))
    residuals += rng.normal(0, 0.3, RESIDUALS)
    residuals *= np.sqrt(hierarchy.sizes)[:, None]
    base = hierarchy.aggregate(rng.lognormal(0, 1, hierarchy.n_leaves))[:, None]
    base = base * rng.normal(1, 0.1, (hierarchy.n_nodes, LEADS))

    start = time.perf_counter()
    result = hts.fit(hierarchy, "mint_shrink", residuals=residuals).apply(
        base, nonnegative=nonnegative
    )
    solving = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{hierarchy.n_nodes:,} series, {LEADS} leads: built in {building:.2f} s, reconciled in "
        f"{solving:.2f} s, {(result == 0).mean():.1%} zeros, peak {peak:.2f} GiB"
    )


if __name__ == "__main__":
    typer.run(main)

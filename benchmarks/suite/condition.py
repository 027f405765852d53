"""Conditioning beside bayesreconpy, on the races of `benchmarks/conditioning.py`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import conditioning_cases as cases
from benchmarks.conditioning import RACES, ours
from benchmarks.measure import hts
from benchmarks.reconciliation_cases import Problem
from benchmarks.suite import Case, Setup, Work
from hts_pipeline import condition

Sized = Callable[[Setup], cases.Case]


def _race(label: str, size: str, name: str, sized: Sized, grows: bool = True) -> Case:
    race = RACES[name]

    def peer(setup: Setup) -> Work:
        assert race.peer is not None
        run = race.peer(sized(setup), race)
        threadpool_limits(1)  # As ours is.
        return run

    def own(setup: Setup) -> Work:
        return ours(sized(setup), race)

    return Case(label, "library", size, own, race.peer and peer, grows, race.repeats)


def _stores(setup: Setup) -> cases.Case:
    return cases.m5(setup.data, setup.scale)


def _events(setup: Setup) -> cases.Case:
    case = cases.extreme_events(setup.data)
    first_days = pl.col("ds").rank("dense") <= 350 * setup.scale
    return replace(case, distributions=[case.distributions[0].filter(first_days)])


def _item(setup: Setup) -> cases.Case:
    return cases.slow_item(days=28 * setup.scale)


def _gaussian(setup: Setup) -> Work:
    problem = Problem.tree(1000 * setup.scale, 100, 28)
    history, base = problem.tables()
    normals = base.select("unique_id", "ds", distribution=pl.lit("normal"), mean="model")
    return partial(condition, normals, problem.hierarchy, residuals=history)


def _command(setup: Setup) -> Work:
    problem = Problem.tree(100 * setup.scale, 0, 28)
    counts = problem.tables()[1].rename({"model": "mean"})
    sizes = np.random.default_rng(1).uniform(5, 50, counts.height)
    base, edges = setup.folder / "counts.csv", setup.folder / "edges.csv"
    counts.with_columns(pl.col("mean") / 10, distribution=pl.lit("nbinom"), size=sizes).write_csv(
        base
    )
    problem.edges.write_csv(edges)
    return hts("condition", base, "--hierarchy", edges)


_EVENTS, _ITEM = "350 days of extreme events, 10,000 draws", "28 days of one item, 20,000 draws"
CASES = [
    _race("mixcond", "An M5 store, 50,000 draws", "mixcond", _stores, grows=False),
    _race("mixcond of stores", "1 M5 store, 10,000 draws", "store", _stores),
    _race("tdcond", "1 M5 store, 10,000 draws", "tdcond", _stores),
    _race("convolution", _EVENTS, "extreme", _events),
    _race("buis", _EVENTS, "extreme-buis", _events),
    _race("convolution over time", _ITEM, "temporal", _item),
    _race("buis over time", _ITEM, "temporal-buis", _item),
    Case("gaussian", "library", "1,111 series, 100 residuals, 28 leads", _gaussian, repeats=3),
    Case("convolution", "CLI", "112 series of counts, 28 leads", _command),
]

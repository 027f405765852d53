"""Times reconciliation, frames in to frames out, beside hierarchicalforecast on simulated data.

python benchmarks/reconciliation_speed.py folds shrink nonnegative sparse aggregate

The peer runs in each of its settings that solves the same problem (dense or sparse, Polars or
pandas) and its fastest counts. Both sides get their structure ready made, with nothing cached.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl
import typer
from hierarchicalforecast import methods as peer
from hierarchicalforecast.core import HierarchicalReconciliation
from hierarchicalforecast.utils import aggregate as peer_aggregate
from reconciliation_scale import M5_LEVELS, labels, m5_keys

import hts_pipeline as hts
from hts_pipeline.hierarchy.keys import parse_levels

FIRST_DAY = date(2000, 1, 1)

Settings = dict[str, Callable[[], list[Any]]]
"""The peer's reconcilers, made afresh for each run, by the name of the setting."""


@dataclass(frozen=True)
class Race:
    name: str
    ours: Callable[[], Any]
    theirs: dict[str, Callable[[], Any]]
    scale: float = 1.0
    """How many times the peer's timed work goes into ours."""


@dataclass(frozen=True)
class Problem:
    """The same actual and fitted values of every node, under our ids and under the peer's."""

    hierarchy: hts.Hierarchy
    ours: pl.DataFrame
    theirs: pl.DataFrame
    summing: dict[tuple[str, str], Any]
    tags: dict[str, np.ndarray]

    @classmethod
    def simulate(cls, keys: pl.DataFrame, levels: Any, times: int, dense: bool = True) -> "Problem":
        rng = np.random.default_rng(0)
        hierarchy = hts.from_keys(keys, levels)
        assert hierarchy.keys is not None
        sizes = rng.lognormal(2, 1, (hierarchy.n_leaves, 1))
        actual = hierarchy.aggregate(sizes * rng.gamma(20, 0.05, (hierarchy.n_leaves, times)))
        fitted = actual * (1 + rng.normal(0, 0.1, actual.shape) + rng.normal(0, 0.03, times))
        paths = hierarchy.keys.select(
            pl.concat_str(pl.lit("all"), pl.all(), separator="/", ignore_nulls=True)
        )
        ours, theirs = (
            pl.DataFrame({"unique_id": ids})
            .join(days(times), how="cross", maintain_order="left_right")
            .with_columns(y=actual.ravel(), model=fitted.ravel())
            for ids in (hierarchy.ids, paths.to_series())
        )
        seed = keys.with_columns(top=pl.lit("all"), ds=FIRST_DAY, y=1.0)
        summing = {}
        for form, kind in product(("sparse", "dense")[: 1 + dense], ("polars", "pandas")):
            _, summing[form, kind], tags = peer_aggregate(
                as_kind(seed, kind), spec(levels), sparse_s=form == "sparse"
            )
        return cls(hierarchy, ours, theirs, summing, tags)

    def peer_runs(self, settings: Settings, past: int, leads: int) -> dict[str, Callable[[], Any]]:
        runs: dict[str, Callable[[], Any]] = {}
        history, base = split(self.theirs, past, leads)
        for (name, make), (form, kind) in product(settings.items(), self.summing):
            frames = {"Y_hat_df": as_kind(base, kind), "S_df": self.summing[form, kind]}
            if any(method.insample for method in make()):
                frames["Y_df"] = as_kind(history, kind)
            runs[f"{name}, {form} S, {kind}"] = partial(self._run, make, frames)
        return runs

    def our_run(self, base: pl.DataFrame, method: Any, **options: Any) -> Callable[[], Any]:
        return lambda: hts.reconcile(base, replace(self.hierarchy), method, **options)

    def _run(self, make: Callable[[], list[Any]], frames: dict[str, Any]) -> Any:
        return HierarchicalReconciliation(make()).reconcile(
            tags=self.tags, is_balanced=True, **frames
        )


def as_kind(frame: pl.DataFrame, kind: str) -> Any:
    return frame.to_pandas() if kind == "pandas" else frame


def days(count: int) -> pl.DataFrame:
    return pl.date_range(FIRST_DAY, FIRST_DAY + timedelta(count - 1), eager=True).to_frame("ds")


def split(table: pl.DataFrame, past: int, leads: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    day = (pl.col("ds") - FIRST_DAY).dt.total_days()
    return table.filter(day < past), table.filter(day.is_between(past, past + leads - 1)).drop("y")


def spec(levels: Any) -> list[list[str]]:
    return [["top", *level] for level in parse_levels(levels)]


def folds() -> Iterator[Race]:
    past, leads, count = 672, 24, 365
    region = np.concatenate([np.arange(13), 6 + np.arange(40) % 7])
    problem = Problem.simulate(
        labels(region=region, area=np.arange(53)), "region/area", past + count * leads
    )
    history, base = (
        split(problem.ours, past + count * leads, 0)[0],
        split(problem.ours, past, count * leads)[1],
    )
    lead = ((pl.col("ds") - FIRST_DAY).dt.total_days() - past) % leads + 1
    base = base.with_columns(cutoff=pl.col("ds") - pl.duration(days=lead))
    names = ["bottom_up", "top_down", "top_down_avg_prop", "middle_out"]
    names += ["ols", "wls_struct", "wls_var", "mint_shrink"]

    def methods(suffix: str) -> list[Any]:
        def make(name: str, *settings: str) -> Any:
            return getattr(peer, name + suffix)(*settings)

        return [
            make("BottomUp"),
            make("TopDown", "forecast_proportions"),
            make("TopDown", "average_proportions"),
            make("MiddleOut", "top/region", "forecast_proportions"),
            *(make("MinTrace", name) for name in names[4:7]),
            peer.MinTrace("mint_shrink"),
        ]

    settings: Settings = {"dense": partial(methods, ""), "sparse": partial(methods, "Sparse")}
    yield Race(
        "365 folds, 67 series, 8 methods (the peer's one fold × 365)",
        problem.our_run(base, names, history=history, window=past),
        problem.peer_runs(settings, past, leads),
        scale=count,
    )


def shrink() -> Iterator[Race]:
    problem = Problem.simulate(m5_keys(1), "category/department/item", 365 + 28)
    history, base = split(problem.ours, 365, 28)
    yield Race(
        "mint_shrink, 3,060 series, 365 residuals, 28 leads",
        problem.our_run(base, "mint_shrink", history=history),
        problem.peer_runs({"dense": lambda: [peer.MinTrace("mint_shrink")]}, 365, 28),
    )


def nonnegative() -> Iterator[Race]:
    """On the shape of monthly tourism: 7 states, 27 zones and 76 regions, by 4 purposes."""
    region = np.repeat(np.arange(76), 4)
    zone = np.concatenate([np.arange(27), np.arange(49) % 21])[region]
    keys = labels(state=zone % 7, zone=zone, region=region, purpose=np.tile(np.arange(4), 76))
    problem = Problem.simulate(keys, "state/zone/region*purpose", 13)
    settings: Settings = {
        "dense": lambda: [peer.MinTrace("ols", nonnegative=True)],
        "dense, 2 threads": lambda: [peer.MinTrace("ols", nonnegative=True, num_threads=2)],
        "sparse": lambda: [peer.MinTraceSparse("ols", nonnegative=True)],
    }
    yield Race(
        "non-negative OLS, 525 series, 12 leads",
        problem.our_run(split(problem.ours, 1, 12)[1], "ols", nonnegative=True),
        problem.peer_runs(settings, 1, 12),
    )


def sparse() -> Iterator[Race]:
    problem = Problem.simulate(m5_keys(), M5_LEVELS, 100 + 28, dense=False)
    # The peer's iterative solver takes minutes over 28 leads of wls_var.
    for name, leads in {"bottom_up": 28, "ols": 28, "wls_struct": 28, "wls_var": 1}.items():
        history, base = split(problem.ours, 100, leads)
        method = peer.BottomUpSparse if name == "bottom_up" else partial(peer.MinTraceSparse, name)
        yield Race(
            f"{name}, 42,840 series, leads: {leads}",
            problem.our_run(base, name, history=history if name == "wls_var" else None),
            problem.peer_runs({"sparse": partial(lambda make: [make()], method)}, 100, leads),
        )


def aggregate() -> Iterator[Race]:
    table = m5_keys().join(days(100), how="cross", maintain_order="left_right")
    table = table.with_columns(y=np.random.default_rng(0).poisson(2, table.height).astype(float))
    topped = table.with_columns(top=pl.lit("all"))
    yield Race(
        "aggregation to 42,840 series, 100 days",
        lambda: hts.aggregate(table, hts.from_keys(table, M5_LEVELS)),
        {
            f"sparse S, {kind}": partial(peer_aggregate, frame, spec(M5_LEVELS), sparse_s=True)
            for kind, frame in (("polars", topped), ("pandas", topped.to_pandas()))
        },
    )


def seconds(work: Callable[[], Any], repeats: int) -> float:
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main(cases: list[str]) -> None:
    warnings.simplefilter("ignore")
    known = {case.__name__: case for case in (folds, shrink, nonnegative, sparse, aggregate)}
    for race in (race for name in cases for race in known[name]()):
        trials = {setting: seconds(work, 1) for setting, work in race.theirs.items()}
        best = min(trials, key=trials.__getitem__)
        theirs = race.scale * min(trials[best], seconds(race.theirs[best], 2))
        ours = seconds(race.ours, 3)
        print(
            f"{race.name}: {ours:.3f} s; peer {theirs:.3f} s ({best}); {theirs / ours:.1f}×",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)

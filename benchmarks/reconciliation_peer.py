"""hierarchicalforecast on the same problems, frames in to frames out.

It runs in each of its settings that solves a problem (dense or sparse, Polars or pandas), and its
fastest counts. Like ours, its structure comes ready made.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any

import polars as pl
from hierarchicalforecast import methods
from hierarchicalforecast.core import HierarchicalReconciliation
from hierarchicalforecast.utils import aggregate as peer_aggregate

from benchmarks.measure import timed
from benchmarks.reconciliation_cases import FIRST_DAY, Problem
from benchmarks.suite import Timing
from hts_pipeline.hierarchy.keys import parse_levels

_LARGEST_DENSE = 5_000


def reconcile(
    problem: Problem, names: list[str], times: int = 1, **options: Any
) -> Callable[[], Timing]:
    """The methods of these names of ours, scaled up `times`."""
    hierarchy = problem.hierarchy
    assert hierarchy.keys is not None
    paths = pl.concat_str(pl.lit("all"), pl.all(), separator="/", ignore_nulls=True)
    history, base = problem.tables(hierarchy.keys.select(paths).to_series())
    seed = problem.keys.with_columns(top=pl.lit("all"), ds=FIRST_DAY, y=1.0)
    forms = (True, False) if hierarchy.n_nodes <= _LARGEST_DENSE else (True,)

    def run(sparse: bool, **frames: Any) -> None:
        reconcilers = [_method(name, sparse, options) for name in names]
        HierarchicalReconciliation(reconcilers).reconcile(is_balanced=True, **frames)

    settings = []
    for sparse_s, kind in product(forms, (pl.DataFrame.clone, pl.DataFrame.to_pandas)):
        _, summing, tags = peer_aggregate(kind(seed), _spec(problem.levels), sparse_s=sparse_s)
        frames = {"Y_hat_df": kind(base), "S_df": summing, "tags": tags}
        if any(_method(name, True, options).insample for name in names):
            frames["Y_df"] = kind(history)
        solvers = forms[:1] if names == ["mint_shrink"] else forms
        settings += [partial(run, sparse, **frames) for sparse in solvers]
    return _fastest(settings, times)


def aggregate(table: pl.DataFrame, levels: str) -> Callable[[], Timing]:
    table = table.with_columns(top=pl.lit("all"))
    frames = (table, table.to_pandas())
    return _fastest(partial(peer_aggregate, one, _spec(levels), sparse_s=True) for one in frames)


def _method(name: str, sparse: bool, options: dict[str, Any]) -> Any:
    kind, *settings = {
        "bottom_up": ["BottomUp"],
        "top_down": ["TopDown", "forecast_proportions"],
        "top_down_avg_prop": ["TopDown", "average_proportions"],
        "middle_out": ["MiddleOut", "top/region", "forecast_proportions"],
    }.get(name, ["MinTrace", name])
    suffix = "Sparse" if sparse and name != "mint_shrink" else ""  # That one is only dense.
    return getattr(methods, kind + suffix)(*settings, **options)


def _spec(levels: str) -> list[list[str]]:
    return [["top", *level] for level in parse_levels(levels)]


def _fastest(settings: Iterable[Callable[[], object]], times: int = 1) -> Callable[[], Timing]:
    calls = list(settings)
    return lambda: min((timed(call, times) for call in calls), key=lambda one: one.wall_s)

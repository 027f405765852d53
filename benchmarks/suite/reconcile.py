"""Point reconciliation of simulated forecasts, beside hierarchicalforecast."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks.measure import hts
from benchmarks.reconciliation_cases import M5_LEVELS, Problem, days, m5_keys
from benchmarks.suite import Case, Prepare, Setup, Work
from hts_pipeline import aggregate, fit, from_keys, reconcile

_FOLDS, _RESIDUALS, _LEADS = 365, 672, 24
_EIGHT = ["bottom_up", "top_down", "top_down_avg_prop", "middle_out"]
_EIGHT += ["ols", "wls_struct", "wls_var", "mint_shrink"]

Sized = Callable[[int], Problem]


def _call(problem: Problem, base: pl.DataFrame, method: Any, **options: Any) -> Work:
    """Each call gets a structure with nothing cached."""
    return lambda: reconcile(base, replace(problem.hierarchy), method, **options)


def _ours(sized: Sized, method: str, **options: Any) -> Prepare:
    def prepare(setup: Setup) -> Work:
        problem = sized(setup.scale)
        history, base = problem.tables()
        return _call(problem, base, method, history=history if problem.past else None, **options)

    return prepare


def _peer(sized: Sized, methods: list[str], **options: Any) -> Prepare:
    def prepare(setup: Setup) -> Work:
        from benchmarks import reconciliation_peer

        return reconciliation_peer.reconcile(sized(setup.scale), methods, **options)

    return prepare


def _race(name: str, size: str, sized: Sized, method: str, **options: Any) -> Case:
    ours, peer = _ours(sized, method, **options), _peer(sized, [method], **options)
    return Case(name, "library", size, ours, peer, repeats=3)


def _on_m5(method: str, past: int = 0, leads: int = 28) -> Case:
    """Both sides may go below zero, as the peer does by default."""
    size = f"1 of M5's 10 stores, {leads} leads" + (f", {past} residuals" if past else "")
    sized = partial(_m5, past=past, leads=leads)
    ours, peer = _ours(sized, method, nonnegative=False), _peer(sized, [method])
    return Case(method, "library", size, ours, peer, repeats=3, peer_scale=10)


def _m5(scale: int, past: int = 0, leads: int = 28) -> Problem:
    return Problem(m5_keys(scale), M5_LEVELS, past, leads)


def _one_store(scale: int) -> Problem:
    keys = m5_keys(scale).with_columns(item=pl.concat_str("item", "store"))
    return Problem(keys.drop("state", "store"), "category/department/item", 365, 28)


def _folds(setup: Setup) -> Work:
    problem = Problem.grid(_RESIDUALS + _FOLDS * setup.scale * _LEADS, 0)
    history = problem.tables()[0]
    day = pl.col("ds").rank("dense") - 1
    lead = (day - _RESIDUALS) % _LEADS + 1
    base = history.with_columns(cutoff=pl.col("ds") - pl.duration(days=lead))
    base = base.filter(day >= _RESIDUALS).drop("y")
    return _call(problem, base, _EIGHT, history=history, window=_RESIDUALS)


def _leaf_sales(setup: Setup) -> pl.DataFrame:
    table = m5_keys(setup.scale).join(days(100), how="cross", maintain_order="left_right")
    return table.with_columns(y=np.random.default_rng(0).poisson(2, table.height).astype(float))


def _aggregate(setup: Setup) -> Work:
    table = _leaf_sales(setup)
    return lambda: aggregate(table, from_keys(table, M5_LEVELS))


def _peer_aggregate(setup: Setup) -> Work:
    from benchmarks import reconciliation_peer

    return reconciliation_peer.aggregate(_leaf_sales(setup), M5_LEVELS)


def _on_arrays(sized: Sized, noise: float = 0, **options: Any) -> Prepare:
    """`noise` is added to every base forecast, which takes some small ones below zero."""

    def prepare(setup: Setup) -> Work:
        problem = sized(setup.scale)
        errors, fitted = problem.arrays()
        base = fitted[:, problem.past :].copy()
        base += np.random.default_rng(1).normal(0, noise, base.shape)
        errors -= fitted
        residuals, hierarchy = errors[:, : problem.past], problem.hierarchy
        return lambda: fit(replace(hierarchy), "mint_shrink", residuals=residuals).apply(
            base, **options
        )

    return prepare


def _single_origins(setup: Setup) -> Work:
    """As the pipeline calls it: one fit for each day, method and lead day."""
    problem, window = Problem.grid(56 * _LEADS, _FOLDS * setup.scale * _LEADS), 56 * _LEADS
    actual, fitted = problem.arrays()
    errors = np.where(
        np.random.default_rng(1).random(actual.shape) < 0.005, np.nan, actual - fitted
    )

    def run() -> None:
        for end in range(window, errors.shape[1], _LEADS):
            residuals = errors[:, end - window : end].copy()
            for method in ("bottom_up", "wls_var", "mint_shrink"):
                reconciler = fit(problem.hierarchy, method, residuals=residuals)
                reconciler.apply(fitted[:, end : end + _LEADS])

    return run


def _command(leaves: int, past: int, leads: int, setup: Setup) -> Work:
    problem = Problem.tree(leaves * setup.scale, past, leads)
    paths = [setup.folder / f"{name}.csv" for name in ("history", "base", "edges")]
    for table, path in zip((*problem.tables(), problem.edges), paths, strict=True):
        table.write_csv(path)
    return hts("reconcile", paths[1], "--hierarchy", paths[2], "--history", paths[0])


CASES = [
    Case(
        "8 methods",
        "library",
        "365 folds, 67 series, 672 residuals; the peer's one fold × 365",
        _folds,
        _peer(lambda _: Problem.grid(_RESIDUALS, _LEADS), _EIGHT, times=_FOLDS),
        repeats=3,
    ),
    _race(
        "mint_shrink",
        "3,060 series, 365 residuals, 28 leads",
        _one_store,
        "mint_shrink",
    ),
    _race(
        "non-negative ols",
        "525 series, 12 leads",
        lambda scale: Problem.tourism(scale, 0, 12),
        "ols",
        nonnegative=True,
    ),
    _on_m5("bottom_up"),
    _on_m5("ols"),
    _on_m5("wls_struct"),
    Case(
        "non-negative wls_struct, the default",
        "library",
        "1 of M5's 10 stores, 28 leads",
        _ours(_m5, "wls_struct"),
        repeats=3,
    ),
    # The peer's iterative solver takes minutes over 28 leads.
    _on_m5("wls_var", past=100, leads=1),
    Case(
        "aggregate",
        "library",
        "1 of M5's 10 stores, 100 days",
        _aggregate,
        _peer_aggregate,
        repeats=3,
        peer_scale=10,
    ),
    Case(
        "erm_ridge",
        "library",
        "1,111 series, 100 residuals, 28 leads",
        _ours(lambda scale: Problem.tree(1000 * scale, 100, 28), "erm_ridge"),
        repeats=3,
    ),
    Case(
        "a pin and non-negative ols",
        "library",
        "1,111 series, 28 leads",
        _ours(lambda s: Problem.tree(1000 * s, 0, 28), "ols", pin="total", nonnegative=True),
        repeats=3,
    ),
    Case(
        "non-negative mint_shrink on arrays",
        "library",
        "1 of M5's 10 stores, 100 residuals, 28 leads",
        _on_arrays(partial(_m5, past=100), 1.0, nonnegative=True),
        repeats=3,
    ),
    Case(
        "mint_shrink on arrays",
        "library",
        "100,000 leaves, 100 residuals, 28 leads",
        _on_arrays(lambda scale: Problem.tree(100_000 * scale, 100, 28)),
    ),
    Case("fit and apply", "library", "365 days, 3 methods, 67 series", _single_origins),
    Case(
        "a small file",
        "CLI",
        "13 series, 36 residuals, 12 leads",
        partial(_command, 10, 36, 12),
        repeats=3,
        target_s=0.5,
    ),
    Case("mint_shrink", "CLI", "1,111 series, 365 residuals", partial(_command, 1000, 365, 28)),
]

"""Reconciling simulated forecasts of days, weeks and months, and across series, in one solve."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks.measure import hts
from benchmarks.reconciliation_cases import Problem
from benchmarks.suite import Case, Setup, Work
from hts_pipeline import reconcile_grains

_SIZE = "112 series, 91 days, weeks and months"


def _inputs(setup: Setup) -> tuple[Problem, pl.DataFrame, pl.DataFrame]:
    """The problem, and its residuals and forecasts. April 2002 begins on a Monday."""
    problem, random = Problem.tree(100 * setup.scale, 821, 91), np.random.default_rng(1)

    def by_grain(daily: pl.DataFrame) -> pl.DataFrame:
        table = pl.concat(
            daily.group_by("unique_id", pl.col("ds").dt.truncate(every), maintain_order=True)
            .sum()
            .with_columns(grain=pl.lit(grain))
            for grain, every in {"day": "1d", "week": "1w", "month": "1mo"}.items()
        )
        return table.with_columns(pl.col("model") * random.normal(1, 0.05, table.height))

    return problem, *map(by_grain, problem.tables())


def _call(setup: Setup) -> Work:
    problem, residuals, base = _inputs(setup)
    return partial(reconcile_grains, base, problem.hierarchy, residuals=residuals, nonnegative=True)


def _command(setup: Setup) -> Work:
    problem, *tables = _inputs(setup)
    paths = [setup.folder / f"{name}.csv" for name in ("residuals", "base", "edges")]
    for table, path in zip((*tables, problem.edges), paths, strict=True):
        table.write_csv(path)
    return hts("reconcile", paths[1], "--hierarchy", paths[2], "--residuals", paths[0])


CASES = [
    Case("non-negative wls_var", "library", _SIZE, _call, repeats=3),
    Case("wls_var", "CLI", _SIZE, _command),
]

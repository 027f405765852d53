"""Splitting simulated totals down a hierarchy and down in time."""

from functools import partial

import polars as pl

from benchmarks.measure import hts
from benchmarks.reconciliation_cases import Problem
from benchmarks.suite import Case, Setup, Work
from hts_pipeline import allocate, allocate_in_time

_SIZE = "1,111 series, 2 years of days"


def _inputs(setup: Setup) -> tuple[Problem, pl.DataFrame, pl.DataFrame]:
    """The problem, its history, and every node's total for each of the next three months."""
    problem = Problem.tree(1000 * setup.scale, 731, 90)
    history, base = problem.tables()
    months = base.group_by("unique_id", pl.col("ds").dt.truncate("1mo"), maintain_order=True)
    return problem, history.drop("model"), months.sum()


def _down(setup: Setup) -> Work:
    problem, history, months = _inputs(setup)
    totals = months.filter(unique_id="total")
    return partial(allocate, totals, problem.hierarchy, history=history, by="month", whole=True)


def _in_time(setup: Setup) -> Work:
    _, history, months = _inputs(setup)
    return partial(allocate_in_time, months, "month", "day", history=history, whole=True)


def _command(setup: Setup) -> Work:
    problem, history, months = _inputs(setup)
    totals, edges, past = (setup.folder / name for name in ("plan.csv", "edges.csv", "y.parquet"))
    months.filter(unique_id="total").write_csv(totals)
    problem.edges.write_csv(edges)
    history.write_parquet(past)
    return hts("allocate", totals, "--hierarchy", edges, "--history", past, "--by", "month")


CASES = [
    Case("down a hierarchy", "library", _SIZE, _down, repeats=3),
    Case("months to days", "library", _SIZE, _in_time, repeats=3),
    Case("down a hierarchy", "CLI", _SIZE, _command),
]

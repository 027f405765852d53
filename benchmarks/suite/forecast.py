"""`forecast` from a history, beside StatsForecast's AutoETS with hierarchicalforecast's MinT."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import own_forecast
from benchmarks.measure import hts
from benchmarks.reconciliation_cases import FIRST_DAY, Problem
from benchmarks.suite import Case, Prepare, Setup, Work

_MONTHS, _DAYS = 120, 730


def simulated_sales(leaves: int, periods: int, season: int, step: str) -> own_forecast.Case:
    """Simulated: wandering levels, a shared season and noise."""
    random, problem = np.random.default_rng(0), Problem.tree(leaves, 0, 0)
    shape = (leaves, periods)
    logs = random.normal(4, 1, (leaves, 1)) + random.normal(0, 0.01, shape).cumsum(axis=1)
    logs += random.uniform(0, 0.3, (leaves, 1)) * np.resize(random.normal(size=season), periods)
    sales = random.poisson(np.exp(logs + random.normal(0, 0.1, shape))).astype(float)
    last = pl.select(pl.lit(FIRST_DAY).dt.offset_by(f"{periods - 1}{step}")).item()
    times = pl.date_range(FIRST_DAY, last, f"1{step}", eager=True).to_frame("ds")
    table = problem.keys.join(times, how="cross", maintain_order="left_right")
    horizon = 12 if step == "mo" else 28
    data = table.with_columns(y=sales.ravel())
    return own_forecast.Case(data, problem.levels, horizon, season, f"1{step}")


def _monthly(setup: Setup) -> own_forecast.Case:
    return simulated_sales(100 * setup.scale, _MONTHS, 12, "mo")


def _call(side: str) -> Prepare:
    def prepare(setup: Setup) -> Work:
        case, run = _monthly(setup), getattr(own_forecast, side)
        # A tiny job first, so that neither side is timed importing its libraries.
        tiny = simulated_sales(2, 36, 12, "mo")
        run(tiny, tiny.data)
        return partial(run, case, case.data)

    return prepare


def _command(leaves: int, daily: bool, *options: str) -> Prepare:
    def prepare(setup: Setup) -> Work:
        shape = (_DAYS, 7, "d") if daily else (_MONTHS, 12, "mo")
        case, path = simulated_sales(leaves * setup.scale, *shape), setup.folder / "sales.csv"
        case.data.write_csv(path)
        given = (option.format(folder=setup.folder) for option in options)
        return hts("forecast", path, "--levels", case.levels, "--horizon", case.horizon, *given)

    return prepare


CASES = [
    Case("monthly", "library", "112 series, 120 months", _call("ours"), _call("recipe")),
    Case("monthly", "CLI", "13 series, 120 months", _command(10, False), target_s=2),
    Case("daily with holidays", "CLI", "13 series, 730 days", _command(10, True, "--holidays=US")),
    Case("structural", "CLI", "4 series, 120 months", _command(1, False, "--models=structural")),
    Case(
        "with a report",
        "CLI",
        "13 series, 120 months",
        _command(10, False, "--report={folder}/report.html"),
    ),
    Case(
        "days, weeks and months",
        "CLI",
        "13 series, 730 days",
        _command(10, True, "--grains=day,week,month"),
    ),
]

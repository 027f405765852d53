"""`forecast` from a history, beside StatsForecast's AutoETS with hierarchicalforecast's MinT."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

import numpy as np
import polars as pl

import hts_pipeline
from benchmarks import own_forecast
from benchmarks.home_cases import on_dask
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


def with_prices(case: own_forecast.Case) -> pl.DataFrame:
    """Simulated price cuts that lift the sales, and rows with the prices planned for a horizon."""
    last = case.data.filter(pl.col("ds") == pl.col("ds").max())
    ahead = (f"{lead}{case.step[1:]}" for lead in range(1, case.horizon + 1))
    planned = (last.with_columns(pl.col("ds").dt.offset_by(by), y=None) for by in ahead)
    rows = pl.concat([case.data, *planned], how="vertical_relaxed")
    price = pl.Series(np.random.default_rng(1).choice([4.0, 5.0], rows.height, p=[0.2, 0.8]))
    return rows.with_columns(y=(pl.col("y") * 5 / price).round(), price=price)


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


def _option(name: str, *outputs: str, dask: bool = False, **options: object) -> Iterator[Case]:
    """The library's and the CLI's case for these options. One that is a table goes in a file."""

    def prepare(work: Callable[..., Work], setup: Setup) -> Work:
        case = simulated_sales(10 * setup.scale, _MONTHS, 12, "mo")
        data = with_prices(case) if "covariates" in options else case.data
        given = {"data": data, "levels": case.levels, "horizon": case.horizon} | options
        if dask:
            return on_dask(lambda address: work(setup, **given, dask_scheduler=address))
        return work(setup, **given)

    def library(_: Setup, **given: object) -> Work:
        forecast = hts_pipeline.forecast

        def call() -> list[object]:
            result = forecast(**given)
            return [getattr(result, output) for output in outputs]

        return call

    def cli(setup: Setup, **given: object) -> Work:
        for key, value in given.items():
            if isinstance(value, pl.DataFrame):
                given[key] = setup.folder / f"{key}.csv"
                value.write_csv(given[key])
        given |= {output: setup.folder / f"{output}.parquet" for output in outputs}
        data = given.pop("data")
        return hts("forecast", data, *(f"--{k.replace('_', '-')}={v}" for k, v in given.items()))

    # A cluster takes longer to start than this work does.
    case = partial(Case, name, size="13 series, 120 months", grows=not dask)
    yield case("library", ours=partial(prepare, library), repeats=1 if dask else 2)
    yield case("CLI", ours=partial(prepare, cli))


_MARCH = date(FIRST_DAY.year + _MONTHS // 12, 3, 1)  # Within the horizon.
_OVERRIDES = pl.DataFrame({"item": "item0", "start": _MARCH, "end": _MARCH, "scale": 1.2})
_LIFE_CYCLES = pl.DataFrame(
    {"region": "region0", "group": "group0", "item": ["item1", "new"]}
    | {"launch": [None, _MARCH], "end": [_MARCH, None], "like": [None, "item1"]}
)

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
    Case(
        "summed by month, to a workbook",
        "CLI",
        "13 series, 730 days",
        _command(10, True, "--sum-by=month", "--horizon=3", "--out={folder}/plan.xlsx"),
    ),
    *_option("covariates", covariates="price"),
    *_option("a total and overrides", total=100_000, overrides=_OVERRIDES),
    *_option("life cycles", life_cycles=_LIFE_CYCLES),
    *_option("paths and backtest", "paths", "backtest", "accuracy", quantiles="0.05,0.95"),
    *_option("stock for a lead time", lead_time=3, service_level=0.95),
    *_option("your own models", models="statsforecast.Naive,sklearn.Ridge"),
    *_option("on Dask", dask=True),
]

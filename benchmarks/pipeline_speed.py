"""A year's `hts backfill` beside the plain recipe, in one run.

    python -m benchmarks.pipeline_speed --home HOME --year 2023 [--models ets,seasonal_naive]

The recipe refits StatsForecast's AutoETS on 28 days for all 67 series at each of 365 origins, then
reconciles with hierarchicalforecast. A sample of it is timed in CPU seconds, scaled up, and granted
perfect use of every core. The backfill is timed on the wall clock, from start-up to exit, on
whatever the home already holds.
"""

import warnings
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from time import process_time

import numpy as np
import typer
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from benchmarks import measure
from benchmarks.suite import Timing
from hts_pipeline.arrays import Floats
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_panel
from hts_pipeline.pipeline.run import Run

WINDOW_DAYS = 28


def calendar_year(year: int) -> DayRange:
    return DayRange(date(year, 1, 1), date(year, 12, 31))


def recipe_timing(home: Home, days: DayRange, fits: Mapping[str, int] | None = None) -> Timing:
    """The recipe on a home's demand. `fits` is how many to time of `ets` and of `arima`."""
    run = Run(open_dataset(home), days)
    demand = read_panel(run, days.with_lookback(WINDOW_DAYS - 1)).values
    rows = np.flatnonzero(~np.isnan(demand[:, -24]))
    values, horizon = demand[rows].reshape(len(rows), -1, 24), run.settings.horizon
    an_origin = 0.0
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for model, count in (fits or {"ets": len(values)}).items():
            an_origin += len(values) * _fit_seconds(model, _windows(values, count), horizon)
            an_origin += _reconciling_seconds(run.members(rows), values, horizon)
    return Timing(an_origin * len(days) / cpu_count(), an_origin * len(days))


def race(command: list[str], home: Home, days: DayRange, fits: Mapping[str, int]) -> None:
    """Time a command that fills the home, then the recipe on the same days, and print both."""
    ours = measure.run(command)
    recipe = recipe_timing(home, days, fits)
    print(f"hts: {ours.wall_s:.0f} s, {ours.cpu_s:.0f} CPU s, peak {ours.peak_mib / 1024:.2f} GiB")
    print(f"plain recipe: {recipe.cpu_s / 3600:.1f} CPU hours")
    print(f"  on {cpu_count()} cores, {recipe.wall_s / ours.wall_s:.1f} times as long")


def _windows(values: Floats, count: int) -> list[Floats]:
    """Training windows from random origins, of series drawn as evenly as the count allows."""
    random = np.random.default_rng(0)
    windows = []
    for node in np.resize(random.permutation(len(values)), count):
        days = values[node][~np.isnan(values[node]).any(axis=1)]
        start = random.integers(max(len(days) - WINDOW_DAYS, 0) + 1)
        windows.append(days[start : start + WINDOW_DAYS].ravel())
    return windows


def _fit_seconds(name: str, windows: list[Floats], horizon: int) -> float:
    from statsforecast.models import AutoARIMA, AutoETS

    model = {"ets": AutoETS(24), "arima": AutoARIMA(season_length=24, approximation=True)}[name]
    started = process_time()
    for window in windows:
        model.forecast(window, horizon, fitted=True)
    return (process_time() - started) / len(windows)


def _reconciling_seconds(hierarchy: Hierarchy, values: Floats, horizon: int) -> float:
    from hierarchicalforecast.methods import BottomUp, MinTrace

    history = values[:, -WINDOW_DAYS:].reshape(len(values), -1)
    inputs = {"S": hierarchy.summing.toarray(), "y_hat": history[:, -horizon:]}
    past = {"y_insample": history[:, 1:], "y_hat_insample": history[:, :-1]}
    started = process_time()
    BottomUp().fit_predict(**inputs)
    for method in ("wls_var", "mint_shrink"):
        MinTrace(method).fit_predict(**inputs, **past)
    return process_time() - started


def main(
    home: Path = typer.Option(help="An empty home, or one that holds earlier years."),
    data: Path = Path("../shared"),
    year: int = 2023,
    models: str | None = None,
    fits: int = typer.Option(67, help="How many of the recipe's fits to time."),
) -> None:
    days = calendar_year(year)
    options = ["--home", home, "--source", data / "eia930"]
    options += ["--models", models] if models else []
    command = measure.hts("backfill", "--start", days.first, "--end", days.last, *options)
    race(command, Home.at(home), days, {"ets": fits})


if __name__ == "__main__":
    typer.run(main)

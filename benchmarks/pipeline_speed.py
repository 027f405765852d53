"""A year's `hts backfill` beside the plain recipe, in one run.

    python benchmarks/pipeline_speed.py --home HOME --year 2023 [--models ets,seasonal_naive]

The recipe refits StatsForecast's AutoETS on 28 days for all 67 series at each of 365 origins, then
reconciles with hierarchicalforecast. A sample of it is timed in CPU seconds, scaled up, and granted
perfect use of every core. The backfill is timed on the wall clock, from start-up to exit, on
whatever the home already holds.
"""

import subprocess
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path
from time import perf_counter, process_time, sleep

import numpy as np
import psutil
import typer
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from hts_pipeline.days import DayRange
from hts_pipeline.home import Home
from hts_pipeline.settings import load_settings
from hts_pipeline.stages.layout import read_demand
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.trees import tree_of

WINDOW_DAYS, HORIZON = 28, 72


def timed(arguments: list[str]) -> tuple[float, float]:
    """Wall seconds, and the peak GiB of the command and its workers together."""
    started, peak = perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "hts_pipeline", *arguments], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        sleep(0.2)
    if process.returncode:
        raise typer.Exit(process.returncode)
    return perf_counter() - started, peak / 2**30


def recipe_cpu_seconds(run: Run, fits: int) -> tuple[float, float]:
    """For one origin: all the fits, and the reconciliation."""
    from hierarchicalforecast.methods import BottomUp, MinTrace
    from statsforecast.models import AutoETS

    demand = read_demand(run, run.days)
    tree = tree_of(run, demand.values[:, -1])
    values = demand.values[tree.nodes]
    random = np.random.default_rng(0)
    windows = [
        values[node, start : start + WINDOW_DAYS].ravel()
        for node, start in zip(
            random.choice(len(values), fits, replace=fits > len(values)),
            random.integers(len(run.days) - WINDOW_DAYS, size=fits),
            strict=True,
        )
    ]
    AutoETS(24).forecast(windows[0], HORIZON)
    started = process_time()
    for window in windows:
        AutoETS(24).forecast(window, HORIZON, fitted=True)
    fitting = (process_time() - started) / fits * len(values)

    history = values[:, -WINDOW_DAYS:].reshape(len(values), -1)
    inputs = {"S": tree.hierarchy.summing.toarray(), "y_hat": history[:, -HORIZON:]}
    past = {"y_insample": history[:, 1:], "y_hat_insample": history[:, :-1]}
    started = process_time()
    BottomUp().fit_predict(**inputs)
    for method in ("wls_var", "mint_shrink"):
        MinTrace(method).fit_predict(**inputs, **past)
    return fitting, process_time() - started


def main(
    home: Path = typer.Option(help="An empty home, or one that holds earlier years."),
    data: Path = Path("../shared"),
    year: int = 2023,
    models: str | None = None,
    fits: int = typer.Option(67, help="How many of the recipe's fits to time."),
) -> None:
    days = DayRange(date(year, 1, 1), date(year, 12, 31))
    options = ["--home", str(home), "--source", str(data / "eia930")]
    options += ["--models", models] if models else []
    ours, peak = timed(["backfill", "--start", str(days.first), "--end", str(days.last), *options])

    run = Run(Home.at(home), load_settings(Home.at(home)), days)
    with threadpool_limits(1):
        fitting, reconciling = recipe_cpu_seconds(run, fits)
    recipe = (fitting + reconciling) * len(days) / cpu_count()
    print(f"hts backfill: {ours:.0f} s, peak {peak:.2f} GiB")
    print(f"plain recipe: {fitting:.1f} + {reconciling:.2f} CPU s an origin")
    print(f"  {recipe:,.0f} s on {cpu_count()} cores: {recipe / ours:.1f} times as long")


if __name__ == "__main__":
    typer.run(main)

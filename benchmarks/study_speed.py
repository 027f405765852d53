"""`hts study` beside the plain recipe with both models, and what monthly ARIMA refits cost.

    python -m benchmarks.study_speed --home HOME --year 2023

The recipe is that of `pipeline_speed`, with AutoARIMA(24, approximation=True) as well. Then `arima`
is searched and fitted afresh at a sample of origins, and scored against the study's forecasts.
"""

from pathlib import Path

import numpy as np
import typer

from benchmarks.measure import hts
from benchmarks.pipeline_speed import calendar_year, race
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.forecasting.arima import Arima
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_forecasts, read_panel
from hts_pipeline.pipeline.run import Run

RECIPE_FITS = {"ets": 67, "arima": 30}


def study_command(home: Path, data: Path, year: int) -> list[str]:
    return hts("study", "--year", year, "--home", home, "--source", data / "eia930")


def against_daily_refits(home: Home, days: DayRange, every: int) -> None:
    """Print the study's MAE over that of daily refits: of a level's MW, and of the mean series."""
    run, model = Run(open_dataset(home), days), Arima(refit="daily")
    demand = read_panel(run, days.with_lookback(model.context_days))
    origins = run.partitions.origins(days)[:-1:every]
    actual = demand.following(demand.observed, origins, 24)
    monthly = read_forecasts(run, TABLES.base, days, 24)["arima",].values[:, :-1:every]
    daily = np.full_like(monthly, np.nan)
    for issued in rolling_forecasts(model, demand, origins, 24, workers=run.workers, guard=False):
        daily[issued.rows, origins.searchsorted(issued.origin)] = issued.values

    ours, theirs = (metrics.mae((actual - mw).reshape(len(mw), -1)) for mw in (monthly, daily))
    print(f"arima's MAE against daily refits, on {len(origins)} origins:")
    rows = {level: (run.nodes["level"] == level).to_numpy() for level in LEVELS}
    for name, row in (rows | {"all": slice(None)}).items():
        pooled = np.nansum(ours[row]) / np.nansum(theirs[row]) - 1
        typical = np.nanmean(ours[row] / theirs[row]) - 1
        print(f"  {name}: {pooled:+.1%} in MW, {typical:+.1%} for the mean series")


def main(
    home: Path = typer.Option(help="An empty home."),
    data: Path = Path("../shared"),
    year: int = 2023,
    timing: bool = typer.Option(True, help="Without it, the home must hold the study already."),
    every: int = typer.Option(8, help="The days between the origins that are refitted."),
) -> None:
    study, days = Home.at(home).study, calendar_year(year)
    if timing:
        race(study_command(home, data, year), study, days, RECIPE_FITS)
    against_daily_refits(study, days, every)


if __name__ == "__main__":
    typer.run(main)

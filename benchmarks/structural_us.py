"""Unreconciled `structural` beside `ets` on the US hierarchy, and what it costs.

python benchmarks/structural_us.py --home HOME --year 2023 [--weather ../shared/weather]
"""

from dataclasses import replace
from datetime import date
from pathlib import Path
from time import process_time

import numpy as np
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.evaluation.backtest import in_blocks
from hts_pipeline.forecasting.registry import load_model
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_panel
from hts_pipeline.pipeline.run import Run

LEAD_DAYS = 3
MODELS = ("seasonal_naive", "ets", "structural")


def main(
    home: Path = typer.Option(help="A home that holds the year and the one before."),
    year: int = 2023,
    weather: str = typer.Option("none", help="The weather that the home was backfilled with."),
    every: int = typer.Option(1, help="Take the origins of every so many months."),
) -> None:
    whole = DayRange(date(year, 1, 1), date(year, 12, 31))
    # A month's last day belongs to the next month's fit.
    days = [day for day in list(whole)[:-LEAD_DAYS] if ((day + DAY).month - 1) % every == 0]
    dataset = open_dataset(Home.at(home), weather=weather)
    run, origins = Run(dataset, whole), list(map(dataset.partitions.origin, days))
    models = {name: load_model(dataset.full_name(name)) for name in MODELS}
    read = DayRange(run.first_day_read(models["structural"], whole.first), whole.last)
    panel = replace(read_panel(run, read), time_zones=tuple(run.nodes["time_zone"]))
    if dataset.has_covariates:
        panel = dataset.with_covariates(run, panel)[0]
    levels = run.nodes["level"].to_numpy()
    errors = {}
    for name, model in models.items():
        errors[name] = np.zeros((len(levels), LEAD_DAYS))
        started, fallbacks = process_time(), 0
        for issued in rolling_forecasts(model, panel, origins, 24 * LEAD_DAYS):
            after = issued.origin - panel.start
            misses = panel.observed[issued.rows, after : after + 24 * LEAD_DAYS] - issued.values
            errors[name][issued.rows] += np.nansum(in_blocks(abs(misses), 24), axis=2)
            fallbacks += int(np.count_nonzero(issued.fallbacks))
        print(f"{name}: {len(days)} origins, {process_time() - started:.0f} CPU s, {fallbacks=}")
        naive = errors["seasonal_naive"]
        for level in dict.fromkeys(levels):
            chosen = (levels == level) & (naive[:, 0] > 0)
            relative = errors[name][chosen] / naive[chosen]
            by_day, worst = relative.mean(axis=0).round(3), relative[:, 0].max()
            print(f"  {level}: relative MAE by lead day {by_day}, worst on the first {worst:.2f}")


if __name__ == "__main__":
    typer.run(main)

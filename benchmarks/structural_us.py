"""Unreconciled `structural` beside `ets` on the US hierarchy, and what it costs.

python benchmarks/structural_us.py --home HOME --year 2023 [--weather ../shared/weather]
"""

from dataclasses import replace
from datetime import date
from pathlib import Path
from time import process_time

import numpy as np
import typer
from hts_pipeline.forecasting.refits import first_day_read
from hts_pipeline.pipeline.shapes.covariates import read_covariates

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.forecasting.registry import load_model
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_demand, scored
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import load_settings

LEAD_DAYS = 3


def main(
    home: Path = typer.Option(help="A home that holds the year and the one before."),
    year: int = 2023,
    weather: str = typer.Option("none", help="The weather that the home was backfilled with."),
    every: int = typer.Option(1, help="Take the origins of every so many months."),
) -> None:
    whole = DayRange(date(year, 1, 1), date(year, 12, 31))
    # A month's last day belongs to the next month's fit.
    days = [day for day in list(whole)[:-LEAD_DAYS] if ((day + DAY).month - 1) % every == 0]
    settings = load_settings(Home.at(home)).model_copy(update={"weather": weather})
    run = Run(Home.at(home), settings, whole)
    read = DayRange(first_day_read(load_model("structural"), whole.first), whole.last)
    panel = read_demand(run, read)
    if weather != "none":
        panel = replace(panel, covariates=read_covariates(run, panel)[0])
    actual, levels = scored(panel), run.nodes["level"].to_numpy()
    errors = {}
    for name in ("seasonal_naive", "ets", "structural"):
        errors[name] = np.zeros((len(panel.ids), LEAD_DAYS))
        started, fallbacks = process_time(), 0
        for issued in rolling_forecasts(load_model(name), panel, days, 24 * LEAD_DAYS):
            rows = [panel.ids.index(series) for series in issued.ids]
            after = (issued.day - read.first).days + 1
            misses = actual[rows, after : after + LEAD_DAYS] - issued.values.reshape(
                -1, LEAD_DAYS, 24
            )
            errors[name][rows] += np.nansum(abs(misses), axis=2)
            fallbacks += sum(map(bool, issued.fallbacks))
        print(f"{name}: {len(days)} origins, {process_time() - started:.0f} CPU s, {fallbacks=}")
        naive = errors["seasonal_naive"]
        for level in dict.fromkeys(levels):
            chosen = (levels == level) & (naive[:, 0] > 0)
            relative = errors[name][chosen] / naive[chosen]
            by_day, worst = relative.mean(axis=0).round(3), relative[:, 0].max()
            print(f"  {level}: relative MAE by lead day {by_day}, worst on the first {worst:.2f}")


if __name__ == "__main__":
    typer.run(main)

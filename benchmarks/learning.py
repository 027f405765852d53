"""How soon the published forecast takes in a lasting change, which an adjustment then repeats.

    python benchmarks/learning.py HOME

The newest forecast of an EIA home is made again with its own fit and weights, after a step is added
to one authority's last days. The operators' forecasts are left out.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.explaining.replay import IssuedForecast, Replay
from hts_pipeline.home import Home
from hts_pipeline.summaries.latest import newest_origin_day

DAYS = (1, 2, 3, 7, 14)


def main(home: Path, series: str = "PJM", step_mw: float = 1000) -> None:
    dataset = open_dataset(Home.at(home).existing())
    day = newest_origin_day(dataset)
    issue = IssuedForecast(dataset, day, may_fit=True, may_keep=True)
    replay = Replay.of(issue, day)
    inputs, (row,) = replace(replay.inputs, guidance=None), issue.run.hierarchy.rows([series])
    step = inputs.hierarchy.aggregate(np.array(inputs.hierarchy.leaves) == series) * step_mw
    untouched = replay(inputs)[row]
    print(f"The share of {step_mw:,.0f} MW at {series} in each lead day, from {day}")
    for days in DAYS:
        values = inputs.values.copy()
        values[:, -24 * days :] += step[:, None]
        moved = replay(replace(inputs, values=values))[row] - untouched
        shares = " ".join(f"{x:4.0%}" for x in moved.reshape(-1, 24).mean(axis=1) / step_mw)
        print(f"{days:2} days seen: {shares}")


if __name__ == "__main__":
    typer.run(main)

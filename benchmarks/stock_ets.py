"""`ets` beside statsforecast's own options, 24 hours ahead, on random series and origins.

python benchmarks/stock_ets.py --home HOME --year 2022
"""

from datetime import date
from pathlib import Path
from time import process_time

import numpy as np
import typer
from statsforecast.models import MSTL, AutoETS

from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DayRange
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_forecasts, read_panel
from hts_pipeline.pipeline.run import Run

WINDOW_DAYS = 28
OPTIONS = {
    "AutoETS(24)": AutoETS(24),
    "AutoETS(24, 'ANA') on logs": AutoETS(24, "ANA"),
    "AutoETS(24, 'AAA', damped) on logs": AutoETS(24, "AAA", damped=True),
    "AutoETS(24, 'MNM')": AutoETS(24, "MNM"),
    "MSTL([24, 168]) with ETS on logs": MSTL([24, 168]),
}


def main(
    home: Path = typer.Option(help="A home in which the year has been backfilled with ets."),
    year: int = 2022,
    cases: int = 150,
) -> None:
    days = DayRange(date(year, 1, 1), date(year, 12, 31))
    run = Run(open_dataset(Home.at(home)), days)
    demand = read_panel(run, days).values.reshape(-1, len(days), 24)
    ours = read_forecasts(run, TABLES.base, days, 24)["ets",].values
    random = np.random.default_rng(0)
    nodes = random.choice(np.flatnonzero(~np.isnan(demand).any(axis=(1, 2))), cases)
    origins = random.integers(WINDOW_DAYS, len(days) - 1, cases)
    scale = np.abs(np.diff(demand[nodes], axis=1)).mean(axis=(1, 2))[:, None]

    def loss(forecasts: np.ndarray) -> float:
        return float(np.mean(np.abs(demand[nodes, origins + 1] - forecasts) / scale))

    naive = loss(demand[nodes, origins])
    print(f"ets: {loss(ours[nodes, origins]) / naive:.2f} times seasonal naive's scaled error")
    for name, model in OPTIONS.items():
        forward, back = (np.log, np.exp) if "logs" in name else (np.asarray, np.asarray)
        started = process_time()
        forecasts = [
            back(
                model.forecast(forward(demand[node, : origin + 1][-WINDOW_DAYS:].ravel()), 24)[
                    "mean"
                ]
            )
            for node, origin in zip(nodes, origins, strict=True)
        ]
        took = (process_time() - started) / cases
        print(f"{name}: {loss(np.array(forecasts)) / naive:.2f}, {took:.2f} CPU s a fit")


if __name__ == "__main__":
    typer.run(main)

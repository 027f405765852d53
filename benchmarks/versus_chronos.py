"""The published forecast beside Chronos-2's, on origins spread over a backfilled year.

    python benchmarks/versus_chronos.py --home HOME --year 2023

It needs the `chronos` extra. Both are scored on the same hours, with the same seven quantiles.
"""

from dataclasses import replace
from datetime import date
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
import typer
from joblib import Memory

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.forecasting.chronos import Chronos
from hts_pipeline.forecasting.ensemble import Ensemble
from hts_pipeline.forecasting.hourly import Days
from hts_pipeline.forecasting.rolling import distinct_series, rolling_forecasts
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_panel, read_published
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import QUANTILES

HORIZON = 72
LEVELS = list(QUANTILES.values())


def chronos_quantiles(ids: tuple[str, ...], values: Floats, panel: Days) -> tuple[Floats, float]:
    """(series, horizon, quantiles), and the CPU seconds they took."""
    model = Chronos(context_days=values.shape[1])
    model.quantiles(panel.window(panel.days.last, 1), 1, LEVELS)  # Loading is not timed.
    started = process_time()
    return model.quantiles(panel, HORIZON, LEVELS), process_time() - started


def main(
    home: Path = typer.Option(help="A home in which the year has been backfilled."),
    year: int = 2023,
    every: int = typer.Option(10, help="Days between origins."),
    context_days: int = Chronos().context_days,
    keep: Path | None = typer.Option(None, help="Keep Chronos-2's forecasts here for next time."),
    time_ours: bool = typer.Option(True, help="Also time the ensemble over the whole year."),
) -> None:
    days = DayRange(date(year, 1, 1), date(year, 12, 31))
    run = Run(open_dataset(Home.at(home)), days)
    demand = replace(read_panel(run, run.history_days), time_zones=tuple(run.nodes["time_zone"]))
    sampled = slice(0, len(days) - HORIZON // 24, every)
    origins = run.partitions.origins(days)[sampled]

    predict = Memory(keep, verbose=0).cache(chronos_quantiles, ignore=["panel"])
    theirs = np.full((len(demand.values), len(origins), HORIZON, len(LEVELS)), np.nan)
    seconds = []
    for index, origin in enumerate(origins.tolist()):
        recent = demand.window(origin, 24 * context_days)
        nodes = np.flatnonzero(~np.isnan(recent.values[:, -1]))
        kept, rows = distinct_series(run.members(nodes))
        distinct = Days.of(recent.select(nodes[kept]), HORIZON).filled()
        ids = tuple(series.id for series in distinct.series)
        quantiles, took = predict(ids, np.ascontiguousarray(distinct.values), distinct)
        theirs[nodes, index] = quantiles[rows]
        seconds.append(took)

    published = read_published(run, days, HORIZON, list(QUANTILES))
    point, *ours = (published[name][:, sampled] for name in ("forecast", *QUANTILES))
    actual = demand.following(demand.observed, origins, HORIZON)
    naive = np.abs(actual - demand.naive(origins, HORIZON, 24))
    losses = {
        "mae": (np.abs(actual - point), np.abs(actual - theirs[..., LEVELS.index(0.5)])),
        "crps": (
            metrics.crps(actual, ours, LEVELS),
            metrics.crps(actual, list(np.moveaxis(theirs, -1, 0)), LEVELS),
        ),
    }
    print(f"{len(origins)} origins of {year}; each score is relative to seasonal naive's MAE.")
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(_table(run, losses, naive))

    their_year = np.mean(seconds) * len(days)
    print(f"Chronos-2: {np.mean(seconds):.1f} CPU s an origin, {their_year:,.0f} a year")
    if time_ours:
        started = process_time()
        list(rolling_forecasts(Ensemble(), demand, run.partitions.origins(days).tolist(), HORIZON))
        our_year = process_time() - started
        print(f"ensemble: {our_year:.0f} CPU s a year, 1/{their_year / our_year:.0f} of that")


def _table(run: Run, losses: dict[str, tuple[Floats, Floats]], naive: Floats) -> pl.DataFrame:
    def per_series(loss: Floats, lead_day: int) -> Floats:
        hours = slice(24 * lead_day - 24, 24 * lead_day)
        ours, base = (metrics.mean(x[..., hours].reshape(len(x), -1)) for x in (loss, naive))
        return ours / base

    frames = [
        run.nodes.select(
            "level",
            score=pl.lit(score),
            lead_day=lead_day,
            ours=pl.Series(per_series(ours, lead_day), nan_to_null=True),
            chronos=pl.Series(per_series(theirs, lead_day), nan_to_null=True),
        )
        for score, (ours, theirs) in losses.items()
        for lead_day in (1, 2, 3)
    ]
    means = pl.concat(frames).group_by("score", "lead_day", "level", maintain_order=True).mean()
    return means.with_columns(lower_by=1 - pl.col("ours") / pl.col("chronos"))


if __name__ == "__main__":
    typer.run(main)

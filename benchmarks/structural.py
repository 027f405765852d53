"""The structural model on Victoria, a week ahead, with the temperatures that were observed.

python benchmarks/structural.py [--data ../shared] [--peer-python VENV/bin/python]
"""

import json
import subprocess
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import polars as pl
import typer

from hts_pipeline import fit_structural, forecast
from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation.distribution_scores import crps_samples
from hts_pipeline.forecasting.structural import Posterior

WEEK, WEEKS, TIMINGS = 168, 4, 5
INTERVALS = {"in_50": (25, 75), "in_80": (10, 90), "in_94": (3, 97)}


def fit(known: pl.DataFrame, form: str, seed: int = 0) -> Posterior:
    return fit_structural(known["y"], known["ds"], {"temp": known["temp"]}, form=form, seed=seed)


def draw_scores(actual: Floats, draws: Floats) -> dict[str, float]:
    bands = {name: np.percentile(draws, ends, axis=1) for name, ends in INTERVALS.items()}
    return {
        "mae": abs(np.median(draws, axis=1) - actual).mean(),
        "crps": crps_samples(actual, draws).mean(),
        **{
            name: np.mean((low <= actual) & (actual <= high)) for name, (low, high) in bands.items()
        },
    }


def library_scores(data: pl.DataFrame, form: str, seed: int = 0) -> dict[str, float]:
    week = data.tail(WEEK)
    ahead = fit(data.head(-WEEK), form, seed).forecast(week["ds"], {"temp": week["temp"]})
    return draw_scores(week["y"].to_numpy(), ahead.draws)


def command_scores(data: pl.DataFrame) -> dict[str, float]:
    hidden = data.with_columns(pl.when(pl.row_index() < data.height - WEEK).then("y"))
    result = forecast(hidden, WEEK, covariates="temp", models="structural").forecasts
    y = pl.col("y")
    scores = result.join(data, on="ds").select(
        mae=(y - pl.col("forecast")).abs().mean(),
        **{n: y.is_between(f"q{lo:02}", f"q{hi}").mean() for n, (lo, hi) in INTERVALS.items()},
    )
    return scores.row(0, named=True)


def speed(data: pl.DataFrame, file: Path, python: Path) -> None:
    script = Path(__file__).with_name("structural_peer.py")
    peer = json.loads(subprocess.check_output([python, script, file]))
    scores = draw_scores(data["y"].tail(WEEK).to_numpy(), np.transpose(peer["draws"]))
    print("pymc-forecast, last week:", pl.DataFrame([scores]))
    print(f"pymc-forecast fits in {peer['wall']:.2f} s, {peer['cpu']:.2f} CPU s")
    for form in ("rich", "plain"):
        started = np.array([perf_counter(), process_time()])
        for seed in range(TIMINGS):
            fit(data.head(-WEEK), form, seed)
        wall, cpu = ([perf_counter(), process_time()] - started) / TIMINGS
        print(
            f"{form} fits in {wall:.3f} s, {cpu:.3f} CPU s: "
            f"{peer['wall'] / wall:.0f} and {peer['cpu'] / cpu:.0f} times faster"
        )


def main(
    data: Path = Path("../shared"),
    peer_python: Path | None = typer.Option(None, help="A Python that has pymc-forecast."),
    seeds: int = typer.Option(5, help="Seeds on which to repeat the last week."),
) -> None:
    file = data / "victoria/victoria_2014.csv"
    table = pl.read_csv(file, try_parse_dates=True, new_columns=["ds", "y", "temp"])
    rows = []
    for end in range(table.height - (WEEKS - 1) * WEEK, table.height + 1, WEEK):
        part, week = table.head(end), end // WEEK
        rows += [{"model": f, "week": week, **library_scores(part, f)} for f in ("rich", "plain")]
        rows.append({"model": "hts forecast", "week": week, **command_scores(part)})
    scores = pl.DataFrame(rows)
    pl.Config(tbl_rows=50, float_precision=3, tbl_hide_column_data_types=True)
    print("GW, with perfect-foresight temperatures", scores.sort("model", "week"))
    print("All weeks", scores.drop("week").group_by("model", maintain_order=True).mean())
    repeats = [{"seed": seed, **library_scores(table, "rich", seed)} for seed in range(seeds)]
    print("rich, last week", pl.DataFrame(repeats))
    if peer_python:
        speed(table, file, peer_python)


if __name__ == "__main__":
    typer.run(main)

"""Three real hierarchies through the pipeline, beside `hts forecast` from the same origins.

    python -m benchmarks.own_pipeline --work NEW_FOLDER

Each is set up by `hts init` and backfilled. One day is then run alone, in a second home whose
source has other values after it, and the next from `hts ui`. Last, the schedule ticks on the
source's newest period.

The feeders are ERCOT's hourly sub-regions, interpolated to 15 minutes with simulated noise, and
read from a PostgreSQL server that the script starts.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import time_machine
import typer

from benchmarks.own_data import scaled_loss
from hts_pipeline import build_definitions, forecast
from hts_pipeline.days import DayRange
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.quantiles import QUANTILES
from tests.deployment.postgres import load, postgres_server
from tests.deployment.ui import running_ui
from tests.pipeline.daemon import Daemon
from tests.pipeline.support import assert_same, dataset_at, hts, snapshot, sql

ORIGINS = 12
AREAS = {"COAS": "coast", "EAST": "east", "NCEN": "north", "NRTH": "north"}
AREAS |= {"SCEN": "south", "SOUT": "south", "FWES": "west", "WEST": "west"}


@dataclass(frozen=True)
class Case:
    name: str
    rows: pl.DataFrame
    levels: str
    horizon: int
    days: DayRange
    covariates: str = ""
    time_zone: str | None = None


def cases(data: Path) -> Iterator[Case]:
    tourism, foods = (
        pl.read_parquet(data / "own-data" / f"{n}.parquet") for n in ("tourismlarge", "m5_foods")
    )
    months = DayRange(date(2014, 12, 1), date(2016, 11, 1))
    yield Case("tourismlarge", tourism, "state/zone/region*purpose", 12, months)
    year = DayRange(date(2015, 5, 23), date(2016, 5, 21))
    yield Case("m5_foods", foods.drop("event"), "item", 28, year, "snap")
    spring = DayRange(date(2023, 4, 1), date(2023, 6, 28))
    yield Case("feeders", feeders(data), "area/feeder", 192, spring, time_zone="America/Chicago")


def feeders(data: Path) -> pl.DataFrame:
    hours = pl.read_csv(
        data / "eia930" / "EIA930_SUBREGION_2023_Jan_Jun.csv.gz", infer_schema=False
    )
    hours = hours.filter(pl.col("Balancing Authority") == "ERCO").select(
        feeder="Sub-Region",
        date=pl.col("UTC Time at End of Hour").str.to_datetime(
            "%m/%d/%Y %I:%M:%S %p", time_zone="UTC"
        ),
        y=pl.col("Demand (MW)").str.replace_all(",", "").cast(pl.Float64),
    )
    rows = hours.sort("feeder", "date").upsample(
        "date", every="15m", group_by="feeder", maintain_order=True
    )
    rows = rows.with_columns(pl.col("feeder").forward_fill(), pl.col("y").interpolate())
    noise = np.random.default_rng(0).normal(1, 0.005, rows.height)
    return rows.with_columns(
        pl.col("y") * noise, area=pl.col("feeder").replace_strict(AREAS)
    ).filter(pl.col("date").dt.convert_time_zone("America/Chicago").dt.date() <= date(2023, 6, 29))


def run(*arguments: object) -> float:
    started = time.perf_counter()
    result = hts(*arguments)
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - started


def backfill(
    case: Case, rows: pl.DataFrame, home: Path, days: DayRange, port: Callable[[], int]
) -> float:
    if case.time_zone:
        name = f"{case.name}_{home.name}"
        source = [
            load(port(), name, rows),
            "--query",
            f"select * from {name}",
            "--time-zone",
            case.time_zone,
        ]
    else:
        rows.write_parquet(file := home.with_suffix(".parquet"))
        source = [str(file)]
    described = ("--time", "date", "--levels", case.levels, "--covariates", case.covariates)
    run("init", "--data", *source, *described, "--horizon", case.horizon, "--home", home)
    return run("backfill", "--start", days.first, "--end", days.last, "--home", home)


def losses(case: Case, home: Path) -> pl.DataFrame:
    """Pinball loss and absolute error of both, from origins whose horizon is all known."""
    published = sql(home, "from published_forecasts").rename({"time": "date"})
    partitions = dataset_at(home).partitions
    scored = (
        published.group_by("origin")
        .agg(pl.max("date"))
        .filter(pl.col("date") <= case.rows["date"].max())
    )
    origins = (
        scored["origin"]
        .filter(scored["origin"].dt.date() >= partitions.day(partitions.number(case.days.first)))
        .sort()
    )
    found = []
    for origin in origins.gather(np.linspace(0, len(origins) - 1, ORIGINS).round().astype(int)):
        ours, stamp = published.filter(origin=origin), pl.col("date")
        rows = case.rows.filter(stamp <= ours["date"].max())
        known = rows.with_columns(pl.when(stamp <= origin).then("y"))
        alone = forecast(
            known,
            case.horizon,
            time="date",
            levels=case.levels,
            covariates=case.covariates,
            time_zone=case.time_zone,
        ).forecasts.cast({"date": ours.schema["date"]})
        actuals, row = rows.filter(stamp > origin), {"origin": origin}
        for name, made in (("pipeline", ours), ("forecast", alone)):
            row[f"{name}_pinball"] = scaled_loss(made, actuals, case.levels)
            # With every quantile at the forecast, twice the pinball loss is the absolute error.
            points = made.with_columns(pl.col("forecast").alias(q) for q in QUANTILES)
            row[f"{name}_error"] = scaled_loss(points, actuals, case.levels)
        found.append(row)
    return pl.DataFrame(found)


def largest_gap(case: Case, home: Path) -> float:
    rows, groupings = sql(home, "from published_forecasts"), parse_levels(case.levels)
    leaves, gaps = rows.drop_nulls(groupings[-1]), []
    for level in groupings[:-1]:
        sums = leaves.group_by("origin", "time", *level).agg(parts=pl.sum("forecast"))
        totals = rows.filter(pl.col(key).is_null() != (key in level) for key in groupings[-1])
        both = totals.join(sums, on=["origin", "time", *level])
        gaps.append(
            both.select(
                ((pl.col("forecast") - pl.col("parts")).abs() / (pl.col("parts") + 1e-9)).max()
            ).item()
        )
    return max(gaps)


def main(work: Path = typer.Option(), data: Path = Path("../shared"), only: str = "") -> None:
    with ExitStack() as stack:
        port = cache(lambda: stack.enter_context(postgres_server()))
        for case in (case for case in cases(data) if only in case.name):
            (folder := work / case.name).mkdir(parents=True)
            home, second = folder / "whole", folder / "alone"
            seconds = backfill(case, case.rows, home, case.days, port)
            partitions = dataset_at(home).partitions
            scored = sql(home, "select count(distinct period) from forecast_metrics").item()
            print(f"{case.name}: {scored} partitions scored in {seconds:.0f} s", flush=True)
            print(f"  largest gap between a total and its parts: {largest_gap(case, home):.0e}")
            both = losses(case, home)
            for measure in ("error", "pinball"):
                ours, alone = both[f"pipeline_{measure}"], both[f"forecast_{measure}"]
                ratios = (ours / alone).to_numpy()
                print(
                    f"  {measure} over hts forecast's, {ORIGINS} origins: "
                    f"{ours.sum() / alone.sum():.3f} "
                    f"(one origin: {ratios.min():.3f} to {ratios.max():.3f})",
                    flush=True,
                )

            day = partitions.shift(case.days.last, -9)
            later = partitions.frequency.steps(pl.col("date")) >= partitions.origin(day)
            altered = case.rows.with_columns(
                y=pl.when(later).then(pl.col("y") * 3 + 1).otherwise("y")
            )
            seconds = backfill(case, altered, second, one := DayRange(day, day), port)
            whole, alone = snapshot(home, one), snapshot(second, one)
            assert whole["forecast_metrics"].height
            assert_same(whole, alone, whole.keys() - {"hierarchy_nodes"})
            print(f"  {day} alone, with later values changed: the same to the bit, {seconds:.0f} s")

            with running_ui(Home.at(second)) as ui:
                following = DayRange(*[partitions.shift(day, 1)] * 2)
                assert (
                    ui.wait_for(ui.launch(following, "forecast_metrics", "forecast")) == "SUCCESS"
                )
            assert sql(second, "select max(period) from forecast_metrics").item() == following.last
            print(f"  a run from the UI forecast and scored {following.last}", flush=True)

            newest = partitions.shift(case.days.last, 1)
            with (
                time_machine.travel(partitions.end(newest) + timedelta(hours=2)),
                open_instance(Home.at(home)) as instance,
            ):
                started, runs = (
                    time.perf_counter(),
                    Daemon(instance, build_definitions(home)).tick(),
                )
            assert all(run.is_success for run in runs) and live_days(dataset_at(home)) == {newest}
            print(
                f"  a tick published {newest} in {time.perf_counter() - started:.0f} s", flush=True
            )


if __name__ == "__main__":
    typer.run(main)

"""Scores screening on false collapses and surges, injected into a real year at seeded places.

python benchmarks/false_levels.py --data ../shared --year 2023
"""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import typer

from hts_pipeline.arrays import Floats
from hts_pipeline.cleaning.demand import LOOKBACK_DAYS, clean_demand
from hts_pipeline.days import HOUR, DayRange, start_of
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.sources.eia import EiaSource

KEY = ["series_id", "hour_ending"]
FACTORS = ((0.05, 0.4), (2.5, 5.0))
SHORTEST, LONGEST = 2 * 24, 25 * 24


def spoil(true: Floats, rng: np.random.Generator) -> Floats:
    """A collapse or a surge. Half wander within their range, and a third stick for a while."""
    low, high = FACTORS[rng.integers(2)]
    hours = np.arange(len(true))
    knots = hours[:: 12 if rng.random() < 1 / 2 else len(true)]
    false = np.ceil(true * np.interp(hours, knots, rng.uniform(low, high, len(knots))))
    if rng.random() < 1 / 3:
        start, stop = np.sort(rng.integers(0, len(true), 2))
        false[start:stop] = false[start]
    return false


def faults(untouched: pl.DataFrame, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """The hours of each `fault`, with `false_mw`. An authority's faults are a day or more apart."""
    series = [rows for rows in untouched.partition_by("series_id") if len(rows) > 2 * LONGEST]
    taken = [np.zeros(len(rows), bool) for rows in series]
    found: list[pl.DataFrame] = []
    while len(found) < count:
        which, length = rng.integers(len(series)), rng.integers(SHORTEST, LONGEST + 1)
        start = int(rng.integers(len(series[which]) - length))
        if taken[which][max(start - 24, 0) : start + length + 24].any():
            continue
        taken[which][start : start + length] = True
        rows = series[which].slice(start, int(length))
        false = pl.Series(spoil(rows["reported_mw"].to_numpy(), rng), nan_to_null=True)
        found.append(rows.select(*KEY, false_mw=false, fault=len(found)))
    return pl.concat(found)


def outcome(raw: pl.DataFrame, untouched: pl.DataFrame, false: pl.DataFrame) -> pl.DataFrame:
    """The hours that pass when left untouched, and what becomes of them among the faults."""
    days = DayRange.spanning((untouched["hour_ending"] - HOUR).dt.date().unique())
    spoiled = raw.update(false.select(*KEY, reported_mw="false_mw"), on=KEY)
    return (
        untouched.filter(~pl.col("is_imputed"))
        .select(*KEY, true_mw="demand_mw")
        .join(clean_demand(spoiled, demand_authorities(), days), on=KEY)
        .join(false, on=KEY, how="left")
    )


def describe(hours: pl.DataFrame) -> str:
    flagged, is_false = pl.col("is_imputed"), pl.col("false_mw").is_not_null()
    error = (pl.col("demand_mw") / pl.col("true_mw") - 1).abs()
    caught, others, fill = hours.select(
        caught=flagged.filter(is_false).mean(),
        others=flagged.filter(~is_false).mean(),
        fill=error.filter(is_false & flagged).mean(),
    ).row(0)
    missed = hours.filter(is_false).group_by("fault").agg(flagged.mean()).filter(flagged < 0.5)
    return (
        f"{caught:.2%} of false hours flagged, {len(missed)} faults mostly missed, "
        f"fills' MAPE {fill:.2%}, {others:.2%} of sound hours flagged"
    )


def main(data: Path = Path("../shared"), year: int = 2023, seed: int = 0, count: int = 200) -> None:
    days = DayRange(date(year, 1, 1), date(year, 12, 31))
    with TemporaryDirectory() as cache:
        raw = EiaSource(str(data / "eia930"), Path(cache)).read(
            list(days.with_lookback(LOOKBACK_DAYS))
        )
    trials = {"Without forecasts": raw.with_columns(operator_forecast_mw=pl.lit(None, pl.Float64))}
    if raw.filter(pl.col("hour_ending") > start_of(days.first))["operator_forecast_mw"].count():
        trials["With forecasts"] = raw
    for name, rows in trials.items():
        untouched = clean_demand(rows, demand_authorities(), days)
        false = faults(untouched, count, np.random.default_rng(seed))
        print(f"{name}: {describe(outcome(rows, untouched, false))}")
        shares = (
            untouched.drop_nulls("reported_mw").group_by("series_id").agg(pl.mean("is_imputed"))
        )
        print(f"  Untouched, the median authority has {shares['is_imputed'].median():.3%} flagged")


if __name__ == "__main__":
    typer.run(main)

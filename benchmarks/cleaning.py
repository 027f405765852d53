"""Scores cleaning on a real year, by hiding values and injecting faults at seeded places.

python benchmarks/cleaning.py --data ../shared --year 2023
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import typer

from hts_pipeline.cleaning.demand import LOOKBACK_DAYS, clean_demand
from hts_pipeline.days import DayRange
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.sources.eia import EiaSource

KEY = ["series_id", "hour_ending"]
# Name: shortest and longest in hours, and how many each authority gets.
GAPS = {
    "1-2 hours": (1, 2, 100),
    "24 hours": (24, 24, 20),
    "a week": (168, 168, 4),
    "30 days": (720, 720, 1),
}
FAULTS = {"spike": (1, 3, 60), "drop": (1, 3, 60), "flat": (6, 48, 15)}
FACTORS = {"spike": (1.5, 3.0), "drop": (0.1, 0.5)}


@dataclass(frozen=True)
class Trial:
    """A year of real reports with its lookback, and what cleaning makes of them untouched."""

    raw: pl.DataFrame
    days: DayRange
    untouched: pl.DataFrame
    rng: np.random.Generator

    def places(self, shortest: int, longest: int, count: int) -> pl.DataFrame:
        """Runs of hours at random in each authority: one in each equal part of its year."""
        runs = []
        for rows in self.untouched.partition_by("series_id"):
            part = len(rows) // count
            if part <= longest + 1:
                continue
            lengths = self.rng.integers(shortest, longest + 1, count)
            starts = np.arange(count) * part + self.rng.integers(0, part - lengths)
            offsets = np.concatenate([np.arange(length) for length in lengths])
            runs.append(
                rows[np.repeat(starts, lengths) + offsets].with_columns(
                    offset=offsets, run=np.repeat(np.arange(count), lengths)
                )
            )
        return pl.concat(runs)

    def clean_with(self, altered: pl.DataFrame) -> pl.DataFrame:
        """Report `altered_mw` at these hours; returns the sound ones among them, cleaned."""
        changes = altered.select(*KEY, reported_mw="altered_mw")
        raw = self.raw.update(changes, on=KEY, include_nulls=True)
        cleaned = clean_demand(raw, demand_authorities(), self.days)
        outcome = cleaned.select(*KEY, cleaned_mw="demand_mw", is_caught="is_imputed")
        return altered.filter(~pl.col("is_imputed")).join(outcome, on=KEY)

    def fill_errors(self, hidden: pl.DataFrame) -> pl.DataFrame:
        """Each authority's MAPE on these hours when they are hidden."""
        filled = self.clean_with(hidden.with_columns(altered_mw=pl.lit(None, pl.Float64)))
        error = (pl.col("cleaned_mw") / pl.col("reported_mw") - 1).abs()
        return filled.group_by("series_id").agg(share=error.mean())

    def inject(self, fault: str) -> pl.DataFrame:
        """The hours given this fault, and whether each was caught."""
        hours = self.places(*FAULTS[fault])
        if fault == "flat":
            stuck = pl.col("demand_mw").first().over("series_id", "run").round()
            day = (pl.col("hour_ending") - pl.duration(hours=1)).dt.date()
            visible = pl.col("offset").max().over("series_id", "run", day) + 1
            hours = hours.with_columns(altered_mw=stuck, visible=visible)
            return self.clean_with(hours).filter(pl.col("visible") >= 6)
        factors = self.rng.uniform(*FACTORS[fault], len(hours))
        return self.clean_with(
            hours.with_columns(altered_mw=(pl.col("demand_mw") * factors).round())
        )


def describe(shares: pl.DataFrame) -> str:
    """The mean, median and worst of the authorities' shares."""
    name, worst = shares.sort("share", nulls_last=False).row(-1)
    mean, median = np.mean(shares["share"].to_numpy()), np.median(shares["share"].to_numpy())
    return f"mean {mean:.2%}, median {median:.2%}, worst {worst:.2%} ({name})"


def score_fills(trial: Trial) -> Iterator[str]:
    for name, gap in GAPS.items():
        yield f"MAPE, gaps of {name}: {describe(trial.fill_errors(trial.places(*gap)))}"
    names = trial.untouched["series_id"].unique().sort()
    groups = np.array_split(trial.rng.permutation(names.to_numpy()), 4)
    year = [trial.untouched.filter(pl.col("series_id").is_in(list(group))) for group in groups]
    errors = pl.concat(map(trial.fill_errors, year))
    yield f"MAPE, the whole year, a quarter of the authorities at once: {describe(errors)}"
    hours = trial.places(24, 24, 20).filter(pl.col("series_id") == "PJM")
    everyone = trial.untouched.join(hours, on="hour_ending", how="semi")
    yield f"MAPE, 24 hours, every authority at once: {describe(trial.fill_errors(everyone))}"


def score_screening(trial: Trial) -> Iterator[str]:
    for fault in FAULTS:
        hours = trial.inject(fault)
        last = hours.filter(pl.col("hour_ending").dt.hour() == 0)
        overall, at_the_end = (rows["is_caught"].sum() / len(rows) for rows in (hours, last))
        yield f"Caught, {fault}: {overall:.2%} of {len(hours)} hours, {at_the_end:.2%} at day's end"
    reported = trial.untouched.drop_nulls("reported_mw")
    flagged = reported.group_by("series_id").agg(share=pl.col("is_imputed").mean())
    yield f"Flagged, of untouched reported hours: {describe(flagged)}"


def main(data: Path = Path("../shared"), year: int = 2023, seed: int = 0) -> None:
    days = DayRange(date(year, 1, 1), date(year, 12, 31))
    with TemporaryDirectory() as cache:
        source = EiaSource(str(data / "eia930"), Path(cache))
        raw = source.read(list(days.with_lookback(LOOKBACK_DAYS)))
    for span in DayRange(days.last, days.last), days:
        start = time.perf_counter()
        untouched = clean_demand(raw, demand_authorities(), span)
        print(f"Cleaning {span}: {time.perf_counter() - start:.1f} s")
    trial = Trial(raw, days, untouched, np.random.default_rng(seed))
    for score in score_fills, score_screening:
        for line in score(trial):
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)

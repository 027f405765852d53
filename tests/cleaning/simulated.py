"""Simulated reports with a known truth, and ways to spoil them."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from hts_pipeline.cleaning.demand import clean_demand
from hts_pipeline.days import HOUR, DayRange, start_of
from hts_pipeline.grid.authorities import demand_authorities

FIRST = date(2022, 1, 1)
SIZES = {"DUK": 12000, "CPLE": 7000, "SC": 2500}


def day(number, first=FIRST):
    return first + timedelta(number)


def simulate(n_days, sizes=SIZES, first=FIRST, seed=0):
    """Authorities that share their weather, in whole megawatts."""
    rng = np.random.default_rng(seed)
    t = np.arange(n_days * 24)
    weather = np.interp(t, np.arange(n_days + 1) * 24, rng.normal(0, 0.08, n_days + 1))
    season = 0.15 * np.cos(4 * np.pi * t / 8760)
    stamps = pl.datetime_range(
        start_of(first) + HOUR, start_of(day(n_days, first)), "1h", eager=True
    )
    return pl.concat(
        pl.DataFrame(
            {
                "series_id": name,
                "hour_ending": stamps,
                "reported_mw": np.round(
                    size
                    * np.exp(
                        0.2 * np.sin(2 * np.pi * (t - index / 2) / 24)
                        + weather
                        + season
                        + rng.normal(0, 0.004, len(t))
                    )
                ),
                "operator_forecast_mw": size + 0.5,
                "from_api": False,
                "hour": t,
            }
        )
        for index, (name, size) in enumerate(sizes.items())
    )


def at(start, length=1, series="DUK"):
    """Hours counted from the start of a simulation; `series=None` means every authority."""
    hours = pl.col("hour").is_between(start, start + length, "left")
    return hours & (pl.col("series_id") == series) if series else hours


def alter(raw, where, value):
    return raw.with_columns(
        reported_mw=pl.when(where).then(value).otherwise("reported_mw").cast(pl.Float64)
    )


def scale(raw, where, factor):
    return alter(raw, where, pl.col("reported_mw") * factor)


def wander_and_stick(true):
    """Twenty days at 10-25% of `true`, of which the fifth to the seventeenth have one value."""
    hours = np.arange(len(true))
    shares = np.random.default_rng(0).uniform(0.1, 0.25, len(hours[::6]))
    false = np.round(true * np.interp(hours, hours[::6], shares))
    false[4 * 24 : 17 * 24] = false[4 * 24]
    return pl.Series(false)


def clean(raw, truth):
    """Every day of `truth` cleaned from `raw`, with each hour's number and relative error."""
    days = DayRange.spanning((truth["hour_ending"] - HOUR).dt.date().unique())
    cleaned = clean_demand(raw, demand_authorities(), days)
    known = truth.select("series_id", "hour_ending", "hour", true_mw="reported_mw")
    return cleaned.join(known, on=["series_id", "hour_ending"], maintain_order="left").with_columns(
        error=(pl.col("demand_mw") / pl.col("true_mw") - 1).abs()
    )


def flags(cleaned):
    """The reason for each imputed hour."""
    return dict(cleaned.filter("is_imputed").select("hour", "reason").rows())

"""Where each authority's demand is, and roughly how large."""

from functools import cache
from pathlib import Path

import polars as pl


@cache
def load_centres() -> pl.DataFrame:
    """One row per authority and place: `latitude`, `longitude` and the `load_mw` it stands for.

    `station` is the ICAO code of an airport within 42 km, whose forecasts NOAA's bulletins give.
    Places and their shares are model-chosen approximations of where the customers live. An
    authority's rows add up to about its median demand. Neighbours share places, which keeps a
    history of weather within Open-Meteo's free limits.
    """
    path = Path(__file__).with_suffix(".csv")
    return pl.read_csv(path, schema_overrides={"load_mw": pl.Float64})


@cache
def typical_load() -> pl.DataFrame:
    """Each demand authority's usual size, `load_mw`, which no bad report can distort."""
    return load_centres().group_by("series_id", maintain_order=True).agg(pl.col("load_mw").sum())

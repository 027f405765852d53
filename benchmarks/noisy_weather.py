"""Turns observed temperatures into simulated forecasts, one for each origin.

    python benchmarks/noisy_weather.py noisy.parquet
    hts backfill --weather noisy.parquet ...

Each origin's future hours get fresh errors, which persist over hours and are shared within a
region and across the nation. An hour that has ended by the issue time is as observed. No real
forecast is involved.
"""

from pathlib import Path

import numpy as np
import polars as pl
import typer
from scipy.signal import lfilter

from hts_pipeline.grid.authorities import demand_authorities

HOURLY_CORRELATION = 0.95
# The shares of the error's variance.
NATIONAL, REGIONAL, OWN = 0.1, 0.5, 0.4


def main(
    out: Path,
    data: Path = Path("../shared"),
    noise_c: float = 1.2,
    horizon: int = 96,
    seed: int = 0,
) -> None:
    observed = pl.read_parquet(data / "weather" / "temperature_2016_2018.parquet")
    observed = observed.with_columns(
        pl.col("hour_ending").dt.replace_time_zone("UTC").dt.cast_time_unit("us")
    )
    series = demand_authorities().join(observed, on="series_id", how="semi").sort("series_id")
    origins = observed["hour_ending"].dt.truncate("1d").unique().sort()
    random = np.random.default_rng(seed)

    def persistent(count: int) -> np.ndarray:
        shocks = random.normal(size=(count, len(origins), horizon))
        shocks[..., 1:] *= np.sqrt(1 - HOURLY_CORRELATION**2)
        return lfilter([1], [1, -HOURLY_CORRELATION], shocks)

    _, region = np.unique(series["region"].to_numpy(), return_inverse=True)
    errors = noise_c * (
        np.sqrt(NATIONAL) * persistent(1)
        + np.sqrt(REGIONAL) * persistent(region.max() + 1)[region]
        + np.sqrt(OWN) * persistent(series.height)
    )
    row, origin, step = np.indices(errors.shape).reshape(3, -1)
    forecasts = (
        pl.DataFrame({"series_id": series["series_id"][row], "issued_at": origins[origin]})
        .with_columns(
            hour_ending=pl.col("issued_at") + pl.duration(hours=pl.lit(pl.Series(step + 1))),
            error=errors.ravel(),
        )
        .join(observed, on=["series_id", "hour_ending"])
        .with_columns(pl.col("temperature_c") + pl.col("error"))
        .drop("error")
    )
    known = observed.with_columns(issued_at="hour_ending")
    pl.concat([forecasts, known], how="diagonal_relaxed").write_parquet(out)


if __name__ == "__main__":
    typer.run(main)

"""Small simulated histories."""

from datetime import date

import numpy as np
import polars as pl

SHOPS = [("north", "a"), ("north", "b"), ("south", "c")]


def months(count, start=date(2015, 1, 1)):
    return pl.date_range(start, date(2100, 1, 1), "1mo", eager=True).head(count)


def days(count, start=date(2023, 1, 2)):
    return pl.date_range(start, date(2040, 1, 1), eager=True).head(count)


def shops(times, season=12, seed=0, noise=2.0):
    """Three shops in two areas, at 100, 200 and 300, each with a wave of a fifth of that."""
    random = np.random.default_rng(seed)
    wave = 1 + 0.2 * np.sin(2 * np.pi * np.arange(len(times)) / season)
    return pl.concat(
        pl.DataFrame({"ds": times, "y": random.normal(100 * size * wave, noise)}).select(
            pl.lit(area).alias("area"), pl.lit(shop).alias("shop"), "ds", "y"
        )
        for size, (area, shop) in enumerate(SHOPS, start=1)
    )


def hide_from(data, time):
    return data.with_columns(pl.when(pl.col("ds") < time).then("y"))


def assert_adds_up(forecasts):
    """The total and each area equal the sum of their shops."""
    leaves = forecasts.drop_nulls("shop")
    totals = forecasts.filter(pl.col("shop").is_null())
    for area, time, value in totals["area", "ds", "forecast"].rows():
        under = leaves.filter(ds=time, **({"area": area} if area else {}))
        np.testing.assert_allclose(value, under["forecast"].sum(), atol=1e-9)

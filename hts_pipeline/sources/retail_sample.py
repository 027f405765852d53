"""Simulated weekly sales with prices and promotions, for the demo and the manual. None is real."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats

LEVELS = "region/store*product"
FIRST_WEEK = date(2023, 1, 2)
PRICE_ELASTICITY = -1.5
PROMOTION_LIFT = 1.3

_STORES = pl.DataFrame(
    [("North", "Leeds", 1.4), ("North", "York", 0.7), ("South", "Bath", 0.9)],
    schema=["region", "store", "store_size"],
    orient="row",
)
# `summer_lift` is the logarithm of July's sales over the year's average.
_PRODUCTS = pl.DataFrame(
    [("coffee", 220, 6.0, -0.1), ("lemonade", 150, 2.0, 0.4), ("tea", 300, 3.0, -0.2)],
    schema=["product", "weekly_units", "list_price", "summer_lift"],
    orient="row",
)
_MID_JULY = 196
_PROMOTED_SHARE, _DISCOUNTS = 0.15, (0.0, 0.1, 0.2)
_WEEKLY_DRIFT, _WEEKLY_NOISE = 0.008, 0.04


def simulate_sales(weeks: int = 156, planned_weeks: int = 8, seed: int = 0) -> pl.DataFrame:
    """Simulate the weekly sales of three products in three stores.

    Sales follow a yearly season, drift slowly, and rise with promotions and with price cuts.

    Args:
        weeks: The weeks of history, from Monday 2 January 2023.
        planned_weeks: Further weeks that have a price and a promotion, but no `units` yet.
        seed: The same arguments and seed give the same rows.

    Returns:
        One row per `region`, `store`, `product` and `week`, with `units`, `price` and
        `promotion`, which is 1 or 0.

    Examples:
        >>> from hts_pipeline.sources.retail_sample import simulate_sales
        >>> sales = simulate_sales(weeks=52, planned_weeks=4)
        >>> sales.height, sales["units"].null_count()
        (504, 36)
    """
    random, series = np.random.default_rng(seed), _STORES.join(_PRODUCTS, how="cross")
    series = series.sort("region", "store", "product")
    week = np.arange(weeks + planned_weeks)
    starts = pl.Series("week", [FIRST_WEEK + timedelta(weeks=int(n)) for n in week])
    shape = series.height, len(week)

    def of_series(name: str) -> Floats:
        return series[name].to_numpy()[:, None]

    promotion = random.random(shape) < _PROMOTED_SHARE
    discount = promotion * random.choice(_DISCOUNTS, shape)
    price = of_series("list_price") * (1 - discount)
    summer = np.cos(2 * np.pi * (starts.dt.ordinal_day().to_numpy() - _MID_JULY) / 365.25)
    drift = random.normal(0, _WEEKLY_DRIFT, shape).cumsum(axis=1)
    mean = (
        of_series("store_size")
        * of_series("weekly_units")
        * np.exp(of_series("summer_lift") * summer + drift + random.normal(0, _WEEKLY_NOISE, shape))
        * (1 - discount) ** PRICE_ELASTICITY
        * PROMOTION_LIFT**promotion
    )
    units = np.where(week < weeks, random.poisson(mean), np.nan)
    return (
        series.select("region", "store", "product")
        .join(starts.to_frame(), how="cross", maintain_order="left_right")
        .with_columns(
            units=pl.Series(units.ravel(), nan_to_null=True).cast(pl.Int64),
            price=price.ravel().round(2),
            promotion=promotion.ravel().astype(np.int64),
        )
    )

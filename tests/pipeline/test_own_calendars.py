"""Categories and calendars in a home."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hts_pipeline.errors import HtsError
from tests.pipeline.own import SHOPS, init
from tests.pipeline.support import assert_same, build_days, days, snapshot, sql

LIFTS = {"flyer": 20, "tv": 60}


def of_shops(times):
    return SHOPS.join(pl.DataFrame({"date": times}), how="cross", maintain_order="left_right")


def with_units(rows):
    return rows.with_columns(
        units=pl.col("mean") * np.random.default_rng(0).normal(1, 0.005, rows.height)
    )


def assert_near(home, rows, origin, count):
    found = sql(home, f"from published_forecasts where origin = '{origin}' and shop notnull")
    both = found.join(
        rows.cast({"date": found.schema["time"]}).rename({"date": "time"}), ["shop", "time"]
    )
    assert both.height == count
    np.testing.assert_allclose(both["forecast"], both["mean"], rtol=0.03)


@pytest.mark.slow
def test_a_category_moves_forecasts_and_its_later_levels_change_nothing(tmp_path, caplog):
    rows = of_shops(pl.date_range(date(2023, 1, 2), date(2023, 3, 20), eager=True))
    promo = np.random.default_rng(1).choice(["", *LIFTS], rows.height, p=[0.6, 0.2, 0.2])
    rows = rows.with_columns(promo=pl.Series(promo).replace("", None))
    rows = with_units(
        rows.with_columns(mean=100 + pl.col("promo").replace_strict(LIFTS, default=0))
    )
    when, day = pl.col("date"), days("2023-03-06")
    later = rows.with_columns(
        pl.when(when <= date(2023, 3, 18)).then("units"),
        promo=pl.when(when > date(2023, 3, 18))
        .then(pl.lit("radio"))
        .when(when > date(2023, 3, 11))
        .then(pl.lit("coupon"))
        .otherwise("promo"),
    )
    # In the folder's first file the column is empty throughout.
    (source := tmp_path / "files").mkdir()
    later.filter(when <= date(2023, 1, 3)).with_columns(promo=None).write_csv(source / "1.csv")
    later.write_csv(source / "2.csv")
    whole = init(tmp_path / "whole", source, 5, "--covariates", "promo")
    build_days(whole, days("2023-03-06", "2023-03-14"))
    assert_near(whole, rows, "2023-03-06", 20)
    assert "'radio', which is outside its history" in caplog.text
    alone = init(tmp_path / "alone", rows, 5, "--covariates", "promo")
    build_days(alone, day)
    assert_same(snapshot(whole, day), snapshot(alone, day))


def test_a_home_follows_the_local_clock(tmp_path):
    zone = "Europe/Berlin"
    hours = pl.datetime_range(
        datetime(2024, 3, 4), datetime(2024, 4, 9), "1h", time_zone=zone, eager=True
    )
    is_open = pl.col("date").dt.hour().is_between(8, 16)
    rows = with_units(of_shops(hours).with_columns(mean=100 + 80 * is_open.cast(pl.Int64)))
    source, day = tmp_path / "load.csv", days("2024-04-02")
    rows.with_columns(pl.col("date").dt.to_string("%Y-%m-%dT%H:%M%:z")).write_csv(source)
    whole, alone = (init(tmp_path / name, source, 48, "--time-zone", zone) for name in "ab")
    build_days(whole, days("2024-03-30", "2024-04-02"))
    for origin in ("2024-03-30 21:00Z", "2024-04-02 21:00Z"):
        assert_near(whole, rows, origin, 4 * 48)
    build_days(alone, day)
    assert_same(snapshot(whole, day), snapshot(alone, day))


def test_a_business_calendar_is_refused(tmp_path):
    rows = of_shops(pd.date_range("2020-01-01", periods=60, freq="SMS").date.tolist())
    with pytest.raises(HtsError, match="half-monthly periods follow a business calendar"):
        init(tmp_path / "home", rows.with_columns(units=1.0))

"""Faults and floors in a pipeline of a user's own data. Right is the simulated truth."""

from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.pipeline.steps import reconcile
from tests.pipeline.own import init, monthly
from tests.pipeline.support import altered, build_days, days, sql

ROWS = monthly().filter(product="x").drop("product")
IS_A, IS_LAST = pl.col("shop") == "a", pl.col("date") == date(2023, 3, 1)
NEWEST = "from {} where origin = '2023-03-01' order by series_id, time"


def published(folder, rows, *options):
    build_days(init(folder, rows, 3, *options, quick=not options), days("2023-03-01"))
    return sql(folder, NEWEST.format("published_forecasts"))


def test_one_bad_base_forecast_moves_no_other_and_gives_way_to_last_season(tmp_path, monkeypatch):
    sound = reconcile.reconcile_origin

    def with_a_fault(run, day, due, panel, base):
        if day == date(2023, 3, 1):
            base.values[run.hierarchy.n_uppers, -1] = 9999
        return sound(run, day, due, panel, base)

    monkeypatch.setattr(reconcile, "reconcile_origin", with_a_fault)
    rows = published(tmp_path / "home", ROWS, "--models", "theta", "--methods", "ols")
    last_year = ROWS.filter(pl.col("date").is_between(date(2022, 4, 1), date(2022, 6, 1)))
    np.testing.assert_allclose(rows.drop_nulls("shop")["forecast"], last_year["units"], rtol=0.12)
    np.testing.assert_allclose(rows.filter(IS_A)["forecast"], last_year.filter(IS_A)["units"])
    assert "implausible forecast of 'region=N/shop=a'" in rows["selection_reason"][0]
    reconciled = sql(tmp_path / "home", NEWEST.format("reconciled_forecasts"))
    assert set(reconciled.filter(fallback="sum_of_parts")["series_id"]) == {"total", "region=N"}


def test_the_band_admits_that_a_screened_last_value_was_a_real_shift(tmp_path):
    rows = published(tmp_path / "home", altered(ROWS, IS_A & IS_LAST, pl.col("units") * 5, "units"))
    shop = rows.filter(IS_A)
    assert shop["q90"].max() < 180 and shop["q97"].min() > 500
    assert (rows.filter(shop="b")["q97"] < 1.25 * rows.filter(shop="b")["forecast"]).all()


def test_each_series_has_its_own_floor(tmp_path):
    counts = pl.Series(np.random.default_rng(0).poisson(0.5, ROWS.height))
    rows = ROWS.with_columns(units=pl.when(IS_A).then(-pl.col("units")).otherwise(counts))
    refund = (pl.col("shop") == "b") & (pl.col("date") == date(2022, 9, 1))
    found = published(tmp_path / "home", altered(rows, refund, -2, "units"))
    assert found.filter(IS_A)["q90"].max() < -80
    assert found.filter(~IS_A)["q03"].min() == 0

"""The structural model through `forecast`."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from hts_pipeline import forecast
from tests.autoforecast.samples import assert_adds_up, days, hide_from, months, shops

HOURS = pl.datetime_range(datetime(2023, 1, 2), datetime(2023, 2, 3), "1h", eager=True)


@pytest.mark.parametrize(
    ("times", "season", "options"),
    [
        (HOURS, 24, {"holidays": "US"}),
        (HOURS.filter(HOURS.dt.hour().is_between(9, 16)), 8, {}),
        (days(120), 7, {"holidays": "US"}),
        (days(120), 10, {"season": 10}),
        (days(1400).gather_every(7), 365.25 / 7, {}),
        (months(72), 12, {}),
        (pl.Series(np.arange(80)), 5, {"season": 5}),
    ],
)
@pytest.mark.sampled(every=3)
def test_every_frequency_is_forecast_and_adds_up(times, season, options):
    data = shops(times, season)
    result = forecast(
        data.filter(pl.col("ds") < times[-8]), 8, levels="area/shop", models="structural", **options
    )
    assert not [note for note in result.notes if "failed" in note]
    assert_adds_up(result.forecasts)
    leaves = result.forecasts.join(data, on=["area", "shop", "ds"])
    assert (leaves["forecast"] - leaves["y"]).abs().mean() < 3.5
    assert leaves["y"].is_between(leaves["q03"], leaves["q97"]).mean() > 0.75


@pytest.mark.parametrize("model", ["structural", "structural_plain"])
def test_a_covariates_bend_is_learnt(model):
    random, times = np.random.default_rng(0), days(200)
    price = random.uniform(-2, 2, 200)
    y = random.normal(50 + 5 * price**2, 0.5)
    data = hide_from(pl.DataFrame({"ds": times, "y": y, "price": price}), times[-10])
    result = forecast(data, 10, covariates="price", models=model).forecasts
    assert abs(result["forecast"] - y[-10:]).mean() < 1
    assert (result["q97"] - result["q03"]).mean() == pytest.approx(2 * 1.88 * 0.5, rel=0.5)


@pytest.mark.parametrize(("shared", "expected"), [(True, 3), (False, 3**0.5)])
def test_a_totals_interval_knows_whether_its_parts_move_together(shared, expected):
    noise = np.random.default_rng(0).normal(0, 5, (1 if shared else 3, 300))
    data = shops(days(300), noise=0.1).with_columns(
        y=100 + np.resize(noise, 900) + np.random.default_rng(1).normal(0, 0.1, 900)
    )
    result = forecast(data, 5, levels="shop", models="structural", methods="bottom_up").forecasts
    width = result.select(pl.col("q90") - pl.col("q10")).to_series()
    assert width[:5].mean() / width[5:].mean() == pytest.approx(expected, rel=0.2)


def test_it_can_serve_one_level_and_a_newcomer_falls_back():
    times = months(48)
    data = shops(times).filter((pl.col("shop") != "c") | (pl.col("ds") >= times[-3]))
    result = forecast(data, 3, levels="area/shop", models="shop=structural,naive")
    assert_adds_up(result.forecasts)
    assert result.forecasts.drop("area", "shop").drop_nulls().drop_nans().height == 18
    assert any("structural failed or had too little" in note for note in result.notes)


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.3])
def test_intervals_of_sparse_sales_do_not_collapse(rate):
    y = np.random.default_rng(0).poisson(rate, 228).astype(float)
    data = pl.DataFrame({"ds": days(228), "y": y})
    result = forecast(data.head(200), 28, models="structural").forecasts
    assert data["y"].tail(28).is_between(result["q03"] - 0.01, result["q97"]).mean() > 0.8
    assert (result["q97"] - result["q03"]).min() > 0.1
    assert result["forecast"].mean() == pytest.approx(y[:200].mean(), rel=0.5)


@pytest.mark.parametrize("ago", [2, 4])
def test_a_recent_outlier_does_not_move_the_level(ago):
    random = np.random.default_rng(0)
    y = random.normal(100, 2, 200) + random.normal(0, 0.5, 200).cumsum()
    usual, y[-ago] = y[-10:].mean(), 1000
    result = forecast(pl.DataFrame({"ds": days(200), "y": y}), 7, models="structural").forecasts
    assert result["forecast"].to_list() == pytest.approx([usual] * 7, rel=0.05)

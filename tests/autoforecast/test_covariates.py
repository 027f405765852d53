"""Covariates that leave their history, and covariates that are categories."""

import numpy as np
import polars as pl
import pytest

from hts_pipeline import forecast
from hts_pipeline.errors import InputError
from tests.autoforecast.samples import days

MODELS = ["", "structural", "structural_plain"]
LIFTS = {"none": 0, "flyer": 20, "tv": 60}


def history(means, horizon, noise=1.0, **covariates):
    values = np.random.default_rng(0).normal(means, noise)
    values[-horizon:] = np.nan
    return pl.DataFrame({"ds": days(len(values)), "y": values, **covariates}).fill_nan(None)


def promotions(ahead, lifts=LIFTS):
    past = np.random.default_rng(1).choice(list(lifts), 150, p=[0.7, 0.2, 0.1]).tolist()
    means = [100 + lifts.get(level, 0) for level in past + ahead]
    return history(means, len(ahead), promo=past + ahead)


@pytest.mark.parametrize("models", MODELS)
@pytest.mark.parametrize(("slow", "later"), [(25, 65.9), (55, 30.0)])
def test_a_slope_from_three_days_and_ten_cents_is_not_followed(models, slow, later):
    price = np.full(127, 49.9)
    price[[30, 61, 95]], price[120:] = 49.8, later
    data = history(np.where(price == 49.8, slow, 40), 7, price=price)
    result = forecast(data, 7, covariates="price", models=models)
    # A lower price gets the effect of the lowest one seen.
    np.testing.assert_allclose(result.forecasts["forecast"], 40 if later > 50 else slow, atol=3)
    (note,) = (note for note in result.notes if "outside its history" in note)
    assert "'price'" in note and f"{later:g}, against 49.8 to 49.9" in note


@pytest.mark.parametrize("models", MODELS)
def test_a_real_effect_holds_a_little_past_its_range_and_then_levels_off(models):
    price = np.append(np.random.default_rng(2).uniform(8, 12, 140), [9, 7.5, 12.5, 16, 900])
    data = history(300 - 10 * price, 5, price=price)
    found = forecast(data, 5, covariates="price", models=models).forecasts["forecast"]
    np.testing.assert_allclose(found[:3], [210, 225, 175], atol=3)
    np.testing.assert_allclose(found[3:], 140, atol=12)


def test_covariates_that_always_moved_together_may_part():
    listed = np.random.default_rng(3).uniform(40, 60, 127)
    paid, means = listed.copy(), np.full(127, 100.0)
    paid[[30, 61, 95]] += 0.8
    means[[30, 61, 95]], listed[120:], paid[120:] = 108, 41, 59
    data = history(means, 7, listed=listed, paid=paid)
    found = forecast(data, 7, covariates="listed,paid").forecasts["forecast"]
    assert found.is_between(80, 120).all()  # The straight line gives 280.


@pytest.mark.parametrize("models", MODELS)
def test_text_is_a_category(models):
    result = forecast(promotions(["tv", "none", "flyer"]), 3, covariates="promo", models=models)
    np.testing.assert_allclose(result.forecasts["forecast"], [160, 100, 120], atol=2)
    assert not any("outside" in note for note in result.notes)


def test_an_empty_cell_is_none_and_a_new_level_is_the_commonest(tmp_path):
    data = promotions(["TV", "none", "radio"]).with_columns(pl.col("promo").replace("none", None))
    data.write_csv(tmp_path / "sales.csv")
    result = forecast(tmp_path / "sales.csv", 3, covariates="promo")
    np.testing.assert_allclose(result.forecasts["forecast"], [160, 100, 100], atol=2)
    assert any("'radio', which is outside its history" in note for note in result.notes)


@pytest.mark.parametrize(
    ("levels", "spec"),
    [
        (["0", "a", "b"], "promo"),
        (["regular", "2for1", "10% off"], "promo"),
        ([None, "yes", "yes"], "promo"),
        ([2, 3, 1], "promo:category"),
    ],
)
def test_other_ways_to_write_levels(levels, spec):
    lifts = LIFTS | ({"flyer": 60} if levels[1] == levels[2] else {})
    data = promotions(["tv", "none"], lifts)
    data = data.with_columns(pl.col("promo").replace_strict(list(LIFTS), levels))
    found = forecast(data, 2, covariates=spec).forecasts["forecast"]
    np.testing.assert_allclose(found, [160, 100], atol=2)


def test_totals_and_coarser_grains_follow_their_shops_levels():
    plans = {"a": ["tv"] * 11, "b": ["flyer"] * 11}
    data = pl.concat(promotions(p).with_columns(shop=pl.lit(shop)) for shop, p in plans.items())
    found = forecast(data, 11, levels="shop", covariates="promo", grains="day,week").forecasts
    total = found.filter(pl.col("shop").is_null(), grain="week").select("forecast", "q10", "q90")
    np.testing.assert_allclose(total, 7 * 280, rtol=0.02)


@pytest.mark.parametrize(
    ("cells", "spec", "message"),
    [
        (["9.5", "9.9"] * 20 + ["9.9o"], "x", r"row 41, column 'x': '9\.9o' is not a number"),
        (["1"] * 40 + ["l"], "x", "'l' is not a number"),
        (["tv", "flyer"] * 20, "x:sum", "'tv' is not a number"),
        ([f"deal {letter}{n}" for letter in "abcdef" for n in range(10)], "x", "limit is 50"),
    ],
)
def test_a_typo_or_free_text_is_refused(cells, spec, message):
    with pytest.raises(InputError, match=message):
        forecast(history(np.full(len(cells), 9.0), 1, x=cells), 1, covariates=spec)

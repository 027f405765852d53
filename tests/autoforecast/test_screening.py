"""Dirty histories and absent rows, through `forecast`. Right is the simulated truth."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.own_data import SETS, window_loss
from hts_pipeline import InputError, forecast
from tests.autoforecast.samples import days, months


def table(times, values):
    """A series for each row of `values`. NaN leaves the row out."""
    return pl.concat(
        pl.DataFrame({"ds": times, "y": np.asarray(y, float)}).with_columns(id=pl.lit(f"s{n}"))
        for n, y in enumerate(values)
    ).drop_nans("y")


def noisy(level, *shape, noise=0.02):
    return level * np.random.default_rng(0).normal(1, noise, shape)


def run(data, horizon=3, **options):
    return forecast(data, horizon, levels="id", jobs=1, **options)


def of(result, series=None, column="forecast"):
    return result.forecasts.filter(pl.col("id").eq_missing(series))[column].to_numpy()


def replacements(result):
    return "\n".join(note for note in result.notes if "replaced" in note)


def test_a_typo_is_replaced_and_named():
    y = noisy(1000, 2, 36)
    y[0, 30] = 1e6
    result = run(table(months(36), y))
    np.testing.assert_allclose(of(result), 2000, rtol=0.03)
    assert "'id=s0' at 2017-07-01, 1,000,000" in replacements(result)


@pytest.mark.parametrize("share", [0, 0.2, 0.7, 5])
def test_an_unfinished_or_inflated_last_month_is_replaced_and_named(share):
    y = noisy(1000, 2, 60)
    y[:, -1] *= share
    result = run(table(months(60), y))
    np.testing.assert_allclose(of(result), 2000, rtol=0.03)
    assert "2019-12-01" in replacements(result)


def test_an_unfinished_month_shows_in_many_small_counts_together():
    rates = np.append(np.full(47, 4), 1)
    result = run(table(months(48), np.random.default_rng(0).poisson(rates, (60, 48))))
    np.testing.assert_allclose(of(result), 240, rtol=0.06)
    assert "unfinished" in replacements(result)


@pytest.mark.parametrize(("length", "factor"), [(2, 2.5), (3, 0), (3, 0.1)])
def test_a_past_burst_or_lockdown_leaves_no_trace(length, factor):
    truth = 100 + 20 * np.sin(np.arange(72) * np.pi / 6)
    y = noisy(truth[:60], 1, 60)
    y[0, 50 : 50 + length] *= factor
    np.testing.assert_allclose(of(run(table(months(60), y), 12)), truth[60:], rtol=0.06)


@pytest.mark.parametrize("ending", [[9999], [0] * 8, [9999] * 6, [-9999]])
def test_one_meters_fault_moves_no_meter(ending):
    count = 14 * 96
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 2, 1), "15m", eager=True)
    truth = 5 + np.sin(np.arange(count + 96) * np.pi / 48)
    y = noisy(truth[:count], 8, count)
    y[0, -len(ending) :] = ending
    result = run(table(times[:count], y), 96, models="ets")
    for meter in range(8):
        np.testing.assert_allclose(of(result, f"s{meter}"), truth[count:], rtol=0.08)


def test_swpps_zones_get_quantiles_around_their_forecast(shared):
    rows = pl.read_csv(shared / "eia930/EIA930_SUBREGION_2023_Jan_Jun.csv.gz", infer_schema=False)
    data = rows.filter(pl.col("Balancing Authority") == "SWPP").select(
        id="Sub-Region",
        ds=pl.col("UTC Time at End of Hour").str.to_datetime("%m/%d/%Y %I:%M:%S %p"),
        y=pl.col("Demand (MW)").str.replace_all(",", "").cast(pl.Float64),
    )
    known = pl.col("ds").is_between(datetime(2023, 3, 15, 14), datetime(2023, 6, 13, 13))
    result = run(data.filter(known), 40)
    assert (of(result, column="q10") < of(result)).all()
    assert (of(result) < of(result, column="q90")).all()
    assert 20_000 < of(result, column="q10").min() < of(result, column="q90").max() < 50_000


def test_zeros_before_a_launch_are_as_blanks():
    zeros, blanks = noisy(100, 2, 84), noisy(100, 2, 84)
    zeros[0, :58], blanks[0, :58] = 0, np.nan
    padded, bare = (run(table(months(84), y)) for y in (zeros, blanks))
    assert_frame_equal(padded.forecasts, bare.forecasts)


def test_zeros_after_the_last_sale_end_a_series():
    y = noisy(100, 2, 60)
    y[0, -24:] = 0
    assert of(run(table(months(60), y)), "s0", "q97").max() == 0


@pytest.mark.parametrize(("silence", "level"), [(7, 100), (14, 100), (40, 0)])
def test_a_daily_series_is_late_before_it_has_ended(silence, level):
    y = noisy(100, 2, 200)
    y[0, -silence:] = np.nan
    np.testing.assert_allclose(of(run(table(days(200), y)), "s0"), level, rtol=0.04)


def test_black_friday_survives_even_as_the_last_day():
    times = pl.date_range(date(2021, 1, 1), date(2023, 11, 24), eager=True)
    fridays = times.is_in([date(2021, 11, 26), date(2022, 11, 25), date(2023, 11, 24)])
    y = noisy(100 + 700 * fridays.to_numpy(), 1, len(times))
    assert not replacements(run(table(times, y), models="naive"))


def test_a_peak_on_each_first_of_the_month_survives():
    y = noisy(100 + 200 * (days(400).dt.day() == 1).to_numpy(), 1, 400)
    assert not replacements(run(table(days(400), y), models="naive"))


@pytest.mark.parametrize("factor", [6, 0])
def test_a_promotion_or_closure_that_a_covariate_explains_survives(factor):
    event = np.isin(np.arange(201), [60, 199, 200])
    data = table(days(201), noisy(np.where(event, 100 * factor, 100), 1, 201))
    data = data.with_columns(pl.when(pl.row_index() < 200).then("y"), event=event.astype(float))
    result = run(data, 1, covariates="event")
    assert not replacements(result)
    assert of(result)[0] == pytest.approx(100 * factor, rel=0.2, abs=15)


@pytest.mark.parametrize("lasted", [3, 5, 20])
@pytest.mark.parametrize("factor", [0.2, 4])
def test_a_shift_that_has_lasted_survives(lasted, factor):
    y = noisy(100, 1, 60)
    y[0, -lasted:] *= factor
    assert not replacements(run(table(months(60), y), models="naive"))


def test_the_large_values_of_intermittent_series_survive():
    random = np.random.default_rng(0)
    y = np.ceil(random.lognormal(1, 1.2, (10, 200))) * (random.random((10, 200)) < 0.2)
    assert not replacements(run(table(days(200), y), models="naive"))


@pytest.mark.parametrize(
    ("sizes", "chance", "first"), [((1, 4), 0.15, 1), ((1, 4), 0.15, -1), ((10, 15), 0.4, 10)]
)
def test_scattered_sales_are_zero_on_other_days(sizes, chance, first):
    random = np.random.default_rng(0)
    y = np.where(random.random((10, 200)) < chance, random.integers(*sizes, (10, 200)), np.nan)
    y[0, 0] = first
    assert of(run(table(days(200), y), 7)).mean() == pytest.approx(np.nansum(y) / 200, rel=0.25)


def test_a_store_without_sunday_rows_is_closed_on_sundays():
    y = noisy(np.array([[300], [200]]), 2, 140)
    y[1, 6::7] = np.nan
    np.testing.assert_allclose(of(run(table(days(140), y), 7)), [500] * 6 + [300], rtol=0.04)


@pytest.mark.parametrize("count", [24, 48])
def test_a_product_with_rows_only_in_summer_sells_nothing_in_winter(count):
    y = noisy(100, 2, count + 12)
    y[1, ~np.isin(np.arange(count + 12) % 12, [5, 6, 7])] = np.nan
    product = of(run(table(months(count + 12), y), 12), "s1")
    assert product[[0, 1, 2, 10, 11]].max() < 8
    assert product[5:8].min() > 80


def test_absence_that_could_be_either_is_asked_about():
    y = noisy(1000, 2, 200)
    y[np.random.default_rng(1).random(y.shape) < 0.4] = np.nan
    data = table(days(200), y)
    with pytest.raises(InputError, match=r"--missing zero.*--missing fill"):
        run(data)
    assert of(run(data, missing="fill")).mean() == pytest.approx(2000, rel=0.03)
    assert of(run(data, missing="zero")).mean() == pytest.approx(1200, rel=0.25)


def test_ambiguity_in_a_small_part_is_not_asked_about():
    y = noisy(np.array([[1000], [20.5]]), 2, 200)
    y[1, np.random.default_rng(1).random(200) < 0.4] = np.nan
    assert of(run(table(days(200), y))).mean() == pytest.approx(1020, rel=0.02)


def as_recorded(shared, name, stores, item, model):
    data = pl.read_parquet(shared / f"own-data/{name}_as_recorded.parquet")
    data = data.filter(pl.col("store").cast(pl.Int64).is_in(stores))
    levels = f"store/{item}"
    result = forecast(data, 52, time="date", levels=levels, models=model, methods="bottom_up")
    return result.forecasts.drop_nulls(item).cast({"store": pl.Int64, item: pl.Int64})


def test_walmarts_absent_weeks_are_no_sale(shared):
    leaves = as_recorded(shared, "walmart", [9, 10], "dept", "theta")
    assert leaves.filter(store=10, dept=77)["forecast"].abs().max() < 50


def test_orange_juices_absent_weeks_are_unrecorded(shared):
    # This repeats the last year. No week sold under 64, and no estimate is under half of that.
    leaves = as_recorded(shared, "orange_juice", range(50), "brand", "seasonal_naive")
    assert leaves["forecast"].min() >= 32


@pytest.mark.parametrize("name", ["labour", "tourismsmall"])
@pytest.mark.slow
def test_spoiling_a_real_set_costs_little(shared, name):
    rows = pl.read_parquet(shared / f"own-data/{name}.parquet")
    clean, spoiled = (window_loss(rows, SETS[name], 1, seed) for seed in (None, 0))
    assert spoiled < 1.15 * clean


def test_a_peak_that_builds_and_fades_survives():
    y = noisy(100, 1, 200)
    y[0, 100:107] *= [1.3, 2, 3, 5, 3, 2, 1.3]
    assert not replacements(run(table(days(200), y), models="naive"))


def test_a_late_burst_is_not_taken_for_growth():
    views = np.append(np.random.default_rng(0).normal(200, 20, 200), [2500, 3500, 2500, 13_000])
    data = pl.DataFrame({"ds": days(len(views)), "y": views})
    found = forecast(data, 7, models="autoregression", screen=False).forecasts["forecast"]
    assert found.max() < views.max()

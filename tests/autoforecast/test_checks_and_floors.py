"""Faults, floors and intervals, through `forecast`. Right is the simulated or the real future."""

import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy.stats import poisson

from benchmarks.own_coverage import RECORDED, coverage, held_out_leaves
from hts_pipeline.autoforecast.single_grain import Choice
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.error_shapes import Shapes
from hts_pipeline.forecasting.frequency import infer_frequency
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.univariate.adjusted import FittedAdjusted
from hts_pipeline.hierarchy import from_keys
from hts_pipeline.quantiles import QUANTILES
from tests.autoforecast.samples import days, months
from tests.autoforecast.test_screening import noisy, of, run, table


def fallbacks(result):
    return [note for note in result.notes if re.search("its parts|implausible|centred", note)]


def assert_sound(result):
    rows = result.forecasts
    assert (np.diff(rows.select(*QUANTILES).to_numpy()) >= 0).all()
    assert rows["forecast"].is_between(rows["q03"], rows["q97"]).all()


def meters(back, fault):
    count = 14 * 96
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 2, 1), "15m", eager=True)
    truth = 5 + np.sin(np.arange(count + 96) * np.pi / 48)
    y = noisy(truth[:count], 8, count)
    y[0, -back] = fault
    return table(times[:count], y), truth[count:]


@pytest.mark.parametrize("methods", ["", "ols", "mint_shrink", "top_down"])
@pytest.mark.parametrize(
    ("back", "fault"), [(1, 9999), (1, -9999), (1, 60), (3, 9999), (150, 9999)]
)
@pytest.mark.sampled(every=3)
def test_an_unscreened_fault_moves_no_other_meter(back, fault, methods):
    data, truth = meters(back, fault)
    result = run(data, 96, screen=False, methods=methods, models="ensemble" if methods else "")
    assert_sound(result)
    # An old fault is among the total's usual errors, so a forced method can pass on a little.
    tolerance = 0.2 if back > 96 and methods else 0.1
    for meter in range(1, 8):
        np.testing.assert_allclose(of(result, f"s{meter}"), truth, rtol=tolerance)
        for edge in ("q10", "q90"):
            np.testing.assert_allclose(of(result, f"s{meter}", edge), truth, rtol=2 * tolerance)


def test_a_total_that_is_set_aside_is_named():
    result = run(meters(1, 9999)[0], 96, screen=False, models="ensemble", methods="ols")
    assert any("'total'" in note and "sum of its parts" in note for note in result.notes)


def test_a_screened_outage_leaves_a_band_around_the_usual_shape():
    data, truth = meters(np.arange(1, 9), 0)
    result = run(data, 96, models="ets")
    for edge in ("q10", "q90"):
        np.testing.assert_allclose(of(result, "s0", edge), truth, rtol=0.12)


def scale_forecasts_of_the_smallest_series(monkeypatch, factor):
    sound = FittedAdjusted.backtest

    def astray(self, panel, origins, horizon):
        made = sound(self, panel, origins, horizon)
        return replace(made, values=np.where(made.values < 150, factor, 1) * made.values)

    monkeypatch.setattr(FittedAdjusted, "backtest", astray)


@pytest.mark.parametrize("factor", [30, 0, -1])
def test_an_implausible_forecast_gives_way_to_last_season_and_is_named(monkeypatch, factor):
    scale_forecasts_of_the_smallest_series(monkeypatch, factor)
    y = noisy(np.array([[100], [300]]), 2, 48)
    result = run(table(months(48), y), models="theta", methods="bottom_up")
    np.testing.assert_allclose(of(result, "s0"), y[0, -12:-9])
    np.testing.assert_allclose(of(result), of(result, "s0") + of(result, "s1"))
    assert 85 < of(result, "s0", "q10").min() < of(result, "s0", "q90").max() < 115
    assert ["'id=s0'" in note for note in fallbacks(result)] == [True]


@pytest.mark.parametrize("factor", [0, np.nan, 3])
def test_quantiles_that_miss_their_forecast_are_centred_and_named(monkeypatch, factor):
    sound = Choice.paths
    monkeypatch.setattr(Choice, "paths", lambda *arguments: factor * sound(*arguments))
    result = run(table(months(48), noisy(100, 1, 48)), models="theta")
    assert_sound(result)
    np.testing.assert_allclose(of(result, column="q50"), 100, rtol=0.03)
    assert "centred" in fallbacks(result)[0]


STEPS = np.arange(48)
SOUND = {
    "growth": 10 * 1.12**STEPS,
    "decline": 500 - 10.0 * STEPS,
    "launch": np.r_[np.zeros(43), 2, 10, 40, 90, 160],
    "peak": np.where(STEPS % 12 == 11, 2000, 100),
    "summer": np.where(np.isin(STEPS % 12, [5, 6, 7]), 100, 0),
    "rare sales": np.where(np.isin(STEPS, [3, 30]), 50, 0),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("total", [None, 1e6, 10])
def test_sound_histories_and_fixed_totals_trip_no_check(name, total):
    y = noisy(np.stack([SOUND[name], np.full(48, 100)]), 2, 48)
    result = run(table(months(48), y), 18, total=total)
    assert_sound(result)
    assert not fallbacks(result)


def test_a_promotion_that_a_covariate_explains_trips_no_check():
    event = np.arange(207) % 29 == 28
    data = table(days(207), noisy(np.stack([100 + 700 * event, np.full(207, 100)]), 2, 207))
    known = pl.when(pl.col("ds") < days(207)[200]).then("y")
    result = run(data.with_columns(known, deal=np.r_[event, 0 * event]), 7, covariates="deal")
    assert not fallbacks(result)
    assert of(result, "s0")[2] == pytest.approx(800, rel=0.1)


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.sampled(every=2)
def test_swpps_quantiles_surround_the_forecast_screened_or_not(shared, screen):
    rows = pl.read_csv(shared / "eia930/EIA930_SUBREGION_2023_Jan_Jun.csv.gz", infer_schema=False)
    data = rows.filter(pl.col("Balancing Authority") == "SWPP").select(
        id="Sub-Region",
        ds=pl.col("UTC Time at End of Hour").str.to_datetime("%m/%d/%Y %I:%M:%S %p"),
        y=pl.col("Demand (MW)").str.replace_all(",", "").cast(pl.Float64),
    )
    known = pl.col("ds").is_between(datetime(2023, 3, 15, 14), datetime(2023, 6, 13, 13))
    result = run(data.filter(known), 40, screen=screen)
    assert_sound(result)
    np.testing.assert_allclose(of(result, column="q50"), of(result), rtol=0.1)


@pytest.mark.parametrize("factor", [5, 0.2])
def test_the_band_admits_that_a_screened_last_value_was_a_real_shift(factor):
    y = noisy(100, 2, 60)
    y[0, -1] *= factor
    result = run(table(months(60), y), 6)
    for series, usual, shifted in [("s0", 100, 100 * factor), (None, 200, 100 + 100 * factor)]:
        for column in ("forecast", "q10", "q90"):
            np.testing.assert_allclose(of(result, series, column), usual, rtol=0.07)
        assert of(result, series, "q03").max() < min(usual, 1.05 * shifted)
        assert of(result, series, "q97").min() > max(usual, 0.95 * shifted)
    assert 90 < of(result, "s1", "q03").min() < of(result, "s1", "q97").max() < 110


@pytest.mark.parametrize("place", [30, -1])
def test_a_typo_does_not_widen_the_band(place):
    y = noisy(1000, 2, 36)
    y[0, place] = 1e6
    result = run(table(months(36), y))
    assert 1800 < of(result, column="q03").min() < 2000 < of(result, column="q97").max() < 2200


@pytest.mark.parametrize("options", [{}, {"methods": "top_down"}, {"grains": "quarter"}])
def test_each_series_has_its_own_floor_and_a_refund_does_not_remove_it(options):
    random = np.random.default_rng(0)
    falling = np.maximum(random.normal(470 - 10.0 * STEPS, 3), 1)
    refunded = random.poisson(0.5, 48).astype(float)
    refunded[20] = -4
    losses = random.normal(-50, 5, 48)
    result = run(table(months(48), [falling, refunded, losses]), 6, screen=False, **options)
    for series in ("s0", "s1"):
        assert min(of(result, series).min(), of(result, series, "q03").min()) >= 0
    assert "methods" in options or of(result, "s2", "q90").max() < -30


def test_a_short_yearly_spell_below_zero_is_no_refund():
    weeks = days(7 * 208).gather_every(7)
    y = np.random.default_rng(0).normal(np.where(np.arange(208) % 52 < 2, -20, 50), 1)
    y[2] = -5
    assert of(run(table(weeks, [y]), 2, screen=False)).max() < -10


def test_a_negative_total_falls_to_the_series_that_can_be_negative():
    y = np.random.default_rng(0).normal([[100], [-20]], 3, (2, 48))
    result = run(table(months(48), y), 1, total=-500)
    np.testing.assert_allclose([of(result, s)[0] for s in (None, "s0", "s1")], [-500, 0, -500])


def test_counts_get_the_poissons_whole_quantiles():
    counts = np.random.default_rng(0).poisson(3, (30, 300))
    leaves = run(table(days(300), counts), 7, models="ets").forecasts.drop_nulls("id")
    middle = leaves.select("q10", "q25", "q50", "q75", "q90")
    assert middle.median().row(0) == tuple(poisson.ppf([0.1, 0.25, 0.5, 0.75, 0.9], 3))


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.slow
def test_intervals_of_sales_as_recorded_cover_as_stated(shared, name):
    rows = pl.read_parquet(shared / f"own-data/{name}.parquet")
    stores = rows["store"].unique().sort().gather_every(8)
    found = coverage(held_out_leaves(rows.filter(pl.col("store").is_in(stores.implode())), name, 3))
    assert 0.72 < found["in_80"] < 0.88
    assert 0.4 < found["in_50"] < 0.62
    assert found["negative_q10_never_negative"] == 0


def test_one_series_new_level_leaves_the_others_alone():
    random, days = np.random.default_rng(0), np.arange(547)
    means = {"a": 3, "b": 8, "c": 20, "d": 50, "jump": np.where(days > 532, 100, 10)}
    sales = {name: random.poisson(mean, len(days)) for name, mean in means.items()}
    sales["standing"] = np.full(len(days), 4)
    data = pl.concat(pl.DataFrame({"id": name, "ds": days, "y": y}) for name, y in sales.items())
    result = run(data, 14)
    for name in "abcd":
        assert of(result, name).mean() == pytest.approx(means[name], rel=0.15)
        assert of(result, name, "q97").mean() < 1.3 * poisson.ppf(0.97, means[name])
    np.testing.assert_array_equal([of(result, "standing", q) for q in ("q10", "q90")], 4)


def test_an_error_where_none_was_expected_does_not_set_the_tails():
    values = np.random.default_rng(0).normal(100, 1, (1, 30))
    hierarchy = from_keys(pl.DataFrame({"id": ["a"]}), "id")
    frequency = infer_frequency(months(30))[0]
    panel = Panel.from_leaves(hierarchy, frequency, values, np.zeros(values.shape, bool))
    backtest = Backtest.of(panel, np.arange(10, 30), np.full((hierarchy.n_nodes, 20, 1), 100.0))
    scales = np.ones(backtest.errors.shape)
    scales[-1, -1] = 1e-17
    assert abs(Shapes.of(backtest, scales, np.arange(1, 401) / 401).quantiles).max() < 50


def test_a_weekday_that_is_always_closed_stays_so():
    days = pl.date_range(datetime(2024, 1, 1), datetime(2024, 6, 4), eager=True).dt.date()
    sales = np.random.default_rng(0).poisson(30, (2, len(days)))
    sales[0, days.dt.weekday().to_numpy() == 7] = 0
    rows = (pl.DataFrame({"id": "ab"[row], "ds": days, "y": y}) for row, y in enumerate(sales))
    result = run(pl.concat(rows), 7)
    assert_sound(result)
    for column in ("forecast", "q97"):  # From a Wednesday.
        assert np.flatnonzero(of(result, "a", column) == 0).tolist() == [4]
        assert of(result, "b", column).min() > 20

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from hts_pipeline.autoforecast import backtest, forecast, request
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting import workers
from hts_pipeline.forecasting.registry import MODELS, short_name
from hts_pipeline.forecasting.univariate.adjusted import Adjusted
from hts_pipeline.quantiles import QUANTILES
from tests.autoforecast.samples import assert_adds_up, days, hide_from, months, shops

LEVELS = "area/shop"
MONTHS = months(60)
DATA = shops(MONTHS)


def test_forecasts_add_up_and_follow_the_season():
    result = forecast(DATA, 12, levels=LEVELS)
    assert result.forecasts.columns == ["area", "shop", "ds", "forecast", *QUANTILES]
    assert_adds_up(result.forecasts)
    truth = shops(months(72), noise=0).join(result.forecasts, on=["area", "shop", "ds"])
    assert truth.height == 36
    np.testing.assert_allclose(truth["forecast"], truth["y"], rtol=0.03)
    lead_needed = pl.when(pl.col("method") == "ols").then(1.005).otherwise(1)
    coherent = result.comparison.filter(pl.col("method") != "base")
    best = coherent.sort(pl.col("rmsse") * lead_needed).row(0, named=True)
    assert (best["model"], best["method"], best["chosen"]) == (result.model, result.method, True)


def test_pandas_in_gives_pandas_out_whatever_the_row_order():
    expected = forecast(DATA, 3, levels=LEVELS, models="theta").forecasts
    shuffled = DATA.sample(fraction=1, shuffle=True, seed=1).to_pandas()
    result = forecast(shuffled, 3, levels=LEVELS, models="theta")
    assert isinstance(result.comparison, pd.DataFrame)
    assert_frame_equal(pl.from_pandas(result.forecasts).cast({"ds": pl.Date}), expected)


@pytest.mark.parametrize(
    "model",
    sorted(
        {short_name(name) for name, entry in MODELS.items() if not entry.is_hourly}
        - {"naive", "croston", "chronos"}  # The last needs an extra and its weights.
    ),
)
def test_each_seasonal_model_continues_a_cycle(model):
    y = np.tile([10, 30, 20, 50], 10) + np.random.default_rng(0).normal(0, 0.2, 40)
    result = forecast(pl.DataFrame({"ds": range(39), "y": y[:39]}), 4, season=4, models=model)
    np.testing.assert_allclose(result.forecasts["forecast"], [50, 10, 30, 20], atol=1)


def test_croston_gives_the_rate_of_intermittent_demand():
    data = pl.DataFrame({"ds": range(60), "y": [0, 0, 0, 8] * 15})
    assert forecast(data, 1, models="croston").forecasts["forecast"][0] == pytest.approx(1.9)


def test_a_model_for_one_level():
    result = forecast(DATA, 2, levels=LEVELS, models="theta,shop=naive", methods="bottom_up")
    last = DATA.filter(ds=MONTHS[-1])["y"].sum()
    np.testing.assert_allclose(result.forecasts["forecast"][:2], last)


def test_intervals_of_white_noise_cover_as_stated():
    random = np.random.default_rng(0)
    data = pl.DataFrame({"id": np.repeat(range(40), 86), "ds": np.tile(range(86), 40)})
    data = data.with_columns(y=random.normal(0, 1, data.height))
    result = forecast(data.filter(pl.col("ds") < 80), 6, levels="id", models="ets")
    held_out = result.forecasts.join(data, on=["id", "ds"])
    assert held_out["y"].is_between(held_out["q10"], held_out["q90"]).mean() == pytest.approx(
        0.8, abs=0.07
    )


@pytest.mark.parametrize("method", ["bottom_up", "mint_shrink"])
def test_intervals_of_sparse_counts_and_their_total_match_the_poisson(method):
    counts = np.random.default_rng(0).poisson(0.15, 6000)
    data = pl.DataFrame(
        {"id": np.repeat(range(60), 100), "ds": np.tile(range(100), 60), "y": counts}
    )
    result = forecast(data, 1, levels="id", models="ets", methods=method).forecasts
    np.testing.assert_allclose(result["q10", "q50", "q90"].row(0), [5, 9, 13], atol=2)
    np.testing.assert_allclose(result["q50", "q97"][1:].median().row(0), [0, 1], atol=0.2)


def test_the_total_of_many_sparse_series_has_a_narrow_interval():
    counts = np.random.default_rng(0).poisson(0.5, 800 * 40)
    data = pl.DataFrame(
        {"id": np.repeat(range(800), 40), "ds": np.tile(range(40), 800), "y": counts}
    )
    total = forecast(data, 1, levels="id", models="naive", methods="bottom_up").forecasts[0]
    # A naive forecast of Poisson(400) errs with a standard deviation of 28.
    assert (total["q90"] - total["q10"]).item() == pytest.approx(2 * 1.28 * 28, rel=0.4)


@settings(max_examples=25)
@given(
    st.integers(2, 30),
    st.integers(1, 20),
    st.sampled_from([0, 1e-6, 1, 1e9]),
    st.sampled_from(["", "top_down", "top_down_avg_prop", "ols"]),
    st.integers(0, 1000),
)
def test_any_ragged_count_history_gets_a_sound_forecast(periods, horizon, unit, method, seed):
    random = np.random.default_rng(seed)
    data = shops(months(periods)).with_columns(y=random.poisson(1.0, 3 * periods) * unit)
    data = data.filter((pl.col("shop") == "a") | (random.random(data.height) < random.random()))
    result = forecast(data, horizon, levels=LEVELS, methods=method).forecasts
    assert_adds_up(result)
    assert result["forecast"].min() >= 0
    assert (np.diff(result.select(*QUANTILES).to_numpy(), prepend=0) >= 0).all()


def test_late_starts_gaps_and_ends_are_handled_and_said():
    shop, time = pl.col("shop"), pl.col("ds")
    data = DATA.remove(
        (shop == "a") & (time < MONTHS[30])
        | (shop == "b") & (time == MONTHS[58])
        | (shop == "c") & (time > MONTHS[40])
    )
    result = forecast(data, 1, levels=LEVELS, models="theta", methods="bottom_up")
    leaves = result.forecasts.drop_nulls("shop")
    np.testing.assert_allclose(leaves["forecast"], [100, 200, 0], rtol=0.06)
    assert leaves["q97"][2] == 0
    notes = "\n".join(result.notes)
    for said, name in [("Starting late", "a"), ("Missing values filled", "b"), ("Stopped", "c")]:
        assert any(said in note and f"shop={name}" in note for note in result.notes), notes


def test_absent_rows_of_sales_records_are_zeros():
    data = shops(days(120), 7).with_columns(y=np.random.default_rng(0).poisson(0.7, 360))
    data = data.with_columns(pl.when(pl.col("ds") == days(1)[0]).then(1).otherwise("y").alias("y"))
    full, sparse = (forecast(rows, 7, levels=LEVELS) for rows in (data, data.remove(y=0)))
    assert_frame_equal(sparse.forecasts, full.forecasts)


def test_a_failing_model_falls_back_to_naive(monkeypatch):
    monkeypatch.setattr(Adjusted, "_estimate", lambda *_, **__: 1 / 0)
    result = forecast(DATA.filter(shop="a"), 2, models="ets")
    assert result.forecasts["forecast"].to_list() == [DATA["y"][59]] * 2
    assert any("ets failed" in note and "'total'" in note for note in result.notes)


def test_identical_series_are_fitted_once():
    totals = []
    forecast(DATA, 1, levels=LEVELS, models="naive", progress=lambda *call: totals.append(call))
    assert totals[0] == ("Fitting monthly series", 5, 5)  # Of six: south is shop c.


def test_workers_give_the_same_result(monkeypatch):
    alone = forecast(DATA, 3, levels=LEVELS, models="theta", jobs=1)
    monkeypatch.setattr(backtest, "_SERIES_A_TASK", 1)
    monkeypatch.setattr(workers, "_WORTH_WORKERS_SECONDS", 0)
    monkeypatch.setattr(workers, "_TRIAL_SECONDS", 0)
    shared = forecast(DATA, 3, levels=LEVELS, models="theta", jobs=2)
    assert_frame_equal(shared.forecasts, alone.forecasts)


def test_future_covariates_move_every_level():
    random = np.random.default_rng(1)
    data = shops(months(63)).with_columns(ads=random.uniform(0, 10, 189), heat=random.random(189))
    data = data.with_columns(pl.col("y") + 8 * pl.col("ads") - 30 * pl.col("heat"))
    result = forecast(hide_from(data, months(63)[60]), 3, levels=LEVELS, covariates="ads:sum,heat")
    truth = data.join(result.forecasts, on=["area", "shop", "ds"])
    np.testing.assert_allclose(truth["forecast"], truth["y"], atol=8)
    unreconciled = result.comparison.filter(method="base")
    assert unreconciled["rmsse_total"].min() < 0.2


def test_chinese_new_year_moves_between_months():
    times = months(110, date(2014, 1, 1))  # To February 2023, when the holiday was in January.
    new_years = "01-31 02-19 02-08 01-28 02-16 02-05 01-25 02-12 02-01 01-22"
    firsts = [date.fromisoformat(f"{2014 + i}-{day}") for i, day in enumerate(new_years.split())]
    off = [(first + timedelta(day)).replace(day=1) for first in firsts for day in range(3)]
    output = [1000 - 80 * off.count(month) for month in times]
    data = pl.DataFrame({"ds": times, "y": np.random.default_rng(0).normal(output, 5)})

    def worst_error(**options):
        return abs(forecast(data[:108], 2, **options).forecasts["forecast"] - data["y"][108:]).max()

    assert worst_error(holidays="CN") < 20
    assert worst_error() > 100


def test_grains_add_up_across_time_and_series():
    data = shops(days(200), 7)  # Ends on Thursday 20 July.
    result = forecast(data, 14, levels=LEVELS, grains="day,week,month", models="theta")
    by_grain = result.forecasts.partition_by("grain", as_dict=True)
    daily = by_grain["day",]
    assert daily["ds"].max() == date(2023, 8, 31)
    assert by_grain["month",]["ds"].unique().to_list() == [date(2023, 8, 1)]
    for grain, every in [("week", "1w"), ("month", "1mo")]:
        assert_adds_up(by_grain[grain,])
        sums = daily.group_by("area", "shop", pl.col("ds").dt.truncate(every)).agg(
            total=pl.col("forecast").sum()
        )
        both = by_grain[grain,].join(sums, on=["area", "shop", "ds"], nulls_equal=True)
        assert both.height == by_grain[grain,].height
        np.testing.assert_allclose(both["forecast"], both["total"])
    assert by_grain["week",]["forecast"][0] == pytest.approx(7 * 600, rel=0.01)
    assert result.comparison.filter("chosen")["grain"].to_list() == ["day", "week", "month"]


@pytest.mark.parametrize(("horizon", "advised"), [(18, False), (19, True)])
def test_a_long_horizon_gets_a_coarser_grain_suggested(horizon, advised):
    notes = forecast(DATA.filter(shop="a"), horizon, models="naive").notes
    assert any("--grains month,quarter" in note for note in notes) == advised


RESPELT = DATA.with_columns(
    pl.when(pl.row_index() == 5).then(pl.lit("A")).otherwise("shop").alias("shop")
)
CROSSED = DATA.with_columns(pl.col("shop").replace("c", "a"))
ALL_SHOPS = DATA.group_by("ds").agg(pl.col("y").sum(), area=pl.lit("All"), shop=pl.lit("All"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pl.concat([DATA, DATA[61]]), {}, "'area=north/shop=b' has more than one at 2015-02-01"),
        (DATA, {"levels": None}, "Duplicate rows.*--levels"),
        (RESPELT, {}, "several ways: 'A', 'a'"),
        (pl.concat([DATA, ALL_SHOPS], how="diagonal"), {}, "'All' is the sum"),
        (DATA, {"levels": "area/store"}, "no column 'store'"),
        (DATA, {"horizon": 0}, "horizon"),
        (DATA, {"horizon": 10**9}, "horizon"),
        (DATA, {"models": "prophet"}, "Unknown model 'prophet'"),
        (DATA, {"models": {"city": "ets"}}, "Unknown level 'city'"),
        (DATA, {"methods": "best"}, "Unknown method"),
        (CROSSED, {"levels": "area*shop", "methods": "top_down"}, "strict tree"),
        (DATA, {"holidays": "Narnia"}, "No holidays"),
        (DATA, {"grains": "week"}, "finer than the data"),
        (DATA.filter(pl.col("ds") < MONTHS[30]), {"grains": "year"}, "4 whole periods"),
        (DATA, {"covariates": "y"}, "more than one role"),
        (DATA.with_columns(x=1), {"covariates": "x"}, "'x' has no value at 2020-01-01"),
        (DATA.with_columns(pl.col("ds").to_physical() + 25_569), {}, "serial dates"),
        (DATA.with_columns(y=None), {}, "no values"),
    ],
)
def test_bad_input_is_refused_by_name(data, options, message):
    with pytest.raises(InputError, match=message):
        forecast(data, **{"horizon": 3, "levels": LEVELS} | options)


def test_too_many_series_are_refused(monkeypatch):
    monkeypatch.setattr(request, "MAX_SERIES", 5)
    with pytest.raises(InputError, match=r"6 series.*limit is 5"):
        forecast(DATA, 3, levels=LEVELS)


def test_victoria_with_known_temperatures_beats_the_published_example(shared):
    data = pl.read_csv(shared / "victoria/victoria_2014.csv", try_parse_dates=True)
    data = data.rename({"time_local": "ds", "demand_gw": "y"})
    result = forecast(hide_from(data, data["ds"][-168]), 168, covariates="temp_c")
    assert (result.forecasts["forecast"] - data["y"][-168:]).abs().mean() < 0.232


@pytest.mark.parametrize("last", [date(2023, 6, 30), date(2023, 6, 21)])
def test_grains_over_business_days(last):
    """July 2023 begins on a Saturday and has 21 business days."""
    times = days(200).filter(days(200).dt.is_business_day() & (days(200) <= last))
    result = forecast(shops(times, season=5), 5, levels=LEVELS, grains="Week,month", models="Theta")
    total = result.forecasts.filter(pl.col("area").is_null())
    daily = total.filter(grain="day")
    assert daily["ds"].dt.is_business_day().all()
    july = daily.filter(pl.col("ds").dt.month() == 7)["forecast"]
    assert len(july) == 21
    assert total.filter(grain="month")["ds", "forecast"].rows() == [
        (date(2023, 7, 1), pytest.approx(july.sum()))
    ]
    assert total.filter(grain="week")["forecast"].to_numpy() == pytest.approx(5 * 600, rel=0.01)


def test_days_written_with_offsets_span_a_clock_change():
    local = days(100).cast(pl.Datetime).dt.replace_time_zone("Europe/Berlin")
    data = shops(local.dt.strftime("%Y-%m-%d %H:%M%:z"), season=7)
    result = forecast(data, 1, levels=LEVELS, models="naive")
    assert set(result.forecasts["ds"]) == {days(101)[-1]}


def test_a_series_that_repeats_to_a_cent_does_not_choose_the_model():
    steps, random = np.arange(36), np.random.default_rng(0)
    fee = np.where(steps % 12 == 0, 1200.0, 100.0)
    fee[30] += 0.01
    series = [fee, *(random.normal(100 + 5 * steps, 5) for _ in range(3))]
    data = pl.concat(
        pl.DataFrame({"item": str(item), "ds": months(36), "y": y}) for item, y in enumerate(series)
    )
    found = forecast(data, 1, levels="item", jobs=1).forecasts
    assert found.filter(item="1")["forecast"].item() == pytest.approx(280, abs=15)

"""A partition is a function of the data up to it, the settings and its date."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline.days import HOUR, end_of
from hts_pipeline.summaries.scores import leaderboard
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import (
    altered,
    as_source,
    assert_same,
    build,
    days,
    few,
    snapshot,
    sql,
)

EVERY_MODEL = ["ensemble", "ets", "seasonal_naive"]


def weather_file(demand, path, after=None):
    """Forecasts issued each noon for four days, noisy; those issued after a time are nonsense."""
    noon = pl.col("hour_ending").dt.truncate("1d") + pl.duration(hours=12)
    rows = pl.concat(
        demand.select(
            "series_id",
            "hour_ending",
            issued_at=noon - pl.duration(days=age),
            temperature_c=pl.col("hour_ending").dt.epoch("d").sin() * 8 + 15,
        )
        for age in range(5)
    )
    rows = rows.with_columns(
        pl.col("temperature_c") + np.random.default_rng(0).normal(size=rows.height)
    )
    if after:
        rows = altered(rows, pl.col("issued_at") > after, 45.0, "temperature_c")
    rows.write_parquet(path)
    return str(path)


@pytest.mark.slow
def test_a_day_alone_equals_that_day_in_a_long_range(tmp_path):
    """The source is longer than every lookback, and AEC retires inside the range."""
    only = ("AEC", "SOCO", "BANC", "CISO", "ERCO")
    source = as_source(few(days("2018-10-01", "2021-10-20"), only, dirt=True), tmp_path / "source")
    day = days("2021-09-20")
    build(tmp_path / "range", source, days("2021-06-20", "2021-10-10"), workers=2)
    build(tmp_path / "alone", source, day)

    oldest = "select min(hour_ending) from demand_raw"
    assert sql(tmp_path / "range", oldest).item() < sql(tmp_path / "alone", oldest).item()
    assert snapshot(tmp_path / "alone", day)["forecast_metrics"].height > 0
    # Warm-up days are never computed from a shortened lookback, so they agree too.
    alone, in_range = (
        snapshot(tmp_path / name, days("2021-09-17", "2021-09-20")) for name in ("alone", "range")
    )
    assert_same(alone, in_range, set(alone) - {"forecast_metrics"})
    assert_same(snapshot(tmp_path / "alone", day), snapshot(tmp_path / "range", day))


def test_later_data_changes_nothing_earlier_for_any_model(demand, source, tmp_path):
    """One home runs a range on altered later data and weather; the other runs the day alone."""
    day = days("2023-03-10")
    cut = end_of(day.last)
    later = pl.col("hour_ending") > cut
    changed = altered(demand, later, pl.col("reported_mw") * 1.4)
    # Every operator's current day has ended by then. test_operators.py cuts each at its own end.
    tomorrow = pl.col("hour_ending") > cut + 32 * HOUR
    changed = altered(changed, tomorrow, 5.0, "operator_forecast_mw")
    build(
        tmp_path / "range",
        as_source(changed, tmp_path / "changed"),
        SCORED,
        models=EVERY_MODEL,
        weather=weather_file(demand, tmp_path / "changed.parquet", after=cut + 16.25 * HOUR),
    )
    weather = weather_file(demand, tmp_path / "weather.parquet")
    build(tmp_path / "alone", source, day, models=EVERY_MODEL, weather=weather)

    alone = snapshot(tmp_path / "alone", day)
    assert_same(alone, snapshot(tmp_path / "range", day))
    assert set(alone["base_forecasts"]["model"]) == set(EVERY_MODEL)
    assert alone["base_forecasts"]["fallback"].is_null().all()
    assert set(alone["base_forecasts"]["weather"]) == {None, "forecast"}
    assert set(alone["published_forecasts"]["interval_basis"]) == {"own"}


def test_a_rerun_changes_nothing(home, source):
    before = snapshot(home, without=())
    build(home, source, SCORED)
    assert_same(before, snapshot(home, without=()))


def test_days_run_one_by_one_equal_the_range(built, source, tmp_path):
    for day in ("2023-03-13", "2023-03-11", "2023-03-12"):
        build(tmp_path, source, days(day))
    span = days("2023-03-11", "2023-03-13")
    assert_same(snapshot(tmp_path, span), snapshot(built, span))


@pytest.mark.parametrize(
    "settings", [{"horizon": 30}, {"methods": ["ols"]}, {"models": ["seasonal_naive"]}]
)
@pytest.mark.slow
def test_other_settings_give_what_an_empty_home_would(home, source, tmp_path, settings):
    runs = [build(folder, source, SCORED, **settings) for folder in (home, tmp_path / "empty")]
    issued = ("base_forecasts", "reconciled_forecasts", "published_forecasts", "published_daily")
    assert_same(snapshot(home, SCORED), snapshot(tmp_path / "empty", SCORED), issued)
    assert_frame_equal(*(leaderboard(run.dataset, SCORED) for run in runs), check_row_order=False)


@pytest.mark.slow
def test_a_longer_horizon_fills_in_the_leads_that_warm_up_lacks(built, source, tmp_path):
    day = days("2023-03-15")
    build(tmp_path, source, days("2023-03-14"), live=True, horizon=24)
    build(tmp_path, source, day)
    assert_same(snapshot(tmp_path, day), snapshot(built, day), ["published_forecasts"])
    published = "select distinct lead_day from forecast_metrics where is_published"
    assert 2 not in sql(tmp_path, published)["lead_day"], "the origin before had only 24 hours"

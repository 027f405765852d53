"""Forecasts are a record."""

import shutil

import polars as pl
import pytest

from hts_pipeline.home import Home
from hts_pipeline.pipeline.checks import checks_of
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import (
    altered,
    as_source,
    assert_same,
    build,
    days,
    during,
    few,
    hts,
    snapshot,
)

FORECASTS = ("base_forecasts", "reconciled_forecasts", "published_forecasts", "published_daily")
LIVE = days("2023-03-16")


def revised(demand, folder):
    where = during(days("2023-03-10", "2023-03-16"), "PJM")
    return as_source(altered(demand, where, (pl.col("reported_mw") * 1.03).round()), folder)


def test_a_revision_rebuilds_demand_and_metrics_but_no_forecast(home, demand, tmp_path):
    before = snapshot(home, SCORED, without=())
    source = revised(demand, tmp_path / "revised")
    build(home, source, LIVE, live=True)
    after = snapshot(home, SCORED, without=())
    assert_same(before, after, FORECASTS)
    assert not before["forecast_metrics"].equals(after["forecast_metrics"])

    build(tmp_path / "fresh", source, LIVE)
    demand_tables = ("demand_raw", "demand_clean", "hierarchy_demand")
    assert_same(after, snapshot(tmp_path / "fresh", SCORED), demand_tables)


def test_only_a_reissue_replaces_a_live_forecast_and_it_keeps_the_original(
    home, source, demand, tmp_path
):
    build(home, source, LIVE, live=True)
    original = snapshot(home, LIVE, without=())
    source = revised(demand, tmp_path / "revised")
    for live in (True, False):
        build(home, source, LIVE, live=live)
        assert_same(original, snapshot(home, LIVE, without=()), FORECASTS)

    for _ in range(2):
        build(home, source, LIVE, reissue=True)
        now = snapshot(home, LIVE, without=())
        for name in FORECASTS:
            assert not now[name].drop("issued_at").equals(original[name].drop("issued_at"))
            assert now[f"superseded_{name}"].equals(original[name])

    build(home, source, LIVE, methods=["ols"])
    assert snapshot(home, LIVE, without=())["published_forecasts"].equals(
        now["published_forecasts"]
    )


@pytest.mark.slow
def test_a_backfill_takes_up_revised_data_for_its_own_days(home, demand, tmp_path):
    source = revised(demand, tmp_path / "revised")
    build(home, source, SCORED)
    build(tmp_path / "fresh", source, SCORED)
    assert_same(snapshot(home), snapshot(tmp_path / "fresh"))


def test_a_kept_forecast_is_not_checked_against_a_later_membership(home, source):
    build(home, source, LIVE, live=True)
    run = build(home, source, LIVE, live=True, placements={"PACE": "CAL"})
    assert not any(
        check.inspect(run).bad_days for check in checks_of(run.dataset) if check.is_blocking
    )


@pytest.mark.slow
@pytest.mark.parametrize("has_weather", [False, True])
def test_a_revision_costs_the_schedule_no_refit(tmp_path, has_weather):
    demand, home = few(days("2022-03-01", "2023-04-04"), only=("BANC", "CISO")), tmp_path / "home"
    options = {"models": ["ensemble"], "methods": ["bottom_up"], "horizon": 24}
    options["model_options"] = {"ensemble": {"training_days": 365, "operator_forecasts": False}}
    if has_weather:
        degrees = 15 * pl.col("reported_mw") / pl.mean("reported_mw").over("series_id")
        options["weather"] = str(tmp_path / "weather.parquet")
        weather = demand.select("series_id", "hour_ending", temperature_c=degrees)
        weather.write_parquet(options["weather"])
    build(home, as_source(demand, tmp_path / "first"), days("2023-04-01"), live=True, **options)
    late_march = during(days("2023-03-20", "2023-03-31"), "CISO")
    higher = altered(demand, late_march, (pl.col("reported_mw") * 1.03).round())
    source = as_source(higher, tmp_path / "revised")

    def new_fits(folder, day, live):
        before = set(Home.at(folder).fits.iterdir())
        build(folder, source, days(day), live=live, **options)
        return len(set(Home.at(folder).fits.iterdir()) - before)

    assert new_fits(home, "2023-04-02", live=True) == 0
    backfilled = shutil.copytree(home, tmp_path / "backfilled")
    assert new_fits(backfilled, "2023-04-03", live=False) == 1
    # The fit that was kept reads the revised days, and forecasts much as a new one does.
    assert new_fits(home, "2023-04-03", live=True) == 0
    kept, fresh = (snapshot(x, days("2023-04-03"))["base_forecasts"] for x in (home, backfilled))
    assert 0 < (kept["forecast_mw"] / fresh["forecast_mw"] - 1).abs().mean() < 0.01

    mark = ("CISO", "--start", "2023-03-25", "--end", "2023-03-26", "--bad", "--reason", "meter")
    assert hts("adjust", *mark, "--home", home).returncode == 0
    assert new_fits(home, "2023-04-04", live=True) == 1

"""Follows each tutorial, and checks that its results are what it says they are."""

import shutil
from io import StringIO

import polars as pl
import pytest
from typer.testing import CliRunner

from hts_pipeline.cli.demo import _demo_home
from hts_pipeline.cli.main import app
from hts_pipeline.errors import InputError
from hts_pipeline.sources.retail_sample import PRICE_ELASTICITY, simulate_sales
from hts_pipeline.sources.simulated import mark_simulated
from tests.manual import follow
from tests.pipeline.support import sql

KEYS = ["region", "store", "product"]
IS_TOTAL = pl.all_horizontal(pl.col(KEYS).is_null())


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return follow("grid", tmp_path_factory)


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    return follow("sales", tmp_path_factory)


def printed(tutorial, command):
    return pl.read_csv(StringIO(tutorial.stdout[command][0]))


def hts(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_analyst_gets_scores_and_sees_the_faults(grid):
    scores = printed(grid, "backfill").filter(model="published")
    assert 0.7 < scores.filter(method="lead day 1")["authority"].item() < 1
    assert scores.filter(method="tomorrow: MAPE %")["national"].item() < 10
    replaced = printed(grid, "sql")
    assert "non_positive" in replaced["reason"] and (replaced["demand_mw"] > 0).all()


def test_the_analysts_peaks_chances_and_drivers_agree(grid):
    peaks, chances = printed(grid, "show"), printed(grid, "chance")
    assert peaks["local_day"].to_list() == ["2023-02-11", "2023-02-12", "2023-02-13"]
    assert (peaks["peak_q10_mw"] < peaks["peak_mw"]).all()
    assert (peaks["peak_mw"] < peaks["peak_q90_mw"]).all()
    coming = chances.join(peaks, left_on="day", right_on="local_day")
    assert coming["peak"].to_list() == pytest.approx(peaks["peak_mw"].to_list())
    assert ((coming["chance"] < 0.5) == (coming["peak"] < coming["level"])).all()

    drivers = printed(grid, "explain").filter(against="typical")
    assert set(drivers["period"]) == {"2023-02-12"}
    mean = drivers["reference"][0] + drivers["amount"].sum()
    assert 24 * mean == pytest.approx(peaks["energy_mwh"][1])


def test_the_analysts_adjustment_reaches_the_nation(grid):
    moved = sql(
        grid.folder / "grid",
        "select series_id, count(*) from adjusted_forecasts "
        "where round(forecast_mw - untouched_forecast_mw) = 1000 group by all",
    )
    assert dict(moved.rows()) == {"PJM": 48, "MIDA": 48, "US48": 48}


def test_everything_that_the_analyst_sees_is_labelled(grid):
    assert all(
        "SIMULATED" in grid.stderr[command][0] for command in grid.stderr.keys() - {"report"}
    )
    assert set(pl.read_csv(grid.folder / "pjm.csv")["data"]) == {"simulated"}
    assert "(simulated)</title>" in (grid.folder / "demand.html").read_text("utf-8")


def test_the_planners_forecast_adds_up_and_follows_the_promotions(sales):
    plan = pl.read_csv(sales.folder / "plan.csv")
    leaves, total = plan.drop_nulls(KEYS), plan.filter(IS_TOTAL).sort("week")
    summed = leaves.group_by("week").agg(pl.sum("forecast")).sort("week")
    assert total.height == 8
    assert total["forecast"].to_list() == pytest.approx(summed["forecast"].to_list())
    lifts = (
        leaves.join(pl.read_csv(sales.folder / "sales.csv"), on=[*KEYS, "week"])
        .with_columns(lift=pl.col("forecast") / pl.median("forecast").over(KEYS))
        .filter(promotion=1)["lift"]
    )
    assert lifts.min() > 1.1


def test_the_planners_backtest_is_unbiased_and_calibrated(sales):
    scores = pl.read_csv(sales.folder / "accuracy.csv")
    assert scores.sort("wape")["level"][0] == "total" and scores["wape"].max() < 0.1
    assert scores["bias"].abs().max() < 0.02
    assert scores["coverage_80"].is_between(0.7, 0.93).all()


def test_the_planners_stock_and_budget(sales):
    stock, plan = (pl.read_csv(sales.folder / name) for name in ("stock.csv", "plan.csv"))
    three_weeks = plan.filter(IS_TOTAL).sort("week")["forecast"][:3].sum()
    assert stock.filter(IS_TOTAL)["forecast"].item() == pytest.approx(three_weeks, rel=0.03)
    assert (stock["safety_stock"] / stock["forecast"]).is_between(0.01, 0.3).all()
    budget = pl.read_csv(sales.folder / "budget.csv")
    assert budget.drop_nulls(KEYS)["forecast"].sum() == pytest.approx(20_000)


def test_the_planners_price_cut_has_the_simulated_effect(sales):
    rows = printed(sales, "what-if")
    lift = rows["what_if"].sum() / rows["forecast"].sum()
    assert lift == pytest.approx(0.9**PRICE_ELASTICITY, abs=0.05)
    assert "156 whole weeks" in sales.stderr["init"][0]


def test_the_retail_demo_beats_the_naive_forecast_and_is_labelled(sales):
    scores = printed(sales, "demo").filter(model="published", method="lead 1")
    assert scores["region/store/product"].item() < 0.6
    for command in ("demo", "show", "what-if"):
        assert "SIMULATED" in sales.stderr[command][0]
        assert set(printed(sales, command)["data"]) == {"simulated"}
    assert "(simulated)</title>" in (sales.folder / "shop" / "report.html").read_text("utf-8")


def test_the_retail_demo_never_mixes_with_real_data(sales, tmp_path):
    home = shutil.copytree(sales.folder / "shop", tmp_path / "shop")
    with pytest.raises(InputError, match="never mix"):
        hts("run", "--source", sales.folder / "sales.csv", "--home", home)


def test_each_demo_keeps_out_of_the_others_home(grid, sales):
    demand, shop = grid.folder / "grid", sales.folder / "shop"
    assert _demo_home(shop, is_retail=True).folder == shop
    assert _demo_home(shop, is_retail=False).folder == shop / "demo"
    assert _demo_home(demand, is_retail=True).folder == demand / "demo-retail"
    real = sales.folder / "weekly"
    assert _demo_home(real, is_retail=True).folder == real / "demo-retail"


def test_a_marked_folder_is_a_simulated_source(tmp_path):
    mark_simulated(tmp_path / "exports")
    simulate_sales(weeks=10).write_csv(tmp_path / "exports" / "sales.csv")
    described = ["--time", "week", "--value", "units", "--levels", "store*product", "--horizon", 2]
    hts("init", "--data", tmp_path / "exports", *described, "--home", tmp_path / "home")
    assert "simulated = true" in (tmp_path / "home" / "settings.toml").read_text("utf-8")


def test_the_retail_sample_is_seeded():
    assert simulate_sales(10).equals(simulate_sales(10))
    assert not simulate_sales(10).equals(simulate_sales(10, seed=1))


def test_the_engineers_asset_reads_the_newest_forecast(tmp_path_factory):
    project = follow("dagster", tmp_path_factory)
    orders, total = pl.read_csv(project.folder / "orders.csv"), printed(project, "sql")
    assert orders.height == 9
    assert total["time"].to_list() == ["2024-02-26", "2024-03-04", "2024-03-11", "2024-03-18"]
    assert 0 <= orders["units"].sum() - total["forecast"].sum() < orders.height
    last_weeks = simulate_sales(weeks=60, planned_weeks=0).sort("week").tail(4 * 9)
    assert orders["units"].sum() == pytest.approx(last_weeks["units"].sum(), rel=0.2)

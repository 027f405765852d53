"""Forecasts with a fixed total, directly and by way of `hts allocate`."""

import io

import polars as pl
import pytest

from hts_pipeline import forecast
from hts_pipeline.errors import InputError
from tests.autoforecast.samples import assert_adds_up, months, shops
from tests.autoforecast.test_command import hts

HISTORY = shops(months(48))
AHEAD = months(51)[-3:]
IS_TOP = pl.col("area").is_null()


def run(total=None, **options):
    options |= {"levels": "area/shop", "models": "ets", "methods": "ols", "total": total}
    return forecast(HISTORY, 3, **options).forecasts


@pytest.fixture(scope="module")
def free():
    return run()


def test_one_number_scales_every_series_and_period_alike(free):
    fixed = run(5000)
    ratio = 5000 / free.filter(IS_TOP)["forecast"].sum()
    assert fixed["forecast"].to_list() == pytest.approx(free["forecast"] * ratio)
    assert (fixed["q10"] < fixed["q90"]).all()


def test_a_total_for_each_period_is_certain_and_its_parts_are_not():
    fixed = run(pl.DataFrame({"ds": AHEAD, "plan": [100, 200, 300]}).reverse())
    assert_adds_up(fixed)
    for name in ("forecast", "q03", "q97"):
        assert fixed.filter(IS_TOP)[name].to_list() == pytest.approx([100, 200, 300])
    assert (fixed.filter(~IS_TOP)["q10"] < fixed.filter(~IS_TOP)["q90"]).all()


def test_the_total_covers_the_horizon_asked_for_when_a_grain_lengthens_it():
    top = run(5000, grains="quarter,year").filter(IS_TOP, grain="quarter")
    assert top["forecast"][0] == pytest.approx(5000)


@pytest.mark.parametrize("stamp", ["{}/1/2019", "1/{}/2019", "{}/1/19", "2019-0{}-01"])
def test_the_periods_ahead_settle_whether_the_day_comes_first(tmp_path, stamp):
    rows = "".join(f'{stamp.format(n)},"{n},500.00"\n' for n in (1, 2, 3, 4))
    (tmp_path / "budget.csv").write_text(f"DS,Budget\n{rows}")
    top = run(tmp_path / "budget.csv").filter(IS_TOP)
    assert top["forecast"].to_list() == pytest.approx([1500, 2500, 3500])


@pytest.mark.parametrize(
    ("total", "cause"),
    [
        (-1, "never negative"),
        (float("nan"), "finite"),
        (pl.DataFrame({"ds": AHEAD[:1], "plan": 1}), "no value for 2019-02-01"),
        (pl.DataFrame({"ds": [*AHEAD, AHEAD[0]], "plan": 1}), "several rows for 2019-01-01"),
        (pl.DataFrame({"ds": [*AHEAD, AHEAD[0].replace(day=9)], "plan": 1}), "between periods"),
        (pl.DataFrame({"ds": AHEAD, "plan": 1, "stretch": 2}), "one column of numbers"),
    ],
)
def test_a_total_that_does_not_fit_is_refused(total, cause):
    with pytest.raises(InputError, match=cause):
        run(total)


def test_a_saved_forecast_feeds_allocate_and_gives_what_total_does(tmp_path, monkeypatch, free):
    monkeypatch.chdir(tmp_path)
    HISTORY.write_csv("sales.csv")
    free.write_csv("plan.csv")
    pl.DataFrame({"ds": AHEAD, "budget": [100, 200, 300]}).write_csv("budget.csv")
    direct, split = (
        pl.read_csv(io.StringIO(hts(f"hts {line} --levels area/shop").stdout))
        for line in (
            "forecast sales.csv --horizon 3 --models ets --methods ols --total budget.csv",
            "allocate budget.csv --forecasts plan.csv",
        )
    )
    assert split.drop("budget").equals(direct["area", "shop", "ds"])
    assert split["budget"].to_list() == pytest.approx(direct["forecast"])


def test_budgets_by_key_are_split_by_a_ragged_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sales.csv").write_text("Area,Shop,ds,Units\nN,a,1,3\nN,b,1,1\nS,,1,5\n")
    (tmp_path / "budget.csv").write_text("area,ds,plan\nN,2,100\nS,2,7\n")
    result = hts("hts allocate budget.csv --levels area/shop --history sales.csv --round")
    assert set(result.stdout.split()[1:]) == {
        *(",,2,107", "N,,2,100", "S,,2,7", "N,a,2,75", "N,b,2,25")
    }


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["a,1,3", "A,2,3", "b,1,1"], "several ways"),
        ([f"{shop},{t},{y}" for t in "123" for shop, y in ("a1", "b2", ("All", 3))], "twice"),
    ],
)
def test_allocate_refuses_labels_that_would_be_misread(tmp_path, monkeypatch, rows, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sales.csv").write_text("\n".join(["shop,ds,y", *rows]))
    (tmp_path / "budget.csv").write_text("ds,plan\n4,100\n")
    with pytest.raises(InputError, match=cause):
        hts("hts allocate budget.csv --levels shop --history sales.csv")

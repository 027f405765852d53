"""`overrides`: which series and periods a row means, and what becomes of the forecast."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from hts_pipeline import InputError, forecast
from hts_pipeline.files.ranges import last_days
from tests.autoforecast.samples import assert_adds_up, days, months, shops

QUICK = {"levels": "area/shop", "models": "seasonal_naive", "methods": "bottom_up", "jobs": 1}
QUICK["screen"] = False
MONTHLY = shops(months(48).dt.month_end())  # The forecast is for January to April 2019.


def plan(tmp_path, text, data=MONTHLY, horizon=4, **options):
    (file := tmp_path / "overrides.csv").write_text(text)
    return forecast(data, horizon, overrides=file, **QUICK | options)


def of(result, shop, column="forecast"):
    return result.forecasts.filter(shop=shop)[column].to_numpy()


@pytest.fixture(scope="module")
def free():
    return forecast(MONTHLY, 4, **QUICK)


def test_several_changes_add_up_and_keep_their_intervals(tmp_path, free):
    result = plan(
        tmp_path,
        "Area,Shop,start,end,add,scale,set,reason\n"
        ",a,2019-02,2019-03,50,,,a fair\nsouth,,2019-04-15,,,110%,,\nnorth,b,,2019-01,,,0,shut\n",
    )
    assert_adds_up(result.forecasts)
    for column in ("forecast", "q10", "q90"):
        assert_allclose(of(result, "a", column) - of(free, "a", column), [0, 50, 50, 0], atol=1e-9)
        assert_allclose(of(result, "b", column) / of(free, "b", column), [0, 1, 1, 1])
        assert_allclose(of(result, "c", column) / of(free, "c", column), [1, 1, 1, 1.1])


def test_under_a_fixed_total_the_others_make_up_for_a_change():
    fixed = forecast(MONTHLY, 4, total=3000, **QUICK)
    change = pl.DataFrame({"shop": ["a"], "scale": [2]}).to_pandas()
    result = forecast(MONTHLY, 4, total=3000, overrides=change, **QUICK)
    assert_allclose(of(result, "a"), 2 * of(fixed, "a"))
    assert result.forecasts.drop_nulls("shop")["forecast"].sum() == pytest.approx(3000)


def test_a_month_covers_its_days_and_coarser_grains_follow(tmp_path):
    data = shops(days(119), season=7)  # To the end of April.
    result = plan(tmp_path, "ds,shop,set_sum\n2023-05,a,62\n", data, 31, grains="week")
    assert of(result, "a")[:31].sum() == pytest.approx(62)
    weeks = result.forecasts.filter(shop="a", grain="week")["forecast"]
    assert weeks[0] == pytest.approx(of(result, "a")[:7].sum())


def test_hours_are_on_the_history_s_clock(tmp_path):
    times = pl.datetime_range(
        datetime(2023, 3, 1), datetime(2023, 3, 25, 23), "1h", time_zone="Europe/Berlin", eager=True
    )
    text = "shop,start,end,set\na,2023-03-26 01:00,2023-03-26 03:00,0\n"
    assert np.flatnonzero(of(plan(tmp_path, text, shops(times, 24), 6), "a") == 0).tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("shp,add\na,1\n", "have the column 'shp'"),
        ("shop,amount\na,1\n", "need a column add, scale or set"),
        ("shop,add\nz,1\n", "Not in the hierarchy: 'shop=z'"),
        ("shop,scale\na,+10%\n", "Write 10% more as scale 1.1"),
        ("ds,add\n2018-12,1\n", "total for 2018-12 covers no period"),
        ("ds,add\n7,1\n", "as the history's times"),
        ("area,shop,set\n,,5\n,a,6\n", "2019-01-31: set 5 at total; set 6 at area=north/shop=a"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        plan(tmp_path, text)


def test_a_written_period_ends_on_its_last_day():
    written = ["2024-01-01", "20240101", "1 Jan 2024", "2024-W01", "2024-01", "Jan 2024", "2024Q1"]
    lasts = last_days(pl.Series(written), pl.Series([date(2024, 1, 1)] * len(written)))
    assert lasts.dt.ordinal_day().to_list() == [1, 1, 1, 7, 31, 31, 91]

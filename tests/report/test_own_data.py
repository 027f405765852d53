"""`forecast`'s report in a browser, against the frames that it returns."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hts_pipeline import InputError, forecast, from_keys
from hts_pipeline.hierarchy.lineage import series_parents
from hts_pipeline.report.series import pick_series
from tests.autoforecast.samples import days, hide_from, months, shops
from tests.pipeline.support import hts
from tests.report.support import drawn_charts, fits_the_screen, number, opened, points, rows, traces

QUICK = {"models": "naive,seasonal_naive", "jobs": 1}
MARKUP = "</script><b>x</b><img src=x onerror=alert(1)><!-- {{ 7 * 7 }} %{y} &amp;"


def by_time(frame, column):
    return dict(frame.select(pl.col("ds").cast(pl.String), column).rows())


def test_the_page_shows_the_result(page, tmp_path):
    times = months(60)
    gap = (pl.col("shop") == "a") & (pl.col("ds") == times[30])
    data = shops(times).with_columns(pl.when(~gap).then("y"))
    file = tmp_path / "shops.html"
    result = forecast(data, 6, levels="area/shop", report=file, **QUICK)
    with opened(page, file):
        assert len(drawn_charts(page)) == 9
        total = result.forecasts.filter(pl.col("area").is_null())["forecast"]
        tiles = [number(text) for text in page.locator("#glance .figure").all_inner_texts()]
        year_before = data.filter(pl.col("ds").is_between(times[48], times[53]))["y"].sum()
        assert tiles[:3] == approx([total[0], total.max(), total.sum()], abs=0.5)
        assert tiles[3] == approx(100 * (total.sum() / year_before - 1), abs=0.05)

        page.click("#parts >> text=north")
        page.click("#parts >> text=north / b")
        fan, expected = traces(page, "fan-chart"), result.forecasts.filter(shop="b")
        assert points(fan["Forecast"]) == approx(by_time(expected, "forecast"))
        assert fan["94% interval"]["y"][:-1] == approx([*expected["q03"], *expected["q97"][::-1]])
        assert points(fan["Observed"]) == approx(by_time(data.filter(shop="b").tail(48), "y"))

        # Seasonal naive wins, and its last tested forecast is the values of a year before.
        lines, history = traces(page, "method-chart-2"), data.filter(shop="c")
        assert points(lines["Observed"]) == approx(by_time(history.tail(6), "y"))
        assert lines["base"]["y"] == lines["ols"]["y"] == approx(history["y"][42:48].to_list())

        page.click("#level >> text=area/shop")
        scores = result.comparison.select("model", "method", "rmsse_area/shop").rows()
        shown = {tuple(row[0].split()[:3:2]): number(row[1]) for row in rows(page, ".leaderboard")}
        assert shown == approx({(model, method): x for model, method, x in scores}, abs=6e-4)
        assert list(points(traces(page, "episode-chart")["Imputed"])) == [str(times[30])]


def test_a_screened_value_is_shown_with_its_reason(page, tmp_path):
    times = months(60)
    slip = (pl.col("shop") == "b") & (pl.col("ds") == times[40])
    data = shops(times).with_columns(y=pl.when(slip).then(1e6).otherwise("y"))
    forecast(
        data.rename({"shop": "reason"}), 3, levels="reason", report=tmp_path / "a.html", **QUICK
    )
    with opened(page, tmp_path / "a.html"):
        assert [(row[0], row[3]) for row in rows(page, "#quality")] == [("b", "spike")]
        rejected = traces(page, "episode-chart")["Reported and rejected"]
        assert (rejected["x"], rejected["customdata"]) == ([str(times[40])], [1e6])


def test_users_text_stays_text(page, tmp_path):
    key, value, covariate = "<i>shop", f"y{MARKUP}", "<u>price"
    data = shops(months(42)).with_columns(shop=pl.col("shop") + MARKUP, price=pl.col("y") % 7)
    data = hide_from(data, months(42)[40]).with_columns(
        pl.when(pl.int_range(pl.len()) != 9).then("y")
    )
    data = data.rename({"shop": key, "y": value, "price": covariate})
    file = tmp_path / "markup.html"
    forecast(data, 2, value=value, levels=key, covariates=[covariate], report=file, **QUICK)
    page.set_viewport_size({"width": 390, "height": 800})
    with opened(page, file):
        page.click("#parts button")
        assert page.inner_text("#fan-chart h3") == f"a{MARKUP}"
        assert page.inner_text("h1") == f"Forecast of {value}"
        assert page.text_content("#response-chart .xtitle") == covariate
        assert not page.locator("img, u, b:not(.whisker b), i:not(:empty)").count()
        assert page.locator(".label").first.inner_text() == "Perfect-foresight covariates"
        assert "response-chart" in drawn_charts(page) and fits_the_screen(page)


@pytest.mark.parametrize(
    ("times", "values", "horizon", "options"),
    [
        (pl.Series([1, 2, 3]), [0, 0, 0], 1, {}),
        (days(70), -1e40 * (2 + np.sin(np.arange(70))), 14, {"grains": "day,week"}),
    ],
    ids=["three numbered zeros", "huge negatives in two grains"],
)
@pytest.mark.sampled(every=2)
def test_unusual_single_series(page, tmp_path, times, values, horizon, options):
    file = tmp_path / "one.html"
    data = pl.DataFrame({"ds": times, "y": pl.Series(values, dtype=pl.Float64)})
    result = forecast(data, horizon, report=file, **QUICK, **options).forecasts
    expected = result.filter(grain="day") if options else result
    with opened(page, file):
        assert traces(page, "fan-chart")["Forecast"]["y"] == approx(expected["forecast"].to_list())
        assert drawn_charts(page)[:2] == ["glance-chart", "fan-chart"]
        listed = sorted(row[0].split()[0] for row in rows(page, ".leaderboard"))
        assert listed == ["naive", "seasonal_naive"]
        assert "bottom_up" not in page.inner_text("#accuracy")


def test_thousands_of_series_make_a_small_page(tmp_path):
    shop, month = np.indices((1200, 12)).reshape(2, -1)
    data = pl.DataFrame({"area": shop % 30, "shop": shop, "ds": month, "y": shop + month % 2.0})
    file = tmp_path / "many.html"
    forecast(data, 2, levels="area/shop", models="naive", methods="ols", jobs=1, report=file)
    text = file.read_text("utf-8")
    assert "holds 500 of the 1,231 series" in text and len(text) < 6e6
    assert '"29 / 1199"' in text and '"0 / 0"' not in text


@given(st.sets(st.tuples(*[st.sampled_from("abc")] * 3), min_size=1), st.integers(1, 40))
def test_every_series_picked_is_reached_through_totals_that_hold_it(keys, most):
    hierarchy = from_keys(pl.DataFrame(sorted(keys), ["x", "y", "z"], orient="row"), "x/y*z")
    picked = pick_series(hierarchy, hierarchy.sizes.astype(float), most)
    assert picked[0] == 0 and len(picked) <= max(most, 4)
    assert most < hierarchy.n_nodes or len(picked) == hierarchy.n_nodes
    leaves = hierarchy.summing.toarray()[picked]
    above = series_parents(hierarchy)
    for position, row in list(enumerate(picked))[1:]:
        parents = [picked.index(parent) for parent in above[row] if parent in picked]
        assert parents and all(parent < position for parent in parents)
        assert (leaves[parents] >= leaves[position]).all()


def test_the_command_writes_it_and_never_over_the_data(tmp_path):
    data = tmp_path / "shops.csv"
    shops(months(30)).write_csv(data)
    options = ["--horizon", 2, "--levels", "shop", "--models", "naive", "--jobs", 1]
    result = hts("forecast", data, *options, "--report", tmp_path / "shops.html")
    assert result.stdout.startswith("shop,ds,forecast"), result.stderr
    assert "Forecast of y" in (tmp_path / "shops.html").read_text("utf-8")
    with pytest.raises(InputError, match=r"ends in \.html"):
        forecast(data, 2, levels="shop", report=data)

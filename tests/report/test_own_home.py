"""The report of a home of one's own data, in a browser, against its tables as SQL reads them."""

import sqlite3
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

from hts_pipeline.datasets.own.setup import initialise
from hts_pipeline.home import Home
from hts_pipeline.summaries.report import write_report
from tests.pipeline.support import build_days, days, sql
from tests.report.support import (
    drawn_charts,
    fits_the_screen,
    number,
    opened,
    points,
    rows,
    sections,
    traces,
)

DAYS = pl.date_range(date(2022, 9, 1), date(2023, 4, 28), eager=True)
MONTHS = pl.date_range(date(2018, 1, 1), date(2022, 12, 1), "1mo", eager=True)


def simulated(times, season, **keys):
    data = pl.DataFrame({"ds": times}).with_row_index("step")
    for name, values in keys.items():
        data = data.join(pl.DataFrame({name: list(values)}), how="cross")
    wave = 100 + 20 * np.sin(2 * np.pi * data["step"].to_numpy() / season)
    return data.drop("step").with_columns(y=np.random.default_rng(0).normal(wave, 3))


def home_of(folder, data, span, horizon, models=("naive", "seasonal_naive"), **described):
    if isinstance(data, pl.DataFrame):
        data.write_parquet(folder / "data.parquet")
        data = str(folder / "data.parquet")
    home, described = Home.at(folder / "home"), {"time": "ds", "value": "y"} | described
    initialise(home, data, described, list(models), horizon=horizon, workers=1)
    build_days(home.folder, span)
    return home


@pytest.mark.slow
def test_monthly_crossed_groups_whose_keys_have_our_columns_names(page, tmp_path):
    gap = (pl.col("day") == "a") & (pl.col("row") == "x") & (pl.col("ds") == date(2022, 3, 1))
    data = simulated(MONTHS, 12, day="ab", row="xy").with_columns(pl.when(~gap).then("y"))
    span = days("2021-09-01", "2022-12-01")
    home = home_of(tmp_path, data.rename({"y": "trips"}), span, 12, value="trips", levels="day*row")
    page.clock.set_fixed_time(datetime(2023, 2, 20, tzinfo=UTC))
    with opened(page, write_report(home)):
        assert len(drawn_charts(page)) == 10 and page.is_hidden("#stale")
        assert page.inner_text("h1") == "Forecast of trips" and "peaks" not in sections(page)
        assert "for January 2023 against a typical month" in page.inner_text("#drivers")
        assert "From January 2023 to December 2023" in page.inner_text("#glance")
        assert "November 2021 to December 2022, on months" in page.inner_text("#accuracy")
        assert not {"MW", "hour", "hours", "demand"} & set(page.inner_text("main").split())

        page.select_option("#fan-series", label="a / x")
        page.fill("#fan-origin", "10")
        of = """published_forecasts where day = 'a' and "row" = 'x' and origin = '2022-09-01'"""
        stored = dict(sql(home.folder, f"select time::text, forecast from {of}").rows())
        assert points(traces(page, "fan-chart")["Forecast"]) == approx(stored)
        assert "from the data to September 2022" in page.inner_text("#fan-chart .note")

        total = "forecast_metrics where series_id = 'total' and period >= '2021-11-01'"
        board = "select model || ' · ' || method, avg(mase) from {} and lead = 1 group by 1"
        shown = {" ".join(r[0].split()[:3]): number(r[1]) for r in rows(page, ".leaderboard")}
        assert shown == approx(dict(sql(home.folder, board.format(total)).rows()), abs=6e-4)
        covered = f"select 100 * avg(coverage_80) from {total} and is_published and lead <= 2"
        bar = traces(page, "coverage-chart")["Leads 1–2 (26 months)"]
        assert bar["y"][1] == approx(sql(home.folder, covered).item())
        assert points(traces(page, "flag-chart")["missing"])["2022-03-01"] == 1
        assert list(points(traces(page, "episode-chart")["Imputed"])) == ["2022-03-01"]

        page.clock.set_fixed_time(datetime(2023, 3, 5, tzinfo=UTC))
        page.reload()
        assert "2023-01-01 at 00:00 UTC, 63 days ago" in page.inner_text("#stale")
    earlier = write_report(home, days=1, until=date(2022, 6, 15)).read_text("utf-8")
    assert "From July 2022 to June 2023" in earlier and "2021 to June 2022" in earlier


@pytest.mark.slow
def test_daily_zeros_with_a_covariate_taken_as_known(page, tmp_path):
    random = np.random.default_rng(1)
    data = simulated(pl.date_range(date(2023, 1, 1), date(2023, 6, 7), eager=True), 7, item="abc")
    price = random.uniform(1, 2, data.height)
    sold = pl.Series(random.poisson(4 - 1.8 * price))
    data = data.with_columns(y=pl.when(pl.col("ds") <= date(2023, 5, 31)).then(sold), model=price)
    span = days("2023-05-22", "2023-05-31")
    home = home_of(tmp_path, data, span, 7, ["ets"], levels="item", covariates=["model"])
    page.set_viewport_size({"width": 390, "height": 800})
    with opened(page, write_report(home, days=7)):
        labelled = sections(page, "section:has(.label)")
        assert labelled == ["glance", "fans", "peaks", "drivers", "methods", "accuracy"]
        assert "take the covariates as known in advance" in page.inner_text("main")
        assert "25 May 2023 to 31 May 2023" in page.inner_text("#accuracy")
        assert page.text_content("#response-chart .xtitle") == "model"
        assert "response-chart" in drawn_charts(page) and fits_the_screen(page)


@pytest.mark.parametrize("zone", [None, "America/Chicago"])
@pytest.mark.sampled(every=2)
def test_quarter_hours_on_their_own_clock(page, tmp_path, zone):
    ends = datetime(2023, 2, 20), datetime(2023, 3, 16)
    times = pl.datetime_range(*ends, "15m", closed="left", time_zone=zone, eager=True)
    data = simulated(times, 96, feeder="ab").with_columns(
        pl.when(pl.int_range(pl.len()) != 4000).then("y")
    )
    home = home_of(tmp_path, data, days("2023-03-10", "2023-03-15"), 96, levels="feeder")
    with opened(page, write_report(home)):
        assert len(drawn_charts(page)) == 9
        forecast = traces(page, "fan-chart")["Forecast"]
        assert list(points(forecast))[::95] == ["2023-03-16 00:00", "2023-03-16 23:45"]
        newest = "select forecast from published_forecasts where series_id = 'total' order by"
        stored = sql(home.folder, f"{newest} origin desc, time limit 96")["forecast"]
        assert forecast["y"] == approx(stored.to_list())
        assert ("America/Chicago" in page.inner_text("#fan-chart .note")) == bool(zone)
        assert traces(page, "time-chart")["Published"]["x"][-1] == "2023-03-15"
        assert "on 15-minute periods" in page.inner_text("#accuracy")
        assert "7 days earlier" in traces(page, "glance-chart")
        gap = f"{times[2000]:%Y-%m-%d %H:%M}"
        assert list(points(traces(page, "episode-chart")["Imputed"])) == [gap]


@pytest.mark.parametrize(
    ("times", "span", "scored"),
    [
        (DAYS.filter(DAYS.dt.weekday() < 6), "2023-04-17", "24 April 2023 to 28 April 2023"),
        (DAYS.filter(DAYS.dt.weekday() == 5), "2023-01-06", "27 January 2023 to 28 April 2023"),
    ],
    ids=["working days", "weeks"],
)
def test_days_are_the_calendars_but_long_periods_are_never_too_few(tmp_path, times, span, scored):
    data = simulated(times, 5, shop="ab")
    home = home_of(tmp_path, data, days(span, "2023-04-28"), 3, ["naive"], levels="shop")
    assert f"{scored}, on " in write_report(home, days=7).read_text("utf-8")


def test_a_young_single_series_from_a_database_that_is_never_named(page, tmp_path):
    database = sqlite3.connect(tmp_path / "private.db")
    database.execute("create table ledger (ds text, y real)")
    sales = simulated(MONTHS[:9], 12).cast({"ds": pl.String})
    database.executemany("insert into ledger values (?, ?)", sales.rows())
    database.commit()
    database.close()
    source = f"sqlite:///{tmp_path / 'private.db'}"
    home = home_of(tmp_path, source, days("2018-09-01"), 3, query="select * from ledger")
    (tmp_path / "private.db").unlink()
    file = write_report(home)
    assert not any(word in file.read_text("utf-8") for word in ("private.db", "from ledger"))
    with opened(page, file):
        assert drawn_charts(page)[:4] == ["glance-chart", "fan-chart", "time-chart", "lead-chart"]
        listed = sorted(row[0].split()[0] for row in rows(page, ".leaderboard"))
        assert listed == ["naive", "seasonal_naive"]
        assert "bottom_up" not in page.inner_text("body")

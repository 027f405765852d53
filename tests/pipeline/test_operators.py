"""The operators' forecasts for today: what an origin may read, and what is kept of it."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange, end_of
from hts_pipeline.home import Home
from hts_pipeline.settings import remember
from hts_pipeline.sources.eia_balance import SUPPLY
from tests.pipeline.support import altered, as_source, build, days, few, sql
from tests.sources.stub_eia import KEY, StubEia

DAY = days("2023-02-05")
ORIGIN = end_of(DAY.last)
ZONES = {"PJM": "America/New_York", "ERCO": "America/Chicago", "CISO": "America/Los_Angeles"}
DEMAND = few(days("2023-01-21", "2023-02-08"), tuple(ZONES))
STATED = "operator_forecast_mw"
# When 6 February, the day of issue, ends on each operator's clock.
MIDNIGHT = pl.col("series_id").replace_strict(
    {
        code: datetime(2023, 2, 7, hour, tzinfo=UTC)
        for code, hour in zip(ZONES, (5, 6, 8), strict=True)
    }
)
HOUR = pl.col("hour_ending")
TODAY = DEMAND.filter(HOUR.is_between(MIDNIGHT - pl.duration(hours=23), MIDNIGHT)).drop(
    "reported_mw", *SUPPLY
)
OF_ORIGIN = f"where origin = '{ORIGIN}' order by all"


def stored(home, table="operator_forecasts"):
    return sql(home, f"select series_id, hour_ending, {STATED} from {table} {OF_ORIGIN}")


def as_filed(demand):
    """The file on the day of issue: demand to each last midnight, then forecasts alone."""
    today = demand.filter(HOUR <= MIDNIGHT)
    return altered(today, MIDNIGHT - pl.duration(days=1) < HOUR, None)


def forecasts(folder, demand, **settings):
    build(
        folder / "home", as_source(demand, folder / "source"), DAY, models=["ensemble"], **settings
    )
    rows = sql(folder / "home", f"select * exclude issued_at from base_forecasts {OF_ORIGIN}")
    assert rows["fallback"].is_null().all()
    return rows


@pytest.fixture(scope="module")
def month():
    return few(days("2023-01-02", "2023-02-08"), tuple(ZONES))


@pytest.fixture(scope="module")
def live(month, tmp_path_factory):
    return forecasts(tmp_path_factory.mktemp("live"), as_filed(month))


def test_tomorrows_forecast_and_later_demand_change_nothing(month, live, tmp_path):
    changed = altered(month, HOUR > MIDNIGHT, pl.col(STATED) * 1.1, STATED)
    changed = altered(changed, HOUR > ORIGIN, pl.col("reported_mw") * 1.1)
    assert forecasts(tmp_path, changed).equals(live)


def test_todays_forecast_moves_ours_and_the_totals(month, live, tmp_path):
    today = MIDNIGHT - pl.duration(days=1) < HOUR
    raised = forecasts(tmp_path, as_filed(altered(month, today, pl.col(STATED) * 1.05, STATED)))
    rises = live.with_columns(rise=raised["forecast_mw"] / live["forecast_mw"])
    first_day = rises.filter(pl.col("hour_ending") <= end_of(date(2023, 2, 6)))
    assert (first_day.group_by("series_id").agg(pl.mean("rise"))["rise"] > 1.001).all()


def test_the_rows_after_the_last_demand_are_stored_to_each_local_midnight(tmp_path):
    build(tmp_path / "home", as_source(as_filed(DEMAND), tmp_path / "source"), DAY)
    assert TODAY.height == 3 * 24
    assert stored(tmp_path / "home").equals(TODAY)


def test_a_forecast_issued_before_operators_file_gets_the_day_before(tmp_path):
    build(tmp_path / "home", as_source(DEMAND, tmp_path / "source"), DAY, issue_time="09:00")
    ends = stored(tmp_path / "home").group_by("series_id").agg(HOUR.max())
    assert set(ends["hour_ending"].dt.date()) == {date(2023, 2, 6)}


@pytest.mark.slow
def test_what_a_live_forecast_saw_outlasts_revisions_and_a_reissue(tmp_path):
    home = tmp_path / "home"
    build(home, as_source(as_filed(DEMAND), tmp_path / "source"), DAY, live=True)
    first = stored(home)
    revised = as_source(DEMAND.with_columns(pl.col(STATED) + 7), tmp_path / "source")
    build(home, revised, days("2023-02-05", "2023-02-06"))
    assert stored(home).equals(first)
    build(home, revised, DAY, reissue=True)
    assert stored(home).equals(first.with_columns(pl.col(STATED) + 7))
    assert stored(home, "superseded_operator_forecasts").equals(first)


@pytest.mark.parametrize("origin_hour", [0, 12])
def test_the_api_gives_todays_forecast_before_the_files_have_it(
    tmp_path, httpserver, monkeypatch, origin_hour
):
    monkeypatch.setenv("EIA_API_KEY", KEY)
    eia = StubEia(httpserver)
    eia.publish_files(DEMAND.filter(pl.col("hour_ending") <= MIDNIGHT - pl.duration(days=2)))
    eia.publish_api(altered(DEMAND, pl.col("hour_ending") > ORIGIN + timedelta(hours=12), None))
    clock = {"origin_hour": origin_hour, "issue_time": "13:15"}
    remember(Home.at(tmp_path), api_url=eia.api_url, **clock)
    day = open_dataset(Home.at(tmp_path)).partitions.newest_ended(ORIGIN + timedelta(hours=13))
    build(tmp_path, eia.files_url, DayRange(day, day))
    newest = "qualify origin = max(origin) over () order by all"
    rows = sql(
        tmp_path, f"select series_id, hour_ending, {STATED} from operator_forecasts {newest}"
    )
    assert rows.equals(TODAY)

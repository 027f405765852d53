"""The hour at which partitions end, and the time at which their forecasts go out."""

import shutil
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
import time_machine
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from hts_pipeline import build_definitions
from hts_pipeline.cli.main import app
from hts_pipeline.datasets import dataset_shape, open_dataset
from hts_pipeline.days import DAY, HOUR
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.hourly import Days
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.structural.model import _inputs as structural_inputs
from hts_pipeline.hierarchy import from_summing_matrix
from hts_pipeline.home import Home
from hts_pipeline.orchestration.location import Location
from hts_pipeline.pipeline.checks import checks_of
from hts_pipeline.pipeline.freshness import day_due
from hts_pipeline.settings import remember
from tests.pipeline.support import altered, as_source, assert_same, build, days, few, snapshot, sql
from tests.pipeline.test_determinism import weather_file
from tests.pipeline.test_tomorrow import assert_tomorrow_is_scored, tomorrows
from tests.sources.demand import HOUR_ENDING
from tests.sources.stub_eia import KEY, StubEia

MINUTE = HOUR / 60


def home_with(folder, text):
    (folder / "settings.toml").write_text(f'source = "files"\n{text}\n')
    return Home.at(folder)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("", "2023-03-02T16:15Z"),
        ('issue_time = "9:05"', "2023-03-02T09:05Z"),
        ("issue_time = 00:00:00", "2023-03-02T00:00Z"),
        ('origin_hour = 12\nissue_time = "13:15"', "2023-03-02T13:15Z"),
        ('origin_hour = 23\nissue_time = "00:20"', "2023-03-03T00:20Z"),
    ],
)
def test_a_day_falls_due_when_its_forecast_goes_out(tmp_path, text, moment):
    dataset, moment = open_dataset(home_with(tmp_path, text)), datetime.fromisoformat(moment)
    assert dataset.issue_moment(date(2023, 3, 1)) == moment
    with time_machine.travel(moment.timestamp() - 1, tick=False):
        assert day_due(dataset) == date(2023, 2, 28)
    with time_machine.travel(moment, tick=False):
        assert day_due(dataset) == date(2023, 3, 1)
    (schedule,) = build_definitions(tmp_path).schedules
    assert schedule.cron_schedule == f"{moment.minute} * * * *"


@pytest.mark.parametrize("value", ['"24:00"', '"4pm"', '"13:15-05:00"', "1315", "13:15:30"])
def test_a_wrong_issue_time_is_named_and_the_assets_still_load(tmp_path, value):
    home = home_with(tmp_path, f"issue_time = {value}")
    with pytest.raises(InputError, match=r'issue_time in .*such as "13:15"'):
        open_dataset(home)
    issued = dataset_shape(home).issue_moment(date(2023, 3, 1))
    assert issued == datetime(2023, 3, 2, 16, 15, tzinfo=UTC)


@pytest.mark.slow
def test_a_home_of_72_hour_forecasts_keeps_them_and_runs_on(source, tmp_path):
    naive = {"models": ["seasonal_naive"], "live": True}
    build(tmp_path, source, days("2023-02-01", "2023-02-02"), horizon=72, **naive)
    before = snapshot(tmp_path, days("2023-01-29", "2023-02-02"), without=())
    build(tmp_path, source, days("2023-02-02", "2023-02-06"), **naive)
    after = snapshot(tmp_path, days("2023-01-29", "2023-02-02"), without=())
    for name in ("published_forecasts", "published_daily"):
        assert before[name].height and after[name].equals(before[name])
    for name in ("base_forecasts", "reconciled_forecasts"):
        kept = before[name].join(after[name], on=before[name].columns, nulls_equal=True)
        assert kept.height == before[name].height
    leads = "select max(date_diff('hour', origin, hour_ending)) from published_forecasts"
    assert sql(tmp_path, leads).item() == 96
    scored = "select sum(tomorrow_hours) from forecast_metrics where series_id = 'US48'"
    assert sql(tmp_path, scored).item() == 6 * 24


@pytest.mark.slow
def test_a_desk_issues_at_13_15_from_demand_to_noon(httpserver, tmp_path, monkeypatch):
    """The files are yesterday's, and the API has every hour up to the one that has just ended."""
    monkeypatch.setenv("EIA_API_KEY", KEY)
    eia = StubEia(httpserver)
    demand = few(days("2023-06-10", "2023-07-02"), ("CISO", "ERCO", "PJM"))
    origin = datetime(2023, 7, 2, 12, tzinfo=UTC)
    filed = demand.filter(origin - 8 * HOUR >= HOUR_ENDING)
    eia.publish_files(altered(filed, origin - 32 * HOUR < HOUR_ENDING, None))
    home = Home.at(tmp_path)
    remember(home, source=eia.files_url, api_url=eia.api_url, origin_hour=12, issue_time="13:15")
    remember(home, models=["ensemble", "seasonal_naive"], methods=["bottom_up"], workers=1)

    with time_machine.travel(origin + 75 * MINUTE):
        eia.publish_api(altered(demand, origin <= HOUR_ENDING, None))
        assert open_dataset(home).source.newest_day() == date(2023, 6, 30), "noon is not in yet"
        eia.publish_api(altered(demand, origin + HOUR < HOUR_ENDING, None))
        result = CliRunner().invoke(app, ["run", "--home", str(tmp_path)], catch_exceptions=False)
        assert "demand to 2023-07-02 12:00 UTC" in result.stderr and "behind" not in result.stderr
        assert set(pl.read_csv(result.stdout.encode())["local_day"]) == {"2023-07-03"}
        assert CliRunner().invoke(app, ["status", "--home", str(tmp_path)]).exit_code == 0
        partitions = Location(tmp_path).partitions
        assert partitions.get_last_partition_key() == "2023-07-01"
        assert partitions.time_window_for_partition_key("2023-07-01").end == origin

    stored = sql(tmp_path, "from demand_raw")
    expected = demand.filter(HOUR_ENDING.is_between(origin - 23 * DAY, origin, "right"))
    assert_frame_equal(stored.select(demand.columns), expected, check_row_order=False)
    assert stored.filter("from_api")["hour_ending"].min() == origin - 31 * HOUR
    repeated = sql(
        tmp_path,
        f"""select forecast_mw = reported_mw from base_forecasts f join demand_raw r
        on f.series_id = r.series_id and f.hour_ending = r.hour_ending + interval 24 hour
        where model = 'seasonal_naive' and origin = '{origin}'""",
    )
    assert repeated.height == 3 * 24 and repeated.to_series().all()
    assert "Monday 3 July 2023" in home.report.read_text("utf-8")


@pytest.fixture(scope="module")
def at_noon(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("noon")
    remember(Home.at(folder), source=source, origin_hour=12, issue_time="13:15")
    build(folder, source, days("2023-03-12", "2023-03-13"))
    return folder


def test_scores_follow_the_origin_hour(at_noon):
    span = days("2023-03-12", "2023-03-13")
    assert_tomorrow_is_scored(at_noon, tomorrows(at_noon, span, "75 minute", hour=12))
    peaks = sql(
        at_noon,
        """with actuals as (
            select series_id, max(demand_mw) as actual,
            max(hour_ending - interval 13 hour)::date as day,
            timezone(time_zone, hour_ending - interval 1 hour)::date as local_day
            from hierarchy_demand join hierarchy_nodes using (series_id) group by all
            having count(*) >= 23
        )
        select tomorrow_peak_error, peak_mw / actual - 1 from forecast_metrics
        join actuals using (series_id, day) join published_daily using (series_id, local_day)
        where tomorrow_peak_error is not null and local_day = origin::date + 1""",
    )
    assert peaks.height > 10
    np.testing.assert_allclose(*peaks.to_numpy().T)


@pytest.mark.slow
def test_demand_after_noon_changes_nothing(demand, source, tmp_path):
    """Nor does weather issued after 13:15. One home runs a range, and the other the day alone."""
    day, origin = days("2023-02-10"), datetime(2023, 2, 11, 12, tzinfo=UTC)
    changed = altered(demand, origin < HOUR_ENDING, pl.col("reported_mw") * 1.4)
    # No operator's day of the 11th goes past 08:00 on the 12th.
    changed = altered(changed, origin + 20 * HOUR < HOUR_ENDING, 5.0, "operator_forecast_mw")
    homes = {
        "range": (as_source(changed, tmp_path / "changed"), days("2023-02-09", "2023-02-12")),
        "alone": (source, day),
    }
    for name, (files, span) in homes.items():
        cut = origin + 75 * MINUTE if name == "range" else None
        weather = weather_file(demand, tmp_path / f"{name}.parquet", after=cut)
        clock = {"origin_hour": 12, "issue_time": "13:15"}
        remember(Home.at(tmp_path / name), source=files, **clock)
        build(tmp_path / name, files, span, models=["ensemble", "ets"], weather=weather)
    alone = snapshot(tmp_path / "alone", day)
    assert_same(alone, snapshot(tmp_path / "range", day))
    assert alone["demand_clean"]["hour_ending"].max() == origin
    assert set(alone["weather"]["origin"]) == set(alone["published_daily"]["origin"]) == {origin}
    assert alone["base_forecasts"]["fallback"].is_null().all()


@pytest.mark.parametrize(("hour", "local_date"), [(0, 4), (12, 4), (22, 5)])
def test_models_keep_the_local_calendar(tmp_path, hour, local_date):
    """Partition 4 July holds the holiday's daytime, unless it starts that evening."""
    partitions = dataset_shape(home_with(tmp_path, f"origin_hour = {hour}")).partitions
    start, values = partitions.origin(date(2023, 7, 3)), np.ones((1, 24))
    hierarchy, zones = from_summing_matrix(np.ones((1, 1)), ["town"]), ("America/New_York",)
    panel = Panel(hierarchy, partitions.frequency, values, values, start=start, time_zones=zones)
    seen = Days.of(panel, 0)
    assert seen.first_day == date(2023, 7, local_date)
    clock = structural_inputs(seen, 0, 0, "US").clock
    assert round(clock[0] % 1 * 24) == (hour - 4) % 24


def test_a_retirement_is_no_gap_at_another_hour(tmp_path):
    source = as_source(few(days("2021-08-10", "2021-09-05"), ("AEC", "SOCO")), tmp_path / "files")
    span = days("2021-08-30", "2021-09-02")
    run = build(tmp_path, source, span, origin_hour=12, models=["seasonal_naive"])
    assert [check.name for check in checks_of(run.dataset) if check.inspect(run).bad_days] == []


def test_a_record_keeps_its_origin_hour(at_noon, built, tmp_path):
    for folder, stored, wanted in (built, 0, 12), (at_noon, 12, 0):
        home = Home.at(shutil.copytree(folder, tmp_path / str(stored)))
        remember(home, origin_hour=wanted)
        for command in "run", "report", "status", "repair":
            error = CliRunner().invoke(app, [command, "--home", str(home.folder)]).exception
            assert isinstance(error, InputError) and f"Set origin_hour = {stored} in" in str(error)
        assert sql(home.folder, "from published_forecasts").height, "the record can be exported"

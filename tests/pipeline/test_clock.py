"""The hour at which partitions end, and the time at which their forecasts go out."""

from datetime import UTC, date, datetime

import pytest
import time_machine

from hts_pipeline import build_definitions
from hts_pipeline.datasets import dataset_shape, open_dataset
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.freshness import day_due
from tests.pipeline.support import build, days, snapshot, sql


def home_with(folder, text):
    (folder / "settings.toml").write_text(f'source = "files"\n{text}\n')
    return Home.at(folder)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("", "2023-03-02T16:15Z"),
        ('issue_time = "9:05"', "2023-03-02T09:05Z"),
        ("issue_time = 00:00:00", "2023-03-02T00:00Z"),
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

"""Real EIA data, across AEC's retirement and PJM's 2,147,480,000 MW."""

import pytest

from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.pipeline.checks import checks_of
from hts_pipeline.summaries.scores import leaderboard
from tests.pipeline.support import build, days, sql

pytestmark = pytest.mark.slow

AUTUMN = days("2021-08-29", "2021-10-21")


@pytest.fixture(scope="module")
def run(shared, tmp_path_factory):
    source = tmp_path_factory.mktemp("eia")
    for file in (shared / "eia930").glob("EIA930_BALANCE_2021_*"):
        (source / file.name).symlink_to(file)
    return build(tmp_path_factory.mktemp("real"), str(source), AUTUMN, models=["ets"], horizon=24)


def test_every_day_is_complete_coherent_and_scored(run):
    for check in checks_of(run.dataset):
        if check.is_blocking or check.name == "completeness":
            assert not check.inspect(run).bad_days
    members = """select origin::date::text, count(distinct series_id) from published_forecasts
        where origin between '2021-09-01' and '2021-09-02' group by all order by all"""
    assert sql(run.dataset.home.folder, members).rows() == [("2021-09-01", 68), ("2021-09-02", 67)]
    scored = "select count(distinct day) from forecast_metrics"
    assert sql(run.dataset.home.folder, scored).item() == len(AUTUMN)


def test_the_absurd_value_stays_out_of_the_totals(run):
    assert (
        sql(run.dataset.home.folder, "select max(reported_mw) from demand_raw").item()
        == 2_147_480_000
    )
    assert (
        sql(run.dataset.home.folder, "select max(demand_mw) from hierarchy_demand").item() < 750_000
    )


def test_ets_beats_the_naive_forecast_at_every_level(run):
    board = leaderboard(run.dataset, AUTUMN).filter(model="ets", method="base")
    assert max(board.select(LEVELS).row(0)) < 0.95

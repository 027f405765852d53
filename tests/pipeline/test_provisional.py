"""Forecasts from doubtful data are marked, and replaced when the source is corrected."""

from datetime import date

import polars as pl
import pytest

from hts_pipeline.datasets import open_dataset
from hts_pipeline.home import Home
from hts_pipeline.pipeline.catch_up import ranges_due
from hts_pipeline.pipeline.record import live_days, provisional_days
from tests.pipeline import own
from tests.pipeline.support import (
    altered,
    as_source,
    assert_same,
    build,
    build_days,
    dataset_at,
    days,
    during,
    few,
    snapshot,
)

NAIVE = {"models": ["seasonal_naive"], "methods": ["bottom_up"]}
DEMAND = few(days("2023-01-01", "2023-02-13"), ("BANC", "CISO", "ERCO", "PJM"))
DAY, LATER = days("2023-02-10"), days("2023-02-13")
FORECASTS = ["base_forecasts", "reconciled_forecasts", "published_forecasts", "published_daily"]


def scaled(factor, span=DAY, series=None):
    return altered(DEMAND, during(span, series), pl.col("reported_mw") * factor)


def issue(folder, demand, span=DAY):
    known = demand.filter(during(days("2023-01-01", str(span.last))))
    build(folder / "home", as_source(known, folder / "source"), span, live=True, **NAIVE)
    return folder / "home"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return snapshot(issue(tmp_path_factory.mktemp("sound"), DEMAND), DAY)


@pytest.mark.parametrize("factor", [0, 10])
@pytest.mark.sampled(every=2)
def test_a_day_of_fills_is_marked_everywhere_and_replaced(tmp_path, factor, undisturbed):
    home = issue(tmp_path, scaled(factor))
    doubted = snapshot(home, DAY)
    for arguments in (["show", "ERCO"], ["show", "US48", "--daily"]):
        result = own.command(*arguments, "--home", home)
        assert "PROVISIONAL: 100% of the newest data" in result.stderr
        assert "provisional" in result.stdout.splitlines()[0]
    status = own.CliRunner().invoke(own.app, ["status", "--home", str(home)]).stdout
    assert "provisional" in status
    own.command("report", "--home", home)
    page = (home / "report.html").read_text()
    assert "2023-02-10 is provisional" in page and "<strong>Provisional.</strong>" in page
    assert '<span class="label">Provisional</span>' in page

    issue(tmp_path, scaled(factor))
    assert_same(snapshot(home, DAY), doubted)

    issue(tmp_path, DEMAND)
    corrected = snapshot(home, DAY)
    assert_same(corrected, undisturbed, FORECASTS)
    assert_same({name: corrected[f"superseded_{name}"] for name in FORECASTS}, doubted)
    assert "provisional" not in own.command("show", "ERCO", "--home", home).stdout
    assert live_days(dataset_at(home)) == {DAY.last}

    issue(tmp_path, scaled(1.01))
    assert_same(snapshot(home, DAY), undisturbed, FORECASTS)


@pytest.mark.slow
def test_a_correction_days_later_is_due_whichever_run_took_it_in(tmp_path, undisturbed):
    home = issue(tmp_path, scaled(0))
    issue(tmp_path, scaled(0), days("2023-02-11", "2023-02-13"))

    def due():
        return ranges_due(open_dataset(Home.at(home), **NAIVE))

    assert due() == [LATER]
    as_source(DEMAND, tmp_path / "source")
    assert due() == [DAY, LATER]
    issue(tmp_path, DEMAND, LATER)
    assert due() == [DAY, LATER]
    build_days(home, DAY, live=True, workers=1, **NAIVE)
    assert due() == [LATER]
    assert_same(snapshot(home, DAY), undisturbed, FORECASTS)


def test_one_series_of_fills_is_final_and_says_so(tmp_path):
    home = issue(tmp_path, scaled(0, series="BANC"))
    assert not provisional_days(dataset_at(home))
    assert "100% of this series" in own.command("show", "BANC", "--home", home).stderr


def test_own_data_in_a_new_unit_is_provisional_until_it_has_lasted(tmp_path):
    times = pl.date_range(date(2023, 1, 2), date(2023, 3, 31), eager=True)
    rows = altered(
        own.simulated(times, 7), pl.col("date") >= date(2023, 3, 15), pl.col("units") * 3, "units"
    )
    home = own.init(tmp_path / "home", rows)
    build_days(home, days("2023-03-12", "2023-03-31"))
    reasons = provisional_days(dataset_at(home))
    assert list(reasons) == list(days("2023-03-15", "2023-03-21"))
    assert set(reasons.values()) == {"4 of 4 series rose above their usual range at once"}

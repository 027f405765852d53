"""The commands, as subprocesses."""

import os
import shutil
import signal
import subprocess
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.settings import remember
from hts_pipeline.summaries.latest import find_series
from hts_pipeline.warehouse.store import Store
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import HTS, assert_same, dataset_at, days, hts, printed, snapshot, sql

QUICK = ("--models", "ets,seasonal_naive")


@pytest.mark.slow
def test_two_backfills_at_once_in_another_time_zone_equal_one_serial_run(built, source, tmp_path):
    runs = [
        subprocess.Popen(
            [*HTS, "backfill", "--start", start, "--end", end, "--source", source, *QUICK],
            env=os.environ | {"TZ": "Asia/Tokyo", "HTS_HOME": str(tmp_path)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for start, end in (("2023-03-05", "2023-03-12"), ("2023-03-10", "2023-03-15"))
    ]
    for run in runs:
        assert "published,lead day 1" in run.communicate()[0]
        assert run.returncode == 0
    assert_same(snapshot(tmp_path, SCORED), snapshot(built, SCORED))


def test_run_uses_the_remembered_source_and_prints_tomorrows_peaks(home):
    peaks = printed(hts("run", "--home", home, *QUICK))
    stored = """select peak_mw from published_daily
        where series_id = 'US48' and local_day = '2023-04-02' and origin = '2023-04-01'"""
    assert peaks.row(0, named=True)["peak_mw"] == sql(home, stored).item()
    result = hts("status", "--home", home)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: The forecast is stale: the newest day, 2023-03-31,")
    status = dict(pl.read_csv(result.stdout.encode()).rows())
    assert status["forecast_metrics"] == "27 days, 2023-03-05 to 2023-03-31; no gaps"
    assert status["freshness"].startswith("stale")
    assert status["last run"].startswith("success")


def test_show_is_in_local_time(built):
    result = hts("show", "ciso", "--home", built)
    assert result.stdout.splitlines()[1].startswith("2023-03-15T18:00:00-07:00,")
    assert printed(result).height == 96


def test_show_daily_saves_the_stored_peaks_and_warns_that_they_are_old(built, tmp_path):
    result = hts("show", "caiso", "--daily", "--out", tmp_path / "peaks.csv", "--home", built)
    assert "stale" in result.stderr
    saved = pl.read_csv(tmp_path / "peaks.csv", try_parse_dates=True)
    columns = ["local_day", "peak_mw", "peak_q03_mw", "peak_q90_mw", "energy_mwh"]
    stored = sql(
        built,
        """select * from published_daily
        where series_id = 'CISO' and origin = '2023-03-16' order by local_day""",
    )
    assert saved.height == 3 and saved[columns].equals(stored[columns])
    hours = (stored["peak_hour"].dt.hour() + 17) % 24
    assert saved["hour_ending"].to_list() == [f"{hour:02}:00 PDT" for hour in hours]


def test_a_series_is_found_by_its_code_or_name(built):
    store = dataset_at(built)
    names = {" erco": "ERCO", "ERCOT": "ERCO", "texas": "TEX", "reliability council": "ERCO"}
    assert {name: find_series(store, name)["series_id"] for name in names} == names
    with pytest.raises(InputError, match="Unknown series ''"):
        find_series(store, "")


def test_the_newest_day_is_found_without_opening_older_months(home):
    store = Store(Home.at(home).tables)
    held = list(store.keys(TABLES.raw))
    for until in (date(2023, 2, 10), date(2023, 2, 28), date(2024, 1, 1), date(2020, 1, 1)):
        expected = max((day for day in held if day <= until), default=None)
        assert store.newest_day(TABLES.raw, until) == expected
    for file in store.files(TABLES.raw, days("2023-01-01", "2023-02-28")):
        Path(file).unlink()
    assert store.newest_day(TABLES.raw) == max(held)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_sql_writes_files_at_full_precision(home, tmp_path, name):
    text = "select series_id, forecast_mw from published_forecasts order by all"
    assert hts("sql", text, "--home", home, "--out", tmp_path / name).returncode == 0
    read = pl.read_csv if name.endswith("csv") else pl.read_parquet
    assert read(tmp_path / name).equals(sql(home, text))


def test_text_stays_text_in_a_spreadsheet(built):
    result = hts("sql", "select '=1+1' as a, '-5' as b, -5 as c, [1] as d", "--home", built)
    assert result.stdout.splitlines()[1] == "'=1+1,-5,-5,[1]"


def cut_off(source, folder):
    shutil.copytree(source, folder)
    (file,) = Path(folder).glob("*2023_Jan*")
    file.write_bytes(file.read_bytes()[:-30])
    return folder


RANGE = ("--start", "2023-03-20", "--end", "2023-03-21")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("backfill", *RANGE, "--source", "nowhere"), "nowhere"),
        (("backfill", *RANGE, "--source", "cut"), "2023_Jan_Jun"),
        (("backfill", "--start", "2023-03-21", "--end", "2023-03-20"), "reversed"),
        (("backfill", "--start", "3/20/2023", "--end", "2023-03-21"), "--start"),
        (("backfill", "--start", "2023-03-20", "--end", "2999-01-01"), "has not ended"),
        (("backfill", *RANGE, "--models", "ets,prophet"), "unknown model 'prophet'"),
        (("backfill", *RANGE, "--methods", "magic"), "unknown method 'magic'"),
        (("backfill", *RANGE, "--horizon", "500"), "168"),
        (("show", "ERCOTT"), "Did you mean ERCO (Electric"),
        (("sql", "select nothing from demand_raw"), "nothing"),
        (("sql", "delete from demand_raw"), "base table"),
    ],
)
@pytest.mark.sampled(every=3)
def test_bad_input_gets_one_line_and_changes_nothing(home, source, tmp_path, arguments, cause):
    cut_off(source, tmp_path / "cut")
    before, settings = snapshot(home, without=()), (home / "settings.toml").read_text()
    result = hts(*arguments, "--home", home, cwd=tmp_path)
    assert result.returncode == 1
    (line,) = result.stderr.strip().splitlines()
    assert cause in line
    assert_same(before, snapshot(home, without=()))
    assert (home / "settings.toml").read_text() == settings


@pytest.mark.parametrize("is_quick", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_demo_is_labelled_and_never_mixes_with_real_data(home, source, is_quick):
    if is_quick:
        remember(Home.at(home / "demo"), models=["seasonal_naive"], methods=["ols"], workers=1)
    before = snapshot(home, without=())
    result = hts("demo", "--home", home)
    scores = printed(result)
    assert "SIMULATED" in result.stderr and set(scores["data"]) == {"simulated"}
    assert scores.filter(method="lead day 1")["authority"].item() < (1.1 if is_quick else 0.9)
    assert sql(home / "demo", "select count(distinct series_id) from forecast_metrics").item() == 67
    assert_same(before, snapshot(home, without=()))

    for target, other in ((home / "demo", source), (home, home / "demo" / "simulated_sample")):
        assert "never mix" in hts("backfill", *RANGE, "--home", target, "--source", other).stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_run_is_completed_by_the_next(built, source, tmp_path, stop):
    arguments = ["backfill", "--start", SCORED.first, "--end", SCORED.last, *QUICK]
    arguments += ["--source", source, "--home", tmp_path]
    remember(Home.at(tmp_path), workers=1)
    with subprocess.Popen(
        [*HTS, *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as run:
        next(line for line in run.stderr if line.startswith("Forecasting"))
        run.send_signal(stop)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode != 0
    assert hts(*arguments).returncode == 0
    assert_same(snapshot(tmp_path), snapshot(built))


def test_a_query_of_a_home_without_data_says_so(tmp_path):
    result = hts("sql", "from published_forecasts", "--home", tmp_path)
    assert "holds no data yet" in result.stderr

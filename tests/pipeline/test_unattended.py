"""The schedule, the sensors and `hts run` against a stub EIA, under a controlled clock."""

import gzip
import logging
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import dagster as dg
import polars as pl
import pytest
import time_machine
from typer.testing import CliRunner

from hts_pipeline.cli.main import app
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import HOUR
from hts_pipeline.definitions import defs
from hts_pipeline.errors import HtsError, InputError, SourceError
from hts_pipeline.home import Home
from hts_pipeline.orchestration import webhook
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.history.liveness import ensure_run_lock
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.orchestration.location import Location, range_tags
from hts_pipeline.orchestration.tick import tick
from hts_pipeline.pipeline.catch_up import ranges_due
from hts_pipeline.pipeline.notes import RunPlan
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.pipeline.steps import history, score
from hts_pipeline.settings import remember
from hts_pipeline.sources import web
from tests.deployment.support import eventually
from tests.pipeline.daemon import SECRET, Daemon, StubWebhook
from tests.pipeline.support import (
    altered,
    as_source,
    assert_same,
    build,
    days,
    during,
    few,
    snapshot,
    sql,
)
from tests.sources.stub_eia import KEY, StubEia

NAIVE = {"models": ["seasonal_naive"], "methods": ["bottom_up"], "workers": 1}
DEMAND = few(days("2023-01-10", "2023-02-20"), ("BANC", "CISO", "ERCO", "PJM"))
JOB_NAME = "forecast_demand"


def until(day, demand=DEMAND):
    return demand.filter(during(days("2023-01-10", f"2023-02-{day:02}")))


def february(day, hour=16):
    return datetime(2023, 2, day, hour, 15, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def backfilled(tmp_path_factory):
    """A home that holds February 9."""
    folder = tmp_path_factory.mktemp("backfilled")
    build(folder, as_source(until(9), folder / "source"), days("2023-02-09"), **NAIVE)
    return folder


@pytest.fixture
def site(backfilled, tmp_path, httpserver, monkeypatch):
    """That home on February 11, when EIA has just published the 10th."""
    home = Home.at(shutil.copytree(backfilled, tmp_path / "home"))
    eia, hook = StubEia(httpserver), StubWebhook(httpserver)
    eia.publish_files(until(10))
    remember(home, source=eia.files_url, webhook_url=hook.url, **NAIVE)
    monkeypatch.setenv("HTS_HOME", str(home.folder))
    monkeypatch.setattr(web, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(webhook, "WAIT_SECONDS", 0)
    with time_machine.travel(february(11)) as clock, open_instance(home) as instance:
        yield SimpleNamespace(home=home, eia=eia, hook=hook, clock=clock, daemon=Daemon(instance))


def outcomes(runs):
    return Counter((run.job_name, run.is_success) for run in runs)


def materialised(site):
    keys = [f"2023-02-{day:02}" for day in range(1, 21)]
    key = dg.AssetKey("published_forecasts")
    statuses = site.daemon.instance.get_status_by_partition(key, keys, Location().partitions) or {}
    return [int(day[-2:]) for day, status in statuses.items() if status]


def status(*options):
    result = CliRunner().invoke(app, ["status", *options])
    return result.exit_code, result.stdout


@pytest.mark.slow
def test_late_data_is_retried_each_hour_and_no_day_is_invented(site):
    assert outcomes(site.daemon.tick()) == {("check_source", True): 1, (JOB_NAME, True): 1}
    site.clock.move_to(february(12, 15))
    assert site.daemon.tick() == []

    runs = []
    for hour in (16, 17, 23):
        site.clock.move_to(february(12, hour))
        runs += site.daemon.tick()
    # One forecast run, for the day's revisions.
    assert outcomes(runs) == {("check_source", True): 3, (JOB_NAME, True): 1}
    assert site.hook.lines == []
    assert status()[0] == 0

    for hour in (0, 1):
        site.clock.move_to(february(13, hour))
        site.daemon.tick()
    stale = "published_forecasts is stale: the newest day, 2023-02-10, ended 48 h ago."
    assert site.hook.lines == [f"ALERT: {stale}"]
    code, printed = status()
    assert code == 1 and "open alert" in printed
    assert materialised(site) == [10]
    assert sql(site.home.folder, "select max(hour_ending)::date::text from demand_raw").item() == (
        "2023-02-11"
    )

    site.eia.publish_files(until(11))
    site.clock.move_to(february(13, 2))
    site.daemon.tick()
    assert materialised(site) == [10, 11]
    assert site.hook.lines[1:] == ["RESOLVED: stale forecast"]
    assert status()[0] == 0
    site.clock.shift(HOUR)
    assert site.daemon.tick() == []


@pytest.mark.slow
def test_the_daemon_was_down_for_three_days(site):
    """Meanwhile EIA revised a day on record, and left one authority out of the newest."""
    site.daemon.tick()
    before = snapshot(site.home.folder, days("2023-02-10"), without=())
    revised = altered(DEMAND, during(days("2023-02-10"), "PJM"), pl.col("reported_mw") + 900)
    site.eia.publish_files(altered(until(14, revised), during(days("2023-02-14"), "BANC"), None))
    site.clock.move_to(february(15))

    assert outcomes(site.daemon.tick()) == {("check_source", True): 1, (JOB_NAME, True): 1}
    assert materialised(site) == [10, 11, 12, 13, 14]
    assert live_days(Location().dataset) == set(days("2023-02-10", "2023-02-14"))
    after = snapshot(site.home.folder, days("2023-02-10"), without=())
    changed = {name for name in before if not before[name].equals(after[name])}
    assert changed == {"demand_raw", "demand_clean", "hierarchy_demand", "forecast_metrics"}
    newest = snapshot(site.home.folder, days("2023-02-14"))
    assert newest["demand_clean"].filter(series_id="BANC")["is_imputed"].sum() == 24
    assert "BANC" in newest["published_forecasts"]["series_id"]


@pytest.mark.slow
def test_a_hole_at_the_source_is_not_marked_materialised(site):
    site.eia.publish_files(until(12).filter(~during(days("2023-02-11"))))
    site.clock.move_to(february(13))
    assert outcomes(site.daemon.tick())[JOB_NAME, True] == 2
    assert materialised(site) == [10, 12]


@pytest.mark.parametrize("by_daemon", [True, False])
@pytest.mark.slow
def test_an_old_range_that_fails_does_not_hold_back_todays_forecast(site, monkeypatch, by_daemon):
    site.eia.publish_files(until(12))
    site.clock.move_to(february(13))
    ingest = history.ingest

    def failing(run, requested):
        if run.days.first.day < 12:
            raise InputError("An old fault.")
        ingest(run, requested)

    monkeypatch.setattr(history, "ingest", failing)
    if by_daemon:
        site.daemon.tick()
    else:
        with pytest.raises(HtsError, match=r"2023-02-12 is out, but .* An old fault"):
            tick(site.home)
    assert live_days(Location().dataset) == set(days("2023-02-12"))
    (line,) = site.hook.lines
    assert "An old fault" in line
    assert days("2023-02-10").first in ranges_due(open_dataset(site.home))[0]


def test_a_bad_cell_in_a_stored_row_is_alerted_and_holds_nothing_back(site, tmp_path):
    spoilt = altered(
        until(10),
        during(days("2023-01-11"), "ERCO") & (pl.col("hour_ending").dt.hour() == 9),
        987.0,
    )
    remember(site.home, source=as_source(spoilt, tmp_path / "source"))
    (file,) = (tmp_path / "source").iterdir()
    text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    file.unlink()
    file.with_name(file.name.removesuffix(".gz")).write_bytes(text.replace(b",987,", b",oops,", 1))
    before = snapshot(site.home.folder, days("2023-01-11"))
    tick(site.home)
    assert live_days(Location().dataset) == set(days("2023-02-10"))
    assert_same(snapshot(site.home.folder, days("2023-01-11")), before)
    (line,) = site.hook.lines
    assert "'oops' is not a number" in line


def test_a_run_that_is_executed_again_does_not_count_for_the_next_days(site):
    ranges = [days("2023-02-08"), days("2023-02-10")]
    launch_forecasts = defs.resolve_sensor_def("launch_forecasts")
    RunPlan(made_at=february(11), ranges=ranges).write(site.home)
    with dg.build_sensor_context(site.daemon.instance) as context:
        first = launch_forecasts(context)
        for _ in ranges:
            site.daemon.instance.add_run(
                dg.DagsterRun(JOB_NAME, tags=first.tags, status=dg.DagsterRunStatus.SUCCESS)
            )
        assert launch_forecasts(context).tags.items() >= range_tags(ranges[0]).items()
    assert not RunPlan.read(site.home).is_done


def test_an_outage_is_one_alert_and_no_secret_is_shown(site, monkeypatch, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("EIA_API_KEY", KEY)
    remember(site.home, api_url=site.eia.api_url)
    site.eia.outage = 503
    site.hook.faults += [500] * webhook.ATTEMPTS * 2
    for hour in (16, 17, 18):
        site.clock.move_to(february(11, hour))
        assert outcomes(site.daemon.tick()) == {("check_source", False): 1}
    (line,) = site.hook.lines
    assert line.startswith("ALERT: Looking for new days failed") and "HTTP 503" in line
    assert materialised(site) == []

    site.eia.outage = None
    site.clock.shift(HOUR)
    site.daemon.tick()
    assert materialised(site) == [10]
    assert site.hook.lines[1:] == ["RESOLVED: source"]

    logged = [record.getMessage() for record in caplog.records if record.name != "werkzeug"]
    shown = "".join([*logged, *site.hook.messages, capfd.readouterr().out, status()[1]]).encode()
    files = [f for f in site.home.folder.rglob("*") if f.is_file() and f.name != "settings.toml"]
    for text in (shown, *(file.read_bytes() for file in files)):
        assert KEY.encode() not in text and SECRET.encode() not in text


def test_a_tick_neither_downloads_nor_joins_a_queue(site):
    (request,) = site.daemon.requests()
    assert site.eia.file_log == []
    instance, job = site.daemon.instance, defs.resolve_job_def("check_source")
    run = instance.create_run_for_job(job, tags=request.tags, status=dg.DagsterRunStatus.STARTED)
    site.clock.shift(HOUR)
    with ensure_run_lock(SimpleNamespace(instance=instance, run=run), site.home):
        assert site.daemon.requests() == []
    # Its process is gone, so it holds nothing up.
    assert len(site.daemon.requests()) == 1


def test_a_failed_forecast_is_alerted_and_retried_at_the_next_tick(site, monkeypatch):
    def broken(run, requested):
        raise MemoryError(f"<!channel> {site.hook.url}")

    with monkeypatch.context() as patch:
        patch.setattr(score, "score", broken)
        assert outcomes(site.daemon.tick())[JOB_NAME, False] == 1
    (line,) = site.hook.lines
    assert line.endswith("MemoryError: &lt;!channel&gt; ***")
    assert "failure at 2023-02-11" in status()[1]
    site.clock.shift(HOUR)
    assert outcomes(site.daemon.tick())[JOB_NAME, True] == 1
    assert site.hook.lines[1:] == ["RESOLVED: forecast run"]


@pytest.mark.slow
def test_a_failed_check_is_alerted_from_the_schedule_but_not_from_a_backfill(site, caplog):
    site.eia.publish_files(altered(until(10), during(days("2023-02-10"), "ERCO"), None))
    site.clock.move_to(datetime(2023, 6, 1, tzinfo=UTC))
    launch(site.home, days("2023-02-10"))
    site.daemon.settle()
    assert site.hook.lines == []
    assert "imputed" in caplog.text and "stale" not in caplog.text

    site.daemon.tick()
    check, stale = site.hook.lines
    assert check.startswith("ALERT: The check share_imputed failed for 2023-02-10.")
    assert stale.startswith("ALERT: published_forecasts is stale")


def test_a_failed_backfill_is_alerted_once(site):
    for _ in range(2):
        defs.resolve_job_def("forecast_demand").execute_in_process(
            instance=site.daemon.instance, partition_key="2023-01-12", raise_on_error=False
        )
    site.daemon.settle()
    site.clock.shift(25 * HOUR)
    site.daemon.settle()
    (line,) = site.hook.lines
    assert line.startswith("ALERT: A backfill failed") and "first forecastable day" in line


def test_a_mistake_in_the_settings_is_alerted(site):
    remember(site.home, models=["prophet"])
    site.daemon.tick()
    assert "unknown model 'prophet'" in site.hook.lines[0]


def test_hts_run_alerts_by_itself_and_says_when_nothing_is_new(site, capfd, httpserver):
    tick(site.home)
    assert sum("BALANCE_2023_Jan" in request.path for request, _ in httpserver.log) == 1
    assert "Nothing new" not in capfd.readouterr().err
    site.eia.outage = 429
    site.clock.move_to(february(13))
    for _ in range(2):
        with pytest.raises(SourceError):
            tick(site.home)
    failed, stale = site.hook.lines
    assert "HTTP 429" in failed and "stale" in stale

    site.eia.outage = None
    tick(site.home)
    said = capfd.readouterr().err
    assert "Nothing new: the source's newest complete day is still 2023-02-10" in said
    assert "2023-02-12 is due" in said
    assert site.hook.lines[2:] == ["RESOLVED: source"]


@pytest.mark.slow
def test_hts_run_reports_that_the_last_one_was_killed(site):
    job = defs.resolve_job_def(JOB_NAME)
    site.daemon.instance.create_run_for_job(
        job, run_config=Location().run_config(live=True), status=dg.DagsterRunStatus.STARTED
    )
    site.clock.shift(HOUR)
    tick(site.home)
    killed, resolved = site.hook.lines
    assert "killed" in killed and resolved == "RESOLVED: forecast run"


@pytest.mark.slow
def test_hts_run_tells_of_staleness_before_it_waits_for_a_hung_run(site):
    build(site.home.folder, site.eia.files_url, days("2023-02-10"), live=True, **NAIVE)
    site.clock.move_to(february(13))
    with ThreadPoolExecutor() as pool, site.home.locked():
        site.daemon.instance.create_run_for_job(defs.resolve_job_def(JOB_NAME))
        waiting = pool.submit(tick, site.home)
        assert "is stale" in eventually(lambda: site.hook.lines, 60)[0]
        assert not waiting.done()


@pytest.mark.slow
def test_every_scheduled_run_has_a_time_limit(site):
    assert [run.tags["dagster/max_runtime"] for run in site.daemon.tick()] == ["21600"] * 2


def test_a_mirrors_password_stays_out_of_dagsters_records(site):
    mirror = site.eia.files_url.replace("://", "://reader:pa55word@")
    launch(site.home, days("2023-02-10"), source=mirror)
    assert materialised(site) == [10]
    assert mirror not in site.home.settings_file.read_text()
    stored = [file for file in site.home.dagster.rglob("*.db*") if b"pa55word" in file.read_bytes()]
    assert stored == []


def test_status_reports_lagging_tables_and_other_settings(site):
    assert "tables,in step" in status()[1] and "\nsettings," not in status()[1]
    job = defs.resolve_job_def(JOB_NAME)
    job.execute_in_process(partition_key="2023-02-10", asset_selection=[dg.AssetKey("demand_raw")])
    remember(site.home, horizon=48)
    printed = status()[1]
    assert "demand_clean ends on 2023-02-09, behind demand_raw on 2023-02-10" in printed
    assert "made under other settings" in printed


def test_status_tries_the_webhook(site):
    assert status("--test-alert")[0] == 0
    assert site.hook.lines == ["TEST: alerts will arrive here."]
    remember(site.home, webhook_url="")
    assert isinstance(CliRunner().invoke(app, ["status", "--test-alert"]).exception, InputError)


@pytest.mark.slow
def test_a_provisional_forecast_is_alerted_and_replaced_within_the_hour(site):
    site.eia.publish_files(altered(until(10), during(days("2023-02-10")), 0.0))
    site.daemon.tick()
    assert any("2023-02-10 is provisional: 100%" in line for line in site.hook.lines)
    site.clock.shift(HOUR)
    assert outcomes(site.daemon.tick()) == {("check_source", True): 1}

    site.eia.publish_files(until(10))
    site.clock.shift(HOUR)
    assert outcomes(site.daemon.tick()) == {("check_source", True): 1, (JOB_NAME, True): 1}
    assert "RESOLVED: check not_provisional" in site.hook.lines
    site.clock.shift(HOUR)
    assert site.daemon.tick() == []

"""`hts ui` on one home, from empty to stopped. The tests follow on from each other."""

import re
import signal
import subprocess
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from dagster import DagsterEventType
from playwright.sync_api import expect

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.location import range_tags
from hts_pipeline.settings import remember
from tests.deployment.support import eventually, free_port
from tests.deployment.ui import LOCATION, running_ui, tags_of
from tests.pipeline.support import HTS, as_source, few, hts, sql

# These share one UI, and each builds on the runs of those before it.
pytestmark = pytest.mark.slow

# Dagster plots only the newest 120 partitions, so these days are recent.
LAST = datetime.now(UTC).date() - 3 * DAY
YEAR = DayRange(LAST - 364 * DAY, LAST)
SOURCE_DAYS = YEAR.with_lookback(20)
ONE_DAY = DayRange(SOURCE_DAYS.first + 19 * DAY, SOURCE_DAYS.first + 19 * DAY)
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    home = Home.at(folder / "a home é")
    source = as_source(few(SOURCE_DAYS, only=("BANC", "CISO")), folder / "source")
    quick = {"models": ["seasonal_naive"], "methods": ["bottom_up"], "horizon": 24, "workers": 1}
    remember(home, source=source, **quick)
    with running_ui(home) as running:
        yield running


@pytest.fixture
def page(page):
    """A page that may not leave this machine, and fails the test if it tries."""
    strays = []

    def block(route):
        strays.append(route.request.url)
        route.abort()

    page.context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", block)
    page.context.set_default_timeout(PATIENCE_MS)
    yield page
    assert not strays


def covers(run, span):
    return tags_of(run).items() >= range_tags(span).items()


def materialized(ui, asset):
    query = """query($key: AssetKeyInput!) {assetNodeOrError(assetKey: $key) {... on AssetNode
        {assetPartitionStatuses {... on TimePartitionStatuses
        {ranges {status startKey endKey}}}}}}"""
    ranges = ui.ask(query, key={"path": [asset]})["assetPartitionStatuses"]["ranges"]
    return [tuple(one.values()) for one in ranges]


def process_of(ui, run_id):
    with open_instance(ui.home) as instance:
        (started,) = instance.all_logs(run_id, of_type=DagsterEventType.RUN_START)
    (process,) = [one for one in ui.processes() if one.pid == started.dagster_event.pid]
    return process


def test_an_operator_backfills_a_year_on_an_empty_home_and_turns_the_schedule_on(ui, page):
    page.goto(f"{ui.url}/locations/{LOCATION}/jobs/forecast_demand")
    for asset in ("demand_raw", "demand_clean", "hierarchy_demand"):
        page.get_by_text(asset, exact=True).locator("visible=true").first.wait_for()
    page.get_by_role("button", name="Materialize all").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="Show all partitions").click()
    dialog.get_by_role("button", name="Custom").click()
    dialog.get_by_role("textbox").first.fill(f"[{YEAR.first}...{YEAR.last}]")
    dialog.get_by_role("textbox").first.press("Enter")
    dialog.get_by_text("365 partitions").first.wait_for()
    dialog.get_by_role("button", name=re.compile("^Launch")).click()
    (run,) = eventually(ui.runs)
    page.goto("about:blank")  # It would redraw for each of thousands of events.
    assert ui.wait_for(run["id"]) == "SUCCESS"
    assert covers(run, YEAR)
    assert materialized(ui, "forecast_metrics") == [("MATERIALIZED", str(YEAR.first), str(LAST))]
    scored = sql(ui.home.folder, "select distinct day from forecast_metrics")["day"]
    assert set(scored) >= set(YEAR)
    oldest = sql(ui.home.folder, "select min(hour_ending)::date from demand_raw").item()
    assert oldest == SOURCE_DAYS.first

    page.goto(f"{ui.url}/assets/forecast_metrics")
    with page.expect_popup() as opened:
        page.get_by_role("row", name=re.compile("^report")).get_by_role("link").first.click()
    opened.value.get_by_text("US48").first.wait_for(state="attached")
    assert f"<title>{opened.value.title()}</title>" in ui.home.report.read_text()
    assert page.request.get(f"{opened.value.url}settings.toml").status == 404
    opened.value.close()

    with page.expect_response(re.compile("AssetPartitionEventsQuery")) as drawn:
        page.get_by_role("button", name="Plots").click()
    title = page.get_by_text("national_mae_mw", exact=True)
    title.locator("xpath=ancestor::*[.//canvas][1]").locator("canvas").wait_for()
    events = drawn.value.json()["data"]["assetNodeOrError"]["latestMaterializationByPartition"]
    plotted = {
        event["partition"]: entry["floatValue"]
        for event in filter(None, events)
        for entry in event["metadataEntries"]
        if entry["label"] == "national_mae_mw"
    }
    errors = "select day::text, mae from forecast_metrics where is_published and series_id = 'US48'"
    assert len(plotted) > 100
    assert plotted.items() <= dict(sql(ui.home.folder, errors).rows()).items()

    assert len(ui.runs()) == 1
    page.goto(f"{ui.url}/locations/{LOCATION}/schedules/daily_forecast")
    switch = page.locator("label").filter(has=page.get_by_role("checkbox")).first
    state = """{repositoriesOrError {... on RepositoryConnection
        {nodes {schedules {scheduleState {status}}}}}}"""
    # It is turned off again, so that no tick lands among the tests below.
    for status in ("RUNNING", "STOPPED"):
        switch.click()
        eventually(lambda status=status: status in str(ui.ask(state)))
        expect(switch.get_by_role("checkbox")).to_be_checked(
            checked=status == "RUNNING", timeout=PATIENCE_MS
        )


def test_a_year_of_selected_assets_is_one_run_of_those_days(ui):
    year = DayRange(YEAR.first - DAY, YEAR.last - DAY)
    before = ui.runs()
    ui.ask(
        """mutation($backfill: LaunchBackfillParams!)
            {launchPartitionBackfill(backfillParams: $backfill) {__typename}}""",
        backfill={
            "assetSelection": [{"path": ["demand_clean"]}, {"path": ["hierarchy_nodes"]}],
            "partitionNames": [str(day) for day in year],
        },
    )
    eventually(lambda: len(ui.runs()) > len(before))
    run = ui.runs()[0]
    assert ui.wait_for(run["id"]) == "SUCCESS"
    assert covers(run, year)
    # Nothing is left for a second run.
    assert materialized(ui, "demand_clean") == [("MATERIALIZED", str(year.first), str(LAST))]
    assert len(ui.runs()) == len(before) + 1


def test_killed_and_cancelled_runs_do_not_block_the_queue(ui):
    before = len(ui.runs())
    # While the home is locked, each run stays in progress until something ends it.
    with ui.home.locked():
        day = str(ONE_DAY.first)
        command = [*HTS, "backfill", "--home", ui.home.folder, "--start", day, "--end", day]
        with subprocess.Popen(command) as terminal:
            try:
                eventually(lambda: len(ui.runs()) > before)
                from_terminal = ui.runs()[0]["id"]
                assert ui.wait_for(from_terminal, "STARTED") == "STARTED"
            finally:
                terminal.kill()
        killed, cancelled, last = (ui.launch(ONE_DAY) for _ in range(3))
        assert ui.wait_for(from_terminal) == "FAILURE"

        assert ui.wait_for(killed, "STARTED") == "STARTED"
        assert ui.wait_for(last, "QUEUED") == "QUEUED"
        process_of(ui, killed).kill()
        assert ui.wait_for(killed) == "FAILURE"

        assert ui.wait_for(cancelled, "STARTED") == "STARTED"
        ui.ask("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=cancelled)
        assert ui.wait_for(cancelled) == "CANCELED"
    assert ui.wait_for(last) == "SUCCESS"


def test_a_second_ui_on_the_home_is_refused(ui):
    second = hts("ui", "--home", ui.home.folder, "--port", free_port(), timeout=120)
    assert second.returncode == 1
    assert "already running" in second.stderr


def test_it_listens_on_loopback_and_sigterm_ends_everything_in_the_middle_of_a_run(ui):
    with ui.home.locked():
        run_id = ui.launch(ONE_DAY)
        assert ui.wait_for(run_id, "STARTED") == "STARTED"
        assert [address.is_loopback for address in ui.listening()] == [True, True]
        assert ui.stop(signal.SIGTERM) == (0, [])
    with open_instance(ui.home) as instance:
        assert instance.get_run_by_id(run_id).is_failure
    assert "ASSET_MATERIALIZATION" not in ui.log.read_text()

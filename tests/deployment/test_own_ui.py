"""A user's own meters, read from PostgreSQL and run from `hts ui`."""

import re
from datetime import date

from hts_pipeline.days import DayRange
from hts_pipeline.home import Home
from tests.deployment.postgres import SECRET, load, postgres_server
from tests.deployment.support import eventually
from tests.deployment.ui import LOCATION, running_ui
from tests.pipeline import own
from tests.pipeline.support import hts, sql


def test_the_ui_backfills_a_query_and_its_password_shows_nowhere(tmp_path, page):
    home, said = Home.at(tmp_path / "home"), []
    page.context.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
    page.context.set_default_timeout(120_000)
    with postgres_server() as port:
        url = load(port, "meters", own.meters(time_zone="UTC"))
        own.init(home.folder, url, 96, "--query", "select * from meters")
        with running_ui(home) as ui:
            page.goto(f"{ui.url}/locations/{LOCATION}/jobs/forecast")
            page.get_by_role("button", name="Materialize all").click()
            dialog = page.get_by_role("dialog")
            dialog.get_by_role("button", name="Show all partitions").click()
            dialog.get_by_role("button", name="Custom").click()
            dialog.get_by_role("textbox").first.fill("[2023-03-28...2023-03-30]")
            dialog.get_by_role("textbox").first.press("Enter")
            dialog.get_by_text("3 partitions").first.wait_for()
            dialog.get_by_role("button", name=re.compile("^Launch")).click()
            (run,) = eventually(ui.runs)
            assert ui.wait_for(run["id"]) == "SUCCESS"
            page.goto(f"{ui.url}/assets/forecast_metrics")
            with page.expect_popup() as opened:
                page.get_by_role("row", name=re.compile("^report")).get_by_role(
                    "link"
                ).first.click()
            opened.value.get_by_text("Forecast of units").first.wait_for(state="attached")
            said += [page.content(), opened.value.content()]
        said.append(ui.log.read_text())
    scored = sql(home.folder, "select distinct period from forecast_metrics")["period"]
    assert set(scored) == set(DayRange(date(2023, 3, 28), date(2023, 3, 30)))

    # The server is gone, so these fail with a message about it.
    for command in (("run",), ("tick",), ("status",)):
        result = hts(*command, "--home", home.folder)
        assert result.returncode
        said += [result.stdout, result.stderr]
    assert "127.0.0.1" in said[-5]
    assert not [text for text in said if SECRET in text]
    files = [file for file in home.folder.rglob("*") if file.is_file()]
    assert [file.name for file in files if SECRET.encode() in file.read_bytes()] == [
        "settings.toml"
    ]
    assert (home.folder / "settings.toml").stat().st_mode & 0o077 == 0

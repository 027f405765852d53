"""The sections that only some homes have, in a browser, against the tables."""

import pytest
from pytest import approx

from hts_pipeline.home import Home
from hts_pipeline.summaries.report import write_report
from tests.pipeline import own
from tests.pipeline.support import days, few, sql
from tests.pipeline.test_zones import build, publish
from tests.report.support import (
    fits_the_screen,
    number,
    opened,
    overflowing,
    points,
    rows,
    sections,
    traces,
)
from tests.report.test_home import local
from tests.sources.zones import zones_of

pytestmark = pytest.mark.slow

CENTRAL, NEWEST = "America/Chicago", "origin = '2023-02-09'"
REASON = "A <b>data centre</b> at " + "x" * 50


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """ERCO has zones. It was adjusted on 7 February, and BANC too, which was then revoked."""
    demand = few(days("2023-01-12", "2023-02-08"), ("BANC", "ERCO"))
    folder = publish(tmp_path_factory.mktemp("zoned"), demand, zones_of(demand))
    build(folder, days("2023-02-07"))
    entry = ["--start", "2023-02-08", "--end", "2023-02-10", "--reason", REASON, "--by", "Kim"]
    own.command("adjust", "ERCO", *entry, "--add", "1000", "--home", folder)
    own.command("adjust", "BANC", *entry, "--scale", "2", "--home", folder)
    own.command("adjust", "--revoke", "2", "--home", folder)
    build(folder, days("2023-02-08"))
    return folder


@pytest.fixture(scope="module")
def page(browser, home):
    with (
        browser.new_context(viewport={"width": 1280, "height": 900}) as context,
        opened(context.new_page(), write_report(Home.at(home))) as page,
    ):
        yield page


def test_zones_are_listed_and_drawn_under_their_authority(page, home):
    listed = {row[0].split()[0]: row for row in rows(page, "#zones")}
    daily = f"zone_daily where {NEWEST} and local_day = '2023-02-10'"
    share = "100 * energy_mwh / sum(energy_mwh) over ()"
    stored = sql(home, f"select series_id, {share}, peak_mw from {daily}").rows()
    assert len(listed) == len(stored) == 4
    for code, share, peak in stored:
        assert number(listed[code][1]) == approx(share, abs=0.051)
        assert code == "ERCO.other" or number(listed[code][2]) == approx(peak, abs=0.51)

    page.click("#zones td >> text=ERCO.COAS")
    assert page.locator("#trail button").all_inner_texts() == ["US48", "TEX", "ERCO", "ERCO.COAS"]
    fan, of = traces(page, "fan-chart"), "series_id = 'ERCO.COAS'"
    expected = local(home, "forecast_mw", "zone_forecasts", f"{of} and {NEWEST}", CENTRAL)
    assert points(fan["Forecast"]) == approx(expected)
    seen = local(home, "demand_mw", "zone_demand", f"{of} and hour_ending > '2023-02-04'", CENTRAL)
    assert points(fan["Observed"]) == approx(seen)
    compared = page.locator("#method-series option").all_inner_texts()
    assert [name.split()[0] for name in compared] == ["BANC", "ERCO"]


def test_an_adjustment_is_announced_listed_scored_and_drawn(page, home):
    assert "People have changed this forecast" in page.inner_text(".notice:has-text('Adjusted')")
    standing, revoked, *effects = rows(page, "#adjustments")
    assert standing[1].startswith("Add 1,000") and standing[2] == f"{REASON}\n#1, by Kim"
    assert "revoked" in revoked[1] and "revoked" not in standing[1]
    errors = sql(
        home,
        "select avg(abs(forecast_mw + 1000 - demand_mw)), avg(abs(forecast_mw - demand_mw)), "
        "count(*) from published_forecasts join hierarchy_demand using (series_id, hour_ending) "
        "where series_id = 'ERCO' and origin = '2023-02-08' and hour_ending > '2023-02-08 06:00'",
    ).row(0)
    assert list(map(number, standing[3:])) == approx(errors, abs=0.51)
    assert [row[0].split()[0] for row in effects] == ["US48", "ERCO"]
    assert [number(row[2]) - number(row[1]) for row in effects] == approx([562.5] * 2, abs=1)

    page.click("#adjustments td >> text=ERCO")
    fan = traces(page, "fan-chart")
    added = [new - old for new, old in zip(fan["Adjusted"]["y"], fan["Forecast"]["y"], strict=True)]
    # From 19:00 on the 8th to the end of the 10th.
    assert added == approx([1000] * 54 + [0] * 42, abs=0.01)
    page.fill("#fan-origin", "0")
    assert not points(traces(page, "fan-chart")["Adjusted"])


def test_every_section_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert sections(page)[2:6] == ["zones", "peaks", "drivers", "adjustments"]
    assert not overflowing(page) and fits_the_screen(page)

"""Reading a report: pointing, following links, printing, in the dark and on a phone.

Opening a page is what costs time, so these tests share a few.
"""

import re
from contextlib import ExitStack
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

from hts_pipeline import forecast, paths
from hts_pipeline.days import HOUR
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.report.wording import step_text
from tests.pipeline.support import sql
from tests.report.support import (
    fits_the_screen,
    number,
    opened,
    overflowing,
    point_at,
    rows,
    ticks,
    traces,
)

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
LONG = "Llanfairpwllgwyngyllgogerychwyrndrobwllllantysilio"
QUICK = {"models": "naive,seasonal_naive", "methods": "ols", "jobs": 1}


@pytest.fixture(scope="module")
def open_page(browser):
    with ExitStack() as stack:

        def open_page(file, has_touch=False):
            context = stack.enter_context(
                browser.new_context(viewport=DESKTOP, has_touch=has_touch)
            )
            return stack.enter_context(opened(context.new_page(), file))

        yield open_page


@pytest.fixture(scope="module")
def open_forecast(open_page, tmp_path_factory):
    def open_forecast(data, horizon, has_touch=False, **options):
        file = tmp_path_factory.mktemp("page") / "report.html"
        forecast(data, horizon, report=file, **QUICK, **options)
        return open_page(file, has_touch)

    return open_forecast


@pytest.fixture(scope="module")
def eia(open_page, report):
    return open_page(report)


@pytest.fixture(scope="module")
def routes(open_forecast):
    """Monthly trips between three cities, one month ahead, with a gap."""
    cities = ["Paris", "Rome", LONG]
    data = pl.DataFrame(
        {"ds": pl.date_range(date(2020, 1, 1), date(2023, 8, 1), "1mo", eager=True)}
    )
    for key in ("origin", "dest"):
        data = data.join(pl.DataFrame({key: cities}), how="cross")
    trips = pl.Series(np.random.default_rng(0).normal(1000, 30, data.height)).scatter(98, None)
    return open_forecast(data.with_columns(**{LONG: trips}), 1, value=LONG, levels="origin*dest")


@pytest.fixture(scope="module")
def years(open_forecast):
    """On a touch screen, which no test points at with a mouse."""
    data = pl.DataFrame({"ds": range(1990, 2025), "y": np.arange(35.0) % 4})
    return open_forecast(data, 2, has_touch=True)


def follow(page, link):
    """Opens a link to a view of the page that is open."""
    page.evaluate(
        """link => new Promise(done => {
            addEventListener("hashchange", () => done(), {once: true});
            location.hash = link;
        })""",
        link,
    )


def is_in_view(page, selector):
    box = page.locator(selector).bounding_box()
    return 0 <= box["y"] <= page.viewport_size["height"] - box["height"]


def test_a_tooltip_has_only_the_hour_pointed_at(eia, built):
    follow(eia, "#fans&fan-series=ERCO")
    heading, last_seen = point_at(eia, "fan-chart", "2023-03-15 19:00 CDT")
    assert heading == "Wed 15 Mar 2023, 19:00 CDT"
    assert list(last_seen) == ["Observed", "Earlier forecasts", "50% interval", "94% interval"]
    _, first_ahead = point_at(eia, "fan-chart", "2023-03-15 20:00 CDT")
    assert list(first_ahead) == ["Forecast", "50% interval", "94% interval", "The week before"]
    query = "select forecast_mw, q03_mw, q97_mw from published_forecasts where series_id = 'ERCO'"
    for shown, line, hour, origin in (
        (last_seen, "Earlier forecasts", 0, 15),
        (first_ahead, "Forecast", 1, 16),
    ):
        when = f"origin = '2023-03-{origin}' and hour_ending = '2023-03-16 0{hour}:00'"
        figures = list(map(number, [shown[line], *shown["94% interval"].split(" to ")]))
        assert figures == approx(sql(built, f"{query} and {when}").row(0), abs=0.51)

    follow(eia, "#fault&episode=CISO")
    assert list(point_at(eia, "episode-chart", "2023-03-02 13:00 PST")[1]) == ["Reported and kept"]
    _, fault = point_at(eia, "episode-chart", "2023-03-02 12:00 PST")
    assert list(fault) == ["Reported and rejected", "Imputed"] and "absurd" in fault["Imputed"]
    assert fault["Reported and rejected"] == "2,000,000,000"


def test_the_hour_that_comes_twice_in_autumn_is_read_twice(open_forecast):
    ends = datetime(2023, 10, 15), datetime(2023, 11, 5, 8)
    times = pl.datetime_range(*ends, "1h", time_zone="America/Chicago", eager=True)
    values = 1000.0 + np.arange(len(times))
    page = open_forecast(pl.DataFrame({"ds": times, "y": values}), 6)
    # Dragging zooms in, until each hour is wider than a pixel.
    page.locator("#fan-chart").scroll_into_view_if_needed()
    area = page.locator("#fan-chart .nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 0.95 * area["width"], area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] - 2, area["y"] + 50, steps=2)
    page.mouse.up()
    page.wait_for_selector("#fan-chart .xtick:has-text('CST')")
    for zone, value in (("CDT", values[-9]), ("CST", values[-8])):
        heading, shown = point_at(page, "fan-chart", f"2023-11-05 01:00 {zone}")
        assert (heading, number(shown["Observed"])) == (f"Sun 5 Nov 2023, 01:00 {zone}", value)
    # By the clock, 09:00 a week earlier is 169 hours back, and the data rises by one an hour.
    assert traces(page, "glance-chart")["7 days earlier"]["y"][0] == values[-1] + 1 - 169


def test_the_week_before_keeps_to_the_clock_in_spring(eia, built):
    follow(eia, "#fans&fan-series=PJM&fan-origin=2023-03-10+20:00+EST")
    line = traces(eia, "fan-chart")["The week before"]
    drawn = dict(zip(line["x"], line["y"], strict=True))
    query = "select demand_mw from hierarchy_demand where series_id = 'PJM' and hour_ending = '{}'"
    # Either side of the change, against 01:00 and 03:00 EST on the 5th.
    assert drawn["2023-03-12 01:00 EST"] == sql(built, query.format("2023-03-05 06:00")).item()
    assert drawn["2023-03-12 03:00 EDT"] == sql(built, query.format("2023-03-05 08:00")).item()


def test_back_and_a_link_restore_a_view(eia):
    def view():
        lists = [eia.inner_text(f"#{one} :checked") for one in ("fan-series", "method-model")]
        texts = "#fan-chart h3, #method-chart-0 .note, #lead-chart h3, #level [aria-pressed=true]"
        return [*lists, *eia.locator(texts).all_inner_texts(), eia.input_value("#fan-origin")]

    follow(eia, "#&fan-series=gone&method-model=")
    first = view()
    assert first[0] == first[2] == "US48 · United States Lower 48"
    eia.select_option("#fan-series", label=eia.inner_text("#fan-series >> text=ERCO"))
    eia.select_option("#method-model", "seasonal_naive")
    eia.click("#level >> text=Regions")
    eia.fill("#fan-origin", "3")
    eia.click("nav >> text=Accuracy")
    chosen = view()
    assert chosen[0] == chosen[2] and chosen[0].startswith("ERCO · ")
    assert chosen[3].endswith(f"By {chosen[1]}.") and chosen[1] == "seasonal_naive" != first[1]
    assert chosen[4:] == ["Regions", "Error by lead: Regions", "3"]
    link = eia.url
    eia.goto("about:blank")
    eia.go_back()
    assert view() == chosen and is_in_view(eia, "#accuracy h2")
    follow(eia, "#glance")
    assert view() == first
    follow(eia, link.partition("#")[2])
    assert view() == chosen


def test_an_authority_has_its_peak_as_the_nation_does(eia, built):
    follow(eia, "#fans&fan-series=BANC")
    peak, hour, energy = sql(
        built,
        "select peak_mw, strftime(timezone('America/Los_Angeles', peak_hour), '%H:%M PDT'), "
        "energy_mwh from published_daily where series_id = 'BANC' and origin = '2023-03-16' "
        "and local_day = '2023-03-17'",
    ).row(0)
    assert "BANC in the newest forecast, on Friday 17 March" in eia.inner_text("#headline-caption")
    tiles = eia.locator("#headline .figure").all_inner_texts()
    assert [tiles[0], tiles[1], tiles[3]] == [f"{peak:,.0f} MW", hour, f"{energy:,.0f} MWh"]
    # BANC's Friday before has a gap, so there is nothing to compare with.
    assert tiles[2].strip() == "–"
    follow(eia, "#fans&fan-series=ERCO")
    change = sql(
        built,
        "select 100 * max(peak_mw) / max(demand_mw) - 100 from published_daily join "
        "hierarchy_demand using (series_id) where series_id = 'ERCO' and origin = '2023-03-16' and "
        "local_day = '2023-03-17' "
        "and hour_ending between '2023-03-10 07:00' and '2023-03-11 06:00'",
    ).item()
    assert number(eia.inner_text("#headline .figure >> nth=2")) == approx(change, abs=0.051)


def test_the_chance_of_a_monthly_peak_is_that_of_the_paths(eia, built):
    _, level, *chances = next(row for row in rows(eia, "#peaks") if "ERCO" in row[0])
    query = "select max(demand_mw) from hierarchy_demand where series_id = 'ERCO' and hour_ending"
    # The first day is the origin's own, whose known hours count against the later ones.
    before, highest = (
        sql(built, f"{query} between '2023-03-01 07:00' and '2023-03-{end}'").item()
        for end in ("15 05:00", "16 00:00")
    )
    assert number(level) == before
    day = (pl.col("hour_ending").dt.convert_time_zone("America/Chicago") - HOUR).dt.day()
    drawn = paths("ERCO", home=built).select("path", day=day, value=pl.selectors.float())
    peaks = drawn.group_by("day", "path").max().sort("day", "path")["value"].to_numpy()
    peaks = peaks.reshape(drawn["day"].n_unique(), -1)
    is_highest = peaks[1:] > np.maximum.accumulate(peaks.clip(highest))[:-1]
    shown = [number(cell.lstrip("<")) for cell in chances[1:]]
    assert shown == approx(100 * is_highest.mean(axis=1)[: len(shown)], abs=1) and max(shown) > 1


def test_the_drivers_lead_from_a_typical_day_to_the_forecast(eia, built):
    eia.select_option("#drivers-table", label=eia.inner_text("#drivers-table >> text=PJM"))
    shown = {name: number(mean) for name, mean, _ in rows(eia, "#drivers")}
    assert {"Typical", "calendar", "recent level"} < shown.keys()
    tomorrow = sql(
        built,
        "select energy_mwh / 24 from published_daily where series_id = 'PJM' "
        "and origin = '2023-03-16' and local_day = '2023-03-17'",
    ).item()
    assert shown.pop("Forecast") == approx(tomorrow, abs=0.51)
    assert sum(shown.values()) == approx(tomorrow, abs=2)


def test_a_row_of_the_most_affected_opens_its_fault(eia):
    follow(eia, "#quality&episode=BANC")
    assert any(re.match("CISO California Ind", row[0]) for row in rows(eia, "#quality"))
    eia.click("#quality td >> text=CISO")
    assert "CISO · California" in eia.inner_text("#episode-chart h3")
    assert traces(eia, "episode-chart")["Reported and rejected"]["customdata"] == [2e9]
    assert is_in_view(eia, "#episode-chart")


def test_scores_names_and_reasons_are_explained(eia, routes):
    def explained(page, section):
        return {term[:-1] for term in page.locator(f"#{section} .terms dt").all_inner_texts()}

    for page, scores in ((eia, {"MASE", "MAPE", "Relative MAE"}), (routes, {"RMSSE"})):
        names = {name for row in rows(page, ".leaderboard") for name in row[0].split()[:3:2]}
        assert scores | names <= explained(page, "accuracy")
        assert set(traces(page, "method-chart-0")) - {"Observed"} == explained(page, "methods")
        assert set(traces(page, "flag-chart")) == explained(page, "quality")
    assert "Seasonal naive need not score 1" in routes.inner_text("#accuracy .terms")


def test_a_dark_screen_gets_dark_charts_and_paper_whole_light_ones(eia):
    def brightness(selector, colour):
        text = eia.eval_on_selector(selector, f"x => getComputedStyle(x).{colour}")
        return np.mean(list(map(int, re.findall(r"\d+", text)[:3])))

    def is_dark():
        grounds = [brightness(x, "backgroundColor") for x in ("body", ".card", ".main-svg")]
        inks = brightness("h2", "color"), brightness("#method-chart-0 .js-line", "stroke")
        assert min(abs(ground - ink) for ground in grounds for ink in inks) > 150
        return grounds[0] < 128

    assert not is_dark()
    eia.emulate_media(color_scheme="dark")
    eia.wait_for_selector("#episode-chart .main-svg[style*='rgb(23, 33, 43)']")
    assert is_dark()

    # As a browser prints: the event comes first, and no script sees the page's new layout.
    eia.evaluate("dispatchEvent(new Event('beforeprint'))")
    eia.emulate_media(media="print")
    eia.set_viewport_size({"width": 703, "height": 1030})
    assert not is_dark() and fits_the_screen(eia)
    boxes = eia.eval_on_selector_all(
        "figure:visible",
        """figures => figures.map(x => [x.closest('.card'), x, x.querySelector('figcaption'),
            x.querySelector('.main-svg')].map(part => part.getBoundingClientRect().toJSON()))""",
    )
    assert len(boxes) == 11
    for card, figure, caption, chart in boxes:
        assert card["left"] < chart["left"] and 600 < chart["right"] < card["right"]
        assert caption["bottom"] <= chart["top"] and chart["bottom"] == approx(figure["bottom"])
    eia.set_viewport_size(DESKTOP)
    eia.emulate_media(media="screen", color_scheme="light")
    eia.evaluate("dispatchEvent(new Event('afterprint'))")
    assert eia.locator("#fan-chart .main-svg").first.bounding_box()["width"] > 1000


def test_a_city_that_is_both_origin_and_destination_names_its_key(routes):
    names = routes.locator("#fan-series option").all_inner_texts()
    assert len(set(names)) == len(names) == 16
    assert {"origin: Paris", "dest: Paris", "origin: Paris / dest: Rome"} < set(names)
    routes.click("#parts >> text=dest: Paris")
    assert routes.inner_text("#fan-chart h3") == "dest: Paris"


def test_long_names_wrap_and_every_section_is_listed_on_any_screen(routes):
    routes.select_option("#fan-series", label=f"origin: {LONG} / dest: {LONG}")
    for screen in (PHONE, DESKTOP):
        routes.set_viewport_size(screen)
        assert not overflowing(routes) and fits_the_screen(routes)
        assert routes.locator("nav a:visible").count() == routes.locator("section").count()


def test_a_tap_reads_a_period(years):
    years.tap("#fan-chart .plot")
    year, _, value = years.locator("#tooltip:visible").inner_text().split()
    assert int(value) == (int(year) - 1990) % 4
    years.tap("#fan-chart h3")
    assert years.is_hidden("#tooltip")


def test_axes_name_months_and_years(routes, years):
    assert ticks(routes, "glance-chart") == ["Sep 2023"]
    assert ticks(routes, "method-chart-0") == ["Aug 2023"] and ticks(routes, "lead-chart") == ["1"]
    for chart in ("fan-chart", "time-chart", "flag-chart", "episode-chart"):
        assert all(re.fullmatch(r"[A-Z][a-z]{2}( 20\d\d)?|20\d\d", x) for x in ticks(routes, chart))
    assert point_at(routes, "glance-chart", "2023-09-01")[0] == "Sep 2023"

    assert ticks(years, "glance-chart") == ["2025", "2026"]
    assert ticks(years, "fan-chart") == list(map(str, range(1990, 2026, 5)))


@pytest.mark.parametrize(
    ("first", "every", "text"),
    [
        (date(2020, 1, 1), "1y", "2020"),
        (date(2020, 12, 31), "1y", "2020"),
        (date(2020, 4, 1), "1y", "April 2020"),
        (date(2020, 4, 1), "3mo", "Q2 2020"),
        (date(2020, 3, 31), "3mo", "Q1 2020"),
        (date(2020, 2, 1), "3mo", "February 2020"),
    ],
)
def test_only_the_calendars_own_quarters_and_years_are_so_named(first, every, text):
    times = pl.date_range(first, date(2029, 1, 1), every, eager=True)
    assert step_text(Frequency.of(times), 0) == text

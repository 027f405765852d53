import re
import time
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
import time_machine
from polars.testing import assert_frame_equal
from werkzeug import Response

from hts_pipeline.days import DAY, HOUR, end_of
from hts_pipeline.errors import SourceError
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.sources import noaa_downloads, noaa_runs
from hts_pipeline.sources.noaa_formats import FormatError, read_archive, read_bulletin
from hts_pipeline.sources.noaa_runs import NoaaRuns
from hts_pipeline.sources.weather import WEATHER_SCHEMA, read_weather
from tests.sources.demand import CODE, at, span
from tests.sources.stub_eia import WEB_PAGE, cut_short
from tests.sources.stub_noaa import (
    STATIONS,
    StubNoaa,
    ahead_of,
    block,
    forecast,
    hours_of,
    kept_hours,
    quicken,
)

pytestmark = pytest.mark.usefixtures("few_stations")

TODAY = date(2023, 5, 10)
ISSUE = end_of(TODAY) + 16.25 * HOUR
METRIC = {
    "temperature_c": ("tmp", lambda degrees: (degrees - 32) / 1.8),
    "dew_point_c": ("dpt", lambda degrees: (degrees - 32) / 1.8),
    "cloud_cover_pct": ("sky", float),
    "wind_ms": ("wsp", lambda knots: knots * 0.514444),
}


def issue_of(day):
    return end_of(day) + 16.25 * HOUR


def issues(first, last):
    return [issue_of(day) for day in span(first, last)]


def fahrenheit(rows):
    return (rows["temperature_c"] * 1.8 + 32).round().to_list()


def leads(rows):
    return sorted(set((rows["hour_ending"] - rows["origin"]).dt.total_hours()))


@pytest.fixture
def few_stations(monkeypatch):
    return quicken(monkeypatch, ["BANC", "ERCO"])


@pytest.fixture
def noaa(server):
    return StubNoaa(server)


@pytest.fixture
def read(noaa, tmp_path):
    def read(days=(TODAY,), ids=("ERCO", "BANC"), cache="cache", source="noaa", **clock):
        clock = {"issue_of": issue_of} | clock
        return read_weather(source, ids, days, 96, tmp_path / cache, noaa.url, **clock)

    return read


@pytest.fixture
def runs(noaa, tmp_path):
    """Each call is a new look at the same cache."""
    return lambda: NoaaRuns(tmp_path / "cache", noaa.url)


@pytest.fixture
def live():
    with time_machine.travel(ISSUE) as clock:
        yield clock


@pytest.mark.parametrize(
    ("name", "station", "run", "first", "degrees", "count"),
    [
        ("block_nbs_KJFK", "KJFK", "2023-10-17T05", "2023-10-17T09", [50, 51, 58], 23),
        ("bucket_NBS_KNYC_2026-11-22_excerpt", "KNYC", "2026-11-22T23", "2026-11-23T03", [59], 23),
        ("noaaport_NBSUSA", "KALN", "2018-11-07T15", "2018-11-07T21", [48, 40, 36], 21),
        ("noaaport_NBSUSA_32", "46084", "2020-02-19T12", "2020-02-19T18", [41, 41], 23),
        ("noaaport_NBS_12Z", "KDSM", "2021-04-07T12", "2021-04-07T18", [69, 68, 65], 23),
    ],
)
def test_real_bulletins(shared, name, station, run, first, degrees, count):
    body = (shared / "noaa-reference" / f"{name}.txt").read_bytes()
    rows = read_bulletin(body, [station], at(run))
    assert rows["valid"].to_list() == [at(first) + 3 * n * HOUR for n in range(count)]
    assert fahrenheit(rows)[: len(degrees)] == degrees
    if station == "KALN":
        assert rows["cloud_cover_pct"][8:12].to_list() == [81, 89, 100, 96]


@pytest.mark.parametrize(
    ("name", "station", "run"),
    [
        ("noaaport_NBSUSA_empty", "45022", "2018-11-07T17"),
        ("block_nbh_KJFK", "KJFK", "2023-10-17T05"),
        ("block_nbe_KJFK", "KJFK", "2023-10-17T05"),
        ("block_nbs_KJFK", "KJFK", "2023-10-17T01"),
    ],
)
def test_another_product_or_run_is_refused(shared, name, station, run):
    with pytest.raises(FormatError):
        read_bulletin((shared / "noaa-reference" / f"{name}.txt").read_bytes(), [station], at(run))


def test_the_real_archive(shared):
    rows = read_archive((shared / "noaa-reference/iem_mos_NBS_KMIA_excerpt.csv").read_bytes(), "K")
    assert fahrenheit(rows) == [82, 80, 80, 79, 81]
    assert rows.row(0)[1:3] == (at("2021-06-15T19"), at("2021-06-16T00"))
    assert rows.row(0)[4:] == pytest.approx((23.33, 87, 3.09), abs=0.01)


def test_the_stations_are_the_reference_ones(shared):
    reference = pl.read_csv(shared / "noaa-reference" / "load_centre_stations.csv")
    assert set(load_centres().select("place", "station").rows()) == set(reference[:, :2].rows())


def test_cells_that_touch_are_cut_apart_and_missing_ones_dropped():
    run, row = at("2026-12-01T12"), [99, 100, 112, -9, -10, -45, 999, -99, "", "x", *[50] * 13]
    rows = read_bulletin(block("KPHX", run, {"tmp": row}).encode(), ["KPHX"], run)
    assert fahrenheit(rows) == row[:6] + row[10:]
    assert rows["wind_ms"].is_null().all()


def test_the_archives_dirt():
    times = "2018-12-01 12:00:00,2018-12-01"
    lines = f"runtime,ftime,tmp\n{times} 18:00:00,79.0\n{times} 18:00:00,79\n{times} 21:00:00,999\n"
    assert fahrenheit(read_archive(lines.encode(), "K")) == [79]
    for text in ("runtime,ftime\n", f"runtime,ftime,dpt\n{times} 18:00:00,3\n"):
        assert read_archive(text.encode(), "K").is_empty()
    for text in ("", WEB_PAGE, "ERROR: no", "runtime,ftime,tmp\n1 May,2 May,3\n"):
        with pytest.raises(FormatError):
            read_archive(text.encode(), "K")


def by_brute_force(code, covariate, origin, issue):
    """Hour -> value, from each of three days' newest run that was two hours old."""
    element, convert = METRIC[covariate]
    centres, steps = load_centres().filter(code == CODE), {}
    for back in (2, 1, 0):
        run = (issue - 2 * HOUR - back * DAY).replace(minute=0)
        while run.hour not in kept_hours(run):
            run -= HOUR
        for valid in hours_of(run) + ahead_of(run):
            values = [forecast(s, hours_of(run), valid)[element] for s in centres["station"]]
            steps[valid] = convert(np.average(values, weights=centres["load_mw"]))
    hours = np.arange(hours_of(origin) - 23, max(steps) + 1)
    return hours, np.interp(hours, list(steps), list(steps.values()))


@pytest.mark.parametrize(
    ("first", "last", "origin_hour", "delay"),
    [
        ("2023-05-10", "2023-05-10", 0, 16.25),
        ("2023-05-10", "2023-05-10", 0, 14.99),
        ("2026-12-01", "2026-12-01", 12, 1.25),
        ("2023-05-01", "2023-05-10", 7, 23.5),
        ("2020-02-20", "2020-02-28", 0, 15),
    ],
)
def test_every_hour_equals_a_brute_force_search(read, first, last, origin_hour, delay):
    with time_machine.travel(datetime(2027, 1, 1, tzinfo=UTC)):
        rows = read(
            span(first, last),
            origin_of=lambda day: end_of(day) + origin_hour * HOUR,
            issue_of=lambda day: end_of(day) + (origin_hour + delay) * HOUR,
        )
    assert rows.schema == WEATHER_SCHEMA
    groups = rows.sort("hour_ending").partition_by("series_id", "covariate", "origin", as_dict=True)
    assert len(groups) == 2 * 4 * len(span(first, last))
    for (code, covariate, origin), own in groups.items():
        hours, values = by_brute_force(code, covariate, origin, origin + delay * HOUR)
        assert list(map(hours_of, own["hour_ending"])) == hours.tolist()
        np.testing.assert_allclose(own["value"], values, atol=0.006)


def test_bulletins_and_the_archive_agree_and_later_runs_change_nothing(noaa, read):
    alone = read(cache="bulletins")
    assert (len(noaa.bulletin_log), len(noaa.archive_log)) == (3, 0)
    assert leads(alone) == list(range(-23, 85))

    def wild_when_late(station, run, valid):
        is_late = run > hours_of(ISSUE - 2 * HOUR)
        return {name: x + 9 * is_late for name, x in forecast(station, run, valid).items()}

    noaa.forecast = wild_when_late
    among_others = read(span("2023-05-01", "2023-05-20")).filter(origin=end_of(TODAY))
    assert len(noaa.bulletin_log) == 3
    assert_frame_equal(among_others, alone)


def test_a_late_run_gives_way_to_an_older_one_until_it_comes(noaa, read, runs, live):
    noaa.has_bulletin = lambda run: run < at("2023-05-11T13")
    assert leads(read())[-1] == 78
    assert not runs().is_settled(ISSUE)
    noaa.has_bulletin = lambda run: True
    assert leads(read())[-1] == 84
    assert runs().is_settled(ISSUE)
    assert max(noaa.bulletin_log) == at("2023-05-11T13")


def test_a_day_costs_one_bulletin_and_a_repeat_nothing(noaa, runs, live):
    history = issues("2023-04-01", "2023-05-10")
    runs().fetch([ISSUE], history)
    assert all(map(runs().is_settled, history))
    noaa.bulletin_log.clear(), noaa.archive_log.clear()
    live.shift(DAY)
    for _ in range(2):
        runs().fetch([ISSUE + DAY], history)
    assert (noaa.bulletin_log, noaa.archive_log) == ([at("2023-05-12T13")], [])


def test_history_comes_newest_first_in_helpings_and_resumes(noaa, runs, live, few_stations):
    history, count = issues("2022-09-01", "2023-05-10"), len(few_stations)
    noaa.archive_faults += [None, None, Response("", 429, {"Retry-After": "600"})]
    (first := runs()).fetch([ISSUE], history)
    assert "429" in first.faults[0]
    assert first.is_settled(ISSUE)
    assert len(noaa.bulletin_log) == 3 + noaa_runs.MOST_BULLETINS

    live.shift(DAY)
    (second := runs()).fetch([ISSUE + DAY], history)
    assert len(noaa.archive_log) == count + 1
    assert list(map(second.is_settled, history)) == [False] * 68 + [True] * 184
    runs().fetch([ISSUE + DAY], history)
    assert all(map(runs().is_settled, history))
    assert len(noaa.archive_log) == 2 * count + 1
    assert len(noaa.bulletin_log) == 4 + noaa_runs.MOST_BULLETINS


def test_the_archive_is_asked_slowly_and_only_for_so_long(noaa, runs, live, monkeypatch):
    monkeypatch.setattr(noaa_downloads, "ARCHIVE_PAUSE_SECONDS", 0.2)
    monkeypatch.setattr(noaa_runs, "ARCHIVE_SECONDS", 0.3)
    started = time.monotonic()
    (fetched := runs()).fetch([ISSUE], issues("2023-04-01", "2023-05-10"))
    assert 1 <= len(noaa.archive_log) <= 3
    assert time.monotonic() - started > 0.2 * (len(noaa.archive_log) - 1)
    assert fetched.is_settled(ISSUE)
    assert not fetched.faults


def test_bulletins_fill_the_archives_holes_and_a_true_hole_is_asked_for_once(noaa, read):
    days = span("2023-04-20", "2023-05-10")
    whole = read(days, cache="whole")
    noaa.has_archived = lambda run: not at("2023-05-01T13") < run < at("2023-05-04")
    assert_frame_equal(read(days, cache="holed"), whole)
    assert noaa.bulletin_log == [at("2023-05-03T13"), at("2023-05-02T13")]
    noaa.has_bulletin = lambda run: False
    read(days)
    noaa.outage = 503
    assert leads(read(days).filter(origin=at("2023-05-03")))[-1] < 60


def test_an_absent_station_is_done_without_unless_it_carries_the_load(noaa, read):
    noaa.stations = set(STATIONS) - {"KDFW", "KSAC"}
    noaa.forecast = lambda station, run, valid: {"tmp": 0 * valid + 50 + 9 * (station == "KIAH")}
    rows = read()
    assert rows.select("series_id", "covariate", "value").unique().rows() == [
        ("ERCO", "temperature_c", round(10 + 5 * 12500 / 29000, 2))
    ]


def test_a_damaged_download_is_fetched_again(noaa, read, tmp_path):
    for days in (span("2023-04-20", "2023-04-30"), [TODAY]):
        before, asked = read(days), len(noaa.archive_log + noaa.bulletin_log)
        file = max(tmp_path.rglob("*.gz"), key=lambda file: file.stat().st_mtime_ns)
        file.write_bytes(file.read_bytes()[:-9])
        assert_frame_equal(read(days), before)
        assert len(noaa.archive_log + noaa.bulletin_log) == asked + 1


def test_passing_faults_are_retried(noaa, read):
    noaa.bulletin_faults += [Response("SlowDown", 503), cut_short(b"x" * 99)]
    assert leads(read())[-1] == 84


@pytest.mark.parametrize(
    ("change", "cause", "requests"),
    [
        ({"outage": 503}, "in 4 tries: HTTP 503", 4),
        ({"outage": 403}, "HTTP 403", 1),
        ({"rewrite": lambda text: WEB_PAGE}, "known layout", 3),
        ({"rewrite": lambda text: text.replace("TMP", "T2M")}, "known layout", 3),
        ({"rewrite": lambda text: text.replace("FHR", "HRS")}, "known layout", 3),
    ],
)
def test_a_failure_is_clear_brief_and_not_kept(noaa, read, live, change, cause, requests):
    before = {name: getattr(noaa, name) for name in change}
    vars(noaa).update(change)
    with pytest.raises(SourceError, match=cause):
        read()
    assert len(noaa.bulletin_log) <= requests
    vars(noaa).update(before)
    assert leads(read()) == list(range(-23, 85))


def test_nomads_stands_in_for_the_bucket(noaa, server, tmp_path, live, monkeypatch):
    server.expect_request(re.compile("/bucket/")).respond_with_data("", 503)
    monkeypatch.setattr(noaa_downloads, "BUCKET_URL", server.url_for("/bucket"))
    monkeypatch.setattr(noaa_downloads, "NOMADS_URL", noaa.url)
    monkeypatch.setattr(noaa_downloads, "ARCHIVE_URL", noaa.url)
    NoaaRuns(tmp_path).fetch([ISSUE])
    assert noaa.bulletin_log == [at("2023-05-11T13"), at("2023-05-10T13")]


def test_nothing_is_asked_before_the_first_run(noaa, read):
    assert read(span("2018-01-01", "2018-11-01")).is_empty()
    assert not noaa.archive_log + noaa.bulletin_log

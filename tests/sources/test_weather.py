import logging
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from werkzeug import Response

from hts_pipeline.days import HOUR, end_of
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.sources.weather import WEATHER_SCHEMA, read_weather
from tests.sources.demand import CODE, at, days_ago, span, traces
from tests.sources.stub_eia import json_reply
from tests.sources.stub_open_meteo import StubOpenMeteo, temperature

DAY = date(2023, 5, 10)
ORIGIN = end_of(DAY)
HEADER = "series_id,hour_ending,temperature_c\n"


def leads(rows):
    return (rows["hour_ending"] - rows["origin"]).dt.total_hours().to_list()


@pytest.fixture
def from_text(tmp_path):
    def read(text, days=(DAY,)):
        (tmp_path / "weather.csv").write_text(text)
        return read_weather(str(tmp_path / "weather.csv"), ["PJM"], days, 48, tmp_path)

    return read


@pytest.fixture
def service(server):
    return StubOpenMeteo(server)


@pytest.fixture
def fetch(service, tmp_path):
    def read(ids=("HST",), days=(DAY,), horizon=24, **clock):
        return read_weather("open-meteo", ids, days, horizon, tmp_path, service.url, **clock)

    return read


def test_an_undated_file_is_foresight_after_the_origin(from_text):
    lines = [f"PJM,{ORIGIN + lead * HOUR},{lead / 2}\n" for lead in range(-30, 60) if lead != 5]
    rows = from_text(HEADER + "".join(lines))
    assert rows.schema == WEATHER_SCHEMA
    assert leads(rows) == [lead for lead in range(-23, 49) if lead != 5]
    assert rows["value"].to_list() == [lead / 2 for lead in leads(rows)]
    assert rows["is_foresight"].to_list() == [lead > 0 for lead in leads(rows)]


def test_own_covariates_totals_and_peoples_spellings(from_text, caplog):
    rows = from_text(
        "Weather export\n\nSeries_ID;Hour_Ending;Temperature_C;price;note\n"
        "pjm;11.05.2023 01:00;20,5;;dry\nUS48;11.05.2023 01:00;;31,25;\n"
        "MIDA;11.05.2023 02:00;19;;\nERCO;11.05.2023 01:00;30;1;\n"
    )
    assert set(rows.select("series_id", "covariate", "value").rows()) == {
        ("PJM", "temperature_c", 20.5),
        ("US48", "price", 31.25),
        ("MIDA", "temperature_c", 19),
    }
    assert "Ignoring column 'note'" in caplog.text


def test_vintages_match_a_brute_force_search(tmp_path):
    days = span("2023-05-10", "2023-05-12")
    hours = st.integers(-2, 12).map(lambda n: ORIGIN + 6 * n * HOUR)

    @given(
        st.lists(st.tuples(hours, hours | st.none()), min_size=1, max_size=40, unique=True),
        st.sampled_from([0 * HOUR, 12 * HOUR, 16.25 * HOUR]),
    )
    def check(pairs, delay):
        table = [("PJM", hour, issued, float(n)) for n, (hour, issued) in enumerate(pairs)]
        names = ["series_id", "hour_ending", "issued_at", "wind"]
        pl.DataFrame(table, names, orient="row").write_parquet(tmp_path / "w.parquet")
        expected = {}
        # Later entries overwrite earlier ones; an observation dates from its own hour.
        for _, hour, issued, value in sorted(table, key=lambda r: (r[2] or r[1], r[2] is None)):
            for origin in map(end_of, days):
                if (issued or hour) <= origin + delay and -23 <= (hour - origin) / HOUR <= 48:
                    expected[origin, hour] = value
        rows = read_weather(
            str(tmp_path), ["PJM"], days, 48, tmp_path, issue_of=lambda day: end_of(day) + delay
        )
        found = rows.select("origin", "hour_ending", "value").rows()
        assert sorted(found) == sorted((*key, value) for key, value in expected.items())
        assert not rows["is_foresight"].any()

    check()


def test_observations_beside_dated_forecasts_never_leak(tmp_path):
    (tmp_path / "observed.csv").write_text(
        f"{HEADER}PJM,2023-05-11T00:00Z,1\nPJM,2023-05-11T01:00Z,2\n"
    )
    (tmp_path / "forecasts.csv").write_text(
        "series_id,hour_ending,issued_at,temperature_c\nPJM,2024-01-02T00:00Z,2024-01-01T00:00Z,3\n"
    )
    assert leads(read_weather(str(tmp_path), ["PJM"], [DAY], 48, tmp_path)) == [0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("series_id,time,temperature_c\nPJM,2023-05-11 01:00,1\n", "no column 'hour_ending'"),
        ("series_id,hour_ending\nPJM,2023-05-11 01:00\n", "no column of numbers"),
        (f"{HEADER}PJM,2023-05-11 01:00,warm\n", "'warm'"),
        (f"{HEADER}PJM,2023-05-11 01:00,88\n", "Celsius"),
        (f"{HEADER}PJM,2023-05-11 01:30,8\n", "end of an hour"),
        (f"{HEADER}PJM,2023-05-11,8\n", "time of day"),
        (f"{HEADER}Boston,2023-05-11 01:00,8\n", "none of EIA's codes"),
        (f"{HEADER}PJM,2023-05-11 01:00,8\nPJM,2023-05-11 01:00,9\n", "two values"),
    ],
)
def test_a_bad_file_names_the_cause(from_text, text, cause):
    with pytest.raises(InputError, match=cause):
        from_text(text)


def test_a_wrong_path_names_the_cause(tmp_path):
    for path, cause in ((tmp_path, "no CSV or Parquet"), (tmp_path / "openmeteo", "open-meteo")):
        with pytest.raises(InputError, match=cause):
            read_weather(str(path), ["PJM"], [DAY], 48, tmp_path)


def test_the_real_reanalysis(shared, tmp_path):
    rows = read_weather(str(shared / "weather"), ["ERCO"], [date(2018, 1, 16)], 72, tmp_path)
    table = pl.read_parquet(shared / "weather").filter(CODE == "ERCO")
    table = table.filter(pl.col("hour_ending").is_between(at("2018-01-16T01"), at("2018-01-20")))
    assert rows["value"].to_list() == table["temperature_c"].to_list()


@pytest.mark.parametrize(("issue", "last"), [(ORIGIN, 162), (ORIGIN + 16.25 * HOUR, 168)])
def test_each_lead_takes_the_newest_run_that_existed(fetch, issue, last):
    rows = fetch(["ISNE"], horizon=168, issue_of=lambda _: issue).sort("hour_ending")
    assert rows.schema == WEATHER_SCHEMA
    assert leads(rows) == list(range(-23, last + 1))
    centres = load_centres().filter(CODE == "ISNE")
    latitude = centres["latitude"].dot(centres["load_mw"]) / centres["load_mw"].sum()
    for hour, value in rows.select("hour_ending", "value").rows():
        age = min(n for n in range(1, 8) if hour - timedelta(days=n) <= issue - 6 * HOUR)
        assert value == pytest.approx(temperature(latitude, hour, age), abs=0.006)
    assert not rows["is_foresight"].any()


def test_every_lead_comes_from_one_model(service, fetch):
    service.temperature = lambda *_: 7.0
    assert set(fetch(horizon=96)["value"]) == {7.0}


def test_a_daily_run_gets_tomorrow_and_keeps_nothing_unfinished(service, fetch):
    assert sorted(leads(fetch(days=[days_ago(1)], horizon=72))) == list(range(-23, 73))
    service.temperature = lambda *_: 7.0
    assert set(fetch(days=[days_ago(1)], horizon=72)["value"]) == {7.0}


def test_nothing_is_asked_before_the_data_or_for_unknown_places(service, fetch):
    assert fetch(days=span("2019-01-01", "2021-03-01")).is_empty()
    assert fetch(["NEWB", "US48"]).schema == WEATHER_SCHEMA
    assert not service.log
    fetch(days=span("2021-03-01", "2021-03-25"))
    assert [query["start_date"] for query in service.log] == ["2021-03-24"]


def test_an_hour_that_lacks_a_place_has_no_row(service, fetch):
    service.temperature = lambda latitude, hour, _: None if latitude > 43 and hour.hour else 5
    rows = fetch(["ISNE", "HST"])
    assert sorted(leads(rows.filter(CODE == "ISNE"))) == [0, 24]
    assert rows.filter(CODE == "HST").height == 48


def test_a_throttled_history_resumes(service, fetch):
    days = span("2022-01-05", "2022-08-01")
    minutely, hourly = (
        json_reply({"error": True, "reason": f"{period} API request limit exceeded."}, 429)
        for period in ("Minutely", "Hourly")
    )
    service.faults += [None, minutely, None, hourly]
    with pytest.raises(SourceError, match=r"Hourly.*next run"):
        fetch(days=days)
    service.log.clear()
    assert fetch(days=days).height == 48 * len(days)
    assert [query["start_date"] for query in service.log] == ["2022-07-01"]


def test_only_what_the_cache_lacks_is_fetched(service, fetch, tmp_path):
    first = fetch()
    assert_frame_equal(fetch(["HST", "SCL"]).filter(CODE == "HST"), first)
    assert [query["latitude"] for query in service.log] == ["25.76", "47.61"]
    (path,) = tmp_path.rglob("*.npz")
    path.write_bytes(path.read_bytes()[:-30])
    assert_frame_equal(fetch(), first)
    assert len(service.log) == 3


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Response('{"hourly": {"ti Unexpected error while streaming data: x'), "broke off"),
        (json_reply({"error": True, "reason": "Bad key s3cret"}, 400), "400.*Bad key"),
        (json_reply({"error": True, "reason": "Overloaded"}, 503), "503"),
        (json_reply({"hourly": {"time": []}}), "lacks a place or a variable"),
        (json_reply([]), "lacks a place or a variable"),
    ],
)
def test_failures_are_clear_and_keep_the_key(
    service, fetch, monkeypatch, tmp_path, caplog, capsys, reply, cause
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPEN_METEO_API_KEY", "s3cret")
    service.faults += [reply] * 10
    with pytest.raises(SourceError, match=cause) as failure:
        fetch()
    assert service.log[0]["apikey"] == "s3cret"
    assert "s3cret" not in traces(failure.value, caplog, capsys, tmp_path)
    assert not list(tmp_path.rglob("*.npz"))

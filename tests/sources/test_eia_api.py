import json
import logging
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from werkzeug import Response

from hts_pipeline.days import DayRange
from hts_pipeline.errors import SourceError
from hts_pipeline.sources import complete_days, web
from hts_pipeline.sources.eia import EiaSource
from hts_pipeline.sources.eia_api import EiaApi
from tests.sources.demand import (
    CODE,
    HOUR_ENDING,
    at,
    days_ago,
    days_of,
    sample,
    span,
    traces,
    with_value,
    within,
)
from tests.sources.stub_eia import (
    KEY,
    WEB_PAGE,
    api_page,
    api_row,
    eia_files,
    json_reply,
    write_files,
)

DAY = date(2026, 7, 1)
DAYS = span("2026-06-28", "2026-07-02")
DEMAND = sample(DAYS)
FILES_END = at("2026-06-30T04")
# As in EIA's newest file, the last local day has only forecasts.
FILED = with_value(sample(span("2026-06-28", "2026-06-30")), HOUR_ENDING > FILES_END, None)
A, B, C, D = (api_row("2026-07-01T05", code, "D", "1") for code in ("AECI", "AVA", "AZPS", "BANC"))


@pytest.fixture
def source(eia, tmp_path):
    folder = write_files(eia_files(FILED), tmp_path / "files")
    eia.publish_api(DEMAND)
    return lambda key=KEY: EiaSource(str(folder), tmp_path / "cache", eia.api_url, key)


def fetch(eia, day=DAY):
    return EiaApi(eia.api_url, KEY).read(day).sort("series_id", "hour_ending")


def test_the_api_supplies_only_the_hours_after_the_files(eia, source):
    differing = DEMAND.with_columns(pl.col("reported_mw") + 1)
    eia.publish_api(differing)
    is_later = HOUR_ENDING > FILES_END
    expected = DEMAND.with_columns(pl.col("reported_mw") + is_later, from_api=is_later)
    assert_frame_equal(source().read(DAYS), within(expected, DAYS))
    for day in DAYS:
        assert_frame_equal(source().read([day]), within(expected, DayRange(day, day)))
    assert source().newest_day() == DAYS.last


def test_the_api_is_left_alone_without_a_key_or_a_need(eia, source):
    assert source(key=None).newest_day() == date(2026, 6, 29)
    assert days_of(source().read(span("2020-01-01", "2026-06-29"))) == list(DAYS)[:2]
    assert source().read(span("2020-01-01")).is_empty()
    assert not eia.api_log


def test_total_zero_means_not_published(eia, source):
    eia.rows = []
    assert days_of(source().read(DAYS)) == list(DAYS)[:2]
    assert source().newest_day() == date(2026, 6, 29)


def test_forecasts_alone_or_small_authorities_alone_make_no_day(eia, source):
    eia.publish_api(with_value(DEMAND, at("2026-07-02T20") < HOUR_ENDING, None))
    assert source().newest_day() == DAY
    eia.publish_api(DEMAND.filter(CODE == "HST"))
    assert source().read([DAY]).is_empty()


def test_a_day_just_ended_waits_for_late_reports(eia, source, monkeypatch):
    eia.publish_api(with_value(DEMAND, CODE == "CISO", None))
    assert days_of(source().read([DAY])) == [DAY]
    monkeypatch.setattr(complete_days, "_SETTLING_TIME", date.today() - DAYS.first)
    assert source().read([DAY]).is_empty()


def test_newest_day_looks_past_a_recent_outage(eia, tmp_path):
    write_files(eia_files(sample(DayRange(days_ago(7), days_ago(6)))), tmp_path)
    eia.publish_api(sample(DayRange(days_ago(2), days_ago(2))))
    assert EiaSource(str(tmp_path), tmp_path, eia.api_url, KEY).newest_day() == days_ago(2)


def test_values_types_totals_and_the_midnight_hour(eia):
    rows = [
        api_row("2026-07-01T00", "PJM", "D", "1"),
        api_row("2026-07-01T01", "PJM", "D", "100"),
        api_row("2026-07-01T02", "PJM", "D", None),
        api_row("2026-07-01T03", "PJM", "D", 102),
        api_row("2026-07-01T05", "PJM", "D", "2147480000"),
        api_row("2026-07-02T00", "PJM", "D", "272.8"),
        api_row("2026-07-02T00", "PJM", "DF", ".43"),
        api_row("2026-07-02T00", "PJM", "NG", "9"),
        api_row("2026-07-02T00", "YAD", "NG", "9"),
        api_row("2026-07-02T00", "MIDA", "D", "9"),
        api_row("2026-07-02T00", "US48", "D", "9"),
    ]
    eia.api_faults.append(api_page(rows, len(rows)))
    assert fetch(eia).rows() == [
        ("PJM", at("2026-07-01T01"), 100, None),
        ("PJM", at("2026-07-01T02"), None, None),
        ("PJM", at("2026-07-01T03"), 102, None),
        ("PJM", at("2026-07-01T05"), 2_147_480_000, None),
        ("PJM", at("2026-07-02T00"), 272.8, 0.43),
    ]


def test_real_values_in_the_reference_reply(eia, shared):
    content = json.loads((shared / "eia930-reference/api_region_data_assembled.json").read_text())
    eia.api_faults.append(json_reply(content))
    first = content["response"]["data"][0]
    expected = (first["respondent"], at(first["period"]), float(first["value"]), None)
    assert fetch(eia, date(2026, 11, 24)).rows() == [expected]


@pytest.mark.parametrize("total", ["5001", 5001])
def test_5001_rows_take_two_pages(eia, total):
    rows = [api_row("2026-07-01T05", f"X{n}", "D", str(n)) for n in range(5001)]
    eia.api_faults += [api_page(rows[:5000], total), api_page(rows[5000:], total)]
    assert sorted(fetch(eia)["reported_mw"]) == list(range(5001))
    assert [query["offset"] for query in eia.api_log] == ["0", "5000"]


@pytest.mark.parametrize("second", [([B, D], 4), ([], 4), ([D], 3)], ids=["repeat", "gap", "total"])
def test_shifting_pages_are_fetched_again(eia, second):
    eia.rows = [A, B, C, D]
    eia.api_faults += [api_page([A, B], 4), api_page(*second)]
    assert fetch(eia)["series_id"].to_list() == ["AECI", "AVA", "AZPS", "BANC"]
    order = [eia.api_log[0][f"sort[{rank}][column]"] for rank in range(3)]
    assert order == ["period", "respondent", "type"]


@pytest.mark.parametrize(
    ("reply", "cause", "tries"),
    [
        (json_reply({}, 429, {"Retry-After": "73591"}), "429.*1,227 minutes", 1),
        (json_reply({"error": {"code": "OVER_RATE_LIMIT"}}, 429), "OVER_RATE_LIMIT", 4),
        (Response(WEB_PAGE, 503), "503", 4),
        (Response(WEB_PAGE, 403), "403", 4),
        (Response(WEB_PAGE), "not the API's JSON", 4),
        (json_reply({"error": f"No such key {KEY}"}), r"No such key \*\*\*", 4),
        (json_reply({"error": f"Bad\nrequest ?api_key={KEY}", "code": 400}, 400), "Bad request", 1),
        (Response("", 302, {"Location": f"/v2/?api_key={KEY}"}), "redirects", None),
        (
            api_page([{"period": "2026-07-01T05", "respondent": "PJM", "type": "D"}], 1),
            "'value'",
            1,
        ),
        (api_page([A | {"value": "many"}], 1), "value of 'many'", 1),
        (api_page([A | {"period": "July"}], 1), "period of 'July'", 1),
    ],
)
def test_failures_are_bounded_clear_and_keep_the_key(
    eia, source, tmp_path, caplog, capsys, reply, cause, tries
):
    caplog.set_level(logging.DEBUG)
    eia.api_faults += [reply] * 25 * web.ATTEMPTS
    with pytest.raises(SourceError, match=cause) as failure:
        source().read([DAY])
    assert tries in (None, len(eia.api_log))
    assert "\n" not in str(failure.value)
    left = traces(failure.value, caplog, capsys, tmp_path) + repr(source())
    assert "api_key=***" in left
    assert KEY not in left


def test_a_wrong_key_stops_at_once_and_is_not_echoed(eia, source, tmp_path, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    wrong = "s3cret/ +s3cret"
    with pytest.raises(SourceError, match=r"EIA_API_KEY.*API_KEY_INVALID") as failure:
        source(wrong).newest_day()
    assert len(eia.api_log) == 1
    assert "s3cret" not in traces(failure.value, caplog, capsys, tmp_path)

import gzip
from datetime import date

import pytest
from polars.testing import assert_frame_equal
from werkzeug import Response

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.sources import eia as eia_module
from hts_pipeline.sources import eia_files as files_module
from hts_pipeline.sources import web
from hts_pipeline.sources.eia import EiaSource
from tests.sources.demand import CODE, days_of, sample, span, with_value, within
from tests.sources.stub_eia import WEB_PAGE, cut_short, eia_files, stall

DAYS = span("2023-03-10", "2023-03-15")
NAME = "EIA930_BALANCE_2023_Jan_Jun.csv"
DEMAND = sample(DAYS)
BODY = eia_files(DEMAND)[NAME]

FAULTS = {
    "short": (lambda _: cut_short(BODY), "without sending complete message body"),
    "cut": (lambda _: Response(BODY[:-40]), "cut off"),
    "header": (lambda _: Response(BODY.split(b"\n")[0]), "no rows"),
    "page": (lambda _: Response(WEB_PAGE), "web page"),
    "503": (lambda _: Response(WEB_PAGE, 503), "HTTP 503"),
    "429": (lambda _: Response("", 429, {"Retry-After": "0"}), "HTTP 429"),
}


@pytest.fixture
def read(eia, tmp_path):
    eia.files[NAME] = BODY
    return lambda days=DAYS: EiaSource(eia.files_url, tmp_path).read(days).drop("from_api")


def cached(folder):
    return {
        path.name: path.read_bytes() for path in folder.rglob("*.csv*") if path.suffix != ".lock"
    }


def test_downloaded_once_then_checked_once_per_object(eia, read, tmp_path, capsys):
    assert_frame_equal(read(), within(DEMAND, DAYS))
    assert f"Downloading {NAME}" in capsys.readouterr().err
    source = EiaSource(eia.files_url + "/", tmp_path)
    source.read(span("2019-01-01", "2024-01-01"))
    assert source.newest_day() == DAYS.last
    assert_frame_equal(source.read(DAYS).drop("from_api"), within(DEMAND, DAYS))
    assert eia.statuses(NAME) == [200, 304]


def test_last_modified_serves_where_there_is_no_etag(eia, read):
    def dated(request):
        headers = {"Last-Modified": "Thu, 16 Mar 2023 15:00:00 GMT"}
        return Response(BODY, headers=headers).make_conditional(request)

    eia.file_faults += [dated, dated]
    assert_frame_equal(read(), read())
    assert eia.statuses(NAME) == [200, 304]


def test_a_revision_is_taken(eia, read):
    read()
    revised = with_value(DEMAND, CODE == "HST", 61)
    eia.publish_files(revised)
    assert_frame_equal(read(), within(revised, DAYS))


@pytest.mark.parametrize("damaged", ["*.gz", "*.json"])
def test_a_damaged_cache_is_fetched_again(eia, read, tmp_path, damaged):
    read()
    (path,) = tmp_path.rglob(damaged)
    body = path.read_bytes()
    path.write_bytes(body[:20] + b"\xff\x00" + body[22:])
    assert_frame_equal(read(), within(DEMAND, DAYS))
    assert eia.statuses(NAME) == [200, 200]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_retried_then_fails_and_caches_nothing(eia, read, tmp_path, name):
    fault, cause = FAULTS[name]
    eia.file_faults += [fault] * (web.ATTEMPTS + 1)
    with pytest.raises(SourceError, match=f"{NAME}.*4 tries.*{cause}"):
        read()
    assert not cached(tmp_path)
    assert_frame_equal(read(), within(DEMAND, DAYS))


def test_a_stall_ends_in_an_error(eia, read, monkeypatch):
    monkeypatch.setattr(web, "SILENCE_SECONDS", 0.05)
    eia.file_faults += [stall] * web.ATTEMPTS
    with pytest.raises(SourceError, match="no answer"):
        read()


def test_a_failed_refresh_keeps_the_cached_copy(eia, read, tmp_path):
    read()
    before = cached(tmp_path)
    eia.files[NAME] = BODY[:-40]
    with pytest.raises(SourceError, match="cut off"):
        read()
    del eia.files[NAME]
    with pytest.raises(SourceError, match="404"):
        read()
    assert cached(tmp_path) == before


def test_a_mirror_may_hold_some_half_years_gzipped(eia, read):
    eia.files = {f"{NAME}.gz": gzip.compress(BODY)}
    assert days_of(read(span("2021-01-01", "2024-12-31"))) == list(DAYS)


def test_eia_itself_must_hold_every_past_half_year(eia, read, monkeypatch):
    monkeypatch.setattr(files_module, "EIA_FILES_URL", eia.files_url)
    with pytest.raises(SourceError, match=r"2022_Jan_Jun.*404"):
        read([date(2022, 5, 1)])


def test_a_url_without_files_is_an_error(eia, tmp_path):
    with pytest.raises(InputError, match="none of EIA's BALANCE files"):
        EiaSource(eia.files_url, tmp_path).read(DAYS)


def test_a_web_page_means_not_yet_only_early_in_a_half_year(eia, tmp_path, monkeypatch):
    def newest_on(today):
        for module in (eia_module, files_module):
            monkeypatch.setattr(module, "today", lambda: today)
        return EiaSource(eia.files_url, tmp_path).newest_day()

    last = date(2023, 6, 30)
    eia.publish_files(sample(DayRange(last - DAY, last)))
    eia.missing_is_web_page = True
    assert newest_on(date(2023, 7, 2)) == last
    with pytest.raises(SourceError, match=r"2023_Jul_Dec.*web page"):
        newest_on(date(2023, 8, 1))

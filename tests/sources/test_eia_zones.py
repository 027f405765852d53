"""Zones from EIA's files and its API, which may be late, absent or broken."""

from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline.days import DayRange, end_of
from hts_pipeline.grid.zones import PARENT, known_zones
from hts_pipeline.sources import eia_api
from hts_pipeline.sources.eia import EiaSource
from hts_pipeline.sources.sample import simulate
from tests.sources.stub_eia import KEY, cut_short, write_files
from tests.sources.zones import subregion_files, zone_api_rows, zones_of

DAYS = DayRange(date(2023, 6, 28), date(2023, 7, 10))
NEWER, OLDER = (f"EIA930_SUBREGION_2023_{half}.csv" for half in ("Jul_Dec", "Jan_Jun"))
HOUR = pl.col("hour_ending")


@pytest.fixture(scope="module")
def zones():
    zones = zones_of(simulate(DAYS, only=("ERCO", "PNM"), dirt=False))
    return zones.filter(HOUR.is_between(end_of(date(2023, 6, 27)), end_of(DAYS.last), "right"))


def read(location, cache, *api, days=DAYS):
    return EiaSource(str(location), cache, *api).zones.read(list(days), days)


def assert_holds(rows, zones):
    assert_frame_equal(rows.drop("from_api"), zones, check_row_order=False)


def test_a_folder_and_a_mirror_give_the_same_rows_across_the_files_seam(zones, eia, tmp_path):
    eia.files = subregion_files(zones)
    for location in (write_files(eia.files, tmp_path / "folder"), eia.files_url):
        rows, faults = read(location, tmp_path)
        assert_holds(rows, zones)
        assert not faults
    first = DayRange(date(2023, 7, 1), date(2023, 7, 1))
    assert read(eia.files_url, tmp_path, days=first)[0].height == 24 * 5
    assert eia.statuses(OLDER) == [200, 304]


def test_codes_survive_a_spreadsheet_and_a_bad_cell_costs_only_its_hour(zones, tmp_path):
    lines = ['MISO,,,1,"11,598"', "pnm,,,JICA,2", "SWPW,,,WACM,3000", "PJM,,,New,7", "PJM,,,AE,4x"]
    header = subregion_files(zones)[NEWER].decode().splitlines()[0]
    text = "\n".join([header, *(f"{line},,07/02/2023 1:00:00 AM" for line in lines), ""])
    rows, (fault,) = read(write_files({NEWER: text.encode()}, tmp_path), tmp_path)
    expected = {"MISO.0001": 11598, "PNM.Jica": 2, "SWPW.WACM": 3000, "PJM.NEW": 7}
    assert dict(rows["series_id", "reported_mw"].rows()) == expected
    assert "4x" in fault


def test_the_api_makes_up_for_the_authority_that_is_furthest_behind(
    zones, eia, tmp_path, monkeypatch
):
    monkeypatch.setattr(eia_api, "_PAGE_ROWS", 500)
    until = pl.when(PARENT == "PNM").then(end_of(date(2023, 7, 2))).otherwise(end_of(DAYS.last))
    eia.files = subregion_files(zones.filter(until >= HOUR))
    eia.zone_rows = zone_api_rows(zones.with_columns(pl.col("reported_mw") + 1))
    rows, faults = read(eia.files_url, tmp_path, eia.api_url, KEY)
    assert_holds(rows.filter(~pl.col("from_api")), zones.filter(until >= HOUR))
    assert (rows.height, faults, eia.api_log[0]["start"]) == (zones.height, [], "2023-07-03T01")


@pytest.mark.parametrize("is_web_page", [False, True])
def test_a_mirror_without_zones_is_no_fault(eia, tmp_path, is_web_page):
    eia.missing_is_web_page = is_web_page
    rows, faults = read(eia.files_url, tmp_path)
    assert (rows.height, faults) == (0, [])
    assert len(eia.statuses(NEWER)) == 1


def test_what_fails_is_named_without_the_key_and_the_rest_is_read(zones, eia, tmp_path):
    eia.files = subregion_files(zones)
    eia.file_faults.extend(cut_short(eia.files[NEWER]) for _ in range(4))
    rows, faults = read(eia.files_url, tmp_path, eia.api_url, "a-wrong-key")
    assert rows["hour_ending"].max().date() == date(2023, 7, 1)
    assert NEWER in faults[0] and "refused the key" in faults[1] and "a-wrong" not in faults[1]


def test_every_real_zone_has_a_name(shared, tmp_path):
    day = DayRange(date(2021, 2, 15), date(2021, 2, 15))
    rows, faults = read(shared / "eia930", tmp_path, days=day)
    assert (rows.height, faults) == (24 * 82, [])
    assert set(rows["series_id"]) < set(known_zones()["series_id"])

import csv
import gzip
import io
import shutil
from datetime import date, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.sources.eia import EiaSource
from hts_pipeline.sources.eia_balance import HalfYear, read_balance
from tests.sources.demand import CODE, HOUR_ENDING, at, days_of, sample, span, with_value, within
from tests.sources.stub_eia import eia_files, write_files

DAYS = span("2023-03-10", "2023-03-15")
NAME = "EIA930_BALANCE_2023_Jan_Jun.csv"
DEMAND = sample(DAYS)
BODY = eia_files(DEMAND)[NAME]


def source_of(files, folder):
    return EiaSource(str(write_files(files, folder)), folder / "cache")


def read(files, folder, days=DAYS):
    return source_of(files, folder).read(days).drop("from_api")


@pytest.mark.parametrize("columns", [42, 44, 65])
@pytest.mark.parametrize("thousands", [False, True])
@pytest.mark.parametrize("days", [DAYS, span("2023-11-04", "2023-11-06")], ids=["23h", "25h"])
def test_every_layout_gives_the_same_values(tmp_path, columns, thousands, days):
    demand = sample(days)
    files = eia_files(demand, columns, thousands)
    assert_frame_equal(read(files, tmp_path, days), within(demand, days))


def test_dirt_is_kept_as_reported(tmp_path):
    demand = DEMAND
    for hour, value in enumerate([2_147_480_000, 0, -5, 272.8, None], start=10):
        where = (CODE == "PJM") & (at(f"2023-03-11T{hour}") == HOUR_ENDING)
        demand = with_value(demand, where, value)
    assert_frame_equal(read(eia_files(demand, thousands=True), tmp_path), within(demand, DAYS))


def resaved(separator=",", stamp=None, header=str, before="", after="", ending="\n"):
    rows = list(csv.reader(io.StringIO(BODY.decode())))
    rows[0] = list(map(header, rows[0]))
    for row in rows[1:] if stamp else ():
        row[4] = datetime.strptime(row[4], "%m/%d/%Y %I:%M:%S %p").strftime(stamp)
    return (before + ending.join(map(separator.join, rows)) + after).encode()


@pytest.mark.parametrize(
    "body",
    [
        resaved(before="\ufeff", ending="\r\n"),
        resaved(";", "%d.%m.%Y %H:%M"),
        resaved("\t", "%Y-%m-%dT%H:%M:%SZ"),
        resaved(stamp="%m/%d/%y %H:%M"),
        resaved(header=str.upper, before="EIA-930 export\n\n", after="\n,,,\n\n"),
        BODY + BODY.split(b"\n", 1)[1],
    ],
    ids=["windows", "european", "iso", "excel", "titled", "repeated"],
)
def test_resaved_files_give_the_same_values(tmp_path, body):
    assert_frame_equal(read({NAME: body}, tmp_path), within(DEMAND, DAYS))


def test_gzipped_file_under_another_letter_case(tmp_path):
    files = {f"{NAME.lower()}.gz": gzip.compress(BODY)}
    assert_frame_equal(read(files, tmp_path), within(DEMAND, DAYS))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.csv": BODY}, "none of EIA's BALANCE files"),
        ({NAME: BODY[:-40]}, "cut off"),
        ({f"{NAME}.gz": gzip.compress(BODY)[:-40]}, "cut off"),
        ({NAME: b""}, "empty"),
        ({NAME: BODY.replace(b'"Demand (MW)",', b'"Load",')}, r"no column 'Demand \(MW\)'"),
        ({NAME: BODY.replace(b"/2023", b"/2022")}, "outside the months in the file's name"),
        ({NAME: BODY.replace(b" 9:00:00", b" 9:30:00")}, "not the end of an hour"),
        ({NAME: resaved(stamp="%Y-%m-%d")}, "time of day"),
    ],
)
def test_bad_folder_names_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read(files, tmp_path)


def test_missing_folder_is_an_error_whatever_is_asked(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        EiaSource(str(tmp_path / "nowhere"), tmp_path).read([date(2001, 1, 1)])


def test_file_cut_at_the_end_of_a_line(tmp_path):
    lines = eia_files(sample(DAYS, only=None))[NAME].splitlines(keepends=True)
    with pytest.raises(InputError, match="cut off: it stops at ERCO"):
        read({NAME: b"".join(lines[: 167 * 12 + 30])}, tmp_path)


def test_unknown_codes_stay_and_totals_and_generators_go(tmp_path):
    hst = DEMAND.filter(CODE == "HST")
    others = [hst.with_columns(series_id=pl.lit(code)) for code in ("NEWB", "US48", "TEX")]
    idle = hst.with_columns(series_id=pl.lit("YAD"), reported_mw=None, operator_forecast_mw=None)
    demand = pl.concat([DEMAND, *others, idle], how="vertical_relaxed")
    rows = read(eia_files(demand), tmp_path)
    assert set(rows["series_id"]) == {*DEMAND["series_id"], "NEWB"}


@pytest.mark.parametrize(
    "days", [span("2022-12-30", "2023-01-02"), span("2023-06-29", "2023-07-02")]
)
def test_first_hours_of_a_half_year_are_in_the_previous_file(tmp_path, days):
    demand, first_day = sample(days), list(days)[2]
    files = eia_files(demand)
    rows = read(files, tmp_path / "both", [first_day])
    assert_frame_equal(rows, within(demand, span(str(first_day))))
    del files[HalfYear.of(days.first).file_name]
    assert days_of(read(files, tmp_path / "one", days)) == [days.last]


def test_days_that_the_folder_lacks_are_left_out(tmp_path):
    source = source_of({NAME: BODY}, tmp_path)
    assert days_of(source.read(span("2010-01-01", "2040-01-01"))) == list(DAYS)
    assert source.read(span("2019-01-01")).schema == source.read(DAYS).schema
    assert source.newest_day() == DAYS.last


def test_forecast_only_rows_make_no_day(tmp_path):
    demand = with_value(DEMAND, at("2023-03-15T07") < HOUR_ENDING, None)
    source = source_of(eia_files(demand), tmp_path)
    assert source.newest_day() == date(2023, 3, 14)
    assert source.read([DAYS.last]).is_empty()


def test_no_whole_day_yet(tmp_path):
    with pytest.raises(NotPublishedError, match="no data yet"):
        source_of({NAME: BODY.split(b"\n")[0]}, tmp_path).newest_day()


@pytest.mark.parametrize("hour", ["2023-03-12T01", "2023-03-13T00"])
def test_a_day_needs_the_large_authorities_at_both_ends(tmp_path, hour):
    demand = with_value(DEMAND, CODE == "HST", 2_147_480_000)
    without = {
        code: demand.remove(code == CODE, at(hour) == HOUR_ENDING) for code in ("HST", "CISO")
    }
    assert days_of(read(eia_files(without["HST"]), tmp_path)) == list(DAYS)
    left = days_of(read(eia_files(without["CISO"]), tmp_path))
    assert set(DAYS) - set(left) == {date(2023, 3, 12)}


def test_a_day_exists_while_pjm_is_blank(tmp_path):
    demand = with_value(sample(DAYS, only=None), CODE == "PJM", None)
    assert days_of(read(eia_files(demand), tmp_path)) == list(DAYS)


def test_days_exist_across_the_swap_of_april_2026(tmp_path):
    days = span("2026-03-30", "2026-04-03")
    demand = sample(days, only=("WACM", "WAUW", "SWPW", "BHBA"))
    overlap = demand.filter(CODE == "WACM").tail(1).with_columns(hour_ending=at("2026-04-01T07"))
    demand = pl.concat([demand, overlap]).sort("series_id", "hour_ending")
    assert_frame_equal(read(eia_files(demand), tmp_path, days), within(demand, days))


def test_a_day_does_not_depend_on_the_others_asked_for(tmp_path):
    days = span("2023-06-26", "2023-07-04")
    outage = HOUR_ENDING.is_between(at("2023-06-29T12"), at("2023-07-02T12"))
    demand = with_value(sample(days), outage, None)
    demand = demand.remove(CODE == "PJM", at("2023-06-28T00") == HOUR_ENDING)
    whole = read(eia_files(demand), tmp_path, days)
    assert set(days) - set(days_of(whole)) == {date(2023, 6, 27)}

    @given(st.sets(st.sampled_from(list(days)), min_size=1, max_size=3))
    def check(some):
        expected = pl.concat(within(whole, span(str(day))) for day in some)
        assert_frame_equal(read({}, tmp_path, some), expected.sort("series_id", "hour_ending"))

    check()


def test_real_layouts_give_reported_demand_never_eias_substitute(shared):
    folder = shared / "eia930-reference"
    kinds = ("Demand", "Demand Forecast", "Net Generation", "Total Interchange")
    names = [f"{kind} (MW)" for kind in kinds]
    for name, year in (("balance_2020H2_42col_commas", 2020), ("balance_2026H2_65col", 2026)):
        path = folder / f"{name}.csv"
        with path.open() as stream:
            expected = [
                (
                    row["Balancing Authority"],
                    *(float(row[name].replace(",", "")) if row[name] else None for name in names),
                )
                for row in csv.DictReader(stream)
            ]
        assert read_balance(path, HalfYear(date(year, 7, 1))).drop("hour_ending").rows() == expected


def test_real_2021_agrees_with_duckdb(shared, tmp_path):
    days = span("2021-07-01", "2021-12-31")
    for path in (shared / "eia930").glob("*BALANCE_2021*"):
        shutil.copy(path, tmp_path)
    expected = duckdb.sql(
        """select "Balancing Authority" as series_id,
            strptime("UTC Time at End of Hour", '%m/%d/%Y %I:%M:%S %p') as hour_ending,
            replace("Demand (MW)", ',', '')::double as reported_mw
        from read_csv($files, all_varchar = true) order by all""",
        params={"files": f"{tmp_path}/*.gz"},
    ).pl()
    expected = within(expected.with_columns(HOUR_ENDING.dt.replace_time_zone("UTC")), days)
    assert_frame_equal(read({}, tmp_path, days).select(expected.columns), expected)

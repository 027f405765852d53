import gzip
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, conform, read_table, reader

COLUMNS = {"id": TEXT, "ds": TIME, "y": NUMBER}
CLEAN = "id,ds,y\n007,2024-01-31,1234.5\nNA,2024-02-01,-2\n"
ROWS = [("007", date(2024, 1, 31), 1234.5), ("NA", date(2024, 2, 1), -2.0)]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, columns, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("id,ds,y", " ID ,Ds,Y "),
        CLEAN.replace(",", ", ").replace("2024-01-31", '"2024-01-31"'),
        'Sales, by "id"\n\nExported,today\n' + CLEAN,
        "sep=;\nid;ds;y\n007;31.01.2024;1.234,5\nNA;01.02.2024;−2\n",
        'id,ds,y,note\n007,1/31/24,"$1,234.50","a\nb"\nNA,2/1/24,(2),12" pipe\n',
        "id;ds;y\n007;31 Jan 2024;1\u00a0234,5\nNA;February 1, 2024;2-\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    frame = read(content)
    assert frame.columns == list(COLUMNS)
    assert frame.rows() == ROWS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2.0"], [1, 2]),
        (["2019", "2020"], [2019, 2020]),
        (["2020-01", "2020M02", "Mar 2020"], [date(2020, month, 1) for month in (1, 2, 3)]),
        (["2020 Q1", "2020-Q2", "q4 2020"], [date(2020, month, 1) for month in (1, 4, 10)]),
        (["201912", "20200102"], [date(2019, 12, 1), date(2020, 1, 2)]),
        (["2020-W01"], [date(2019, 12, 30)]),
        (["01.02.2024"], [date(2024, 2, 1)]),
        (["13/02/2024", "01/03/2024"], [date(2024, 2, 13), date(2024, 3, 1)]),
        (["2024-01-01", "2024-01-01T05"], [datetime(2024, 1, 1), datetime(2024, 1, 1, 5)]),
        (
            ["1/13/2024 12:30 AM", "1/13/2024 12:00:01 pm"],
            [datetime(2024, 1, 13, 0, 30), datetime(2024, 1, 13, 12, 0, 1)],
        ),
        (
            ["2024-01-01T05:30+05:30", "2023-12-31 19:00:00-0500", "2024-01-01T00:00:00.000Z"],
            [datetime(2024, 1, 1, tzinfo=UTC)] * 3,
        ),
    ],
)
def test_spellings_of_time(read, cells, expected):
    assert read("\n".join(["ds", *cells]), {"ds": TIME})["ds"].to_list() == expected


@pytest.mark.parametrize("layout", ["%d/%m/%Y", "%m/%d/%Y"])
def test_firsts_of_the_month_over_a_new_year_are_months(read, layout):
    months = pl.date_range(date(2023, 1, 1), date(2024, 2, 1), "1mo", eager=True)
    frame = read("\n".join(["ds", *months.dt.strftime(layout)]), {"ds": TIME})
    assert frame["ds"].to_list() == months.to_list()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,ds,y", "no rows"),
        ("id,day,y\na,1,2\n", "no column 'ds'.*'day'"),
        ("id,ds,y,Y\na,1,2,3\n", "two columns named 'y'"),
        (CLEAN + "b,2024-0", "line 4.*cut off"),
        (CLEAN + "b,2024-01-01,1,234\n", "line 4.*4 fields"),
        ('id,ds,y,note\na,1,2,"open\nb,1,2,x\n', "line 2.*quote"),
        ("Title\n\n" + CLEAN + " \n\nb,2024-01-01,#DIV/0!\n", "line 8, column 'y': '#DIV/0!'"),
        (CLEAN + "b,2024-01-01,inf\n", "line 4.*finite"),
        (CLEAN + "b,2024-02-30,1\n", "line 4.*'2024-02-30' is not a date"),
        (CLEAN + "b,2024-02-03 25:00,1\n", "line 4.*not a date"),
        (CLEAN + "Total,,1232.5\n", "line 4, column 'ds'.*empty"),
        ("id,ds,y\na,01/01/2024,1\na,01/02/2024,1\n", "line 3.*'01/02/2024' may have the day"),
        ("id,ds,y\na,13/01/2024,1\na,01/13/2024,1\n", "line 3.*not a date"),
        ("id,ds,y\na,2024-01-01 01:00Z,1\na,2024-01-01 02:00,1\n", "line 3.*no UTC offset"),
        ("id;ds;y\na;1;1.234\n", "line 2.*'1.234' may have a decimal mark"),
        ('id,ds,y\na,1,"1,234"\n', "line 2.*'1,234' may have a decimal mark"),
        ("id;ds;y\na;1;1,5\na;2;2,5\na;3;1.5\n", "line 4.*'1.5' is not a number"),
        ("id,ds,y\nZürich,1,2\n".encode("cp1252"), "not UTF-8"),
        ((CLEAN + "a,1,2\n" * 9000 + "é,1,2\n").encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_or_ambiguous_file_gets_one_line_that_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_the_caller_can_settle_what_is_ambiguous(read):
    content = 'id,ds,y\na,07/01/2020 1:00:00 PM,"1,060"\n'
    frame = read(content, time_format="%m/%d/%Y %I:%M:%S %p", decimal=".")
    assert frame.rows() == [("a", datetime(2020, 7, 1, 13), 1060)]


def test_a_stated_format_without_a_time_gives_dates(read):
    assert read("id,ds,y\na,01/02/2024,1\n", time_format="%d/%m/%Y")["ds"][0] == date(2024, 2, 1)
    with pytest.raises(InputError, match="time format"):
        read(CLEAN, time_format="%d %H")


def test_other_columns_are_values_unless_they_hold_no_number(read):
    notes = []
    content = ",id,ETS,note,ARIMA\n0,a,1,x,n/a\n1,,NaN,y,2\n"
    options = {"optional": ["cutoff"], "may_be_empty": ["id"], "notify": notes.append}
    frame = read(content, {"id": TEXT, "cutoff": TIME}, others=NUMBER, **options)
    assert frame.to_dict(as_series=False) == {
        "id": ["a", None],
        "ETS": [1, None],
        "ARIMA": [None, 2],
    }
    assert len(notes) == 1 and "'note'" in notes[0]
    kept = read("id,y,note\na,1,x\nb,2,\n", {"id": TEXT}, others=NUMBER, keep_text=True)
    assert kept.rows() == [("a", 1, "x"), ("b", 2, None)]


def test_a_value_column_with_no_break_spaces_throughout_is_kept(read):
    frame = read("id;y\na;1\u00a0200,5\nb;2\u202f000 €\n", {"id": TEXT}, others=NUMBER)
    assert frame["y"].to_list() == [1200.5, 2000]


def test_no_rows_when_allowed(read):
    frame = read("id,ds,y\n", allow_no_rows=True, time_format="%Y-%m-%d %H:%M")
    assert frame.schema == {"id": pl.String, "ds": pl.Datetime("us"), "y": pl.Float64}


def test_gzip_and_the_size_limit(read, monkeypatch):
    packed = gzip.compress((CLEAN + "\n" * 1000).encode())
    assert read(packed, name="data.csv.GZ").rows() == ROWS
    with pytest.raises(InputError, match="cut off"):
        read(packed[:-12], name="data.csv.gz")
    monkeypatch.setattr(reader, "MAX_BYTES", 500)
    with pytest.raises(InputError, match="over the limit"):
        read(packed, name="data.csv.gz")


def test_parquet_from_pandas(tmp_path):
    frame = pd.DataFrame({"ID": [7, 8], "ds": pd.to_datetime(["2024-01-01"] * 2), "y": [1, None]})
    frame.set_axis([5, 3]).to_parquet(tmp_path / "data.parquet")
    result = read_table(tmp_path / "data.parquet", {"id": TEXT, "ds": TIME}, others=NUMBER)
    assert result.rows() == [("7", datetime(2024, 1, 1), 1), ("8", datetime(2024, 1, 1), None)]


def test_pandas_periods_are_refused_rather_than_read_as_numbers(tmp_path):
    pd.DataFrame({"ds": pd.period_range("2024-01", periods=2, freq="M")}).to_parquet(tmp_path / "p")
    with pytest.raises(InputError, match="to_timestamp"):
        read_table(tmp_path / "p", {"ds": TIME})


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_amounts_round_trip(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    parsed = conform(pl.DataFrame({"y": cells}), {"y": NUMBER})
    assert parsed["y"].to_list() == [amount / 100 for amount in cents]


def test_a_column_of_flags_is_ones_and_zeros(read):
    assert read("id,y\na,TRUE\nb,False\n", {"y": NUMBER})["y"].to_list() == [1, 0]
    with pytest.raises(InputError, match="'TRUE' is not a number"):
        read("id,y\na,TRUE\nb,2\n", {"y": NUMBER})


def test_a_header_may_begin_with_a_blank(read):
    assert read(",T,A\n0,1,-1\n", {}, others=NUMBER).to_dicts() == [{"T": 1, "A": -1}]
    with pytest.raises(InputError, match=r"no column 'id'\. Its columns are '', 'T', 'A'"):
        read(",T,A\nT,1,1\nA,1,2\n", {"id": TEXT}, others=NUMBER)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_pandas_row_labels_serve_as_a_column_only_if_asked(tmp_path, suffix):
    frame = pl.DataFrame({"a": [1.0, 0.5], "b": [0.5, 2.0]}).to_pandas().set_axis(["a", "b"])
    path = tmp_path / f"covariance.{suffix}"
    getattr(frame, f"to_{suffix}")(path)
    table = read_table(path, {"id": TEXT}, others=NUMBER, row_labels="id")
    assert table["id", "a", "b"].rows() == [("a", 1.0, 0.5), ("b", 0.5, 2.0)]
    assert read_table(path, {}, others=NUMBER).columns == ["a", "b"]

import io
import sys
from datetime import date, datetime

import polars as pl
import pytest

from hts_pipeline.cli.main import main

FILES = {
    "edges.csv": "parent,child\n,T\nT,A\nT,B\n",
    "base.csv": "unique_id,note,ds,m\nB,,2024-01-01,3\nT,top,2024-01-01,10\nA,,2024-01-01,4\n",
    "errors.csv": "unique_id,ds,m\nT,1,2\nT,2,-2\nA,1,1\nA,2,1\nB,1,1\nB,2,-1\n",
    "past.csv": "unique_id,ds,y\nA,2023-01-01,1\nB,2023-01-01,3\nA,2023-02-01,9\nB,2023-02-01,1\n",
    "wrong.csv": "unique_id,ds,y\nT,2023-01-01,9\nA,2023-01-01,1\nB,2023-01-01,3\n",
    "bounds.csv": "unique_id,lower,upper\nA,,4\n",
    "variances.csv": "unique_id,variance\nA,1\nB,1\nT,4\n",
    "pandas.csv": ",A,B,T\nA,1,0,0\nB,0,1,0\nT,0,0,4\n",
    "r.csv": '"","T","A","B"\n"T",4,0,0\n"A",0,1,0\n"B",0,0,1\n',
    "workdays.csv": "unique_id,grain,ds,m\nx,day,2024-03-28,1\nx,day,2024-04-01,2\n"
    "x,week,2024-04-01,9\nx,day,2024-04-02,3\n",
    "rules.csv": "A,B,T\n1,1,-1\n",
    "renamed.csv": "Shop;Day;m\nB;1;3\nT;1;10,0\nA;1;4\n",
    "total.csv": "ds,m\n2024-01-01,10\n",
    "grains.csv": "unique_id,grain,ds,m\nx,year,2024-01,10\nx,6mo,2024-01,4\nx,6mo,2024-07,3\n",
    "quarter.csv": "unique_id,ds,m\nx,2024-01-01,12\n",
    "timeless.csv": "unique_id,m\nT,10\nA,4\nB,3\n",
    "year.csv": "ds,m\n2024,8\n",
    "misnamed.csv": "year,m\n2024,8\n",
    "quarters.csv": "ds,y\n2023 Q1,1\n2023 Q2,1\n2023 Q3,1\n2023 Q4,5\n",
    "months.csv": "unique_id,ds,m\nx,2024-01,1\nx,2024-02,2\nx,2024-03,3\n",
}
RECONCILE = "reconcile base.csv --hierarchy edges.csv"


@pytest.fixture
def hts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hts", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{RECONCILE} --method ols", [4, 9, 5]),
        (f"{RECONCILE} --method bottom_up,OLS", [3, 7, 4, 4, 9, 5]),
        (f"{RECONCILE} --method wls_var --residuals errors.csv --nonnegative", [3.5, 8, 4.5]),
        (f"{RECONCILE} --method top_down_avg_prop --history past.csv --window 1", [1, 10, 9]),
        (f"{RECONCILE} --method middle_out --middle-level 1", [3, 7, 4]),
        (f"{RECONCILE} --method ols --pin T --pin B", [3, 10, 7]),
        (f"{RECONCILE} --method ols --pin T --round", [4, 10, 6]),
        (f"{RECONCILE} --method ols --bounds bounds.csv", [4.5, 8.5, 4]),
        (f"{RECONCILE} --covariance variances.csv", [3.5, 8, 4.5]),
        (f"{RECONCILE} --covariance pandas.csv", [3.5, 8, 4.5]),
        (f"{RECONCILE} --covariance r.csv", [3.5, 8, 4.5]),
        (
            "reconcile workdays.csv --pin x@week --closed 2024-03-29 "
            "--closed 2024-04-03 --closed 2024-04-04 --closed 2024-04-05",
            [1, 4, 9, 5],
        ),
        ("reconcile base.csv --constraints rules.csv --method ols", [4, 9, 5]),
        (
            "reconcile renamed.csv --hierarchy edges.csv --id-col shop --time-col day",
            [3.75, 8.5, 4.75],
        ),
        ("reconcile timeless.csv --hierarchy edges.csv --method ols", [9, 5, 4]),
        ("allocate year.csv --grain Year --to quarter --history quarters.csv", [1, 1, 1, 5]),
        ("reconcile grains.csv --pin x@Year", [10, 5.5, 4.5]),
        ("allocate total.csv --hierarchy edges.csv --history past.csv --by month", [10, 2.5, 7.5]),
        ("allocate total.csv --hierarchy edges.csv --forecasts base.csv --round", [10, 6, 4]),
        ("allocate quarter.csv --grain quarter --to month --forecasts months.csv", [2, 4, 6]),
    ],
)
def test_results(hts, line, expected):
    code, out, _ = hts(line)
    assert code == 0
    assert pl.read_csv(io.StringIO(out))["m"].to_list() == pytest.approx(expected)


def test_out_keeps_the_shape_and_names(hts):
    assert hts(f"{RECONCILE} --method bottom_up --out result.csv")[:2] == (0, "")
    expected = pl.read_csv("base.csv").with_columns(m=pl.Series([3.0, 7, 4]))
    assert pl.read_csv("result.csv").equals(expected)


def test_a_history_that_does_not_add_up_is_one_line(hts):
    code, _, err = hts(f"{RECONCILE} --method top_down_avg_prop --history wrong.csv")
    assert code == 0
    assert err.startswith("Warning: The history does not add up at 'T'")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{RECONCILE} --method ols --pin T --pin A --pin B", "'T', 'A', 'B'"),
        (f"{RECONCILE} --method mint_shrink", "needs residuals"),
        (f"{RECONCILE} --residuals nowhere.csv", "nowhere.csv"),
        (f"{RECONCILE} --method ols --out base.txt", "--out"),
        (f"{RECONCILE} --time-zone Berlin", "Unknown time zone"),
        ("allocate misnamed.csv --hierarchy edges.csv --history past.csv", "no column 'ds'"),
        ("reconcile base.csv", "--hierarchy"),
        ("reconcile grains.csv --pin x", "ID@GRAIN"),
        ("allocate total.csv --hierarchy edges.csv", "either history or forecasts"),
        ("allocate total.csv --history past.csv --to day", "--grain and --to"),
    ],
)
def test_failures_are_one_line(hts, line, cause):
    code, out, err = hts(line)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert cause in err


@pytest.mark.parametrize(("history", "told"), [("past.csv", False), ("base.csv", True)])
def test_a_history_that_overlaps_the_forecasts_is_pointed_out(hts, history, told):
    _, _, err = hts(f"{RECONCILE} --method top_down_avg_prop --history {history}")
    assert ("reach into the times forecast" in err) == told


def berlin(path, start, end, every, **columns):
    """As pandas saves zoned times: local, with offsets."""
    times = pl.datetime_range(start, end, every, time_zone="Europe/Berlin", eager=True)
    text = times.dt.strftime("%Y-%m-%d %H:%M:%S%:z")
    table = pl.DataFrame({"unique_id": "x", "ds": text}).with_columns(**columns)
    table.write_csv(path)
    return table


def test_a_local_midnight_stays_in_its_month(hts):
    berlin("may.csv", date(2024, 5, 1), date(2024, 5, 1), "1d", m=310)
    berlin("days.csv", date(2024, 3, 1), date(2024, 4, 30), "1d", y=1)
    _, out, _ = hts("allocate may.csv --grain month --to day --history days.csv")
    assert pl.read_csv(io.StringIO(out))["ds", "m"].rows() == [
        (f"2024-05-{day:02}", pytest.approx(10)) for day in range(1, 32)
    ]


def test_local_days_of_hours_with_offsets_take_a_zone(hts):
    day = datetime(2024, 3, 31)  # It has 23 hours.
    hours = berlin("both.csv", day, day.replace(hour=23), "1h", m=1, grain=pl.lit("hour"))
    pl.concat([hours[:1].with_columns(m=46, grain=pl.lit("day")), hours]).write_csv("both.csv")
    code, _, err = hts("reconcile both.csv --pin x@day")
    assert code == 1 and "--time-zone" in err
    _, out, _ = hts("reconcile both.csv --pin x@day --time-zone Europe/Berlin")
    result = pl.read_csv(io.StringIO(out))
    assert result["m"].to_list() == pytest.approx([46] + [2] * 23)
    assert result["ds"][0] == "2024-03-31T00:00:00+01:00"

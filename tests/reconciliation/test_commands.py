import io
import sys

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
    "rules.csv": "A,B,T\n1,1,-1\n",
    "renamed.csv": "Shop;Day;m\nB;1;3\nT;1;10,0\nA;1;4\n",
    "total.csv": "ds,m\n2024-01-01,10\n",
    "grains.csv": "unique_id,grain,ds,m\nx,year,2024-01,10\nx,6mo,2024-01,4\nx,6mo,2024-07,3\n",
    "quarter.csv": "unique_id,ds,m\nx,2024-01-01,12\n",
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
        ("reconcile base.csv --constraints rules.csv --method ols", [4, 9, 5]),
        (
            "reconcile renamed.csv --hierarchy edges.csv --id-col shop --time-col day",
            [3.75, 8.5, 4.75],
        ),
        ("reconcile grains.csv --pin x@year", [10, 5.5, 4.5]),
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
        (f"{RECONCILE} --method ols --out base.xlsx", "--out"),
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

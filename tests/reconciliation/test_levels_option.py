"""`--levels` gives what the same hierarchy gives as edges."""

import io

import polars as pl
import pytest

from hts_pipeline import InputError
from tests.pipeline.own import command

FILES = {
    "base.csv": "ds,area,shop,m,note\n1,N,7,3,x\n1,,,13,\n1,N,8,4,\n1,N,,10,\n",
    "errors.csv": "area,shop,ds,m\n,,0,2\nN,,0,2\nN,7,0,1\nN,8,0,1\n,,-1,2\nN,,-1,2\nN,7,-1,1\n"
    "N,8,-1,1\n",
    "bounds.csv": "area,shop,upper\nN,7,3\n",
    "grains.csv": "area,shop,grain,ds,m\n"
    + "".join(
        f"{keys},year,2024-01,{4 * size}\n{keys},6mo,2024-01,{size}\n{keys},6mo,2024-07,{size}\n"
        for keys, size in ((",", 3), ("N,", 3), ("N,7", 1), ("N,8", 2))
    ),
    "shops.csv": "area,shop,distribution,mean,sd\nN,7,normal,3,1\nN,8,normal,4,1\n",
    "totals.csv": "area,distribution,mean,sd\nN,normal,13,2\n,normal,13,2\n",
}


@pytest.fixture
def hts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return lambda line: pl.read_csv(
        io.StringIO(command(*line.split(), "--levels", "area/shop").stdout)
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--method bottom_up", [3, 7, 4, 7]),
        ("--method ols --pin total", [6, 13, 7, 13]),
        ("--method ols --pin area=N --bounds bounds.csv", [3, 10, 7, 10]),
        ("--method wls_var --residuals errors.csv", [3.75, 8.5, 4.75, 8.5]),
    ],
)
def test_reconcile_keeps_the_rows_and_columns(hts, options, expected):
    result = hts(f"reconcile base.csv {options}")
    assert result["m"].to_list() == pytest.approx(expected)
    assert result.drop("m").equals(pl.read_csv("base.csv").drop("m"))


def test_reconcile_across_grains(hts):
    result = hts("reconcile grains.csv --method bottom_up")
    assert result.filter(grain="year")["m"].to_list() == [6, 6, 2, 4]


def test_condition_takes_totals_from_a_file_without_the_lower_keys(hts):
    result = hts("condition shops.csv totals.csv")
    assert result["area", "shop"].rows() == [(None, None), ("N", None), ("N", 7), ("N", 8)]
    assert result["mean"].to_list() == pytest.approx([10, 10, 4.5, 5.5])
    with pytest.raises(InputError, match="No row is a total"):
        hts("condition shops.csv")

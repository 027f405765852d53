"""Users' SQL gives a result or one line, and cannot write into the home."""

import pytest

from hts_pipeline.cli.output import check_out, emit
from hts_pipeline.errors import InputError
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.store import Store


@pytest.fixture
def ask(tmp_path, monkeypatch):
    (tmp_path / "home/tables/t/_delta_log").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "home")
    monkeypatch.chdir(tmp_path)
    return lambda sql: query(Store(tmp_path / "home/tables"), [], sql)


@pytest.mark.parametrize(
    "sql",
    [
        "copy (select 'é') to 'home/tables/t/a.parquet'",
        "select 1; COPY (select 1) TO /* here */ 'link/a.csv' (format csv);",
        'copy (select 1) to "home/a.csv"',
        "copy (select 1) to ('home/' || 'a.csv')",
        "copy (select 1 as a, 2 as b) to '.' (partition_by a, overwrite)",
        "explain analyze copy (select 1) to 'home/a.csv'",
        "export database 'home/tables'",
        "attach 'home/a.db'",
        "set enable_profiling = 'json'; set profiling_output = 'home/a.json'; select 1",
    ],
)
def test_sql_cannot_write_into_the_home(ask, tmp_path, sql):
    with pytest.raises(InputError, match=r"cannot write into the home|plain quotes"):
        ask(sql)
    assert len(list((tmp_path / "home").rglob("*"))) == 3


def test_sql_writes_elsewhere(ask):
    assert ask("copy (select 'home' as a) to 'a.csv'; from 'a.csv'").item() == "home"
    assert ask("attach ':memory:' as m; pivot (select 'x' as a) on a").item() == 1


def test_out_cannot_be_in_a_table(ask, tmp_path):
    with pytest.raises(InputError, match="inside a table"):
        check_out(tmp_path / "link/tables/t/a.parquet")


@pytest.mark.parametrize(
    "columns",
    [
        "union_value(a := 1)",
        "[union_value(a := 1)]",
        "1::variant",
        "'01'::bit",
        "null",
        "row(1, 2)",
    ],
)
def test_an_unusual_type_is_shown(ask, tmp_path, columns):
    emit(ask(f"select {columns}"), tmp_path / "a.csv")

import json
from dataclasses import asdict
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, conform
from hts_pipeline.hierarchy.user_history import ReadOptions, read_history

JAN, FEB = date(2024, 1, 1), date(2024, 2, 1)
MONTHS = pl.date_range(date(2022, 1, 1), date(2023, 12, 1), "1mo", eager=True)
FORECAST = "--horizon 1 --models naive --methods bottom_up --jobs 1"


@pytest.fixture
def read(tmp_path):
    def read(text, options=None, **arguments):
        (tmp_path / "data.csv").write_text(text)
        table = read_history(tmp_path / "data.csv", options, **arguments)
        return table.sort(table.columns).rows()

    return read


def write_months(*rows, header="ds,store,y", name="data.csv", encoding="utf-8"):
    lines = [header, *(f"{month},{row}" for month in MONTHS for row in rows)]
    Path(name).write_text("\n".join(lines), encoding)


@pytest.mark.parametrize(
    "text",
    [
        "store,2024-01,2024-02\na,1,2\nb,,4\n",
        "Sales\n\nStore,Manager,Jan-24,Feb-24,Total 2024\na,Ann,1,2,3\nb,Bob,,4,4\n",
        ",2024-01-01,2024-02-01\na,1,2\nb,,4\n",
        "store,Jan 2024,Feb 2024,Q1 2024,FY24\na,1,2,3,3\nb,,4,4,4\n",
        "ds,a,b\n2024-01,1,\n2024-02,2,4\n",
        ",a,b,note\n2024-01,1,,x\n2024-02,2,4,\n",
        "ds,store,Jan,Feb,Mar,Apr\n2024,a,1,2,,\n2024,b,,4,,\n",
    ],
)
def test_wide_tables_are_read(read, text):
    assert read(text, levels="store") == [("a", JAN, 1), ("a", FEB, 2), ("b", FEB, 4)]


@pytest.mark.parametrize(
    ("text", "levels", "message"),
    [
        ("ds,units,price\n1,2,3\n2,2,3\n", None, "--value.*--levels series"),
        ("shop,2024-01,2024-02\na,1,2\n", "store", r"no column 'store'\. "),
        ("store,day,m1,m2\na,1,2,3\n", "store", "no column 'ds', 'y'"),
        ("ds,store,y\n1,,2\n1,,3\n", "store", "'store' is empty"),
        ("ds,shop,units\n1,7,3\n1,8,3\n", "store", "no column 'store', 'y'"),
        ("store,2024-01,2024-02\na,1,x\n", "store", "line 2, column '2024-02': 'x'"),
        ("store,2024-01,2024-02\na,1,2\nb,1,2\n", None, "--levels"),
    ],
)
def test_a_table_that_only_may_be_wide_is_refused(read, text, levels, message):
    with pytest.raises(InputError, match=message):
        read(text, levels=levels)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Year,Week", "2024,5", date(2024, 1, 29)),
        ("Week,Year", "W05,2024", date(2024, 1, 29)),
        ("Year,Month", "2024,2", FEB),
        ("Year,Month", "2024,February", FEB),
        ("Year,Quarter", "FY24,2", date(2024, 4, 1)),
        ("Year,Period", "2024,Q2", date(2024, 4, 1)),
        ("Day,Month,Year", "1,2,2024", FEB),
        ("Date,Hour", "2024-01-31,24", datetime(2024, 2, 1)),
        ("Date,Time", "31.01.2024,13:30", datetime(2024, 1, 31, 13, 30)),
    ],
)
def test_time_in_several_columns(read, header, cells, expected):
    assert read(f"Title\n{header},y\n{cells},9\n", time=header) == [(expected, 9)]


def test_year_and_week_in_two_columns_are_forecast(hts):
    rows = [f"{year},{week},{year - 2000}" for year in (2022, 2023) for week in range(1, 53)]
    Path("data.csv").write_text("\n".join(["Year,Week,y", *rows]))
    assert "--time Year,Week" in hts(f"forecast data.csv --time Year {FORECAST}")
    result = hts(f"forecast data.csv --time Year,Week {FORECAST}")
    assert result["Year,Week", "forecast"].rows() == [("2024-01-01", 23)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $-   ", " $1,001.00 ", " $(2.50)", "($3)", "-$4", "- $"], [0, 1001, -2.5, -3, -4, 0]),
        (["USD 1000", "2.5 USD", "USD -3"], [1000, 2.5, -3]),
        (["R$ 1.000,50", "-"], [1000.5, None]),
        (["12%", "-0.5 %", "(3%)", "0"], [0.12, -0.005, -0.03, 0]),
    ],
)
def test_currencies_percentages_and_accounting_dashes(cells, expected):
    assert conform(pl.DataFrame({"y": cells}), {"y": NUMBER})["y"].to_list() == expected


@pytest.mark.parametrize("cells", [["USD 1", "EUR 2"], ["12%", "15"], ["1", "SKU 2"]])
def test_numbers_in_different_units_are_refused(cells):
    with pytest.raises(InputError, match="row 2"):
        conform(pl.DataFrame({"y": cells}), {"y": NUMBER})


@pytest.mark.parametrize("header", ["Unique Id", "UniqueID", "unique-id"])
def test_a_header_may_part_its_words_in_any_way(header):
    assert conform(pl.DataFrame({header: ["a"]}), {"unique_id": TEXT}).columns == ["unique_id"]


@pytest.mark.parametrize(
    ("rows", "encoding", "option", "expected"),
    [
        (['a,"1,000"'], "utf-8", "--decimal .", ("a", 1000)),
        (['a,"1,000"'], "utf-8", "--decimal ,", ("a", 1)),
        (["Zürich,5"], "cp1252", "--encoding cp1252", ("Zürich", 5)),
        (["Zürich,5"], "utf-16", "--encoding utf-16", ("Zürich", 5)),
        (["a,1", "a,2"], "utf-8", "--sum-by month", ("a", 3)),
    ],
)
def test_the_message_names_an_option_that_settles_it(hts, rows, encoding, option, expected):
    write_months(*rows, encoding=encoding)
    command = f"forecast data.csv --levels store {FORECAST}"
    assert option.split()[0] in hts(command)
    assert hts(f"{command} {option}")["store", "forecast"].row(-1) == expected


def test_transactions_are_totalled_over_whole_periods_only():
    days = [date(2024, 1, 20) + timedelta(days=day) for day in range(80)] * 2
    table = read_history(
        pl.DataFrame({"ds": days, "y": 1, "price": [2] * 80 + [4] * 80, "ads": 5, "promo": "tv"}),
        ReadOptions(sum_by="month"),
        covariates={"price": NUMBER, "ads": NUMBER, "promo": TEXT},
        summed=["ads"],
    )
    assert table.rows() == [
        (FEB, 58, 3, 290, "tv"),
        (date(2024, 3, 1), 62, 3, 310, "tv"),
        (date(2024, 4, 1), None, 3, 80, "tv"),
    ]


def test_options_survive_a_settings_file():
    options = ReadOptions(sheet="Sales", decimal=",")
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options


def test_integer_keys_in_parquet_keep_their_type(hts):
    history = pl.DataFrame({"store": [7, 10], "y": [1, 3]}).cast({"store": pl.Int16})
    history.join(MONTHS.to_frame("ds"), how="cross").write_parquet("data.parquet")
    Path("total.csv").write_text("ds,plan\n2024-01-01,8\n")
    hts(f"forecast data.parquet --levels store {FORECAST} --out a.parquet")
    hts("allocate total.csv --levels store --forecasts a.parquet --out b.parquet")
    for name in ("a.parquet", "b.parquet"):
        stores = pl.read_parquet(name)["store"]
        assert stores.dtype == pl.Int16 and set(stores) == {None, 7, 10}


@pytest.mark.parametrize(
    "command",
    [
        "forecast data.csv --horizon 1 --out ./data.csv",
        "forecast other.csv --horizon 1 --total data.csv --out link.csv",
        "reconcile other.csv --hierarchy data.csv --out data.csv",
        "allocate other.csv --levels store --history data.csv --out data.csv",
        "condition data.csv --hierarchy other.csv --draws-out data.csv",
    ],
)
def test_out_never_overwrites_an_input(hts, command):
    Path("data.csv").write_text("history")
    Path("link.csv").symlink_to("data.csv")
    assert "would overwrite" in hts(command)
    assert Path("data.csv").read_text() == "history"


@pytest.mark.parametrize(("column", "label"), [("store", "a"), ("Store", "7"), ("item", "a")])
def test_one_items_total_never_becomes_the_grand_total(hts, column, label):
    write_months("a,1", "7,3")
    command = f"forecast data.csv --levels store {FORECAST} --total total.csv"
    Path("total.csv").write_text(f"ds,{column},plan\n2024-01-01,{label},8\n")
    assert f"name '{label}'" in hts(command)
    Path("total.csv").write_text(f"ds,{column},plan\n2024-01-01,,8\n")
    assert hts(command)["forecast"][0] == 8


STORES = ["North,Leeds,10", "North,York,20", "South,Bath,30", "South,Hove,40"]


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (["North,North Total,30", "South,South Total,70"], "North/North Total"),
        (["North,Σ,30", "South,Σ,70"], "South/Σ"),
        (["North Total,,30", "South Total,,70", "Grand Total,,100"], "Grand Total"),
        (["Nord,,30", "Süd,,70", "Firma,,100"], "Firma"),
        (["North,,30", "South,,70", ",,100"], "North"),
        (["UK,UK,100"], "'UK'"),
    ],
)
def test_subtotal_rows_are_named_or_dropped(hts, extra, named):
    write_months(*STORES, *extra, header="ds,region,store,y")
    command = f"forecast data.csv --levels region/store {FORECAST}"
    assert named in hts(command) and "--subtotals drop" in hts(command)
    assert hts(f"{command} --subtotals drop")["forecast"][0] == 100


@pytest.mark.parametrize("extra", [["North,Both,30"], ["North Total,,30", "Grand Total,,100"]])
def test_allocate_counts_no_subtotal_twice(hts, extra):
    write_months(*STORES, *extra, header="ds,region,store,y")
    Path("total.csv").write_text("ds,plan\n2024-01-01,1000\n")
    command = "allocate total.csv --levels region/store --history data.csv"
    assert "counted twice" in hts(command)
    assert hts(f"{command} --subtotals drop").filter(store="Leeds")["plan"][0] == 100


@pytest.mark.parametrize(("groups", "shuffled"), [(3, True), (3, False), (60, False)])
def test_rounded_subtotals_with_any_label_in_one_key_column(groups, shuffled):
    random = np.random.default_rng(0)
    parts = random.uniform(200, 900, (groups, 4, len(MONTHS)))
    series = {}
    for group, members in enumerate(parts):
        series |= {f"s{group}-{n}": member for n, member in enumerate(members)}
        series[f"g{group}"] = members.sum(axis=0)
    series["firm"] = parts.sum(axis=(0, 1))
    names = random.permutation(list(series)) if shuffled else series
    wide = pl.DataFrame({"ds": MONTHS} | {str(name): series[name].round() for name in names})
    table = read_history(wide, ReadOptions(subtotals="drop"), levels="store")
    assert set(table["store"]) == {name for name in series if name.startswith("s")}


@pytest.mark.parametrize(("rate", "periods"), [(0.05, 24), (0.5, 4), (2, 6), (1000, 12)])
def test_chance_makes_no_subtotals(rate, periods):
    group, item, time = np.indices((1000, 3, periods)).reshape(3, -1)
    sales = np.random.default_rng(0).poisson(rate * (1 + item))
    table = pl.DataFrame({"group": group, "item": item, "ds": time, "y": sales})
    assert read_history(table, levels="group/item").height == table.height

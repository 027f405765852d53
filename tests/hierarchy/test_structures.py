import subprocess
import sys
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hts_pipeline as hts
from hts_pipeline.hierarchy import structure
from hts_pipeline.hierarchy.inputs import as_hierarchy
from hts_pipeline.hierarchy.keys import parse_levels

CROSSED = [("T", "N"), ("T", "S"), ("T", "x"), ("N", "Nx"), ("N", "Ny"), ("S", "Sx")]
CROSSED += [("x", "Nx"), ("x", "Sx")]


def members(hierarchy):
    return {
        name: {hierarchy.leaves[leaf] for leaf in np.flatnonzero(row)}
        for name, row in zip(hierarchy.ids, hierarchy.summing.toarray(), strict=True)
    }


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6)), min_size=1, max_size=25))
def test_a_node_is_the_sum_of_the_distinct_leaves_under_it(steps):
    edges = [(str(parent), str(parent + step)) for parent, step in steps]

    def under(node):
        return set().union(*(under(child) for parent, child in edges if parent == node)) or {node}

    hierarchy = hts.from_edges(edges)
    found = members(hierarchy)
    assert found == {name: under(name) for edge in edges for name in edge}
    assert hierarchy.is_summed
    sets = list(found.values())
    nested = all(a <= b or b <= a or not a & b for a in sets for b in sets)
    assert (hierarchy.parents is not None) == nested
    last = [max(row for row, other in enumerate(sets) if other == own) for own in sets]
    assert hierarchy.twins.tolist() == last


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("T", "A"), ("A", "B"), ("B", "A"), ("B", "C")], "cycle through 'A', 'B'$"),
        ([("T", "T"), ("T", "A")], "cycle through 'T'$"),
        ([("T", None)], "Edge 1 lacks"),
        ([], "no edges"),
        ([(n, n + 1) for n in range(200)], "more than 100 levels"),
    ],
)
def test_bad_edges(edges, message):
    with pytest.raises(hts.InputError, match=message):
        hts.from_edges(edges)


def test_a_top_may_be_listed_without_a_parent():
    edges = pl.DataFrame({"child": ["T", "A", "B"], "parent": [None, "T", "T"]})
    assert as_hierarchy(edges).ids == as_hierarchy(edges.to_pandas()).ids == ("T", "A", "B")


def test_a_summing_matrix_in_any_row_order():
    matrix = pl.DataFrame({"unique_id": ["B", "T", "A"], "A": [0, 1, 1], "B": [1, 1, 0]})
    assert members(as_hierarchy(matrix)) == {"T": {"A", "B"}, "A": {"A"}, "B": {"B"}}
    with pytest.raises(hts.InputError, match="single 1, in its own column: 'B'"):
        as_hierarchy(matrix.with_columns(A=1))


def test_linear_constraints_with_a_redundant_one():
    matrix = np.array([[1, -1, 1, 0], [0, 0, 1, -0.25], [2, -2, 3, -0.25]])
    ids = ["profit", "sales", "tax", "base"]
    hierarchy = hts.from_constraints(matrix, ids)
    base = np.array([3.0, 9, 2, -1])
    rows = hierarchy.rows(ids)
    result = hts.fit(hierarchy, "ols").apply(base[np.argsort(rows)])[rows]
    np.testing.assert_allclose(result, base - np.linalg.pinv(matrix) @ matrix @ base)
    with pytest.raises(hts.InputError, match=r"plain sums of leaves; use ols"):
        hts.fit(hierarchy, "bottom_up")


def test_crossed_groups_refuse_top_down_and_name_the_alternatives():
    with pytest.raises(hts.InputError, match=r"needs a strict tree.*bottom_up, ols"):
        hts.fit(hts.from_edges(CROSSED), "top_down")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a/b*c", ["", "a", "c", "ab", "ac", "abc"]),
        (" ( a / b ) * c", ["", "a", "c", "ab", "ac", "abc"]),
        ("a/(b*c)", ["", "a", "ab", "ac", "abc"]),
        ([["a"], ["c", "a"], ["b"]], ["", "a", "b", "ac", "acb"]),
    ],
)
def test_levels(text, expected):
    assert ["".join(level) for level in parse_levels(text)] == expected


@pytest.mark.parametrize("text", ["", "a/", "a**b", "(a", "a)", "a*a", "*".join("abcdefghij")])
def test_bad_levels(text):
    with pytest.raises(hts.InputError):
        parse_levels(text)


def test_an_empty_key_ends_a_branch():
    keys = pl.DataFrame({"state": ["b", "a", "a"], "city": [None, "y", "x"]})
    hierarchy = hts.from_keys(keys, "state/city")
    assert hierarchy.ids == ("total", "state=a", "state=a/city=x", "state=a/city=y", "state=b")
    assert hierarchy.levels["state"].tolist() == [1, 4]
    with pytest.raises(hts.InputError, match=r"Under 'state=a'.*subtotal"):
        hts.from_keys(keys.with_columns(state=pl.lit("a")), "state/city")


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_aggregation_equals_group_by(kind):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({name: rng.integers(3, size=90) for name in ("a", "b", "ds")}).unique()
    data = data.sample(fraction=0.7, seed=0).with_columns(y=pl.int_range(pl.len()) + 0.5)
    result = hts.aggregate(kind(data), hts.from_keys(kind(data), "a*b"))
    assert type(result) is type(kind(data))
    expected = {}
    for a, b, ds, y in data.rows():
        for name in ("total", f"a={a}", f"b={b}", f"a={a}/b={b}"):
            expected[name, ds] = expected.get((name, ds), 0) + y
    assert {(name, ds): y for name, ds, y in pl.DataFrame(result).rows()} == expected


def test_a_history_that_does_not_add_up():
    history = pl.DataFrame(
        {"unique_id": ["T", "N", "Nx", "Ny", "Sx"], "ds": 1, "y": [6.0, 4, 1, 2, 3]}
    )
    assert hts.incoherent(history, CROSSED).rows() == [("N", "y", 1, 1.0)]
    with pytest.raises(hts.InputError, match="does not add up at 'N'"):
        hts.aggregate(history, CROSSED)


def test_an_empty_value_inside_a_history_is_not_taken_for_zero():
    history = pl.DataFrame({"unique_id": "A", "ds": [1, 2, 3, 4], "y": [None, 1.0, None, 1]})
    with pytest.raises(hts.InputError, match=r"Empty y in the history: 'A' at 3$"):
        hts.aggregate(history, [("T", "A")])


def test_infant_mortality_does_not_add_up_at_male(shared):
    folder = shared / "reconciliation"
    history = pl.read_parquet(folder / "infant_series.parquet").unpivot(index="year")
    edges = pl.read_parquet(folder / "infant_agg.parquet").rows()
    found = hts.incoherent(history, edges, columns=hts.Columns("variable", "year"))
    assert found["variable"].to_list() == ["male"]


def test_weeks_and_months_cross_and_unfinished_periods_are_left_out():
    days = pl.date_range(date(2024, 1, 10), date(2024, 4, 9), eager=True)
    periods = hts.from_calendar(days, ["day", "week", "month", "year"])
    lengths = periods.aggregate(np.ones(len(days)))
    assert lengths["month"].tolist() == [29, 31]
    assert lengths["week"].tolist() == [7] * 12
    assert periods.starts["week"][0] == date(2024, 1, 15)
    assert periods.hierarchy.parents is None
    started = hts.from_calendar(
        days, ["day", "week", "month"], keep_started=True, week_start="Sunday"
    )
    assert started.aggregate(np.ones(len(days)))["month"].tolist() == [22, 29, 31]
    assert started.starts["week"][0] == date(2024, 1, 7)


def test_days_with_a_clock_change():
    ends = datetime(2024, 3, 9), datetime(2024, 3, 11, 23)
    hours = pl.datetime_range(*ends, "1h", time_zone="America/New_York", eager=True)
    periods = hts.from_calendar(hours, ["hour", "day"])
    assert periods.aggregate(np.ones(len(hours)))["day"].tolist() == [24, 23, 24]


def test_workdays():
    days = pl.date_range(date(2024, 1, 1), date(2024, 1, 12), eager=True)
    workdays = days.filter(days.dt.weekday() < 6)
    periods = hts.from_calendar(workdays, ["day", "week"], until=date(2024, 1, 15))
    assert periods.aggregate(np.ones(10))["week"].tolist() == [5, 5]
    with pytest.raises(hts.InputError, match="after '2024-01-05'"):
        hts.from_calendar(workdays, ["day", "week"])


def test_weeks_do_not_make_months():
    weeks = pl.date_range(date(2024, 1, 1), date(2024, 6, 1), "1w", eager=True)
    with pytest.raises(hts.InputError, match="week do not fit into those of month"):
        hts.from_calendar(weeks, ["week", "month"])


def test_factors_need_not_nest():
    totals = hts.from_factors(7, [2, 3]).aggregate(np.arange(7))
    assert (totals["2"].tolist(), totals["3"].tolist()) == ([1, 5, 9], [3, 12])


def test_a_structure_past_the_limit_is_refused_before_it_is_built():
    series = hts.Hierarchy.flat(map(str, range(10_000)))
    with pytest.raises(hts.InputError, match=f"limits are {structure.MAX_NODES:,}"):
        hts.fit_grains(hts.CrossTemporal(series, hts.from_factors(8760, [24])), "ols")


def test_importing_is_lazy_and_never_loads_dagster():
    script = (
        "import sys, hts_pipeline as hts; assert 'numpy' not in sys.modules;"
        "[getattr(hts, name) for name in hts.__all__ if name != 'build_definitions'];"
        "assert not {'dagster', 'duckdb', 'statsforecast'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

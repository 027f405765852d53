"""Faults that users of other tools have reported, each with its right answer."""

import tracemalloc
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import hts_pipeline as hts
from hts_pipeline.reconciliation.bootstrap import sample_paths
from tests.reconciliation.support import PAIR, R1, R2, R3, RAGGED, table

NAN = np.nan
SHARES_OF_HISTORY = ["top_down_avg_prop", "top_down_prop_avg"]


def reconciled(base, method, edges=PAIR, ids="TAB", residuals=None, history=None, **options):
    result = hts.reconcile(
        table(ids, base),
        edges,
        method,
        residuals=None if residuals is None else table(ids, residuals),
        history=None if history is None else table("AB", history),
        **options,
    )
    return pytest.approx(result["m"].to_list(), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("residuals", "expected"),
    [
        pytest.param([R1, R2, 0 * R3], [8.5, 5.5, 3], id="a constant series"),
        pytest.param([2 * R1, R2, R3], [8, 4.5, 3.5], id="units"),
        pytest.param(np.array([2 * R1, R2, R3]) * 1e-4, [8, 4.5, 3.5], id="small units"),
        pytest.param(np.array([2 * R1, R2, R3]) * 1e9, [8, 4.5, 3.5], id="large units"),
        pytest.param([R1, R2, [NAN, NAN, 1, 1]], [9, 5, 4], id="missing residuals"),
        pytest.param([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], [9, 5, 4], id="zero mean"),
        pytest.param([R1, R2, 1e-9 * R3], [8.5, 5.5, 3], id="extreme weights"),
    ],
)
def test_variance_weights(residuals, expected):
    assert reconciled([10, 4, 3], "wls_var", residuals=residuals) == expected


def test_extreme_weights_of_ones_own():
    variances = pl.DataFrame({"unique_id": list("BAT"), "variance": [1e-18, 1, 1]})
    assert reconciled([10, 4, 3], "mint_custom", covariance=variances) == [8.5, 5.5, 3]


@pytest.mark.parametrize("method", ["mint_sample", "wls_var", "mint_shrink"])
def test_an_only_child_counts_once(method):
    edges = [("T", "U"), ("U", "A"), ("U", "B")]
    assert reconciled([10, 10, 4, 3], method, edges, "TUAB", [R1, R1, R2, R3]) == [9, 9, 5, 4]


def test_a_late_starter_has_missing_residuals_not_zeros():
    history = hts.aggregate(pl.concat([table("A", [1, 2, 3]), table("B", [5], times=[3])]), PAIR)
    assert history.filter(unique_id="T")["m"].to_list() == [1, 2, 8]
    assert history.filter(unique_id="B")["ds"].to_list() == [3]
    residuals = pl.concat([table("TA", [R1, R2]), table("B", [1, 1], times=[3, 4])])
    result = hts.reconcile(table("TAB", [10, 4, 3]), PAIR, "wls_var", residuals=residuals)
    assert result["m"].to_list() == pytest.approx([9, 5, 4])


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("method", sorted(set(hts.METHODS) - {"mint_custom"}))
def test_all_zero(method, nonnegative):
    zeros = np.zeros((3, 4))
    options = {"middle_level": 1, "nonnegative": nonnegative}
    assert reconciled([0, 0, 0], method, residuals=zeros, history=zeros[1:], **options) == [0] * 3


@pytest.mark.parametrize("method", SHARES_OF_HISTORY)
def test_row_order(method):
    base, history = table("BTA", [1, 9, 1]), table("BA", [3, 1])
    result = hts.reconcile(base, PAIR[::-1], method, history=history)
    assert result["m"].to_list() == [6.75, 9, 2.25]


@pytest.mark.parametrize(
    ("method", "base", "history"),
    [
        ("top_down", [10, 0, 0], None),
        ("top_down", [10, 2, -2], None),
        ("top_down_avg_prop", [10, 4, 3], np.zeros((2, 3))),
        ("top_down_prop_avg", [10, 4, 3], np.zeros((2, 3))),
        ("top_down_avg_prop", [10, 4, 3], [[1, 0, 3], [3, 0, 1]]),
    ],
)
def test_shares_of_nothing(method, base, history):
    assert reconciled(base, method, history=history) == [10, 5, 5]


def test_several_top_periods():
    years = table("x", [10, 20], [date(2024, 1, 1), date(2025, 1, 1)], grain="year")
    starts = [date(year, month, 1) for year in (2024, 2025) for month in (1, 7)]
    halves = table("x", [2, 3, 1, 3], starts, grain="6mo")
    result = hts.reconcile_grains(pl.concat([years, halves]), method="top_down")
    assert result["m"].to_list() == pytest.approx([10, 20, 4, 6, 5, 15])


@pytest.mark.parametrize(
    ("keys", "levels", "nodes"),
    [
        ([("NY", "NY"), ("NY", "Albany")], "a/b", 4),
        ([("a/b", "c"), ("a", "b/c")], "a/b", 5),
        ([("x/b=y", "z"), ("x", "y"), ("x\\", "y")], "a/b", 7),
        ([("total", "Other"), ("Other", "total")], "a*b", 7),
    ],
)
def test_labels_never_collide(keys, levels, nodes):
    hierarchy = hts.from_keys(pl.DataFrame(keys, schema=["a", "b"], orient="row"), levels)
    assert len(set(hierarchy.ids)) == nodes


def test_a_ragged_tree():
    assert reconciled([12, 7, 3, 3, 4], "ols", RAGGED, "TPabc") == [11.5, 7, 3.5, 3.5, 4.5]
    assert reconciled([12, 8, 3, 1, 4], "top_down", RAGGED, "TPabc") == [12, 8, 6, 2, 4]


def test_memory_is_linear():
    leaves = 200_000
    ones = sparse.csr_array(np.ones((1, leaves)))
    hierarchy = hts.from_summing_matrix(ones, ["T"], range(leaves))
    tracemalloc.start()
    result = hts.fit(hierarchy, "ols").apply([2 * leaves + 1] + [1] * leaves)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(result[1:], 2, rtol=1e-12)
    assert peak < 300 * leaves


def test_non_negative_is_solved_not_clipped():
    assert reconciled([2, 6, 1], "ols", nonnegative=True) == [4, 4, 0]
    assert reconciled([10, -2, 3], "ols", nonnegative=True) == [7, 1, 6]


def test_non_negative_draws():
    residuals = np.array([R1, R2, R3])
    reconciler = hts.fit(hts.from_edges(PAIR), "wls_var", residuals=residuals)
    base = np.array([[2.0], [6], [1]])
    draws = sample_paths(reconciler, base, residuals[:, None], 50, seed=0, nonnegative=True)
    assert draws.shape == (3, 1, 50)
    assert draws.min() == 0
    np.testing.assert_allclose(draws[0], draws[1] + draws[2])


def test_single_precision():
    single = table("TAB", [0, 16_777_216, 1]).cast({"m": pl.Float32})
    assert hts.reconcile(single, PAIR, "bottom_up")["m"][0] == 16_777_217
    assert hts.reconcile(single.to_pandas(), PAIR, "bottom_up")["m"][0] == 16_777_217
    assert hts.aggregate(single[1:], PAIR)["m"][0] == 16_777_217


def test_folds():
    base = pl.concat(
        [table("TAB", [10, 4, 3], [9], cutoff=4), table("TAB", [20, 8, 6], [9], cutoff=8)]
    )
    assert hts.reconcile(base, PAIR, "ols")["m"].to_list() == pytest.approx([9, 5, 4, 18, 10, 8])
    residuals = table("TAB", np.hstack([[R1, R2, R3], [np.sqrt(7) * R1, R2, R3]]))
    result = hts.reconcile(base, PAIR, "wls_var", residuals=residuals)
    assert result["m"].to_list() == pytest.approx([9, 5, 4, 16, 9, 7])


def test_pins():
    with pytest.raises(hts.InputError, match="'T', 'A', 'B'"):
        reconciled([10, 4, 3], "ols", pin=list("TAB"))
    assert reconciled([7, 4, 3], "ols", pin=list("TAB")) == [7, 4, 3]


@pytest.mark.parametrize("method", hts.METHODS)
def test_inputs_are_untouched(method):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=(5, 20)) for name in ("residuals", "history", "fitted")}
    arrays["residuals"][1, 3] = NAN
    arrays["covariance"], base = np.eye(5) + 0.1, rng.normal(size=(5, 3))
    for array in [*arrays.values(), base]:
        array.flags.writeable = False
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    hts.fit(hts.from_edges(RAGGED), method, **arrays).apply(base, nonnegative=True, upper=5)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


CITIES = [("T", "a"), ("T", "b"), ("T", "c")]


def test_allocation_by_month():
    times = [date(2022, 1, 1), date(2022, 2, 1), date(2023, 1, 1)]
    history = table("abc", [[3087, 9, 7266], [3008, 1, 6358], [3905, 1, 6376]], times, "y")
    totals = table("T", [15_000], [date(2024, 1, 1)])
    result = hts.allocate(totals, CITIES, history=history, by="month", proportions="avg_prop")
    assert result["m"].to_list() == pytest.approx([15_000, 5040, 4640.25, 5319.75])


def test_allocation_in_whole_units():
    forecasts = table("abc", [4000, 3500, 2000])
    result = hts.allocate(table("T", [10_000]), CITIES, forecasts=forecasts, whole=True)
    assert result["m"].to_list() == [10_000, 4211, 3684, 2105]

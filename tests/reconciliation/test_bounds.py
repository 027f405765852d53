import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize

import hts_pipeline as hts
from hts_pipeline.reconciliation import bounds, many_bounds, soft_constraints
from hts_pipeline.reconciliation.rounding import round_tree
from tests.reconciliation.support import (
    PAIR,
    RAGGED,
    dense_covariance,
    random_groups,
    random_past,
    random_tree,
    table,
)

seeds = st.integers(0, 10**6)
methods = st.sampled_from(["ols", "wls_struct", "wls_var", "mint_sample", "mint_shrink"])


def problem(seed, method):
    rng = np.random.default_rng(seed)
    hierarchy = random_tree(rng, 20) if seed % 2 else random_groups(rng)
    history, fitted = random_past(rng, hierarchy)
    summing = hierarchy.summing.toarray()
    reconciler = hts.fit(hierarchy, method, residuals=history - fitted)
    return rng, reconciler, summing, dense_covariance(method, summing, history - fitted)


@pytest.fixture(params=["refactored", "updated", "together"], scope="module")
def every_route(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(soft_constraints, "_UPDATE_ROWS", 0 if request.param == "refactored" else 400)
        patch.setattr(bounds, "_MANY_NODES", 0 if request.param == "together" else 1000)
        yield


@given(seed=seeds, method=methods)
def test_non_negative_equals_lawson_hanson(every_route, seed, method):
    rng, reconciler, summing, covariance = problem(seed, method)
    base = rng.normal(1, 4, len(summing))
    whiten = np.linalg.inv(linalg.cholesky(covariance, lower=True))
    expected = summing @ optimize.nnls(whiten @ summing, whiten @ base)[0]
    np.testing.assert_allclose(reconciler.apply(base, nonnegative=True), expected, atol=1e-7)


@pytest.mark.parametrize("method", ["ols", "wls_var", "mint_shrink"])
@pytest.mark.parametrize("harsh", [False, True])
def test_many_bounds_on_leaves_settle_together_as_they_do_apart(monkeypatch, method, harsh):
    rng = np.random.default_rng(0)
    keys = pl.DataFrame(np.indices((40, 30)).reshape(2, -1), ["item", "shop"], orient="col")
    hierarchy = hts.from_keys(keys, "item*shop")
    residuals = rng.normal(size=(hierarchy.n_nodes, 30)) * rng.lognormal(
        size=(hierarchy.n_nodes, 1)
    )
    reconciler = hts.fit(hierarchy, method, residuals=residuals + rng.normal(size=30))
    base = hierarchy.sizes[:, None] + rng.normal(0, 1 + 30 * harsh, (hierarchy.n_nodes, 3))
    upper = np.where(hierarchy.sizes == 1, rng.choice([0, *range(2, 20)], len(base)), np.inf)
    outcomes = []

    def watched(*arguments):
        outcomes.append(many_bounds.settle_together(*arguments))
        return outcomes[-1]

    monkeypatch.setattr(bounds, "settle_together", watched)
    together = reconciler.apply(base, nonnegative=True, upper=upper)
    assert harsh or outcomes[0][1].all()
    alone = reconciler.apply(base[:, 1], nonnegative=True, upper=upper)
    np.testing.assert_allclose(alone, together[:, 1], atol=1e-10)
    monkeypatch.setattr(bounds, "_MANY_NODES", 10**6)
    apart = reconciler.apply(base, nonnegative=True, upper=upper)
    np.testing.assert_allclose(together, apart, atol=1e-8)


def random_bounds(rng, summing, feasible):
    """Bounds on nodes of every level, many of them touching a coherent point, or pinned to it."""
    point = summing @ rng.integers(0, 4, summing.shape[1])
    if not feasible:
        point = point + rng.integers(-1, 2, len(point)) * (rng.random(len(point)) < 0.3)
    room = rng.choice([0, 0, 1, np.inf, np.inf], (2, len(point)))
    return point - room[0], point + room[1]


def check_bounded(seed, method, feasible):
    rng, reconciler, summing, covariance = problem(seed, method)
    base = rng.normal(2, 6, len(summing))
    lower, upper = random_bounds(rng, summing, feasible)
    limits = optimize.LinearConstraint(summing, lower, upper)
    free = optimize.Bounds(-np.inf, np.inf)
    if not optimize.milp(np.zeros(summing.shape[1]), constraints=limits, bounds=free).success:
        with pytest.raises(hts.InputError, match="cannot all hold"):
            reconciler.apply(base, lower=lower, upper=upper)
        return
    result = reconciler.apply(base, lower=lower, upper=upper)
    assert ((lower <= result) & (result <= upper)).all()
    assert abs(reconciler.hierarchy.gaps(result)).max() < 1e-9
    # At the optimum, the gradient is a non-negative mix of the normals of the bounds touched.
    gradient = summing.T @ np.linalg.solve(covariance, result - base)
    normals = np.vstack([summing[result < lower + 1e-8], -summing[result > upper - 1e-8]])
    assert optimize.nnls(np.vstack([normals, 0 * gradient]).T, gradient)[1] < 1e-6


@given(seed=seeds, method=methods, feasible=st.booleans())
def test_bounds_reach_the_optimum_or_are_refused(every_route, seed, method, feasible):
    check_bounded(seed, method, feasible)


@pytest.mark.parametrize("method", sorted(set(hts.METHODS) - {"mint_custom"}))
@settings(max_examples=5)
@given(seed=seeds)
def test_every_method_keeps_pins_and_bounds(method, seed):
    rng = np.random.default_rng(seed)
    hierarchy = hts.from_edges(RAGGED)
    history, fitted = random_past(rng, hierarchy)
    reconciler = hts.fit(
        hierarchy, method, residuals=history - fitted, history=history, fitted=fitted
    )
    base = rng.uniform(0, 9, (5, 3)) + np.array([[20], [0], [-4], [0], [0]])
    upper = [np.nan, np.nan, np.nan, 2, np.nan]
    result = reconciler.apply(base, nonnegative=True, pin=["T"], upper=upper)
    assert (result[0] == base[0]).all()
    assert result.min() >= 0
    assert result[3].max() <= 2
    assert abs(hierarchy.gaps(result)).max() < 1e-11


@pytest.mark.parametrize(
    ("method", "base", "options", "expected"),
    [
        ("bottom_up", [0, -2, 3], {"nonnegative": True}, [3, 0, 3]),
        ("bottom_up", [12, 1, 3], {"pin": "T"}, [12, 3, 9]),
        ("bottom_up", [12, 0, 0], {"pin": "T"}, [12, 6, 6]),
        ("bottom_up", [12, 5, 0], {"pin": ["T", "A"]}, [12, 5, 7]),
        ("top_down", [10, -2, 3], {"nonnegative": True}, [10, 0, 10]),
        ("top_down", [10, 4, 3], {"pin": "A"}, [10, 4, 6]),
        ("top_down", [10, 4, 3], {"pin": ["A", "B"]}, [7, 4, 3]),
        ("ols", [0, 4, 3], {"pin": "T", "nonnegative": True}, [0, 0, 0]),
    ],
)
def test_small_cases(method, base, options, expected):
    result = hts.fit(hts.from_edges(PAIR), method).apply(base, **options)
    assert result == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_pins_move_series_that_were_never_wrong(every_route, size):
    hierarchy = hts.from_edges(RAGGED)
    residuals = np.outer([1, size, 1, 0, 0], [1, -1])
    reconciler = hts.fit(hierarchy, "wls_var", residuals=residuals)
    base = [20, 10, 5, 4, 3]
    assert reconciler.apply(base, pin="P") == pytest.approx([17.5, 10, 7.5, 5.5, 4.5])
    assert reconciler.apply(base, pin=["T", "c"]) == pytest.approx([20, 15, 5, 8, 7])


def test_a_negative_pin_contradicts_non_negativity():
    with pytest.raises(hts.InputError, match="'A'"):
        hts.fit(hts.from_edges(PAIR), "ols").apply([1, -1, 2], pin="A", nonnegative=True)


@given(seed=seeds)
def test_rounding_keeps_totals_and_moves_nothing_a_whole_unit(seed):
    rng = np.random.default_rng(seed)
    hierarchy = random_tree(rng, 40)
    values = hierarchy.aggregate(rng.integers(-30, 60, (hierarchy.n_leaves, 5)) / 10)
    whole = round_tree(hierarchy, values)
    assert not hierarchy.gaps(whole).any()
    assert abs(whole - values).max() < 0.91
    assert abs(whole[0] - values[0]).max() < 0.51


def test_rounding_breaks_ties_alike_in_any_order():
    base = table("TAB", [3, 1.5, 1.5])
    for edges in (PAIR, PAIR[::-1]):
        assert hts.reconcile(base, edges, "ols", whole=True)["m"].to_list() == [3, 2, 1]


def test_rounding_respects_bounds_and_pins():
    base = table("TAB", [10, 4.9, 5.1])
    result = hts.reconcile(base, PAIR, "ols", whole=True, bounds={"A": (None, 4.95)}, pin="T")
    assert result["m"].to_list() == [10, 4, 6]
    with pytest.raises(hts.InputError, match="not whole: 'A' at 1"):
        hts.reconcile(base, PAIR, "ols", whole=True, pin="A")

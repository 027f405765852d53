"""What every method must do, on random structures."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hts_pipeline as hts
from hts_pipeline.reconciliation import Requirement, get_method, projection
from hts_pipeline.reconciliation.erm import RidgeErm
from tests.reconciliation.support import (
    dense_covariance,
    gls,
    random_edges,
    random_groups,
    random_past,
    random_tree,
    table,
)

seeds = st.integers(0, 10**6)
few = settings(max_examples=10)
every_method = pytest.mark.parametrize("method", hts.METHODS)


def problem(seed, method):
    rng = np.random.default_rng(seed)
    is_tree = Requirement.TREE in hts.METHODS[method].needs or seed % 2
    hierarchy = random_tree(rng) if is_tree else random_groups(rng)
    history, fitted = random_past(rng, hierarchy)
    return hierarchy, history, fitted, random_past(rng, hierarchy, 4)[1] + 3


def fitted_to(hierarchy, method, history, fitted):
    residuals = history - fitted
    return hts.fit(
        hierarchy,
        RidgeErm(0.1) if method == "fixed_ridge" else get_method(method, middle_level=1),
        residuals=residuals,
        history=history,
        fitted=fitted,
        covariance=np.cov(np.ascontiguousarray(residuals)),
    )


def split_down(hierarchy, method, history, base):
    """Top-down and middle-out, one leaf at a time."""
    leaves = []
    for leaf in range(hierarchy.n_uppers, hierarchy.n_nodes):
        path = [leaf]
        while hierarchy.parents[path[0]] >= 0:
            path.insert(0, hierarchy.parents[path[0]])
        kept, *below = path[method.startswith("middle") :]
        if method.endswith("avg_prop"):
            share = (history[leaf] / history[kept]).mean()
        elif method.endswith("prop_avg"):
            share = history[leaf].mean() / history[kept].mean()
        else:
            siblings = [hierarchy.parents == hierarchy.parents[node] for node in below]
            steps = [base[n] / base[s].sum(axis=0) for n, s in zip(below, siblings, strict=True)]
            share = np.prod(steps, axis=0)
        leaves.append(share * base[kept])
    return np.array(leaves)


def brute_force(hierarchy, method, history, fitted, base):
    summing, top = hierarchy.summing.toarray(), hierarchy.n_uppers
    if method == "bottom_up":
        return summing @ base[top:]
    if method.startswith(("top_down", "middle_out")):
        return summing @ split_down(hierarchy, method, history, base)
    if method == "erm":
        return summing @ history[top:] @ np.linalg.pinv(fitted) @ base
    if method == "fixed_ridge":
        gram = fitted @ fitted.T
        penalised = gram + 0.1 * np.diag(np.diag(gram))
        change = (history - fitted)[top:] @ fitted.T @ np.linalg.solve(penalised, base)
        return summing @ (base[top:] + change)
    return gls(summing, dense_covariance(method, summing, history - fitted), base)


@every_method
@few
@given(seed=seeds)
def test_equals_the_dense_solution(method, seed):
    hierarchy, history, fitted, base = problem(seed, method)
    method = method.replace("erm_ridge", "fixed_ridge")
    result = fitted_to(hierarchy, method, history, fitted).apply(base)
    expected = brute_force(hierarchy, method, history, fitted, base)
    np.testing.assert_allclose(result, expected, rtol=1e-8, atol=1e-8)


@every_method
@few
@given(seed=seeds, unit=st.sampled_from([1e-9, 1e9]), nonnegative=st.booleans())
def test_is_coherent_in_any_units(method, seed, unit, nonnegative):
    hierarchy, history, fitted, base = problem(seed, method)
    base -= 8
    result = fitted_to(hierarchy, method, history, fitted).apply(base, nonnegative=nonnegative)
    scaled = fitted_to(hierarchy, method, unit * history, unit * fitted)
    rescaled = scaled.apply(unit * base, nonnegative=nonnegative) / unit
    np.testing.assert_allclose(rescaled, result, rtol=1e-7, atol=1e-7)
    assert abs(hierarchy.gaps(result)).max() <= 1e-12 * abs(result).max()
    assert result.min() >= 0 or not nonnegative


@pytest.mark.parametrize("method", sorted(set(hts.METHODS) - {"mint_custom"}))
@settings(max_examples=4)
@given(seed=seeds)
def test_ignores_the_order_of_rows_and_edges(method, seed):
    rng = np.random.default_rng(seed)
    edges = random_edges(rng)
    hierarchy = hts.from_edges(edges)
    history, fitted = random_past(rng, hierarchy)
    base = fitted[:, :3] + 3
    expected = fitted_to(hierarchy, method, history, fitted).apply(base)

    def shuffled(values):
        return table(hierarchy.ids, values).sample(fraction=1, shuffle=True, seed=seed)

    forecasts = shuffled(base)
    result = hts.reconcile(
        forecasts,
        rng.permutation(edges).tolist(),
        method,
        residuals=shuffled(history - fitted),
        history=shuffled(history),
        middle_level=1,
        nonnegative=False,
    )
    assert result.drop("m").equals(forecasts.drop("m"))
    wanted = expected[hierarchy.rows(result["unique_id"]), result["ds"].to_numpy() - 1]
    np.testing.assert_allclose(result["m"], wanted, rtol=1e-8, atol=1e-8)


@every_method
def test_repeats_to_the_bit_whatever_the_memory_layout(method):
    hierarchy, history, fitted, base = problem(1, method)
    first = fitted_to(hierarchy, method, history, fitted).apply(base)
    history, fitted, base = map(np.asfortranarray, (history, fitted, base))
    assert (fitted_to(hierarchy, method, history, fitted).apply(base) == first).all()


@pytest.mark.parametrize("method", ["ols", "wls_var", "mint_shrink"])
def test_the_sparse_solver_equals_the_dense_solution(method, monkeypatch):
    monkeypatch.setattr(projection, "_DENSE_CONSTRAINTS", 0)
    rng = np.random.default_rng(3)
    hierarchy = random_tree(rng, 260)
    history, fitted = random_past(rng, hierarchy, 20)
    result = hts.fit(hierarchy, method, residuals=history - fitted).apply(fitted)
    expected = brute_force(hierarchy, method, history, fitted, fitted)
    np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("method", ["wls_var", "mint_sample", "mint_shrink"])
def test_copies_of_series_change_nothing(method):
    rng = np.random.default_rng(5)
    edges = [("T", "P"), ("T", "c"), ("P", "a"), ("P", "b")]
    plain = hts.from_edges(edges)
    padded = hts.from_edges([("T0", "T1"), ("T1", "T"), ("c", "c0"), *edges])
    history, fitted = random_past(rng, plain)
    copies = plain.rows(name[0] for name in padded.ids)
    expected = hts.fit(plain, method, residuals=history - fitted).apply(fitted)
    result = hts.fit(padded, method, residuals=(history - fitted)[copies]).apply(fitted[copies])
    np.testing.assert_allclose(result, expected[copies], rtol=1e-8)


@pytest.mark.parametrize("method", ["wls_var", "mint_sample", "mint_shrink"])
def test_forecasts_that_already_add_up_stay_as_they_are(method):
    rng = np.random.default_rng(7)
    hierarchy = random_tree(rng, 30)
    errors = hierarchy.aggregate(rng.normal(size=(hierarchy.n_leaves, 90)))
    base = random_past(rng, hierarchy)[0]
    np.testing.assert_allclose(hts.fit(hierarchy, method, residuals=errors).apply(base), base)


def test_the_ridge_beats_plain_erm_on_short_evidence():
    rng = np.random.default_rng(11)
    hierarchy = random_tree(rng, 30)
    history, fitted = random_past(rng, hierarchy, 400)

    def error(method):
        reconciler = fitted_to(hierarchy, method, history[:, :36], fitted[:, :36])
        return np.square(reconciler.apply(fitted[:, 36:]) - history[:, 36:]).mean()

    assert error("erm_ridge") < min(error("erm"), error("bottom_up"))


@pytest.mark.parametrize(
    ("method", "times"),
    [("wls_var", 1), ("mint_shrink", 0), ("mint_sample", 8), ("erm", 2), ("top_down_avg_prop", 0)],
)
def test_too_little_evidence_has_its_own_error(method, times):
    hierarchy, history, fitted, _ = problem(1, method)
    history[:, times:] = np.nan
    with pytest.raises(hts.TooLittleEvidenceError):
        hts.fit(hierarchy, method, residuals=history - fitted, history=history, fitted=fitted)


def test_groups_that_cross_too_much_are_refused_before_factoring(monkeypatch):
    monkeypatch.setattr(projection, "MAX_FACTOR_ENTRIES", 5000)
    keys = pl.DataFrame(np.indices((8, 8, 8)).reshape(3, -1).T, schema=["a", "b", "c"])
    with pytest.raises(hts.InputError, match="217 totals cross too much"):
        hts.fit(hts.from_keys(keys, "a*b*c"), "ols")
    allowed = hts.from_keys(keys, "a/b*c")
    assert hts.fit(allowed, "ols").apply(allowed.sizes) == pytest.approx(allowed.sizes)


@given(seeds, st.booleans())
@settings(max_examples=25)
def test_nested_constraints_allow_exactly_the_values_that_add_up(seed, random_levels):
    rng = np.random.default_rng(seed)
    hierarchy = random_tree(rng, 20) if seed % 2 else random_groups(rng)
    if random_levels:
        rows = np.arange(hierarchy.n_uppers)
        extra = {f"extra {n}": rows[rng.random(len(rows)) < 0.3] for n in range(4)}
        repeated = {f"{name} again": own for name, own in hierarchy.levels.items()}
        hierarchy = replace(hierarchy, levels={**extra, **hierarchy.levels, **repeated})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(projection, "_DENSE_CONSTRAINTS", 0)
        nested = projection.nested_constraints(hierarchy).toarray()
    assert not (nested @ hierarchy.summing.toarray()).any()
    assert np.linalg.matrix_rank(nested) == hierarchy.n_uppers


@pytest.mark.parametrize("method", ["ols", "wls_struct"])
def test_many_crossed_totals_give_the_dense_formulas_answer(method):
    store, item = np.indices((4, 110)).reshape(2, -1)
    keys = pl.DataFrame({"state": store // 2, "store": store, "kind": item % 3, "item": item})
    hierarchy = hts.from_keys(keys, "state/store*kind/item")
    assert projection.nested_constraints(hierarchy).nnz < hierarchy.constraints.nnz / 2
    base = np.random.default_rng(0).normal(5, 1, (hierarchy.n_nodes, 2)) * hierarchy.sizes[:, None]
    variances = hierarchy.sizes if method == "wls_struct" else np.ones(hierarchy.n_nodes)
    expected = gls(hierarchy.summing.toarray(), np.diag(variances), base)
    assert hts.fit(hierarchy, method).apply(base) == pytest.approx(expected, rel=1e-9)


def test_the_projected_variances_are_those_of_the_dense_formula():
    hierarchy, history, fitted, _ = problem(2, "mint_shrink")
    reconciler = hts.fit(hierarchy, "mint_shrink", residuals=history - fitted)
    summing = hierarchy.summing.toarray()
    covariance = dense_covariance("mint_shrink", summing, history - fitted)
    expected = np.diag(gls(summing, covariance, covariance))
    np.testing.assert_allclose(reconciler.rule.projection.variances(), expected)

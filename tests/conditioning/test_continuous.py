"""Gaussian, Student-t, sampled and mixed forecasts, against closed forms."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from hts_pipeline.conditioning import ConflictError, Normal, Poisson, Samples, condition
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import from_constraints, from_edges, from_keys
from hts_pipeline.reconciliation import fit
from tests.conditioning.brute_force import assert_near

PAIR = from_edges([("T", "a"), ("T", "b")])
TREE = from_edges(map(tuple, ["TP", "TQ", "Pa", "Pb", "Qc", "Qd"]))
TENS = {"a": Normal(10, 1), "b": Normal(10, 1)}


def closed_form(hierarchy, mean, covariance):
    summing, precision = hierarchy.summing.toarray(), np.linalg.inv(covariance)
    spread = summing @ np.linalg.inv(summing.T @ precision @ summing) @ summing.T
    return spread @ precision @ mean, spread


def long(hierarchy, residuals):
    ids, times = np.indices(residuals.shape).reshape(2, -1)
    return pl.DataFrame(
        {"unique_id": np.array(hierarchy.ids)[ids], "ds": times, "error": residuals.ravel()}
    )


@pytest.mark.parametrize("method", [None, "gaussian", "buis", "project"])
def test_listed_top_first(method):
    forecasts = {"T": Normal(46, 1)} | dict.fromkeys("PQ", Normal(20, 2))
    result = condition(forecasts | dict.fromkeys("abcd", Normal(10, 2)), TREE, method)
    assert result.mean[0, 0] == pytest.approx(45.05, abs=0.04)
    assert result.variance[0, 0] == pytest.approx(0.84, abs=0.04)


@pytest.mark.parametrize("method", ["gaussian", "buis", "project"])
@pytest.mark.parametrize(("total", "expected"), [(100, 220 / 3), (35, 30), (1e6, 2e6 / 3 + 20 / 3)])
def test_a_far_off_total(method, total, expected):
    result = condition({"T": Normal(total, 1)} | TENS, PAIR, method)
    assert_near(result, expected * np.array([1, 0.5, 0.5]), np.full(3, 2 / 3))
    assert "'T' is" in result.notes[-1]


def test_full_covariance_by_id_with_draws_and_quantiles():
    random = np.random.default_rng(0)
    root, mean = random.normal(size=(7, 9)), random.normal(size=7)
    table = pl.DataFrame(root @ root.T, schema=list(TREE.ids)).with_columns(
        unique_id=pl.Series(TREE.ids)
    )
    forecasts = dict(zip(TREE.ids, map(Normal, mean), strict=True))
    shuffled = table.reverse().select(reversed(table.columns))
    result = condition(forecasts, TREE, covariance=shuffled, draws=50_000, quantiles=[0.9])
    centre, spread = closed_form(TREE, mean, root @ root.T)
    assert_near(result, centre, np.diag(spread))
    np.testing.assert_allclose(np.cov(result.draws[:, 0]), spread, atol=0.03 * spread.max())
    np.testing.assert_allclose(
        result.quantiles[:, 0, 0], stats.norm.ppf(0.9, centre, np.sqrt(np.diag(spread)))
    )


def test_residuals_give_mint_and_later_slots_grow_with_their_sds():
    random = np.random.default_rng(0)
    residuals = random.normal(size=(3, 50)) + random.normal(size=50)
    forecasts = {name: Normal(mean, [5, 10]) for name, mean in zip("Tab", (10, 4, 3), strict=True)}
    result = condition(forecasts, PAIR, residuals=long(PAIR, residuals))
    mint = fit(PAIR, "mint_shrink", residuals=residuals).apply([10, 4, 3])
    np.testing.assert_allclose(result.mean.T, [mint, mint])
    np.testing.assert_allclose(result.variance[:, 1], 4 * result.variance[:, 0])
    kept = condition(forecasts, PAIR, residuals=long(PAIR, residuals), keep_sd=True)
    assert (kept.variance[:, 0] > 5 * result.variance[:, 0]).all()
    assert result.notes
    assert not kept.notes


@pytest.mark.parametrize("vague", ["T", "a"])
def test_a_vague_forecast_leaves_the_others_alone(vague):
    forecasts = {"T": Normal(30, 1)} | TENS | {vague: Normal(0, 1e9)}
    expected = {"T": ([20, 10, 10], [2, 1, 1]), "a": ([30, 20, 10], [1, 2, 1])}[vague]
    result = condition(forecasts, PAIR)
    np.testing.assert_allclose([result.mean[:, 0], result.variance[:, 0]], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_large_whole_samples_do_not_rest_on_coincidences(seed):
    random = np.random.default_rng(seed)
    mean, sd = np.array([[80_000, 40_000, 35_000], [4_000, 3_000, 3_000]])
    values = random.normal(mean[:, None], sd[:, None], (3, 40)).round()
    result = condition(dict(zip("Tab", map(Samples, values), strict=True)), PAIR)
    centre, spread = closed_form(PAIR, values.mean(axis=1), np.diag(values.var(axis=1)))
    np.testing.assert_allclose(result.mean[:, 0], centre, atol=800)
    np.testing.assert_allclose(result.variance[:, 0], np.diag(spread), rtol=0.5)


def test_whole_samples_of_a_total_are_continuous_above_continuous_leaves():
    total = np.random.default_rng(0).normal(60, 5, 20_000).round()
    result = condition({"T": Samples(total), "a": Normal(25, 4), "b": Normal(25, 3)}, PAIR)
    np.testing.assert_allclose(result.mean[:, 0], [55, 28.2, 26.8], atol=0.15)
    np.testing.assert_allclose(result.variance[0], 12.5, rtol=0.05)
    narrow = {"T": Samples(total), "a": Normal(30.2, 0.1), "b": Normal(30.2, 0.1)}
    assert condition(narrow, PAIR).mean[0, 0] == pytest.approx(60.4, abs=0.01)


def test_known_values_stay_or_conflict():
    known = {"T": Normal(7, 0), "a": Normal(4, 0), "b": Normal(3, 0)}
    assert_near(condition(known, PAIR), np.array([7, 4, 3]), np.zeros(3))
    assert_near(condition(known | {"b": Normal(9, 2)}, PAIR), np.array([7, 4, 3]), np.zeros(3))
    for method in ("gaussian", "project", "buis"):
        with pytest.raises(ConflictError, match="'T'"):
            condition(known | {"T": Normal(10, 0)}, PAIR, method)
    nested = dict.fromkeys("TPQ", Normal(5, 0)) | dict.fromkeys("abcd", Normal(2, 1))
    with pytest.raises(ConflictError, match="'T', 'P', 'Q'"):
        condition(nested, TREE)


def test_general_constraints():
    hierarchy = from_constraints(np.array([[1.0, -1, 1]]), ["net", "in", "out"])
    forecasts = {"net": Normal(5, 1), "in": Normal(10, 1), "out": Normal(2, 1)}
    means = dict(zip(hierarchy.ids, condition(forecasts, hierarchy).mean[:, 0], strict=True))
    assert means == pytest.approx({"net": 6, "in": 9, "out": 3})


def test_student_t_matches_numerical_integration():
    dof, mean, variances = 5, np.array([26.0, 10, 10]), np.array([1.0, 4, 2])
    forecasts = dict(zip("Tab", map(Normal, mean, variances**0.5), strict=True))
    result = condition(forecasts, PAIR, dof=dof, draws=100_000)
    a, b = np.meshgrid(*[np.linspace(-90, 110, 801)] * 2)
    values = np.stack([a + b, a, b]).reshape(3, -1)
    mass = stats.multivariate_t(mean, np.diag(variances) * (dof - 2) / dof, dof).pdf(values.T)
    centre = values @ mass / mass.sum()
    np.testing.assert_allclose(result.mean[:, 0], centre, rtol=1e-4)
    spread = (values - centre[:, None]) ** 2 @ mass / mass.sum()
    np.testing.assert_allclose(result.variance[:, 0], spread, rtol=1e-3)
    below = (result.draws[:, 0, None] <= result.quantiles[:, 0, :, None]).mean(axis=-1)
    np.testing.assert_allclose(below, np.tile(result.levels, (3, 1)), atol=0.006)


def test_t_from_residuals_widens_with_few_and_nears_the_gaussian_with_many():
    random = np.random.default_rng(0)
    residuals = random.normal(size=(3, 5_000)) + random.normal(size=5_000)
    forecasts = {"T": Normal(26), "a": Normal(10), "b": Normal(10)}
    few, many = (
        [condition(forecasts, PAIR, m, residuals=long(PAIR, own)) for m in ("t", "gaussian")]
        for own in (residuals[:, :8], residuals)
    )
    assert (few[0].variance > 1.1 * few[1].variance).all()
    np.testing.assert_allclose(many[0].variance, many[1].variance, rtol=0.01)
    np.testing.assert_allclose(many[0].mean, many[1].mean, rtol=0.001)


def test_chains_recover_a_narrow_total():
    forecasts = {"T": Normal(35, 1e-4), "a": Normal(10, 1), "b": Normal(10, 2)}
    result = condition(forecasts, PAIR, "buis")
    assert result.ess[0] > 1_000
    assert_near(result, np.array([35, 13, 22]), np.array([1e-8, 0.8, 0.8]))


def test_chains_recover_many_crossed_totals():
    keys = pl.DataFrame({"row": list("aaaabbbbccccdddd"), "column": list("wxyz" * 4)})
    hierarchy = from_keys(keys, "row*column")
    random = np.random.default_rng(0)
    mean = hierarchy.sizes * random.normal(10, 1, hierarchy.n_nodes)
    sd = np.where(hierarchy.sizes > 1, 0.2, 2)
    result = condition(
        dict(zip(hierarchy.ids, map(Normal, mean, sd), strict=True)), hierarchy, "buis"
    )
    centre, spread = closed_form(hierarchy, mean, np.diag(sd**2))
    assert "Markov chains" in result.notes[0]
    assert result.ess[0] > 1_000
    assert_near(result, centre, np.diag(spread))


def test_a_count_and_a_continuous_leaf():
    result = condition({"T": Normal(30, 1), "a": Poisson(3), "b": Normal(10, 2)}, PAIR, draws=20)
    k = np.arange(60)
    mass = stats.poisson.pmf(k, 3) * stats.norm.pdf(20 - k, scale=5**0.5)
    assert result.method == "buis"
    assert result.pmf("a") @ k[: len(result.pmf("a"))] == pytest.approx(
        mass @ k / mass.sum(), abs=0.1
    )
    assert not (result.draws[1] % 1).any()
    with pytest.raises(InputError, match="above continuous leaves, unlike 'T'"):
        condition({"T": Poisson(30), "a": Poisson(3), "b": Normal(10, 2)}, PAIR)


def gaussian_samples(total):
    random = np.random.default_rng(0)
    means = {"T": total, "a": 10, "b": 10}
    return {name: Samples(random.normal(mean, 1, 20_000)) for name, mean in means.items()}


@pytest.mark.parametrize("method", [None, "project"])
def test_continuous_samples(method):
    result = condition(gaussian_samples(23), PAIR, method, draws=7)
    np.testing.assert_allclose(result.mean[:, 0], [22, 11, 11], atol=0.04)
    np.testing.assert_allclose(result.variance[:, 0], 2 / 3, atol=0.04)
    np.testing.assert_allclose(PAIR.gaps(result.draws), 0, atol=1e-12)
    assert not result.notes


def test_samples_say_nothing_beyond_their_tails():
    with pytest.raises(ConflictError, match="'T' conflicts with its leaves"):
        condition(gaussian_samples(100), PAIR)
    assert "samples do" in condition(gaussian_samples(31), PAIR).notes[-1]


def test_gaps_between_large_whole_samples_are_not_holes():
    forecasts = {
        name: Samples((1e7 * s.values).round()) for name, s in gaussian_samples(23).items()
    }
    result = condition(forecasts, PAIR, draws=9)
    np.testing.assert_allclose(result.mean[:, 0] / 1e7, [22, 11, 11], atol=0.04)
    assert result.draws.dtype == np.int64


def test_samples_that_are_never_negative_stay_so():
    values = np.random.default_rng(0).exponential(size=(3, 5_000))
    result = condition(dict(zip("Tab", map(Samples, values), strict=True)), PAIR, draws=20_000)
    assert result.draws.min() >= 0
    np.testing.assert_allclose(result.mean[:, 0], [1, 0.5, 0.5], atol=0.03)


def test_projection_keeps_coherent_joint_samples_and_their_paths():
    paths = PAIR.aggregate(np.random.default_rng(0).normal(size=(2, 3, 40)))
    forecasts = dict(zip("Tab", map(Samples, paths), strict=True))
    draws = condition(forecasts, PAIR, "project", draws=40).draws
    np.testing.assert_allclose(draws[..., draws[0, 0].argsort()], paths[..., paths[0, 0].argsort()])


def test_bootstrap_reconciles_the_means_plus_each_residual():
    residuals = np.array([[1.0, 1, 1, -1], [1, 1, -1, 1], [1, -1, 1, 1]])
    forecasts = {"T": Normal(2), "a": Normal(6), "b": Normal(1)}
    options = {"residuals": long(PAIR, residuals), "draws": 10}
    result = condition(forecasts, PAIR, "bootstrap", **options)
    mint = fit(PAIR, "mint_shrink", residuals=residuals)
    np.testing.assert_allclose(result.mean[:, 0], mint.apply(np.array([2, 6, 1]) + 0.5))
    assert result.draws.min() < 0
    assert condition(forecasts, PAIR, "bootstrap", nonnegative=True, **options).draws.min() >= 0

"""Counts by every method, against enumeration and closed forms."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from hts_pipeline.conditioning import (
    ConflictError,
    NegativeBinomial,
    Normal,
    Pmf,
    Poisson,
    TooLargeError,
    condition,
)
from hts_pipeline.conditioning.categorical import draw_categorical
from hts_pipeline.hierarchy import from_edges, from_factors
from tests.conditioning.brute_force import assert_near, enumerate_all, moments


def structure(**totals):
    return from_edges((total, leaf) for total, leaves in totals.items() for leaf in leaves)


PAIR = structure(T="ab")
RAGGED = structure(T="Pc", P="ab")
CROSSED = structure(T="abcd", P="ab", Q="cd", X="ac", Y="bd")
TREES = [PAIR, RAGGED, structure(T="PQ", P="ab", Q="cd"), structure(T="U", U="ab", V="c", W="de")]
OTHERS = [CROSSED, structure(P="ab", Q="bc", R="ca"), from_factors(5, [2, 3]).hierarchy]
ALL_FOR_COUNTS = ["convolution", "buis", "mixcond"]


def holed(random, length):
    mass = random.dirichlet(np.ones(length)) * (random.random(length) < 0.75)
    mass[random.integers(length)] += 0.05
    return Pmf(mass / mass.sum())


def random_forecasts(hierarchy, random):
    forecasts = {leaf: holed(random, 5) for leaf in hierarchy.leaves}
    for name, size in zip(hierarchy.uppers, hierarchy.sizes, strict=False):
        mean = random.uniform(0.5, 3.5) * size
        choices = [Poisson(mean), NegativeBinomial(mean, 3), Normal(mean, 1)]
        forecasts[name] = [*choices, holed(random, 4 * size)][random.integers(4)]
    return forecasts


def frame_of(covariance, hierarchy):
    matrix = pl.DataFrame(covariance, schema=list(hierarchy.uppers))
    return matrix.with_columns(unique_id=pl.Series(hierarchy.uppers))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("hierarchy", TREES + OTHERS)
def test_random_structures_match_enumeration(hierarchy, seed):
    forecasts = random_forecasts(hierarchy, np.random.default_rng(seed))
    values, mass = enumerate_all(forecasts, hierarchy, 4)
    for method in (None, "buis"):
        if mass is None:
            with pytest.raises(ConflictError):
                condition(forecasts, hierarchy, method)
            continue
        result = condition(forecasts, hierarchy, method, draws=50)
        assert_near(result, *moments(values, mass))
        assert not hierarchy.gaps(result.draws).any()
        assert method or np.isinf(result.ess[0])


@pytest.mark.parametrize("hierarchy", TREES)
def test_exact_draws_have_the_joint_distribution(hierarchy):
    forecasts = random_forecasts(hierarchy, np.random.default_rng(11))
    values, mass = enumerate_all(forecasts, hierarchy, 4)
    result = condition(forecasts, hierarchy, draws=100_000)
    leaves = result.draws[hierarchy.n_uppers :, 0]
    seen = np.bincount(np.ravel_multi_index(leaves, [5] * len(leaves)), minlength=len(mass))
    assert not seen[mass == 0].any()
    common = mass > 1e-4
    expected = mass[common] / mass[common].sum() * seen[common].sum()
    assert stats.chisquare(seen[common], expected).pvalue > 1e-4
    for name, own, quantiles in zip(hierarchy.ids, values, result.quantiles[:, 0], strict=True):
        pmf = np.trim_zeros(np.bincount(own, mass), "b")
        np.testing.assert_allclose(result.pmf(name), pmf[: len(result.pmf(name))], atol=1e-12)
        np.testing.assert_array_equal(quantiles, pmf.cumsum().searchsorted(result.levels))


@pytest.mark.parametrize("size", [3, 300, 300_000])
def test_choose_is_exact_however_coarse_its_table(size):
    weights = np.array([[1e-3, 0, 5, 2, 0], [0, 0, 0, 0, 0], [0, 1e-200, 0, 3e-200, 1e-200]])
    random = np.random.default_rng(0)
    rows = np.resize(np.array([0, 2, 2], np.int32), size)
    drawn = np.concatenate(
        [draw_categorical(weights, rows, random) for _ in range(1 + 9_000 // size)]
    )
    for row in (0, 2):
        own = drawn[np.resize(rows, len(drawn)) == row]
        shares = weights[row] / weights[row].sum()
        errors = 4 * np.sqrt(shares * (1 - shares) / len(own))
        assert (abs(np.bincount(own, minlength=5) / len(own) - shares) <= errors).all()


@pytest.mark.parametrize("mean", [3, 400])
def test_poisson_leaves_share_a_total_binomially_in_every_slot(mean):
    means = mean * np.array([1.0, 0.1, 1.1, 0.9, 0.0])
    forecasts = {"T": Poisson(mean), "a": Poisson(means), "b": Poisson(mean)}
    result = condition(forecasts, PAIR, draws=20_000)
    total, first = result.draws[:2]
    for slot, share in enumerate(means / (means + mean)):
        alone = condition(forecasts | {"a": Poisson(means[slot])}, PAIR)
        assert_near(result, alone.mean[:, 0], alone.variance[:, 0], slot)
        spread = np.mean((first[slot] - share * total[slot]) ** 2)
        assert spread == pytest.approx(alone.mean[0, 0] * share * (1 - share), rel=0.05)
        assert total[slot].mean() == pytest.approx(alone.mean[0, 0], rel=0.02)


@pytest.mark.parametrize("method", ALL_FOR_COUNTS)
@pytest.mark.parametrize(
    ("total", "a", "b"),
    [
        (Normal(500, 1), Poisson(1), Poisson(2)),  # The sum's pmf there is about 1e-900.
        (Normal(400, 2), NegativeBinomial(1, 50), NegativeBinomial(2, 10)),
        (Normal(2, 0.5), Poisson(3_000), Poisson(1_000)),
        (Normal(-50, 1), Poisson(5), Poisson(5)),
        (Normal(10.5, 0.001), Poisson(2), Poisson(3)),
        (Normal(1e4, 1), Pmf([0.5, 0.5]), Pmf([0.2, 0.3, 0.5])),
        (Normal(6, 0.05), Pmf([1, 0, 0, 0, 0, 1e-200]), Pmf([0.5, 0.5])),
        (Normal(100, 10), Pmf([0.999] + [0] * 99 + [0.001]), Poisson(2)),
        (Normal(4, 1), Poisson(0), Pmf([0, 0, 1])),
        (Normal(5, 1e9), Poisson(1e-12), NegativeBinomial(3, 1e14)),
    ],
)
def test_hard_cases_match_enumeration(total, a, b, method):
    forecasts = {"T": total, "a": a, "b": b}
    plain = forecasts | {"b": Poisson(3)} if getattr(b, "size", 0) > 1e9 else forecasts
    expected = moments(*enumerate_all(plain, PAIR, 520))
    assert_near(condition(forecasts, PAIR, method), *expected)


@pytest.mark.parametrize("method", [*ALL_FOR_COUNTS, "tdcond"])
@pytest.mark.parametrize("total", [0, 7, 100_000])
def test_a_known_total(method, total):
    forecasts = {"T": Normal(total, 0), "a": Poisson(1), "b": Poisson(3)}
    result = condition(forecasts, PAIR, method, draws=100)
    assert_near(result, total * np.array([1, 0.25, 0.75]), total * np.array([0, 3, 3]) / 16)
    assert (result.draws[1:].sum(axis=0) == total).all()


@pytest.mark.parametrize("method", [*ALL_FOR_COUNTS, "tdcond"])
@pytest.mark.parametrize("total", [Normal(9, 0), Normal(3, 0), Normal(2.7, 0)])
def test_an_impossible_total_is_named(method, total):
    forecasts = {"T": Normal(5, 3), "P": total, "c": Poisson(1)}
    forecasts |= dict.fromkeys("ab", Pmf([0.5, 0, 0.5]))
    with pytest.raises(ConflictError, match="'P'"):
        condition(forecasts, RAGGED, method)


@pytest.mark.parametrize("method", [*ALL_FOR_COUNTS, "tdcond"])
def test_known_totals_that_contradict_each_other(method):
    forecasts = {"T": Normal(3, 0), "P": Normal(5, 0)} | dict.fromkeys("abc", Poisson(2))
    with pytest.raises(ConflictError, match=r"'T'|'P'"):
        condition(forecasts, RAGGED, method)


@pytest.mark.parametrize(("mean", "method"), [(1e6, "convolution"), (1e11, "buis")])
def test_huge_counts(mean, method):
    forecasts = {"T": Normal(2.2 * mean, mean**0.5), "a": Poisson(mean), "b": Poisson(mean)}
    result = condition(forecasts, PAIR, draws=10)
    total = 2.2 * mean
    for _ in range(100):
        total = 2.2 * mean - mean * np.log(total / (2 * mean))
    assert result.method == method
    assert result.mean[0, 0] == pytest.approx(total, abs=0.05 * mean**0.5)
    assert result.variance[0, 0] == pytest.approx(1 / (1 / mean + 1 / total), rel=0.05)
    assert abs(result.draws[0] - total).max() < 6 * mean**0.5


def test_work_over_the_limits_is_refused():
    forecasts = dict.fromkeys("Tab", Poisson(1e11))
    with pytest.raises(TooLargeError, match="use buis"):
        condition(forecasts, PAIR, "convolution")
    with pytest.raises(TooLargeError, match="draws"):
        condition(forecasts, PAIR, draws=10**12)
    with pytest.raises(TooLargeError, match="particles"):
        condition(forecasts, PAIR, "buis", particles=10**12)


def test_draws_of_counts_behave_as_a_wide_array():
    forecasts = dict(zip(PAIR.ids, map(Poisson, (3000, 1000, 2000)), strict=True))
    result = condition(forecasts, PAIR, draws=50)
    draws, wide = result.draws, result.compact_draws.astype(np.int64)
    assert result.compact_draws.dtype == np.int16
    for use in (
        lambda d: d * d - 1000 * d,
        lambda d: np.asarray(d) ** 2,
        lambda d: np.einsum("ijk,ijk->i", d, d),
        lambda d: np.concatenate([d, d]) * 99,
        lambda d: [row**2 for row in d],
        lambda d: d.T * 99,
        lambda d: d.max(axis=2) ** 2,
        lambda d: np.sum(d, axis=0) ** 2,
        lambda d: np.mean(d, axis=2),
        lambda d: np.quantile(d, 0.9, axis=2),
        lambda d: d[d > 2500],
        lambda d: (d.shape, d.dtype.str, len(d)).__repr__(),
    ):
        np.testing.assert_array_equal(use(draws), use(wide), strict=True)
    with pytest.raises(TypeError, match="read-only"):
        draws += 1
    with pytest.raises(ValueError, match="read-only"):
        draws.sort()


def test_arithmetic_on_many_draws_does_not_overflow():
    forecasts = {"T": Normal(20_000, 0), "a": Poisson(20_000), "b": Poisson(0)}
    result = condition(forecasts, PAIR, draws=6_000_000)
    total, leaf, _ = result.draws[:, 0, :5]
    assert result.compact_draws.dtype == np.int16
    np.testing.assert_array_equal([total + leaf, total * leaf], [[40_000] * 5, [20_000**2] * 5])


@pytest.mark.parametrize("method", [None, "enumeration", "mixcond", "tdcond", "buis"])
def test_counts_cannot_add_up_to_a_known_fraction(method):
    with pytest.raises(ConflictError, match=r"'T' .* not whole"):
        condition({"T": Normal(2.5, 0), "a": Poisson(1), "b": Poisson(1)}, PAIR, method)


@pytest.mark.parametrize("method", [None, "mixcond", "tdcond", "buis"])
def test_compact_draws_widen_for_large_counts(method):
    forecasts = {"T": Normal([1, 70_000], 0), "a": Poisson([1, 70_000]), "b": Poisson(0)}
    draws = condition(forecasts, PAIR, method, draws=100).compact_draws
    assert draws.dtype == np.int32
    np.testing.assert_array_equal(draws.max(axis=2), [[1, 70_000], [1, 70_000], [0, 0]])


@pytest.mark.parametrize("method", ["enumeration", "mixcond", "buis"])
@pytest.mark.parametrize("hierarchy", [RAGGED, TREES[2], CROSSED])
@pytest.mark.parametrize("level", [1.5, 3.8])
def test_correlated_totals_match_enumeration(hierarchy, method, level):
    random = np.random.default_rng(1)
    top = hierarchy.n_uppers
    root = random.normal(size=(top, top))
    covariance = root @ root.T / top + 0.1 * np.eye(top)
    forecasts = {leaf: holed(random, 5) for leaf in hierarchy.leaves}
    forecasts |= {
        name: Normal(level * hierarchy.sizes[n]) for n, name in enumerate(hierarchy.uppers)
    }
    result = condition(
        forecasts, hierarchy, method, covariance=frame_of(covariance, hierarchy), draws=99
    )
    assert_near(result, *moments(*enumerate_all(forecasts, hierarchy, 4, covariance)))
    assert not hierarchy.gaps(result.draws).any()


def test_chains_recover_when_both_margins_of_a_table_are_known():
    forecasts = dict.fromkeys("abcd", Poisson(100)) | {"T": Poisson(400)}
    known = {"P": 150, "Q": 250, "X": 180, "Y": 220}
    forecasts |= {name: Normal(value, 0.1) for name, value in known.items()}
    result = condition(forecasts, CROSSED, "buis")
    cell = stats.hypergeom(400, 150, 180)
    mean = cell.mean() * np.array([1, -1, -1, 1]) + [0, 150, 180, 70]
    assert "Markov chains" in result.notes[0]
    assert result.ess[0] > 1_000
    assert_near(result, np.r_[400, 150, 250, 180, 220, mean], np.r_[[0] * 5, [cell.var()] * 4])


def test_tdcond_keeps_the_totals_forecast_however_wide():
    forecasts = {"T": Normal(3_000, 700), "a": Poisson(1), "b": Poisson(3)}
    result = condition(forecasts, PAIR, "tdcond", draws=20_000)
    shares = np.array([1, 0.25, 0.75])
    assert_near(result, 3_000 * shares, 700**2 * shares**2 + 3_000 * shares * (1 - shares))
    total, first, _ = result.draws[:, 0]
    assert np.mean((first - total / 4) ** 2) == pytest.approx(3_000 * 3 / 16, rel=0.05)


def test_tdcond_says_what_it_left_out():
    result = condition({"T": Normal(0, 2), "a": Poisson(1), "b": Poisson(1)}, PAIR, "tdcond")
    mass = np.diff(stats.norm.cdf(np.arange(30) - 0.5, 0, 2))
    assert result.mean[0, 0] == pytest.approx(mass @ np.arange(29) / mass.sum(), abs=0.02)
    assert "40% of the totals" in result.notes[0]


def test_tdcond_on_a_ragged_tree():
    forecasts = {"T": Normal(45, 3), "P": Normal(40, 4), "c": Poisson(0.8)}
    result = condition(forecasts | {"a": Poisson(1), "b": Poisson(4)}, RAGGED, "tdcond", draws=9)
    c = np.arange(30)
    mass = stats.poisson.pmf(c, 0.8) * stats.norm.pdf(45 - 40 - c, scale=5)
    mean_c = mass @ c / mass.sum()
    mean_p = 40 + 16 / 25 * (5 - mean_c)
    expected = {"T": mean_p + mean_c, "P": mean_p, "c": mean_c, "a": mean_p / 5, "b": mean_p * 0.8}
    np.testing.assert_allclose(result.mean[:, 0], [expected[n] for n in RAGGED.ids], atol=0.04)
    assert not RAGGED.gaps(result.draws).any()


def two_modes(extra):
    """Nearly all the conditioned mass is at a = 9, which no particle of `a` would ever take."""
    mass = np.zeros(19)
    mass[[0, 9, 18]] = 0.5, 1e-9, 0.5
    return {"T": Normal(9 + extra, 1), "a": Pmf(mass), "b": Pmf([0] * extra + [1])}


@pytest.mark.parametrize("method", ["buis", "mixcond"])
def test_a_mode_that_sampling_would_miss_goes_to_an_exact_method(method):
    result = condition(two_modes(1), PAIR, method)
    assert result.pmf("a")[9] > 0.999
    assert "convolution took over" in result.notes[0]


def test_a_mode_that_sampling_would_miss_is_refused_without_one():
    with pytest.raises(ConflictError, match="'T' agrees with the other forecasts only between"):
        condition(two_modes(1) | {"b": Normal(1, 0.01)}, PAIR)


def test_a_total_may_exceed_each_of_its_subtotals():
    forecasts = dict.fromkeys("abcd", Poisson(1)) | dict.fromkeys("PQ", Normal(3, 0))
    assert condition(forecasts | {"T": Poisson(2)}, TREES[2]).mean[0, 0] == 6


@pytest.mark.parametrize("spiky", [False, True])
def test_wide_counts_are_split_exactly(spiky):
    first = stats.poisson.pmf(np.arange(400), 150)
    if spiky:
        first = np.r_[0.9, np.full(999, 0.1 / 999)]
    forecasts = {"T": NegativeBinomial(400, 5), "a": Pmf(first), "b": Poisson(300)}
    result = condition(forecasts, PAIR, draws=20_000)
    for name, draws in zip(PAIR.ids, result.draws[:, 0], strict=True):
        exact = result.pmf(name).cumsum()
        seen = np.bincount(draws, minlength=len(exact)).cumsum() / len(draws)
        assert abs(seen - exact).max() < 1.95 / np.sqrt(len(draws))

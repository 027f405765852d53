"""The tests against SciPy, published tables, and their promised error rates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from hts_pipeline.evaluation.significance import diebold_mariano, holm, rank


def persistent(shape, carry, seed=0):
    return 20 + lfilter([1], [1, -carry], np.random.default_rng(seed).normal(size=shape))


def alternating(candidates, periods):
    """Losses whose ranks have no positive dependence, so no periods are discounted."""
    noise = np.random.default_rng(1).normal(size=(candidates, periods // 2, 1)) * [1, -1]
    return 20 + noise.reshape(candidates, periods) + 0.1 * np.arange(candidates)[:, None]


def test_friedman_and_mean_ranks_match_scipy_with_ties():
    losses = alternating(5, 60).round()
    ranking = rank(losses)
    np.testing.assert_allclose(ranking.mean_ranks, stats.rankdata(losses, axis=0).mean(axis=1))
    assert ranking.p_value == pytest.approx(stats.friedmanchisquare(*losses).pvalue)


@pytest.mark.parametrize("candidates", [2, 3, 11, 60])
def test_the_critical_difference_is_nemenyis(candidates):
    widest = stats.studentized_range.isf(0.05, candidates, np.inf)
    expected = widest * np.sqrt(candidates * (candidates + 1) / (12 * 200))
    assert rank(alternating(candidates, 200)).critical_difference == pytest.approx(expected, 1e-4)


def test_only_the_clearly_worse_leave_the_best():
    losses = persistent((4, 365), 0.3) + np.array([[0], [0.02], [1], [3]])
    assert rank(losses).among_best.tolist() == [True, True, False, False]


@pytest.mark.parametrize("carry", [0, 0.7])
def test_equal_candidates_are_rarely_told_apart_even_when_days_depend_on_each_other(carry):
    trials = persistent((400, 4, 365), carry)
    assert 0.02 < np.mean([rank(losses).p_value < 0.05 for losses in trials]) < 0.09
    ours, theirs = trials.reshape(2, -1, 365)
    assert 0.03 < np.mean(diebold_mariano(ours, theirs) < 0.05) < 0.08
    if carry:
        assert np.mean(stats.ttest_rel(ours, theirs, axis=1).pvalue < 0.05) > 0.3


def test_diebold_mariano_is_the_t_test_of_the_mean_against_slow_cosines():
    ours, theirs = persistent((2, 100), 0.5) + np.array([[0.6], [0]])
    cosines = np.cos(np.pi * np.outer(np.arange(1, 9), np.arange(100) + 0.5) / 100)
    variance = np.mean(np.square(cosines @ (ours - theirs))) * 2 / 100
    statistic = (ours - theirs).mean() / np.sqrt(variance / 100)
    assert diebold_mariano(ours, theirs) == pytest.approx(2 * stats.t.sf(abs(statistic), 8))


def test_rounding_is_no_difference_and_a_constant_gap_is_one():
    base = persistent(50, 0.5)
    same = np.array([base, base * (1 + 1e-12), base * (1 - 1e-12)])
    assert diebold_mariano(same, base).tolist() == [1, 1, 1]
    assert rank(same).mean_ranks.tolist() == [2, 2, 2] and rank(same).among_best.all()
    assert diebold_mariano(base + 1, base) < 1e-9
    assert rank(np.array([base, base + 1])).among_best.tolist() == [True, False]


def test_too_few_periods_prove_nothing():
    losses = persistent((2, 13), 0) + np.array([[0], [9]])
    assert np.isnan(diebold_mariano(losses, losses[0])).all()
    assert rank(losses).among_best.all()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_steps_down(p_values):
    ordered = sorted(p_values)
    steps = [min(p * (len(ordered) - at), 1) for at, p in enumerate(ordered)]
    expected = [max(steps[: ordered.index(p) + 1]) for p in p_values]
    np.testing.assert_allclose(holm(np.array(p_values)), expected)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.distribution_scores import (
    crps_pmf,
    crps_samples,
    energy_score,
    interval_score,
    ranked_probability_score,
    skill,
)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=20), st.floats(-5, 20))
def test_every_form_of_the_crps_is_its_definition(samples, actual):
    x = np.array(samples)
    expected = abs(x - actual).mean() - abs(x[:, None] - x).mean() / 2
    assert crps_samples(actual, x) == pytest.approx(expected)
    assert crps_pmf(actual, np.bincount(x) / len(x)) == pytest.approx(expected)
    assert energy_score([actual], x[None]) == pytest.approx(expected)


def test_crps_of_a_gaussian():
    samples = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    z = 0.7
    closed = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    assert crps_samples(z, samples) == pytest.approx(closed, abs=1e-5)
    assert energy_score([z], samples[None]) == pytest.approx(closed, abs=2e-3)


def test_ranked_probability_score_counts_the_steps_beyond_the_pmf():
    scores = ranked_probability_score([1, 4, np.nan], [[0.2, 0.5, 0.3]] * 3)
    np.testing.assert_allclose(scores, [0.04 + 0.09, 0.04 + 0.49 + 1 + 1, np.nan])


def test_energy_score_is_over_the_nodes_of_each_slot():
    samples = np.array([[[0, 3], [1, 1]], [[0, 4], [2, 2]]])
    np.testing.assert_allclose(energy_score([[0, 1], [0, 2]], samples), [2.5 - 1.25, 0])


def test_narrow_integers_do_not_overflow():
    samples = np.array([[0, 30_000]], np.int16)
    assert energy_score([0], samples) == crps_samples([0], samples)[0] == 7_500


def test_interval_score():
    np.testing.assert_allclose(interval_score([5, 1, 9], 2, 6, 0.8), [4, 14, 34])


def test_skill():
    np.testing.assert_allclose(skill([1, 0, 1], [4, 0, 0]), [0.75, 0, np.nan])
    np.testing.assert_allclose(skill([1, 0, 1], [3, 0, 0], symmetric=True), [1, 0, -2])


@pytest.mark.parametrize(
    "call",
    [
        lambda: crps_samples([1, 2], [1, 2]),
        lambda: crps_pmf(1, [0.5, 0.2]),
        lambda: ranked_probability_score(1.5, [0.5, 0.5]),
        lambda: energy_score(1, [1, 2]),
        lambda: interval_score(1, 0, 2, 80),
        lambda: interval_score(1, 2, 0, 0.8),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()

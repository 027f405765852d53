"""bayesRecon's data sets, against exact, precise and published results."""

import numpy as np
import polars as pl
import pytest

from benchmarks import conditioning_cases as cases
from hts_pipeline.conditioning import condition
from tests.conditioning.brute_force import assert_near


def assert_exact(result, mean, variance):
    np.testing.assert_allclose(result.mean, mean, rtol=0, atol=1e-6)
    np.testing.assert_allclose(result.variance, variance, rtol=0, atol=1e-6)


def distances(mean, reference):
    centre, variance = reference
    return (mean - centre)[variance > 0] / np.sqrt(variance[variance > 0])


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.fixture(scope="module")
def m5(shared):
    case = cases.m5(shared)
    return case, lambda prefix: cases.reference(shared, "ref_m5_ca1", prefix, case.hierarchy)


def test_infant_mortality(shared):
    case = cases.infant(shared)
    inputs = (case.distributions, case.hierarchy)
    gauss, independent = (
        cases.reference(shared, "ref_infant", prefix, case.hierarchy)
        for prefix in ("gauss", "indep_exact")
    )
    assert_exact(condition(*inputs, residuals=case.residuals), *gauss)
    assert_exact(condition(*inputs), *independent)
    assert_near(condition(*inputs, "buis"), *(moment[:, 0] for moment in independent))


def test_infant_mortality_without_the_faulty_forecast(shared):
    case, others = cases.infant(shared), pl.col("unique_id") != "male"
    edges = cases.read(shared, "infant_agg").filter(pl.col("upper") != "male")
    result = condition(
        case.distributions[0].filter(others), edges.rows(), residuals=case.residuals.filter(others)
    )
    both = result.summary().join(cases.read(shared, "ref_infant"), on="unique_id")
    np.testing.assert_allclose(both["mean"], both["nomale_mean"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(both["sd"] ** 2, both["nomale_var"], rtol=0, atol=1e-6)


def test_extreme_events(shared):
    case = cases.extreme_events(shared)
    mean, variance = cases.reference(shared, "ref_extreme_events", "exact", case.hierarchy)
    assert_exact(condition(case.distributions, case.hierarchy), mean, variance)
    days = np.union1d(np.arange(0, 3508, 25), mean[0].argsort()[-20:])
    table = case.distributions[0].filter(pl.col("ds").is_in((days + 1).tolist()))
    sampled = condition(table, case.hierarchy, "buis", particles=10_000)
    for slot, day in enumerate(days):
        assert_near(sampled, mean[:, day], variance[:, day], slot)


def test_m5_gaussian(m5):
    case, reference = m5
    result = condition(case.distributions, case.hierarchy, "gaussian", residuals=case.residuals)
    assert_exact(result, *reference("gauss"))


def test_m5_mixcond_is_closer_than_the_peer(m5):
    case, reference = m5
    result = condition(case.distributions, case.hierarchy, residuals=case.residuals, draws=2_000)
    precise = reference("mixcond_precise")
    ours, theirs = distances(result.mean, precise), distances(reference("mixcond")[0], precise)
    assert result.method == "mixcond"
    assert result.ess[0] > 14_641
    assert rms(ours) < rms(theirs) / 10
    assert rms(ours[:11]) < rms(theirs[:11])
    np.testing.assert_allclose(result.variance[:11], precise[1][:11], rtol=0.03)
    assert rms(distances(result.draws.mean(axis=2), precise)) < 1.2 / np.sqrt(2_000)


def test_m5_tdcond(m5):
    case, reference = m5
    result = condition(case.distributions, case.hierarchy, "tdcond", covariance=case.covariance)
    assert rms(distances(result.mean, reference("tdcond"))) < 1.1 / np.sqrt(10_000)
    mean, variance = (moment[:11] for moment in reference("tdcond_upper_closed"))
    assert abs(distances(result.mean[:11], (mean, variance))).max() < 4 / np.sqrt(result.ess[0])
    np.testing.assert_allclose(result.variance[:11], variance, rtol=0.02)

"""Conditioning by listing every value of the leaves."""

import numpy as np
from scipy import special, stats

from hts_pipeline.conditioning import NegativeBinomial, Normal, Poisson


def log_density(given, x):
    if isinstance(given, Normal):
        return stats.norm.logpdf(x, given.mean, given.sd)
    if isinstance(given, Poisson):
        return stats.poisson.logpmf(x, given.mean)
    if isinstance(given, NegativeBinomial):
        return stats.nbinom.logpmf(x, given.size, given.size / (given.size + given.mean))
    with np.errstate(divide="ignore"):
        return np.log(np.append(given.probabilities, 0)).take(x, mode="clip")


def enumerate_all(forecasts, hierarchy, most, covariance=None):
    """Every coherent (nodes, values) with leaves up to `most`, and its probability."""
    leaves = np.indices([most + 1] * hierarchy.n_leaves).reshape(hierarchy.n_leaves, -1)
    values = hierarchy.aggregate(leaves).astype(int)
    first = 0 if covariance is None else hierarchy.n_uppers
    logs = sum(
        log_density(forecasts[hierarchy.ids[row]], values[row])
        for row in range(first, hierarchy.n_nodes)
    )
    if first:
        means = [forecasts[name].mean for name in hierarchy.uppers]
        logs = logs + stats.multivariate_normal(means, covariance).logpdf(values[:first].T)
    return values, special.softmax(logs) if logs.max() > -np.inf else None


def moments(values, mass):
    mean = values @ mass
    return mean, (values - mean[:, None]) ** 2 @ mass


def assert_near(result, mean, variance, slot=0):
    """Exact, or within five Monte Carlo errors for the effective sample size that it claims."""
    noise = result.ess[slot] ** -0.5
    sd = np.sqrt(variance)
    np.testing.assert_array_less(
        abs(result.mean[:, slot] - mean), 5 * noise * (sd + noise) + 1e-8 * (1 + abs(mean))
    )
    np.testing.assert_array_less(
        abs(result.variance[:, slot] - variance),
        12 * noise * (variance + sd / 2 + noise) + 1e-7 * (1 + variance),
    )

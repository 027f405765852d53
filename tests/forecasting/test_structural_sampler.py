"""The structural model's algebra and sampler, against dense matrices and brute force."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from hts_pipeline.forecasting.structural import banded, sampler


def dense_lines(periods, step):
    knots = np.arange(periods - 1, -step, -step)[::-1]
    return np.array([np.interp(np.arange(periods), knots, one) for one in np.eye(len(knots))]).T


@given(st.integers(15, 40), st.integers(1, 9), st.floats(-2, 2), st.integers(0, 99))
def test_the_joint_gaussian_matches_its_dense_form(periods, step, log_ratio, seed):
    random, scale, variances = np.random.default_rng(seed), 0.3, np.array([0.5, 2.0])
    table = random.normal(size=(periods, 3))
    lags = ((1,), (4,))
    polynomial = sampler.polynomial_of(lags, [np.array([0.6]), np.array([0.3])])
    np.testing.assert_allclose(polynomial, [1, -0.6, 0, 0, -0.3, 0.18])
    rows = sampler.usable_rows(np.arange(periods) != 8, lags)
    assert set(range(5, periods)) - set(rows) == {8, 9, 12, 13}
    roots = random.uniform(0.5, 2, len(rows))
    whiten = banded.noise_filter(polynomial, rows, roots, periods)
    walk = banded.Walk(whiten @ banded.lines_between(periods, step))
    drawn = np.vstack(
        sampler.draw_effects(walk, whiten @ table, variances, scale, log_ratio, 4000, random)
    )

    dense = roots[:, None] * signal.lfilter(polynomial, [1], np.eye(periods), axis=0)[rows] / scale
    design = dense @ np.hstack([table[:, :2], dense_lines(periods, step)])
    steps = np.diff(np.eye(len(drawn))[2:], axis=0) / (scale * np.exp(log_ratio))
    precision = design.T @ design + steps.T @ steps
    precision[[0, 1], [0, 1]] += 1 / variances
    mean = np.linalg.solve(precision, design.T @ dense @ table[:, 2])
    np.testing.assert_allclose(drawn[:, 0], mean, atol=1e-7)
    standard = np.linalg.cholesky(precision).T @ (drawn[:, 1:] - mean[:, None])
    np.testing.assert_allclose(standard @ standard.T / 4000, np.eye(len(drawn)), atol=0.12)


@given(st.integers(1, 30), st.integers(0, 99))
def test_the_filters_match_scipys(periods, seed):
    values = np.random.default_rng(seed).normal(size=(periods, 2))
    polynomial = np.array([1, -0.6, 0, 0, -0.3, 0.18])
    expected = signal.lfilter(polynomial, [1], values, axis=0)
    np.testing.assert_allclose(banded.filtered(polynomial, values), expected, atol=1e-12)
    np.testing.assert_allclose(banded.unfiltered(polynomial, expected), values, atol=1e-12)


@pytest.mark.slow
def test_the_chain_agrees_with_metropolis_on_the_plain_density():
    """No weights, no integrating out and no bands: each parameter of a small model in turn."""
    random, periods, step = np.random.default_rng(0), 46, 15
    x, lines = random.normal(size=periods), dense_lines(periods, step)
    noise = signal.lfilter([1], [1, -0.5], 0.2 * random.standard_t(3, periods))
    y = 0.4 * x + lines @ [0, 0.8, 0.3, 1] + noise

    def density(walkers):
        slope, lag, log_scale, log_ratio, place, *knots = walkers
        freedom = sampler.FREEDOMS[np.clip(place, 0, len(sampler.FREEDOMS) - 1).astype(int)]
        rest = y[:, None] - x[:, None] * slope - lines @ knots
        total = stats.t.logpdf(rest[1:] - lag * rest[:-1], freedom, 0, np.exp(log_scale)).sum(0)
        log_step = log_scale + log_ratio
        total -= (np.diff(knots, axis=0) ** 2 / np.exp(2 * log_step) / 2 + log_step).sum(axis=0)
        # A normal whose variance is inverse gamma of shape 1 is a Student-t with 2 degrees.
        total -= 1.5 * np.log(sampler.BLOCK_PRIOR + slope**2 / 2)
        total -= 2 * log_scale + sampler.NOISE_PRIOR * np.exp(-2 * log_scale)
        total -= ((log_ratio / sampler.LOG_RATIO_SD) ** 2 + (lag / sampler.LAG_SD) ** 2) / 2
        inside = (abs(lag) < 0.995) & (place >= 0) & (place < len(sampler.FREEDOMS))
        return np.where(inside, total, -np.inf)

    walkers = np.tile([[0.4], [0.5], [-1.5], [0.5], [12], [0], [0.8], [0.3], [1]], 200)
    now, kept = density(walkers), []
    for _ in range(500):
        for row, size in enumerate([0.08, 0.3, 0.3, 1.2, 10, 0.3, 0.3, 0.3, 0.3]):
            trial = walkers.copy()
            trial[row] += random.normal(0, size, 200)
            then = density(trial)
            moves = then - now > -random.exponential(size=200)
            walkers, now = np.where(moves, trial, walkers), np.where(moves, then, now)
        kept.append(walkers)
    brute = np.hstack(kept[200:])
    brute[4] = np.log(sampler.FREEDOMS[brute[4].astype(int)])

    chain = sampler.sweeps(y, x[:, None], np.zeros(1, int), step, ((1,),), 1, random)
    ours = np.transpose(
        [
            [
                one.coefficients[0, 1],
                one.factors[0][0],
                *np.log([one.scale, one.level_scale / one.scale, one.freedom]),
                *one.knots[:, 1],
            ]
            for one in islice(chain, 20, 3000)
        ]
    )
    gaps = np.quantile(ours, [0.1, 0.5, 0.9], axis=1) - np.quantile(brute, [0.1, 0.5, 0.9], axis=1)
    assert abs(gaps / brute.std(axis=1)).max() < 0.2

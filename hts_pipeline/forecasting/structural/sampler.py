"""A Gibbs sampler for a regression with a random-walk level and autoregressive Student-t noise.

    y = level + X coefficients + noise,    polynomial(lag) noise = scale * Student-t innovations

A Student-t is a normal whose precision has a gamma weight. Given the weights, all is linear and
Gaussian. So the two variances are drawn with the level integrated out, and then the level and all
coefficients in one block, which is why some tens of sweeps are enough.

The first values, and any whose lags are missing, are conditioned on rather than explained.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import gammaln

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.forecasting.structural.banded import Walk, filtered, lines_between, noise_filter

# Priors, for a series scaled to unit variance. Variances are inverse gamma, of shape 1.
NOISE_PRIOR = 1e-6
BLOCK_PRIOR = 0.08**2
LOG_RATIO_SD = 1.5  # Of the level's step to the noise's scale: normal around 0.
LAG_SD = 0.5
FREEDOMS = np.geomspace(2.5, 60, 24)  # Equally likely.
_WIDEST_LOG_RATIO = 7.0
_LARGEST_ROOT = 0.995


@dataclass(frozen=True)
class Sweep:
    """One draw of the parameters, and several of the coefficients and the level given them."""

    scale: float
    level_scale: float
    freedom: float
    factors: tuple[Floats, ...]
    """The autoregression's coefficients, at each factor's lags."""
    polynomial: Floats
    coefficients: Floats
    """(terms, 1 + draws): their conditional mean, then the draws."""
    knots: Floats
    """(knots, 1 + draws), likewise."""


def polynomial_of(lags: Sequence[Sequence[int]], factors: Sequence[Floats]) -> Floats:
    """The product of the factors 1 - Σ coefficient * lag, by power of the lag."""
    each = [np.bincount([0, *at], [1, *-factor]) for at, factor in zip(lags, factors, strict=True)]
    return reduce(np.convolve, each, np.ones(1))


def usable_rows(known: Bools, lags: Sequence[Sequence[int]]) -> Ints:
    """The periods that are known, along with every one that their noise depends on."""
    reach = np.flatnonzero(polynomial_of(lags, [-np.ones(len(at)) for at in lags]))
    rows = np.arange(reach[-1], len(known))
    return rows[known[rows[:, None] - reach].all(axis=1)]


def sweeps(
    y: Floats,
    regressors: Floats,
    blocks: Ints,
    level_step: int,
    lags: Sequence[Sequence[int]],
    draws: int,
    random: np.random.Generator,
) -> Iterator[Sweep]:
    """The endless chain. `regressors` is (periods, terms), and `blocks` numbers each term's."""
    rows = usable_rows(np.isfinite(y), lags)
    table = np.column_stack([regressors, np.nan_to_num(y)])
    lines, sizes = lines_between(len(y), level_step), np.bincount(blocks)
    factors = [np.r_[0.7 if at[0] == 1 else 0.2, np.zeros(len(at) - 1)] for at in lags]
    weights, variances = np.ones(len(rows)), np.full(len(sizes), 0.2**2)
    log_ratio, scale, residual = 0.0, 0.1, None
    while True:
        polynomial = polynomial_of(lags, factors)
        whiten = noise_filter(polynomial, rows, np.sqrt(weights), len(y))
        walk = Walk(whiten @ lines)
        if residual is not None:
            log_ratio, scale = _draw_scales(walk, whiten @ residual, log_ratio, random)
        coefficients, knots = draw_effects(
            walk, whiten @ table, variances[blocks], scale, log_ratio, draws, random
        )
        residual = table @ np.append(-coefficients[:, 1], 1)
        noise = residual - lines @ knots[:, 1]
        innovations = filtered(polynomial, noise)[rows] / scale
        freedom = _draw_freedom(innovations, random)
        level_scale = scale * np.exp(log_ratio)
        yield Sweep(scale, level_scale, freedom, tuple(factors), polynomial, coefficients, knots)

        weights = random.chisquare(freedom + 1, len(rows)) / (freedom + innovations**2)
        for index, at in enumerate(lags):
            others = [factor * (other != index) for other, factor in enumerate(factors)]
            rest = filtered(polynomial_of(lags, others), noise)
            drawn = _draw_factor(rest / scale, at, rows, weights, random)
            if abs(np.roots([1, *-drawn])).max() < _LARGEST_ROOT:
                factors[index] = drawn
        squares = np.bincount(blocks, coefficients[:, 1] ** 2)
        variances = (BLOCK_PRIOR + squares / 2) / random.gamma(1 + sizes / 2)


def draw_effects(
    walk: Walk,
    table: Floats,
    variances: Floats,
    scale: float,
    log_ratio: float,
    draws: int,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The joint Gaussian of coefficients and knots: its mean, then draws, as columns.

    `table` is the whitened regressors, and then the whitened series.
    """
    factor = walk.factor(np.exp(-2 * log_ratio))
    explained = factor.forward(walk.gather @ table)
    gram = table.T @ table - explained.T @ explained
    root = cholesky(gram[:-1, :-1] + np.diag(scale**2 / variances), lower=True, check_finite=False)
    shocks = scale * random.standard_normal((len(root) + walk.knots, 1 + draws))
    shocks[:, 0] = 0
    centre = solve_triangular(root, gram[:-1, -1:], lower=True, check_finite=False)
    coefficients = solve_triangular(root.T, centre + shocks[: len(root)], check_finite=False)
    rest = explained[:, -1:] - explained[:, :-1] @ coefficients
    return coefficients, factor.backward(rest + shocks[len(root) :])


def _draw_scales(
    walk: Walk, residual: Floats, log_ratio: float, random: np.random.Generator
) -> tuple[float, float]:
    """The ratio, with the level and the noise's scale integrated out; then that scale."""
    gathered, total, shape = walk.gather @ residual, residual @ residual, (len(residual) + 1) / 2

    def rate_and_density(at: float) -> tuple[float, float]:
        factor = walk.factor(np.exp(-2 * at))
        rate = NOISE_PRIOR + max(total - np.square(factor.forward(gathered)).sum(), 0) / 2
        evidence = -(walk.knots - 1) * at - factor.half_log_determinant - shape * np.log(rate)
        return rate, evidence - (at / LOG_RATIO_SD) ** 2 / 2

    log_ratio = _slice(lambda at: rate_and_density(at)[1], log_ratio, random)
    return log_ratio, float(np.sqrt(rate_and_density(log_ratio)[0] / random.gamma(shape)))


def _slice(density: Callable[[float], float], now: float, random: np.random.Generator) -> float:
    """Slice sampling by shrinkage (Neal 2003), which has no step size to tune."""
    height = density(now) - random.exponential()
    low, high = -_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO
    while density(trial := random.uniform(low, high)) < height:
        low, high = (trial, high) if trial < now else (low, trial)
    return trial


def _draw_freedom(innovations: Floats, random: np.random.Generator) -> float:
    """From the Student-t itself: given the weights, it would hardly move."""
    constant = gammaln((FREEDOMS + 1) / 2) - gammaln(FREEDOMS / 2) - np.log(FREEDOMS) / 2
    tails = np.log(1 + innovations**2 / FREEDOMS[:, None]).sum(axis=1)
    density = len(innovations) * constant - (FREEDOMS + 1) / 2 * tails
    return float(FREEDOMS[np.argmax(density + random.gumbel(size=len(FREEDOMS)))])


def _draw_factor(
    noise: Floats, lags: Sequence[int], rows: Ints, weights: Floats, random: np.random.Generator
) -> Floats:
    earlier = noise[rows - np.array(lags)[:, None]]
    covariance = np.linalg.inv(weights * earlier @ earlier.T + np.eye(len(lags)) / LAG_SD**2)
    mean = covariance @ (earlier @ (weights * noise[rows]))
    return mean + np.linalg.cholesky(covariance) @ random.standard_normal(len(lags))

"""Which differences in accuracy are more than noise.

Every test takes one loss a period for each candidate. Average over series first: they share their
weather, so a day of 53 series is one observation and not 53. Periods may depend on each other.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from hts_pipeline.arrays import Floats

SIGNIFICANCE_LEVEL = 0.05
LEAST_PERIODS = 14
# Losses that agree this closely come from the same forecast, reached by other arithmetic.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Ranking:
    """`p_value` is Friedman's, for the hypothesis that all candidates are equally good.

    Two mean ranks differ significantly when more than `critical_difference` lies between them.
    """

    mean_ranks: Floats
    critical_difference: float
    p_value: float

    @property
    def among_best(self) -> np.typing.NDArray[np.bool_]:
        """Multiple comparisons with the best: the candidates not shown to be worse than it."""
        behind = self.mean_ranks - self.mean_ranks.min()
        return (behind <= self.critical_difference) | (self.p_value >= SIGNIFICANCE_LEVEL)


def rank(losses: Floats) -> Ranking:
    """Friedman's test and Nemenyi's critical difference, for (candidates, periods) losses.

    Both assume independent periods, so the count of periods is cut by the factor by which serial
    dependence inflates the variance of a mean rank. See Demšar (2006), "Statistical comparisons of
    classifiers over multiple data sets".
    """
    candidates, periods = losses.shape
    ahead = _differences(losses[:, None], losses[None])
    ranks = (candidates + 1 + np.sign(ahead).sum(axis=1)) / 2
    mean_ranks = ranks.mean(axis=1)
    # This is k (k + 1) / 12 for k candidates without ties.
    spread = ranks.var(axis=0, ddof=1).mean() if candidates > 1 else 0.0
    if periods < LEAST_PERIODS or not spread:
        return Ranking(mean_ranks, np.inf, 1.0)
    variance = ranks.var(axis=1, ddof=1).sum()
    inflation = max(_long_run_variance(ranks)[0].sum() / variance, 1.0) if variance else 1.0
    error = np.sqrt(spread * inflation / periods)
    friedman = np.square((mean_ranks - mean_ranks.mean()) / error).sum()
    p_value = float(special.chdtrc(candidates - 1, friedman))
    return Ranking(mean_ranks, float(_widest_range(candidates) * error), p_value)


def diebold_mariano(losses: Floats, reference: Floats) -> Floats:
    """Two-sided p-values that each row of (candidates, periods) has the reference's mean loss.

    NaN with fewer than `LEAST_PERIODS`.
    """
    differences = _differences(losses, reference)
    periods = differences.shape[-1]
    if periods < LEAST_PERIODS:
        return np.full(differences.shape[:-1], np.nan)
    variance, freedom = _long_run_variance(differences)
    error = np.sqrt(variance / periods)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.nan_to_num(np.abs(differences.mean(axis=-1)) / error)
    return 2 * special.stdtr(freedom, -statistic)


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false finding in the family stays below the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _differences(losses: Floats, reference: Floats) -> Floats:
    differences = losses - reference
    size = np.maximum(np.abs(losses), np.abs(reference))
    return np.where(np.abs(differences) > _ROUNDING * size, differences, 0.0)


def _long_run_variance(values: Floats) -> tuple[Floats, int]:
    """The periods times the variance of each row's mean, and that estimate's degrees of freedom.

    It is the mean square of the slowest cosine terms, which keeps a t test near its level under
    serial dependence. See Lazarus, Lewis, Stock and Watson (2018), "HAR inference: recommendations
    for practice".
    """
    terms = int(0.4 * values.shape[-1] ** (2 / 3))
    slowest = fft.dct(values, norm="ortho")[..., 1 : terms + 1]
    return np.square(slowest).mean(axis=-1), terms


def _widest_range(count: int) -> float:
    """The range that so many standard normals exceed with a chance of `SIGNIFICANCE_LEVEL`.

    scipy.stats has it too, but importing that would double the time that a report takes.
    """
    lowest, widths = np.linspace(-8, 8, 161), np.linspace(2.5, 8, 551)
    within = special.ndtr(lowest + widths[:, None]) - special.ndtr(lowest)
    density = np.exp(-np.square(lowest) / 2) / np.sqrt(2 * np.pi)
    chances = count * np.trapezoid(density * within ** (count - 1), lowest)
    return float(np.interp(1 - SIGNIFICANCE_LEVEL, chances, widths))

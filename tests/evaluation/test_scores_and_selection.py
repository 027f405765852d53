from datetime import date

import numpy as np
import pytest
from scipy.stats import norm

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DAY
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.selection import Contest
from hts_pipeline.evaluation.selection import choose as choose_among
from hts_pipeline.home import Home

START, LOOKBACK_DAYS = date(2023, 1, 1), 117


def choose(losses, names, day):
    """As the pipeline does for demand. The losses end with that day's."""
    days, margin = open_dataset(Home.at()).selection_days(day)
    windows = {one: losses[:, : losses.shape[1] - (day - one).days][:, -56:] for one in days}
    contests = [
        Contest(f"over the 56 days to {one}", own.mean(axis=1), own) for one, own in windows.items()
    ]
    return choose_among(contests, names, margin)


def choices(losses):
    days = range(LOOKBACK_DAYS, losses.shape[1])
    return [choose(losses[:, : day + 1], ["a", "b", "c"], START + day * DAY) for day in days]


def noisy(means, days=480, seed=0):
    """Losses that share hard and easy days, and differ by 10% noise."""
    random = np.random.default_rng(seed)
    shared = random.lognormal(sigma=0.4, size=days)
    return np.array(means)[:, None] * shared * random.lognormal(sigma=0.1, size=(len(means), days))


def test_crps_from_quantiles_approaches_the_gaussian_closed_form():
    actual = np.array([-2.0, 0.0, 0.7])
    exact = actual * (2 * norm.cdf(actual) - 1) + 2 * norm.pdf(actual) - 1 / np.sqrt(np.pi)
    for levels, tolerance in (
        (np.linspace(0.001, 0.999, 999), 1e-3),
        ([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97], 0.15),
    ):
        estimate = metrics.crps(actual, list(norm.ppf(levels)), list(levels))
        np.testing.assert_allclose(estimate, exact, rtol=tolerance)


def test_the_mase_scale_looks_back_only_so_far():
    hourly = np.repeat([[np.nan, 10, 1, 2, 3]], 24, axis=1).reshape(1, 5, 24)
    np.testing.assert_allclose(metrics.trailing_mean(hourly, 2), [[np.nan, 10, 5.5, 1.5, 2.5]])


@pytest.mark.parametrize("seed", range(3))
def test_selection_rarely_flips_between_equals(seed):
    chosen = [choice.candidate for choice in choices(noisy([1, 1, 1], seed=seed))]
    assert np.count_nonzero(np.diff(chosen)) <= 4


def test_selection_moves_to_a_better_candidate_stays_and_says_why():
    losses = noisy([1, 1.3, 1])
    losses[2, 250:] *= 0.8
    made = choices(losses)
    assert all(choice.candidate != 1 for choice in made)
    assert all(choice.candidate == 2 for choice in made[290 - LOOKBACK_DAYS :])
    assert "below a's over the 56 days to 2024-" in made[-1].reason


def test_selection_ignores_losses_older_than_its_lookback():
    losses = noisy([1, 0.9, 1])
    for day in range(200, 270):
        whole, cut = (
            choose(losses[:, start : day + 1], ["a", "b", "c"], START + day * DAY)
            for start in (0, day - LOOKBACK_DAYS)
        )
        assert whole == cut

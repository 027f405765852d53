"""Path errors against simulated errors whose distribution is known."""

from datetime import UTC, datetime

import numpy as np
import pytest

from hts_pipeline.evaluation.adaptive_errors import adaptive_errors
from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.hierarchy import from_edges

LOOKBACK_DAYS = 112
HOURS = Frequency.of([datetime(2023, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)])
TREE = from_edges([("T", "R"), ("T", "S"), ("R", "a"), ("R", "b"), ("S", "c"), ("S", "d")])


def world(days, spread):
    """Leaves of 100 whose errors share a daily shock; a and b share a second one."""
    random = np.random.default_rng(1)
    shocks = random.normal(size=(4, days, 24)) + random.normal(size=(1, days, 1))
    shocks[:2] += random.normal(size=(1, days, 24))
    return TREE.aggregate((100 + shocks * spread[:, None]).reshape(4, -1)).reshape(7, days, 24)


def errors_at(values, day, horizon=24):
    known = values[:, max(day - LOOKBACK_DAYS, 0) : day + 1].reshape(len(values), -1)
    panel = Panel(TREE, HOURS, known, np.ones_like(known))
    origins = np.arange(24, panel.stop + 1, 24)
    forecasts = TREE.aggregate(np.full((4, len(origins), horizon), 100.0))
    return TREE.aggregate(adaptive_errors(Backtest.of(panel, origins, forecasts), forecasts[:, -1]))


def test_errors_keep_their_dependence():
    errors = errors_at(world(120, np.ones(120)), 119, horizon=30)
    between_series = np.corrcoef(errors[3:].reshape(4, -1))
    assert between_series[0, 1] == pytest.approx(2 / 3, abs=0.1)
    assert between_series[2, 3] == pytest.approx(1 / 2, abs=0.1)
    between_hours = np.corrcoef(errors[5, :24])[np.triu_indices(24, 1)]
    assert between_hours.mean() == pytest.approx(1 / 2, abs=0.1)


def test_coverage_holds_through_a_season_three_times_as_wild():
    spread = 2 + np.cos(np.arange(420) * 2 * np.pi / 180)
    values = world(420, spread)
    truth = values - TREE.aggregate(np.full((4, 1), 100.0))[..., None]
    inside = []
    for day in range(60, 419):
        half_widths = np.quantile(np.abs(errors_at(values, day)), [0.5, 0.8, 0.94], axis=2)
        inside.append(np.abs(truth[:, day + 1]) <= half_widths)
    coverage = np.mean(inside, axis=(0, 3))
    np.testing.assert_allclose(coverage, np.tile([[0.5], [0.8], [0.94]], 7), atol=0.025)


def test_a_newcomer_and_a_series_that_never_misses_get_finite_errors():
    values = world(40, np.ones(40))
    values[3, :-1] = np.nan
    values[6] = 100
    errors = errors_at(values, 39)
    assert np.isfinite(errors).all()
    assert errors[3].std() > errors[4].std() > 20 * errors[6].std()


def test_the_tails_adapt_to_skewed_errors():
    """Symmetric intervals would leave none of these errors below, and 6% above."""
    shocks = np.random.default_rng(2).gamma(4, size=(4, 480 * 24))
    values = TREE.aggregate(100 + shocks - np.median(shocks)).reshape(7, 480, 24)
    beyond = []
    for day in range(112, 477, 5):
        low, high = np.quantile(errors_at(values, day)[3:], [0.03, 0.97], axis=2)
        beyond.append([values[3:, day + 1] - 100 < low, values[3:, day + 1] - 100 > high])
    np.testing.assert_allclose(np.mean(beyond, axis=(0, 2, 3)), 0.03, atol=0.02)


def test_one_wild_error_cannot_scale_the_paths():
    values = world(120, np.ones(120))
    values[3, -10] *= 10
    assert np.quantile(errors_at(TREE.aggregate(values[3:]), 119)[3], 0.97) < 15

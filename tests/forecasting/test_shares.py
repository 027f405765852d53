"""A total split among its parts, on series whose true split is known."""

import numpy as np
import pytest

from hts_pipeline.forecasting.shares import HISTORY_DAYS, split_total
from hts_pipeline.quantiles import quantiles_of

KNOWN, HORIZON = 24 * HISTORY_DAYS, 48


def world(seed, gap=0, noise=0.0):
    """A flat part, one that follows the weather, and one that follows a neighbour's."""
    random, hours = np.random.default_rng(seed), np.arange(KNOWN + gap + HORIZON)

    def drifting(memory):
        draws = random.standard_normal(len(hours) + 200)
        smooth = np.convolve(draws, np.exp(-np.arange(200) / memory), "valid")[: len(hours)]
        return smooth / smooth.std()

    day, near, far = 1 + 0.1 * np.sin(hours * np.pi / 12), drifting(24), drifting(24)
    parts = np.array([300 + 0 * day, 500 * day * (1 + 0.08 * near), 200 * day * (1 + 0.08 * far)])
    parts *= 1 + noise * np.array([drifting(6) for _ in parts])
    return parts, np.array([parts.sum(axis=0) * 0.98, 4000 * day * (1 + 0.08 * far)])


def split(parts, loads):
    return split_total(parts[:, :KNOWN], ~np.isnan(parts[:, :KNOWN]), loads, HORIZON)


@pytest.mark.parametrize("gap", [0, 19, 24, 24 * 35])
def test_parts_follow_the_loads_that_drive_them_however_late_they_are(gap):
    parts, loads = world(0, gap)
    found, actual = split(parts, loads), parts[:, -HORIZON:]
    shares = (parts / loads[0])[:, KNOWN - 24 : KNOWN]
    pro_rata = shares[:, (gap + np.arange(HORIZON)) % 24] * loads[0, -HORIZON:]
    assert abs(found.forecast[:-1] - actual).mean() < 0.3 * abs(pro_rata - actual).mean()
    np.testing.assert_allclose(found.forecast.sum(axis=0), loads[0, -HORIZON:], rtol=1e-12)
    np.testing.assert_allclose(found.forecast[-1], loads[0, -HORIZON:] * (1 - 1 / 0.98), rtol=1e-3)
    # The flat part is 0.3 of the total, but takes little of its error.
    assert abs(found.response[0]).mean() < 0.05


def test_paths_add_up_to_the_totals_and_cover():
    covered = []
    for seed in range(40):
        parts, loads = world(seed, gap=24, noise=0.03)
        random = np.random.default_rng(seed)
        # The total's forecast is wrong, by as much as its paths say.
        loads[0, -HORIZON:] *= 1 + 0.02 * random.standard_normal()
        total = loads[0, -HORIZON:, None] * (1 + 0.02 * random.standard_normal(200))
        paths = split(parts, loads).paths(total, seed)
        np.testing.assert_allclose(paths.sum(axis=0), total, rtol=1e-12)
        low, high = map(quantiles_of(paths[:-1]).get, ("q10", "q90"))
        covered.append((low <= parts[:, -HORIZON:]) & (parts[:, -HORIZON:] <= high))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("hours", [1, 30, 24 * 9])
def test_a_newcomer_and_gaps_in_the_loads_give_sound_numbers(hours):
    parts, loads = world(1, noise=0.01)
    actual = parts[:, -HORIZON:].copy()
    parts[2, : KNOWN - hours] = parts[:, :500] = loads[1, :900] = loads[0, :100] = np.nan
    found = split(parts, loads)
    paths = found.paths(np.tile(loads[0, -HORIZON:, None], 50), 0)
    assert np.isfinite(paths).all() and (paths[:-1] >= 0).all() and paths[2].std(axis=1).min() > 0
    np.testing.assert_allclose(found.forecast[:-1], actual, rtol=0.3)

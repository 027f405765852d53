"""The ensemble's use of somebody else's forecast, on towns whose weather only that one foresees."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.forecasting.ensemble import Ensemble
from tests.forecasting.ensemble_panels import foreseen, log_errors, simulate, up_to, wander

DAYS, FITTED, HORIZON, REACH = 260, 220, 48, 29
WEATHER = wander(DAYS, seed=1)
TOWNS = simulate(DAYS, 0.05 * WEATHER)
STATED = TOWNS.values.reshape(3, -1) * np.exp(0.005 * wander(DAYS, seed=2))
STATED[0] = np.nan


def guided(stated):
    padded = np.pad(stated, ((0, 0), (0, 48)), constant_values=np.nan)
    guidance = sliding_window_view(padded, 72, axis=1)[:, ::24].copy()
    guidance[..., 24 + REACH :] = np.nan
    return replace(TOWNS, guidance=guidance)


def from_day(day, later):
    return guided(np.where(np.arange(DAYS * 24) < day * 24, STATED, later))


def fit(panel, **options):
    return Ensemble(**options).fit_days(up_to(panel, FITTED), HORIZON)


def errors(forecaster, panel, first=FITTED + 10):
    """(series, leads)."""
    return np.abs(log_errors(forecaster, panel, range(first, DAYS - 2), HORIZON)).mean(axis=1)


@pytest.fixture(scope="module")
def plain():
    return errors(fit(TOWNS), TOWNS)


@pytest.fixture(scope="module")
def fitted():
    return fit(guided(STATED))


def test_it_helps_the_total_too_and_hours_past_its_reach(plain, fitted):
    found = errors(fitted, guided(STATED))
    assert (found[:, :24].mean(axis=1) < 0.5 * plain[:, :24].mean(axis=1)).all()
    assert (found[:, REACH:].mean(axis=1) < 0.9 * plain[:, REACH:].mean(axis=1)).all()


def test_a_town_without_it_reads_its_neighbours(plain):
    panel = guided(np.where(np.arange(3)[:, None] == 1, np.nan, STATED))
    assert errors(fit(panel), panel)[1].mean() < 0.8 * plain[1].mean()


@pytest.mark.parametrize("later", [np.nan, 0.0, -5.0, np.inf])
def test_once_it_vanishes_the_forecast_is_exactly_the_plain_one(plain, fitted, later):
    np.testing.assert_array_equal(errors(fitted, from_day(FITTED, later)), plain)
    np.testing.assert_array_equal(errors(fitted, TOWNS), plain)


def test_it_can_be_turned_off(plain):
    panel = guided(STATED)
    np.testing.assert_array_equal(errors(fit(panel, operator_forecasts=False), panel), plain)


@pytest.mark.parametrize("later", [STATED * 0.4, np.roll(STATED, 1, axis=1)], ids=["load", "clock"])
def test_it_still_helps_after_a_change_of_load_or_clock(plain, fitted, later):
    assert errors(fitted, from_day(FITTED, later)).mean() < 0.85 * plain.mean()


@pytest.mark.parametrize("spread", [0.1, 1.0, 10.0])
def test_garbage_does_little_harm(plain, fitted, spread):
    garbage = STATED * np.exp(spread * wander(DAYS, seed=3))
    assert errors(fitted, from_day(FITTED, garbage)).mean() < 1.1 * plain.mean()


def test_with_weather_too_either_may_fail(plain):
    both = replace(guided(STATED), covariates={"x": foreseen(WEATHER, HORIZON)})
    forecaster = fit(both)
    assert errors(forecaster, replace(both, guidance=None)).mean() < 0.4 * plain.mean()
    assert errors(forecaster, replace(both, covariates={})).mean() < 0.75 * plain.mean()

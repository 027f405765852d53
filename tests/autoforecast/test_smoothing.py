import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from hts_pipeline.forecasting.univariate.estimators import Autoregression, Repeat
from hts_pipeline.forecasting.univariate.seasonal import seasonal_profile
from hts_pipeline.forecasting.univariate.smoothing import SETTINGS, Smoothing


def recursion(y, alpha, beta, phi, level, slope, steps):
    """The textbook's error-correction form: one-step forecasts of `y`, then `steps` more."""
    forecasts = []
    for value in [*y, *[None] * steps]:
        forecasts.append(level + phi * slope)
        error = 0 if value is None else value - forecasts[-1]
        level, slope = forecasts[-1] + alpha * error, phi * slope + beta * error
    return np.array(forecasts)


@given(st.integers(0, 10**6), st.integers(8, 70), st.sampled_from([Smoothing.ets, Smoothing.theta]))
def test_forecasts_equal_the_recursion_from_the_best_starting_states(seed, n, fit):
    random = np.random.default_rng(seed)
    y = 100 + random.normal(random.normal(), 1, n + 5).cumsum() + random.normal(0, 1, n + 5)
    (model, fitted), origins = fit(y[:n]), np.array([n, n + 2, n + 5])
    line = model.offset + model.drift * np.arange(-n, 9)
    rest, expected = y - line[: n + 5], [line[: origin + 4].copy() for origin in origins]
    for setting, weight in zip(SETTINGS[model.settings], model.weights, strict=True):
        units = np.array([recursion(np.zeros(n), *setting, *unit, 0) for unit in np.eye(2)])
        states = np.linalg.lstsq(units.T, rest[:n] - recursion(rest[:n], *setting, 0, 0, 0))[0]
        for own, origin in zip(expected, origins, strict=True):
            own += weight * recursion(rest[:origin], *setting, *states, 4)
    (paths,) = Smoothing.run([model], y[None, n:], origins - n, 4)
    np.testing.assert_allclose(paths, [own[-4:] for own in expected], rtol=1e-7)
    np.testing.assert_allclose(fitted, expected[0][:n], rtol=1e-7)


def test_a_line_goes_on_and_theta_takes_half_its_slope():
    fits = [fit(5 + 2 * np.arange(30.0))[0] for fit in (Smoothing.ets, Smoothing.theta)]
    ets, theta = Smoothing.run(fits, np.empty((2, 0)), np.array([0]), 3)
    np.testing.assert_allclose(ets, [[65, 67, 69]])
    np.testing.assert_allclose(theta, [[64, 65, 66]], atol=1e-3)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 1.0])
def test_the_gain_of_a_simulated_level_is_found(alpha):
    errors = np.random.default_rng(0).normal(size=1000)
    model, _ = Smoothing.ets(errors + alpha * (errors.cumsum() - errors))
    assert model.weights @ SETTINGS[model.settings, 0] == pytest.approx(alpha, abs=0.07)


def test_an_autoregression_follows_its_filter():
    y = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=400)) + 9
    model, fitted = Autoregression.fit(y[:390], (7,))
    assert model.weights[0] == pytest.approx(0.7, abs=0.1)
    polynomial = np.bincount([0, *model.lags], [1, *-model.weights])
    errors = lfilter(polynomial, [1], y - model.mean)
    short, _ = Autoregression.fit(y[:16], (7,))
    paths, _ = Autoregression.run([model, short], np.tile(y[390:], (2, 1)), np.array([0, 10]), 12)
    np.testing.assert_allclose(fitted, (y - errors)[:390])
    expected = lfilter([1], polynomial, np.append(errors, np.zeros(12)))[-12:]
    np.testing.assert_allclose(paths[1], model.mean + expected)


def test_the_last_cycle_repeats():
    model, fitted = Repeat.fit(np.arange(4.0), 2)
    (paths,) = Repeat.run([model], np.array([[4.0]]), np.array([0, 1]), 3)
    np.testing.assert_array_equal(paths, [[2, 3, 2], [3, 4, 3]])
    np.testing.assert_array_equal(fitted, [np.nan, np.nan, 0, 1])


@pytest.mark.parametrize(("change", "noise"), [(0, 1.5), (-2, 0.3)])
def test_a_profile_averages_a_steady_shape_and_follows_a_changed_one(change, noise):
    shape = np.array([-5.0, 1, 6, -2])
    scales = np.where(np.arange(60) < 48, 1, 1 + change)
    noises = np.random.default_rng(0).normal(0, noise, (50, 240))
    cycles = [seasonal_profile(np.outer(scales, shape).ravel() + e, 4).cycle for e in noises]
    # A fixed half-life of four cycles misses by 0.4 and by 1.
    assert np.sqrt(np.mean(np.square(cycles - scales[-1] * shape))) < 0.3

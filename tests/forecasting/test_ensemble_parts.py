"""The ensemble's numerical parts, against independent answers."""

from datetime import date

import numpy as np
import pytest

from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.ensemble.calendar import calendar
from hts_pipeline.forecasting.ensemble.columns import trailing_mean
from hts_pipeline.forecasting.ensemble.ridge import _solve_folds, fit_ridges, folds_of, solve_ridge
from hts_pipeline.forecasting.perceptron import (
    Inputs,
    Optimizer,
    Perceptron,
    _orthogonalised,
    train,
)


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    network = Perceptron([rng.normal(size=shape) for shape in [(3 + 4 + 1, 5), (6, 4), (5, 2)]])
    inputs, weights = Inputs(rng.normal(size=(9, 3)), rng.integers(4, size=9)), rng.random((9, 2))
    targets = network.predict(inputs) + rng.choice([-1, 1], (9, 2))

    def loss():
        return (np.abs(network.predict(inputs) - targets) * weights).sum()

    gradients, before = network.gradients(inputs, targets, weights), loss()
    for layer, gradient in zip(network.layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            layer[index] += 1e-7
            np.testing.assert_allclose((loss() - before) / 1e-7, gradient[index], atol=1e-4)
            layer[index] -= 1e-7


@pytest.mark.parametrize("optimizer", [Optimizer(0.004, 0.1), Optimizer(0.008, 0.1, muon=True)])
def test_the_network_finds_the_median_of_the_weighted_targets(optimizer):
    rng = np.random.default_rng(0)

    def batch():
        inputs, weights = rng.normal(size=(128, 1)), rng.random((128, 1)) < 0.5
        targets = np.where(weights, np.abs(inputs) + rng.exponential(size=(128, 1)), 50)
        return (
            Inputs(inputs.astype("f4"), np.zeros(128, int)),
            targets.astype("f4"),
            weights.astype("f4"),
        )

    network = train((batch() for _ in range(600)), 600, (2, 96, 96, 1), optimizer, rng)
    inputs = np.float32([[-1], [0.5], [1]])
    found = network.predict(Inputs(inputs, np.zeros(3, int)))
    np.testing.assert_allclose(found, np.abs(inputs) + np.log(2), atol=0.12)


def test_held_out_forecasts_have_not_seen_their_own_noise():
    rng = np.random.default_rng(0)
    features, noise = (rng.normal(size=(2, 400, n)).astype("f4") for n in (100, 24))
    signal, extras = 3 * features[..., :1], features[..., :0]
    ridges, held_out = fit_ridges(features, extras, signal + noise, np.ones_like(noise), (1, 1))

    def shared_with_noise(forecast):
        return np.corrcoef((forecast - signal).ravel(), noise.ravel())[0, 1]

    assert shared_with_noise(ridges.predict(features, extras)) > 0.2
    assert abs(shared_with_noise(held_out)) < 0.06


def test_trailing_means_equal_a_loop():
    daily = np.random.default_rng(0).normal(size=(2, 12, 3))
    expected = np.stack([daily[:, max(day - 4, 0) : day + 1].mean(1) for day in range(12)], 1)
    np.testing.assert_allclose(trailing_mean(daily, 5), expected, atol=1e-6)


def test_the_calendar_of_2021():
    days = DayRange(date(2021, 1, 1), date(2021, 12, 31))
    found = calendar(days, ["America/New_York", "America/Phoenix"], "US")

    def dates(flags):
        return " ".join(f"{day:%m-%d}" for day, flag in zip(days, flags, strict=True) if flag)

    assert dates(found.occasions[:, 0]) == "01-01 05-31 07-05 09-06 11-25 12-24 12-31"
    assert dates(found.occasions[:, 1]) == "01-18 02-15 06-18 10-11 11-11"
    assert dates(found.occasions[:, 2]) == "11-26 12-23 12-27 12-28 12-29 12-30"
    assert [dates(found.occasions[:, kind]) for kind in (5, 6)] == ["11-25", "11-26"]
    assert dates(np.diff(found.utc_offset[0, :, 0], prepend=-5)) == "03-14 11-07"
    assert (found.utc_offset[1] == -7).all()


def test_folds_that_share_their_products_equal_separate_fits():
    rng = np.random.default_rng(0)
    design, targets = rng.normal(size=(2, 200, 12)), rng.normal(size=(2, 200, 3))
    weights, folds = rng.random((2, 200, 1)), list(folds_of(200) == np.arange(4)[:, None])
    separate = [solve_ridge(design, targets, weights * ~out[:, None], 5.0) for out in folds]
    separate.append(solve_ridge(design, targets, weights, 5.0))
    np.testing.assert_allclose(_solve_folds(design, targets, weights, folds, 5.0), separate)


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_an_orthogonalised_step_keeps_its_directions_and_evens_their_sizes(shape):
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    matrix = (left * np.geomspace(1, 30, 8)) @ right
    sizes = left.T @ _orthogonalised(matrix) @ right.T
    np.testing.assert_allclose(sizes, np.diag(np.diag(sizes)), atol=1e-9)
    assert 0.6 < np.diag(sizes).min() < np.diag(sizes).max() < 1.25


def test_lead_days_that_are_fitted_together_keep_their_own_coefficients():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2, 600, 5)).astype("f4")
    signal = features @ rng.normal(size=(5, 3)).repeat(24, axis=1).astype("f4")
    targets = signal + rng.normal(scale=0.1, size=signal.shape).astype("f4")
    trust = np.ones_like(targets)
    targets[:, ::50, 24:48], trust[:, ::50, 24:48] = 40, 0
    ridges, _ = fit_ridges(features, features[..., :0], targets, trust, (1, 1))
    assert abs(ridges.predict(features, features[..., :0]) - signal).mean(axis=(0, 1)).max() < 0.02

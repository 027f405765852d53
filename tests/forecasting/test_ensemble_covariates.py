"""The ensemble's use of covariates, on simulated towns that heat, cool and hold events."""

from dataclasses import replace

import numpy as np
import pytest

from hts_pipeline.forecasting.ensemble import Ensemble
from tests.forecasting.ensemble_panels import error, foreseen, log_errors, simulate, up_to, wander

DAYS, FITTED, HORIZON = 330, 300, 30
ORIGINS = range(FITTED, DAYS - 2)
TEMPERATURE = 18 + 8 * wander(DAYS, seed=1)
EVENT = np.repeat(np.random.default_rng(2).random(DAYS * 4) < 0.15, 6).astype(float)
TOWNS = simulate(DAYS, 0.01 * np.abs(TEMPERATURE - 18) + 0.08 * EVENT)


def towns(**covariates):
    return replace(TOWNS, covariates=covariates)


def given(hourly):
    return foreseen(hourly, HORIZON)


def fit(panel):
    return Ensemble().fit_days(up_to(panel, FITTED), HORIZON)


def score(forecaster, panel):
    return error(forecaster, panel, ORIGINS, HORIZON)


def forecast(forecaster, panel):
    return forecaster.forecast(up_to(panel, FITTED + 5), HORIZON)


@pytest.fixture(scope="module")
def plain():
    return fit(TOWNS)


@pytest.fixture(scope="module")
def both():
    return fit(towns(temperature_c=given(TEMPERATURE), event=given(EVENT)))


def test_two_covariates_explain_most_of_the_error(plain, both):
    panel = towns(temperature_c=given(TEMPERATURE), event=given(EVENT))
    assert score(both, panel) < 0.4 * score(plain, TOWNS)


@pytest.mark.parametrize(("name", "hourly"), [("temperature_c", TEMPERATURE), ("event", EVENT)])
def test_either_still_helps_when_the_other_is_lost(plain, both, name, hourly):
    panel = towns(**{name: given(hourly)})
    assert score(both, panel) < min(1.1 * score(fit(panel), panel), score(plain, TOWNS))


def test_a_series_without_covariates_gets_exactly_the_plain_forecast(plain, both):
    temperature = given(TEMPERATURE)
    temperature[1, FITTED + 4] = np.nan
    same = forecast(both, towns(temperature_c=temperature)) == forecast(plain, TOWNS)
    assert same[1].all()
    assert same[[0, 2]].mean() < 0.1


def test_a_forecast_that_ends_early_helps_within_its_reach_and_does_no_harm_after(plain, both):
    short = {"temperature_c": given(TEMPERATURE), "event": given(EVENT)}
    for values in short.values():
        values[..., 24 + 18 :] = np.nan
    cut, without = (
        np.abs(log_errors(*pair, ORIGINS, HORIZON)).mean(axis=(0, 1))
        for pair in ((both, towns(**short)), (plain, TOWNS))
    )
    assert cut[:18].mean() < 0.6 * without[:18].mean()
    assert cut[18:].mean() < 1.03 * without[18:].mean()


def test_a_history_of_observations_teaches_the_use_of_later_forecasts(plain):
    temperature = given(TEMPERATURE)
    temperature[:, :FITTED, 24 + 16 :] = np.nan
    panel = towns(temperature_c=temperature)
    assert score(fit(panel), panel) < 0.85 * score(plain, TOWNS)


@pytest.mark.parametrize("before", [np.nan, 0.1])
def test_a_covariate_unknown_or_constant_in_training_is_left_out(plain, before):
    temperature = given(TEMPERATURE)
    temperature[:, :FITTED] = before
    panel = towns(temperature_c=temperature)
    np.testing.assert_array_equal(forecast(fit(panel), panel), forecast(plain, TOWNS))


def test_a_covariate_that_began_lately_is_used(plain):
    temperature = given(TEMPERATURE)
    temperature[:, : FITTED - 60] = np.nan
    panel = towns(temperature_c=temperature)
    assert score(fit(panel), panel) < 0.9 * score(plain, TOWNS)


def test_a_useless_covariate_does_little_harm(plain):
    panel = towns(noise=given(wander(DAYS, seed=9)))
    assert score(fit(panel), panel) < 1.05 * score(plain, TOWNS)


def test_units_do_not_matter():
    celsius, kelvin = towns(x=given(TEMPERATURE)), towns(x=given(1e6 * (TEMPERATURE + 273)))
    np.testing.assert_allclose(forecast(fit(celsius), celsius), forecast(fit(kelvin), kelvin), 2e-3)


def test_three_weeks_of_weather_help_and_of_its_companions_only_what_matters_is_kept():
    humid = wander(DAYS, seed=5)
    demand = simulate(DAYS, 0.01 * np.abs(TEMPERATURE - 18) + 0.02 * humid)
    hourly = {
        "temperature_c": TEMPERATURE,
        "dew_point_c": 8 + 6 * humid,
        "wind_ms": wander(DAYS, 6),
    }
    panel = replace(demand, covariates={name: given(values) for name, values in hourly.items()})
    for values in panel.covariates.values():
        values[:, : FITTED - 21] = np.nan
    forecaster = fit(panel)
    assert [one.name for one in forecaster.exogenous.covariates] == ["temperature_c", "dew_point_c"]
    assert score(forecaster, panel) < 0.8 * score(forecaster, demand)

"""The ensemble on simulated panels whose right answers are known."""

import pickle
from dataclasses import replace
from datetime import UTC, date, datetime

import holidays
import numpy as np
import pytest

from hts_pipeline import from_summing_matrix
from hts_pipeline.days import DAY
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.ensemble import Ensemble
from hts_pipeline.forecasting.hourly import Days
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.rolling import refit_origin
from tests.forecasting.ensemble_panels import (
    FIRST,
    SERIES,
    error,
    foreseen,
    local_hours,
    log_errors,
    simulate,
    up_to,
    wander,
)


@pytest.mark.parametrize("horizon", [1, 30, 168])
def test_every_lead_is_near_the_noise(horizon):
    panel = simulate(140)
    forecaster = Ensemble().fit_days(up_to(panel, 120), horizon)
    errors = log_errors(forecaster, panel, range(120, 127), horizon)
    assert errors.shape == (3, 7, horizon)
    assert np.abs(errors).mean() < 0.01


def test_two_weeks_are_enough_to_beat_yesterday_all_week():
    panel = simulate(28)
    errors = log_errors(Ensemble().fit_days(up_to(panel, 14), 168), panel, range(14, 21), 168)
    logs = np.log(panel.values)
    naive = [logs[:, n : n + 7] - logs[:, [n - 1]] for n in range(14, 21)]
    assert np.abs(errors).mean() < 0.9 * np.abs(naive).mean()


@pytest.mark.parametrize(
    ("country", "holiday"), [("US", date(2022, 5, 30)), ("DE", date(2022, 5, 26))]
)
def test_a_moving_holiday_is_learnt(country, holiday):
    closed = holidays.country_holidays(country, years=range(2018, 2023))
    panel = simulate(1250, -0.15 * np.isin(local_hours(1250).date, list(closed)))
    forecaster = Ensemble(country).fit_days(up_to(panel, date(2022, 3, 31)), 24)
    before = (holiday - FIRST).days
    assert error(forecaster, panel, [before]) < 0.03
    assert error(forecaster, panel, [before + 1]) < 0.03


@pytest.mark.parametrize("change", [date(2022, 3, 13), date(2022, 11, 6)])
def test_the_working_day_follows_the_clock(change):
    panel = simulate(1420)
    forecaster = Ensemble().fit_days(up_to(panel, change - 30 * DAY), 24)
    errors = log_errors(forecaster, panel, [(change - FIRST).days])
    # Ignoring the clock would be wrong by the whole step of 0.2, morning and evening.
    assert np.abs(errors).max() < 0.1


def test_a_neighbour_upwind_gives_tomorrow_away():
    weather = 0.05 * wander(421, seed=1)
    panel = simulate(420, np.stack([weather[24:], weather[:-24]]))
    errors = log_errors(Ensemble().fit_days(up_to(panel, 400), 24), panel, range(400, 419))
    upwind, downwind = np.abs(errors[1:]).mean(axis=(1, 2))
    assert downwind < 0.8 * upwind


def test_imputed_hours_are_not_learnt():
    truth = simulate(220)
    values, trust = truth.values.copy(), truth.trust.copy()
    values[:, 3:170:7, 12:16] *= 1.5
    trust[:, 3:170:7, 12:16] = 0
    spoilt = replace(truth, values=values)
    believed, doubted = (
        error(Ensemble().fit_days(up_to(panel, 200), 24), panel, range(200, 214))
        for panel in (spoilt, replace(spoilt, trust=trust))
    )
    assert doubted < min(0.01, believed)


def test_a_newcomer_borrows_from_the_others():
    panel = simulate(130)
    trust = panel.trust.copy()
    trust[2, :120] = trust[2, 120, :20] = 0
    panel = replace(panel, trust=trust)
    errors = log_errors(Ensemble().fit_days(up_to(panel, 120), 24), panel, range(121, 128))
    assert np.abs(errors[2]).mean() < 0.012


def test_a_lasting_fall_is_followed_within_days():
    panel = simulate(430, 0.03 * wander(430, seed=2) - (np.arange(430 * 24) >= 405 * 24))
    assert error(Ensemble().fit_days(up_to(panel, 400), 24), panel, range(415, 429)) < 0.05


@pytest.mark.parametrize("trust", [0.0, 1.0])
def test_a_constant_series_alone_stays_constant(trust):
    values = np.full((1, 20, 24), 7.0)
    panel = Days(SERIES[:1], FIRST, values, np.full_like(values, trust))
    np.testing.assert_allclose(Ensemble().fit_days(panel, 48).forecast(panel, 48), 7, rtol=1e-3)


def test_results_repeat_bit_for_bit_and_survive_pickling():
    panel = replace(simulate(90), covariates={"x": foreseen(wander(90, seed=3))})
    first, second = (Ensemble().fit_days(up_to(panel, 80), 24) for _ in range(2))
    recent = up_to(panel, 85)
    np.testing.assert_array_equal(
        first.forecast(recent, 24), pickle.loads(pickle.dumps(second)).forecast(recent, 24)
    )


def test_many_origins_at_once_equal_one_at_a_time():
    panel = replace(simulate(90), covariates={"x": foreseen(wander(90, seed=3))})
    forecaster = Ensemble().fit_days(up_to(panel, 70), 24)
    singly = np.stack([forecaster.forecast(up_to(panel, n), 24) for n in range(76, 81)], axis=1)
    np.testing.assert_allclose(forecaster.forecast_from_last(up_to(panel, 80), 5), singly, 1e-5)


@pytest.mark.parametrize(
    ("day", "refit"),
    [("2023-01-01", "2022-12-31"), ("2023-03-30", "2022-12-31"), ("2023-03-31", "2023-03-31")],
)
def test_refits_fall_on_quarter_ends(day, refit):
    assert Ensemble().refit_day(date.fromisoformat(day)) == date.fromisoformat(refit)


def test_an_unknown_country_is_refused():
    with pytest.raises(InputError, match="'Atlantis'"):
        Ensemble("Atlantis")


def test_ramps_are_no_worse_between_lead_days_than_within_them():
    panel = simulate(260, 0.1 * wander(260, seed=4))
    errors = log_errors(Ensemble().fit_days(up_to(panel, 200), 96), panel, range(200, 256), 96)
    ramps = np.abs(np.diff(errors)).mean(axis=(0, 1))
    assert ramps[[23, 47, 71]].mean() < 1.2 * ramps.mean()


@pytest.mark.parametrize(
    ("began", "refit"),
    [("01-01", "03-31"), ("03-10", "04-30"), ("04-15", "04-30"), ("04-28", "03-31")],
)
def test_weather_that_began_lately_brings_the_next_fit_forward(began, refit):
    def step(month_day):
        return 24 * ((date.fromisoformat(f"2021-{month_day}") - FIRST).days + 1)

    values = np.ones((1, origin := step("05-20")))
    weather = np.full((1, origin // 24, 48), np.nan)
    weather[:, step(began) // 24 :] = 10
    hours = Frequency.of([datetime(2019, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)])
    town = from_summing_matrix(np.ones((1, 1)), ["town"])
    panel = Panel(town, hours, values, values, vintages={"temperature_c": weather})
    assert refit_origin(Ensemble(), panel, origin) == step(refit)

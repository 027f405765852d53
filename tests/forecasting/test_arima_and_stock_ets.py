"""The models that statsforecast fits, against statsforecast's own forecasts."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy.signal import lfilter
from statsforecast.models import ARIMA, AutoARIMA, AutoETS

from hts_pipeline.forecasting.arima import SEARCH, Arima, Equation
from hts_pipeline.forecasting.ets import Ets
from tests.forecasting.support_panels import from_days, tree_panel

pytestmark = pytest.mark.filterwarnings("ignore:possible convergence problem")


def one_series(days, **options):
    panel = tree_panel(days, **options)
    return replace(panel, series=panel.series[:1], values=panel.values[:1], trust=panel.trust[:1])


def kalman_forecast(fitted, values, horizon):
    """statsforecast's exact filter with the coefficients held, which `method="CSS"` would skip."""
    p, q, seasonal_p, seasonal_q, period, d, seasonal_d = fitted["arma"]
    seasonal = (seasonal_p, seasonal_d, seasonal_q)
    held = ARIMA((p, d, q), period, seasonal, fixed=fitted["coef"], method="ML")
    return held.forecast(values, horizon)["mean"]


@pytest.mark.parametrize(("seed", "noise"), [(0, 0.02), (1, 0.1), (2, 0.3)])
def test_arima_rolls_forward_as_statsforecasts_kalman_filter_does(seed, noise):
    panel = one_series(70, seed=seed, noise=noise)
    history, recent = panel.window(date(2022, 2, 20), 28), panel.window(panel.days.last, 56)
    theirs = AutoARIMA(**SEARCH).fit(history.values.ravel()).model_
    np.testing.assert_allclose(
        Arima().fit_days(history, 168).forecast(recent, 168)[0],
        kalman_forecast(theirs, recent.values.ravel(), 168),
        rtol=1e-5,
    )


def test_a_moving_average_term_past_one_does_not_blow_up():
    """The search returns such fits for real demand, as it did for CPLE in July 2022."""
    values = one_series(56).values.ravel()
    coefficients = {"ar1": 0.9, "ma1": 1.016, "sar1": -0.4}
    theirs = ARIMA((1, 0, 1), 24, (1, 1, 0), fixed=coefficients, method="ML").fit(values)
    ours = Equation.of(theirs.model_).forecast(values, 24)
    np.testing.assert_allclose(ours, theirs.predict(24)["mean"], rtol=1e-5)


@pytest.mark.parametrize("horizon", [1, 24, 100])
def test_an_equation_continues_its_process_without_new_errors(horizon):
    ar = np.convolve(np.convolve([1, -0.5, 0.2], [1, -1]), np.r_[1, np.zeros(23), -1])
    ma = np.convolve([1, 0.4], np.r_[1, np.zeros(23), -0.6])
    errors = np.r_[np.random.default_rng(0).normal(size=1344), np.zeros(horizon)]
    process = lfilter(ma, ar, errors)
    forecast = Equation(ar, ma).forecast(process[:1344], horizon)
    np.testing.assert_allclose(forecast, process[1344:], atol=1e-8)


@pytest.mark.parametrize("day", [np.full(24, 50.0), 50 + np.arange(24.0)])
def test_arima_fitted_on_a_stuck_series_follows_it_once_it_moves(day):
    panel = one_series(28)
    fitted = Arima().fit_days(replace(panel, values=np.tile(day, (1, 28, 1))), 24)
    np.testing.assert_allclose(fitted.forecast(panel, 24), panel.values[:, -1])


@pytest.mark.parametrize("model", [Arima, Ets])
def test_refits_fall_on_month_ends_or_on_every_day(model):
    assert model().refit_day(date(2022, 3, 30)) == date(2022, 2, 28)
    assert model(refit="daily").refit_day(date(2022, 3, 30)) == date(2022, 3, 30)


def test_stock_ets_refitted_daily_is_the_plain_recipe():
    panel = one_series(40)
    (issued,) = from_days(Ets(stock=True, refit="daily"), panel, [panel.days.last], 30)
    expected = AutoETS(24).forecast(panel.values[0, -28:].ravel(), 30)["mean"]
    np.testing.assert_allclose(issued.values[0], expected)

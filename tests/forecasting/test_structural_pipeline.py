"""The structural model on panels, with weather that comes and goes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.structural import Structural
from tests.forecasting.support_panels import tree_panel
from tests.pipeline.support import as_source, build, days, few, sql

DAYS, HORIZON = 40, 48


@pytest.fixture(scope="module")
def case():
    """A panel whose demand follows the temperature, what came next, and the fit."""
    panel = tree_panel(DAYS + 2, noise=0.005)
    heat = lfilter([1], [1, -0.95], np.random.default_rng(1).normal(size=24 * (DAYS + 2)))
    values = panel.values * np.exp(0.02 * heat).reshape(-1, 24)
    known = np.tile(sliding_window_view(heat, 24 + HORIZON)[::24], (6, 1, 1))
    history = replace(
        panel, values=values[:, :DAYS], trust=panel.trust[:, :DAYS], covariates={"heat": known}
    )
    return history, values[:, DAYS:].reshape(6, -1), Structural().fit_days(history, HORIZON)


def test_weather_helps_and_is_skipped_where_it_is_missing(case):
    history, actual, fitted = case
    bare = replace(history, covariates={})
    informed = fitted.forecast(history, HORIZON)
    alone = Structural().fit_days(bare, HORIZON).forecast(bare, HORIZON)
    assert abs(informed / actual - 1).mean() < min(0.01, abs(alone / actual - 1).mean() / 3)
    np.testing.assert_array_equal(fitted.forecast(bare, HORIZON), alone)

    heat = history.covariates["heat"].copy()
    heat[0] = heat[1, -1, 48:] = np.nan
    patchy = fitted.forecast(replace(history, covariates={"heat": heat}), HORIZON)
    np.testing.assert_array_equal(patchy[0], alone[0])
    np.testing.assert_array_equal(patchy[1, 24:], alone[1, 24:])
    np.testing.assert_allclose(patchy[1, :24], informed[1, :24], rtol=0.01)
    np.testing.assert_array_equal(patchy[2:], informed[2:])


def test_filled_hours_teach_nothing_unless_there_are_no_others(case):
    history = replace(case[0], covariates={})
    trust, values = history.trust.copy(), history.values.copy()
    trust[0, 5:10] = trust[1] = 0
    values[0, 5:10] *= 3
    clean, dirty = (
        Structural()
        .fit_days(replace(history, values=v, trust=trust), HORIZON)
        .forecast(history, HORIZON)
        for v in (history.values, values)
    )
    np.testing.assert_array_equal(clean, dirty)
    np.testing.assert_allclose(clean, case[1], rtol=0.25)


def test_the_plain_form_is_an_option(case):
    history, actual, rich = case
    plain = Structural(form="plain").fit_days(history, HORIZON).forecast(history, HORIZON)
    assert abs(rich.forecast(history, HORIZON) - actual).mean() < abs(plain - actual).mean()
    np.testing.assert_allclose(plain, actual, rtol=0.2)
    with pytest.raises(InputError, match="country"):
        Structural(country="Narnia")


def test_the_pipeline_publishes_it(tmp_path):
    source = as_source(few(days("2023-02-20", "2023-03-14"), ("BANC", "CISO")), tmp_path / "eia")
    build(tmp_path / "home", source, days("2023-03-14"), models=["structural", "seasonal_naive"])
    base = sql(tmp_path / "home", "from base_forecasts where model = 'structural'")
    assert base.height and base["fallback"].is_null().all()
    assert "structural" in sql(tmp_path / "home", "select model from published_forecasts")["model"]

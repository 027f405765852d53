import pickle
import sys
from datetime import date
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

from hts_pipeline import forecast
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.forecasting.chronos import Chronos
from hts_pipeline.forecasting.hourly import Days, Series
from tests.forecasting.support_panels import from_days

needs_extra = pytest.mark.skipif(not find_spec("chronos"), reason="the chronos extra is absent")

HOURS = np.arange(24 * 23)
WAVES = np.array([1000 + 200 * np.sin(HOURS * np.pi / 12), 50 + 15 * np.cos(HOURS * np.pi / 12)])
TRUTH = np.vstack([WAVES.sum(axis=0), WAVES])
NOISY = TRUTH * np.random.default_rng(0).normal(1, 0.02, TRUTH.shape)
SERIES = (Series("all", None, "UTC"), Series("a", "all", "UTC"), Series("b", "all", "UTC"))
WHOLE = Days(SERIES, date(2022, 3, 1), NOISY.reshape(3, -1, 24), np.ones((3, 23, 24)))
ORIGIN = date(2022, 3, 21)
RECENT = WHOLE.window(ORIGIN, 21)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(InputError, match=r"\.\[chronos\]"):
        list(from_days(Chronos(weights="never loaded"), WHOLE, [ORIGIN], 24))


@needs_extra
def test_a_folder_without_weights_is_a_clear_error(tmp_path):
    with pytest.raises(SourceError, match="Could not load the weights"):
        Chronos(weights=str(tmp_path)).forecast(RECENT, 24)


@needs_extra
def test_quantiles_are_ordered_and_hold_a_noisy_wave():
    forecaster = Chronos().fit_days(RECENT, 48)
    low, median, high = np.moveaxis(forecaster.quantiles(RECENT, 48, [0.03, 0.5, 0.97]), -1, 0)
    assert np.abs(median / TRUTH[:, -48:] - 1).mean() < 0.015
    assert ((low < median) & (median < high)).all()
    assert ((low < NOISY[:, -48:]) & (NOISY[:, -48:] < high)).mean() > 0.85
    np.testing.assert_array_equal(forecaster.forecast(RECENT, 48), median)
    assert len(pickle.dumps(forecaster)) < 1000


@needs_extra
def test_later_days_change_nothing():
    (rolled,) = from_days(Chronos(), WHOLE, [ORIGIN], 30)
    assert rolled.fallbacks == [None] * 3
    np.testing.assert_array_equal(rolled.values, Chronos().forecast(RECENT, 30))


MONTHS = pl.DataFrame({"ds": np.arange(60), "y": 100 + 20 * np.sin(np.arange(60) * np.pi / 6)})


@needs_extra
def test_it_is_a_candidate_for_any_data():
    result = forecast(MONTHS[:54], 6, models="chronos,naive", season=12)
    assert result.model == "chronos"
    np.testing.assert_allclose(result.forecasts["forecast"], MONTHS["y"][54:], rtol=0.05)


def test_without_the_extra_no_other_model_stands_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(InputError, match=r"\.\[chronos\]"):
        forecast(MONTHS, 6, models="chronos")

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsforecast.models import ARIMA, Theta, WindowAverage

from hts_pipeline import InputError, forecast
from hts_pipeline.forecasting.supplied.names import split_level, split_models
from hts_pipeline.home import Home
from hts_pipeline.settings import checked
from tests.autoforecast.samples import assert_adds_up, months, shops

DATA = shops(months(48))
QUICK = {"levels": "area/shop", "methods": "bottom_up"}


def test_a_statsforecast_model_gives_its_own_forecast_as_an_object_or_by_name():
    result = forecast(DATA, 3, models=Theta(season_length=12), **QUICK)
    own = Theta(season_length=12).forecast(DATA.filter(shop="b")["y"].to_numpy(), 3)["mean"]
    np.testing.assert_allclose(result.forecasts.filter(shop="b")["forecast"], own)
    named = forecast(DATA, 3, models="statsforecast.models.Theta", **QUICK)
    assert_frame_equal(named.forecasts, result.forecasts)
    assert named.model == result.model == "statsforecast.Theta"


def test_objects_of_one_class_compete_and_fix_levels():
    rivals = [WindowAverage(6), WindowAverage(1), "naive"]
    scores = forecast(DATA, 2, models=rivals, **QUICK).comparison.filter(method="bottom_up")
    by_model = dict(scores["model", "rmsse"].rows())
    assert by_model["statsforecast.WindowAverage_2"] == pytest.approx(by_model["naive"])
    assert by_model["statsforecast.WindowAverage"] > by_model["naive"]
    fixed = forecast(DATA, 1, models={"shop": WindowAverage(6)}, **QUICK).forecasts
    assert fixed["forecast"][-1] == pytest.approx(DATA["y"][-6:].mean())


def test_a_model_that_takes_covariates_gets_them():
    random = np.random.default_rng(0)
    promo = random.choice(["none", "tv"], 40)
    y = 50 + 20 * (promo == "tv") + random.normal(0, 0.1, 40)
    data = pl.DataFrame({"ds": range(40), "y": [*y[:36], *[None] * 4], "promo": promo})
    result = forecast(data, 4, covariates="promo", models=ARIMA())
    np.testing.assert_allclose(result.forecasts["forecast"], y[36:], atol=0.5)


def test_a_regressor_corrects_the_pooled_forecast():
    def total(model):
        result = forecast(DATA, 3, models=model, **QUICK)
        assert_adds_up(result.forecasts)
        assert not any("stands in" in note for note in result.notes)
        return result.forecasts["forecast"][:3].to_numpy()

    truth = 600 * (1 + 0.2 * np.sin(2 * np.pi * np.arange(3) / 12))
    np.testing.assert_allclose(
        total(make_pipeline(StandardScaler(), Ridge(1000))), truth, rtol=0.02
    )
    lifted = total("sklearn.DummyRegressor(strategy='constant', constant=2)")
    assert (lifted > total(DummyRegressor(strategy="constant", constant=0))).all()


def test_commas_and_signs_among_arguments_split_nothing():
    text = (
        "ets, state/city = sklearn.MLPRegressor(hidden_layer_sizes=(8, 4), tol=1),sklearn.SVR(C=2)"
    )
    assert [split_level(spec) for spec in split_models(text)] == [
        ("", "ets"),
        ("state/city", "sklearn.MLPRegressor(hidden_layer_sizes=(8, 4), tol=1)"),
        ("", "sklearn.SVR(C=2)"),
    ]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("sklearn.Rige", "no regressor 'Rige'. The nearest are Ridge"),
        ("sklearn.LogisticRegression", "no regressor"),
        ("sklearn.datasets.fetch_openml", "no regressor"),
        ("statsforecast.models.np", "no model 'np'"),
        ("sklearn.Ridge(alfa=1)", "unexpected keyword argument 'alfa'"),
        ("sklearn.Ridge(alpha=-1)", "'alpha' parameter of Ridge must be"),
        ("statsforecast.AutoETS(model='QQQ')", "Cannot use the model statsforecast.AutoETS"),
        (LogisticRegression(), "neither a model of statsforecast nor"),
        (Ridge, "and not its class"),
    ],
)
def test_a_wrong_model_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        forecast(DATA, 1, models=model, **QUICK)


@pytest.mark.parametrize(
    "name",
    [
        "pathlib.Path",
        "sklearn.Ridge(alpha=print(1))",
        "sklearn.Ridge().fit",
        "sklearn.Ridge(**{'alpha': 1})",
        "sklearn.Ridge; print(1)",
    ],
)
def test_settings_take_nothing_but_a_class_and_literals(name, tmp_path):
    with pytest.raises(InputError, match=r"unknown model|cannot read the model"):
        checked(Home(tmp_path), {"models": [name]})

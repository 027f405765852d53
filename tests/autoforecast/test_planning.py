import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline import InputError, forecast
from hts_pipeline.quantiles import named_quantiles
from tests.autoforecast.samples import assert_adds_up, days, months, shops
from tests.autoforecast.test_command import hts

KEYS = ["area", "shop"]
QUICK = {"levels": "area/shop", "models": "ets", "methods": "wls_var"}
PRICES = {"a": 10.0, "b": 1.0, "c": 2.0}


@pytest.fixture(scope="module")
def history():
    return shops(months(96), noise=10).with_columns(price=pl.col("shop").replace_strict(PRICES))


@pytest.fixture(scope="module")
def result(history):
    return forecast(history, 4, quantiles=[0.975, 0.1, 0.9], **QUICK)


def test_quantiles_are_named_by_their_percentage():
    assert list(named_quantiles("0.5, 97.5%,0.05,0.001,0.07")) == [
        "q00_1",
        "q05",
        "q07",
        "q50",
        "q97_5",
    ]


def test_paths_add_up_and_give_the_quantiles(result):
    assert result.forecasts.columns == [*KEYS, "ds", "forecast", "q10", "q90", "q97_5"]
    values = result.paths["value"].to_numpy().reshape(6, 4, -1)
    assert values.shape[2] == result.paths["path"].max() >= 200
    np.testing.assert_allclose(values[0], values[3:].sum(axis=0))
    expected = np.quantile(values, 0.975, axis=2, method="weibull")
    np.testing.assert_allclose(result.forecasts["q97_5"], expected.ravel())


def test_a_lead_time_has_the_quantiles_of_the_summed_paths(history, result):
    demand = forecast(history, 4, lead_time=3, service_level=0.95, **QUICK).forecasts
    sums = result.paths["value"].to_numpy().reshape(6, 4, -1)[:, :3].sum(axis=1)
    assert_adds_up(demand)
    np.testing.assert_allclose(demand["order_up_to"], np.quantile(sums, 0.95, 1, method="weibull"))
    np.testing.assert_allclose(demand["safety_stock"], demand["order_up_to"] - demand["forecast"])


def test_lead_time_demand_of_a_random_walk_allows_for_dependence():
    walks = 1000 + np.random.default_rng(0).normal(size=(20, 400)).cumsum(axis=1)
    data = pl.concat(
        pl.DataFrame({"item": item, "ds": days(400), "y": y}) for item, y in enumerate(walks)
    )
    options = {"levels": "item", "models": "naive", "methods": "bottom_up"}
    demand = forecast(data, lead_time=10, service_level=0.95, **options).forecasts[1:]
    # Independent steps would give 0.38 of this.
    exact = 1.645 * np.sqrt(np.square(np.arange(1, 11)).sum())
    assert 0.8 < demand["safety_stock"].mean() / exact < 1.3


def test_the_backtest_holds_what_happened_and_gives_the_scores(history, result):
    rows = result.backtest
    leaves = rows.join(history, on=[*KEYS, "ds"])
    assert (leaves["actual"] == leaves["y"]).all() and 2 * leaves.height == rows.height
    assert (rows["origin"].dt.offset_by(rows["lead"].cast(pl.String) + "mo") == rows["ds"]).all()
    assert_adds_up(rows.filter(lead=2))
    error, actual = pl.col("forecast") - pl.col("actual"), pl.col("actual")
    expected = leaves.select(
        wape=error.abs().sum() / actual.sum(),
        bias=error.sum() / actual.sum(),
        coverage_80=actual.is_between(pl.col("q10"), pl.col("q90")).mean(),
    )
    assert_frame_equal(result.accuracy[-1].select(expected.columns), expected)
    assert 0.6 < expected["coverage_80"][0] < 0.95


def test_the_backtest_sees_nothing_after_an_origin(history, result):
    last = history["ds"].max()
    changed = history.with_columns(pl.col("y") + 30 * (pl.col("ds") == last))
    again = forecast(changed, 4, quantiles=[0.975, 0.1, 0.9], **QUICK)
    assert_frame_equal(again.backtest.drop("actual"), result.backtest.drop("actual"))


def test_the_command_writes_each_file_and_weights_by_value(history, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hts_pipeline.autoforecast.outlook._PATH_ROWS_AT_ONCE", 2000)
    history.rename({"shop": "path"}).write_csv("in.csv")
    line = "hts forecast in.csv --levels area/path --models ets --methods ols --lead-time 2"
    said = hts(f"{line} --paths p.csv --backtest b.csv --accuracy a.csv --weight-by price").stderr
    hts(f"{line} --paths p.parquet")
    paths = pl.read_csv("p.csv", try_parse_dates=True, infer_schema_length=None)
    assert_frame_equal(paths, pl.read_parquet("p.parquet"), check_dtypes=False)
    assert paths.height == 12 * paths["path_"].max()
    leaves = pl.read_csv("b.csv").drop_nulls("path")
    price = leaves["path"].replace_strict(PRICES)
    errors = (leaves["forecast"] - leaves["actual"]).abs()
    wape = (price * errors).sum() / (price * leaves["actual"]).sum()
    assert pl.read_csv("a.csv")["wape"][-1] == pytest.approx(wape)
    assert f"{wape:.1%}" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantiles": "0.5,95"}, "'95' is not between 0 and 1"),
        ({"lead_time": 5}, "from 1 to the horizon, 4"),
        ({"service_level": 0.9}, "needs --lead-time"),
        ({"weight_by": "cost"}, "no column 'cost'"),
    ],
)
def test_mistakes_are_named(history, options, message):
    with pytest.raises(InputError, match=message):
        forecast(history, 4, **QUICK, **options)

"""What only large jobs do, at small sizes."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline import InputError, forecast
from tests.autoforecast.samples import days, months, shops

QUICK = {"levels": "area/shop", "models": "ets", "methods": "wls_var"}


def test_work_in_parts_gives_the_same_result(monkeypatch):
    data = pl.concat(
        shops(months(48), seed=n).with_columns(pl.col("shop") + str(n)) for n in range(3)
    )
    time, shop, y = pl.col("ds"), pl.col("shop"), pl.col("y")
    is_padding = ((shop == "a1") & (time < date(2016, 1, 1))) | (
        (shop == "c2") & (time > date(2018, 1, 1))
    )
    is_spike = (shop == "b0") & (time == date(2017, 5, 1))
    data = data.with_columns(y=pl.when(is_padding).then(0).when(is_spike).then(50 * y).otherwise(y))
    whole = forecast(data, 3, **QUICK)
    assert set(whole.replaced["reason"]) == {"padding", "spike"}
    monkeypatch.setattr("hts_pipeline.autoforecast.filling._CELLS_AT_ONCE", 250)
    monkeypatch.setattr("hts_pipeline.arrays._BLOCK_CELLS", 100)
    parts = forecast(data.sort("ds"), 3, **QUICK)
    assert parts.notes == whole.notes
    assert_frame_equal(parts.replaced, whole.replaced)
    assert_frame_equal(parts.forecasts, whole.forecasts)


def test_a_large_history_gets_one_fold_and_its_recent_steps(monkeypatch):
    data = shops(days(1500), season=7)
    usual = forecast(data, 7, **QUICK).forecasts["forecast"]
    monkeypatch.setattr("hts_pipeline.autoforecast.backtest._FOLD_CELLS", 1000)
    result = forecast(data, 7, **QUICK)
    np.testing.assert_allclose(result.forecasts["forecast"], usual, rtol=0.005)
    assert result.accuracy["wape"].max() < 0.01


def test_too_long_a_history_is_refused_before_its_arrays_exist():
    # Few rows, but their series and periods span a large grid.
    data = pl.DataFrame({"item": np.arange(50_000), "ds": np.arange(50_000) % 5000, "y": 1.0})
    with pytest.raises(InputError, match=r"250,005,000 cells of history .* limit is 200,000,000"):
        forecast(data, 1, levels="item", subtotals="keep")

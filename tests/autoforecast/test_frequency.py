from datetime import date

import pandas as pd
import polars as pl
import pytest

from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.frequency import infer_frequency


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    ("alias", "seasons"),
    [
        ("15min", (96, 672)),
        ("h", (24, 168)),
        ("bh", (8, 40)),
        ("D", (7,)),
        ("B", (5,)),
        ("W-SUN", (52,)),
        ("4W", (13,)),
        ("MS", (12,)),
        ("ME", (12,)),
        ("BME", (12,)),
        ("QS", (4,)),
        ("QE-NOV", (4,)),
        ("YS", ()),
        ("YE", ()),
    ],
)
def test_the_future_continues_as_pandas_does(alias, seasons, zone):
    stamps = pd.date_range("2021-03-10", periods=200, freq=alias, unit="us")
    times = pl.Series("ds", stamps).dt.replace_time_zone(zone)
    kept = [period for period in range(150) if period != 7][::-1]
    frequency, periods = infer_frequency(times.gather(kept))
    assert periods.tolist() == kept
    assert frequency.seasons == seasons
    assert frequency.times(200).to_list() == times.to_list()


def test_numbered_periods():
    frequency, periods = infer_frequency(pl.Series([10, 15, 20, 30]))
    assert periods.tolist() == [0, 1, 2, 4]
    assert frequency.times(6).to_list() == [10, 15, 20, 25, 30, 35]


def test_a_quarter_stamped_at_its_end_spans_the_months_before():
    starts, ends = infer_frequency(pl.Series([date(2024, 3, 31), date(2024, 6, 30)]))[0].spans([0])
    assert (starts[0], ends[0]) == (date(2024, 1, 1), date(2024, 3, 31))


@pytest.mark.parametrize("alias", ["W-MON", "MS"])
def test_a_stray_time_is_named(alias):
    times = [*pd.date_range("2024-01-01", periods=20, freq=alias).date, date(2024, 2, 14)]
    with pytest.raises(InputError, match="2024-02-14 is out of step"):
        infer_frequency(pl.Series(times))


def test_a_mistyped_year_is_named():
    with pytest.raises(InputError, match="2204-01-04"):
        infer_frequency(pl.Series([*(date(2024, 1, day) for day in (1, 2, 3)), date(2204, 1, 4)]))

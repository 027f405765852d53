"""The local clock, business calendars and days of the month. pandas supplies the true dates."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.tseries import offsets
from pandas.tseries.holiday import USFederalHolidayCalendar

from hts_pipeline import forecast
from hts_pipeline.errors import InputError
from tests.autoforecast.samples import days

ZONE = "Europe/Berlin"


def noisy(times, means, share=0.005):
    values = means * np.random.default_rng(0).normal(1, share, len(means))
    return pl.DataFrame({"ds": times, "y": values})


def assert_continues(times, means, horizon, rtol=0.03, **options):
    result = forecast(noisy(times, means)[:-horizon], horizon, **options)
    assert result.forecasts["ds"].to_list() == times[-horizon:].to_list()
    np.testing.assert_allclose(result.forecasts["forecast"], means[-horizon:], rtol=rtol)
    return result


def office(last, every="h", zone=ZONE, count=42, busy=180):
    times = pd.date_range(pd.Timestamp(last) - pd.Timedelta(days=count), last, freq=every, tz=zone)
    means = np.where((times.hour >= 8) & (times.hour < 17), busy, 100)
    return pl.Series(times.as_unit("us")), means


@pytest.mark.parametrize("models", ["", "ets", "theta", "autoregression", "seasonal_naive"])
@pytest.mark.parametrize("last", ["2024-04-02", "2024-04-09", "2024-10-29", "2024-11-05"])
def test_the_day_follows_the_local_clock(last, models):
    assert_continues(*office(last), 96, models=models)


@pytest.mark.parametrize(
    ("last", "every", "zone", "horizon"),
    [
        ("2024-11-04 01:15", "15min", "America/New_York", 96),  # From within the repeated hour.
        ("2024-04-09", "30min", "Australia/Lord_Howe", 48),  # Its clocks move by half an hour.
        ("2024-04-02", "h", "UTC", 96),
        ("2024-04-02", "h", None, 96),
    ],
)
def test_other_clocks(last, every, zone, horizon):
    assert_continues(*office(last, every, zone, busy=900), horizon)


def test_a_file_with_offsets_follows_the_time_zone(tmp_path):
    times, means = office("2024-04-02")
    noisy(times.dt.to_string("%Y-%m-%dT%H:%M%:z"), means)[:-96].write_csv(tmp_path / "load.csv")
    found = forecast(tmp_path / "load.csv", 96, time_zone=ZONE).forecasts
    np.testing.assert_allclose(found["forecast"], means[-96:], rtol=0.03)


@pytest.mark.parametrize("every", ["8h", "2h"])
def test_shifts_keep_their_local_hours(every):
    local = pd.date_range("2024-03-01 06:00", "2024-04-12", freq=every, unit="us")
    local = local.tz_localize(ZONE, nonexistent="NaT").dropna()
    assert_continues(pl.Series(local), np.where(local.hour == 14, 180, 100), 24)


def retail(weeks, first_year=2012, last_year=2024, **year):
    """The last day of each period. A 53rd week goes to the year's last period."""
    ends = pd.date_range(f"{first_year}-01-01", f"{last_year}-12-31", freq=offsets.FY5253(**year))
    inner = [end + pd.Timedelta(weeks=n) for end in ends[:-1] for n in np.cumsum(weeks[:-1])]
    return pd.DatetimeIndex(sorted([*inner, *ends]))


NRF = {"weekday": 5, "startingMonth": 1, "variation": "nearest"}
SEPTEMBER = {"weekday": 5, "startingMonth": 9, "variation": "last"}
ISO = {"weekday": 6, "startingMonth": 12, "variation": "nearest"}
DAY = pd.Timedelta(days=1)


def months_of(rule, last="2024-06-30"):
    return pd.date_range("2018-01-01", last, freq=rule)


# Each has its stamps, and whether they mark their periods' ends.
CALENDARS = {
    "4-4-5": (retail((4, 4, 5) * 4, **NRF), True),
    "4-5-4 starts": (retail((4, 5, 4) * 4, **NRF) + DAY, False),
    "5-4-4": (retail((5, 4, 4) * 4, 2011, 2023, **SEPTEMBER), True),
    "ISO 4-4-5 starts": (retail((4, 4, 5) * 4, 2009, 2021, **ISO) + DAY, False),
    "4-4-5 without a 53rd week": (
        pd.Timestamp("2015-06-01") + pd.to_timedelta(7 * np.cumsum([0, *[4, 4, 5] * 36]), "D"),
        False,
    ),
    "13 periods": (retail((4,) * 13, **NRF), True),
    "13-week quarters": (retail((13,) * 4, 2006, **NRF), True),
    "52/53-week years": (retail((52,), 2004, 2025, **NRF), True),
    "1st and 16th": (months_of(offsets.SemiMonthBegin(day_of_month=16)), False),
    "1st and 15th": (months_of("SMS"), False),
    "15th and last": (months_of("SME"), True),
    "first business days": (months_of("BMS"), False),
    "first business days of quarters": (months_of("BQS", "2027-12-31"), False),
    "third business days": (months_of("BMS") + 2 * offsets.BDay(), False),
    "last Fridays": (months_of(offsets.LastWeekOfMonth(weekday=4)), True),
    "second Tuesdays": (months_of("WOM-2TUE"), False),
    "the 25th or the weekday before": ((months_of("MS") + 25 * DAY) - offsets.BDay(), True),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_business_calendar_goes_on_and_long_periods_hold_more(name):
    stamps, marks_ends = CALENDARS[name]
    times = pl.Series((stamps[1:] if marks_ends else stamps[:-1]).date.tolist())
    horizon = 3 if "years" in name else 14
    result = assert_continues(
        times, 10.0 * np.diff(stamps).astype("m8[D]").astype(int), horizon, 0.01
    )
    assert result.replaced.is_empty()


@pytest.mark.parametrize(("year", "is_standard"), [(NRF, True), (SEPTEMBER, False)])
def test_a_first_53rd_week_is_foreseen_in_a_standard_year_or_from_future_rows(year, is_standard):
    stamps = retail((4, 4, 5) * 4, 2019, 2024, **year)
    times, means = pl.Series(stamps[1:].date.tolist()), np.diff(stamps).astype("m8[D]").astype(int)
    data = noisy(times, 10.0 * means).with_columns(pl.when(pl.row_index() < 42).then("y"))
    result = forecast(data[:42] if is_standard else data, 18)
    assert result.forecasts["ds"].to_list() == times[42:].to_list()
    np.testing.assert_allclose(result.forecasts["forecast"], 10 * means[42:], rtol=0.02)
    assert any("is a guess" in note for note in result.notes) == is_standard


def test_the_structural_model_allows_for_lengths_too():
    stamps = CALENDARS["last Fridays"][0]
    means = 10.0 * np.diff(stamps).astype("m8[D]").astype(int)
    assert_continues(
        pl.Series(stamps[1:].date.tolist()), means, 6, models="structural", holidays="US"
    )


def test_a_stock_does_not_grow_with_its_period_and_a_period_may_be_absent():
    times = pl.Series(CALENDARS["last Fridays"][0].date.tolist())
    found = forecast(noisy(times, np.full(len(times), 500.0))[:-6].filter(pl.row_index() != 9), 6)
    assert found.forecasts["ds"].to_list() == times[-6:].to_list()
    np.testing.assert_allclose(found.forecasts["forecast"], 500, rtol=0.01)


def test_first_business_days_pass_over_new_years_day():
    rule = offsets.CustomBusinessMonthBegin(calendar=USFederalHolidayCalendar())
    times = pl.Series(months_of(rule).date.tolist())
    assert date(2024, 1, 2) in times[-8:]
    assert_continues(times, np.full(len(times), 500.0), 8)


def test_a_stray_date_in_a_business_calendar_is_refused_and_so_are_grains():
    times = pl.Series(CALENDARS["4-4-5"][0].date.tolist())
    data = noisy(times, np.full(len(times), 500.0))
    with pytest.raises(InputError, match=r"4-4-5 .* Leave out --grains"):
        forecast(data, 3, grains="quarter")
    with pytest.raises(InputError, match="is out of step"):
        forecast(data.with_columns(times.scatter(40, date(2015, 5, 20)).alias("ds")), 3)


@pytest.mark.parametrize(
    ("grid", "peaks", "models"),
    [
        ("D", "MS", ""),
        ("D", "ME", ""),
        ("D", "ME", "structural"),
        ("D", "SME", ""),
        ("D", "BME", ""),
        ("D", "QE", ""),
        ("B", "BMS", ""),
    ],
)
@pytest.mark.parametrize("last", ["2024-04-05", "2024-05-10"])
def test_a_day_of_the_month_that_triples_does_so_again(grid, peaks, models, last):
    times = pd.date_range("2021-01-01", last, freq=grid)
    means = np.where(times.isin(pd.date_range("2021-01-01", last, freq=peaks)), 300, 100)
    # The second history ends on the last day of March.
    result = assert_continues(pl.Series(times.date.tolist()), means, 40, models=models)
    assert result.replaced.is_empty()


def test_one_great_day_does_not_come_back_each_month():
    means = np.full(160, 100.0)
    data = noisy(days(160), np.where(np.arange(160) == 45, 900, means), 0.02)
    found = forecast(data, 31, screen=False, models="ets").forecasts["forecast"]
    assert found.max() < 1.15 * found.median()

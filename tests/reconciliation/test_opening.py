"""Business days and opening hours, across grains and in allocation."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts

GOOD_FRIDAY = date(2024, 3, 29)


def workdays(first, last, closed=(6, 7)):
    days = pl.date_range(first, last, eager=True)
    return days.filter(~days.dt.weekday().is_in(closed))


def plan(**by_grain):
    return pl.concat(
        pl.DataFrame({"ds": times}).with_columns(unique_id=pl.lit("x"), grain=pl.lit(g), m=value)
        for g, (times, value) in by_grain.items()
    )


# June 2024 begins on a Saturday and ends on a Sunday.
JUNE = workdays(date(2024, 6, 1), date(2024, 6, 30))
MONTH = ([date(2024, 6, 1)], 41.0)


@pytest.mark.parametrize("closed", [(6, 7), (5, 6), (7,)])
def test_a_month_is_the_sum_of_its_open_days(closed):
    days, notes = workdays(date(2024, 6, 1), date(2024, 6, 30), closed), []
    base = plan(month=MONTH, day=(days, 1.0))
    result = hts.reconcile_grains(base, method="ols", notify=notes.append)["m"]
    step = (41 - len(days)) / (len(days) + 1)
    np.testing.assert_allclose(result, [41 - step, *[1 + step] * len(days)])
    assert ("Fridays" in notes[0]) == (5 in closed)


def test_a_month_under_way_counts_the_business_days_that_have_passed():
    history = pl.DataFrame({"unique_id": "x", "ds": JUNE[:5], "y": 2.2})
    base = plan(month=MONTH, day=(JUNE[5:], 1.0))
    result = hts.reconcile_grains(base, history=history, pin=[("x", "month")])
    np.testing.assert_allclose(result["m"][1:], (41 - 11) / 15)


def test_opening_hours_with_a_short_saturday_across_a_clock_change():
    hours = pl.datetime_range(
        datetime(2024, 3, 25), datetime(2024, 4, 14), "1h", time_zone="Europe/Berlin", eager=True
    )
    weekday, hour = hours.dt.weekday(), hours.dt.hour()
    hours = hours.filter((weekday < 7) & (hour >= 9) & (hour < 17) & ((weekday < 6) | (hour < 13)))
    base = plan(week=(hours.dt.truncate("1w").unique(), 88.0), hour=(hours, 1.0))
    result = hts.reconcile_grains(base, pin=[("x", "week")])
    np.testing.assert_allclose(result["m"][3:], 2)


def test_a_day_that_is_skipped_once_is_missing_unless_named():
    march = workdays(date(2024, 3, 1), date(2024, 3, 31))
    base = plan(month=([date(2024, 3, 1)], 40.0), day=(march.filter(march != GOOD_FRIDAY), 1.0))
    with pytest.raises(hts.InputError, match="do not reach the end"):
        hts.reconcile_grains(base)
    with pytest.raises(hts.InputError, match=r"skip '2024-03-13'.*--closed"):
        hts.reconcile_grains(base.filter(pl.col("ds") != date(2024, 3, 13)), closed=[GOOD_FRIDAY])
    with pytest.raises(hts.InputError, match="rows on closed dates: '2024-03-13'"):
        hts.reconcile_grains(base, closed=[date(2024, 3, 13)])
    result = hts.reconcile_grains(base, closed=[GOOD_FRIDAY], pin=[("x", "month")])
    np.testing.assert_allclose(result["m"][1:], 2)


def test_weekends_with_a_history_are_not_closed():
    history = pl.DataFrame({"unique_id": "x", "ds": [date(2024, 5, 25)], "y": 1.0})
    with pytest.raises(hts.InputError, match="skip '2024-06-08'"):
        hts.reconcile_grains(plan(month=MONTH, day=(JUNE, 1.0)), history=history)


@pytest.mark.parametrize("source", ["history", "forecasts"])
def test_allocation_goes_to_open_days_only(source):
    days = JUNE if source == "forecasts" else workdays(date(2024, 4, 1), date(2024, 5, 31))
    juneteenth = date(2024, 6, 19)
    days = days.filter(days != juneteenth)
    shares = pl.DataFrame({"ds": days, "m": days.dt.weekday().cast(float)})
    total = pl.DataFrame({"ds": [date(2024, 6, 1)], "m": 57.0})
    result = hts.allocate_in_time(
        total, "month", "day", proportions="prop_avg", closed=[juneteenth], **{source: shares}
    )
    assert result["ds"].to_list() == [day for day in JUNE if day != juneteenth]
    np.testing.assert_allclose(result["m"], result["ds"].dt.weekday())


def test_a_weekly_history_is_not_taken_for_one_open_day_a_week():
    history = pl.DataFrame(
        {"ds": workdays(date(2024, 1, 1), date(2024, 5, 31), range(2, 8)), "m": 1}
    )
    total = pl.DataFrame({"ds": [date(2024, 6, 1)], "m": 5.0})
    with pytest.raises(hts.TooLittleEvidenceError):
        hts.allocate_in_time(total, "month", "day", history=history)


def test_a_total_for_a_closed_period_is_refused():
    history = pl.DataFrame({"ds": JUNE, "m": 1.0})
    total = pl.DataFrame({"ds": [date(2024, 7, 1)], "m": 5.0})
    week = workdays(date(2024, 7, 1), date(2024, 7, 7))
    with pytest.raises(hts.InputError, match="week of 2024-07-01 is closed"):
        hts.allocate_in_time(total, "week", "day", history=history, closed=list(week))

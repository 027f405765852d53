from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from hts_pipeline.errors import InputError
from hts_pipeline.files import TEXT, TIME, conform


def times(cells, name="ds", **options):
    return conform(pl.DataFrame({name: cells}), {name: TIME}, **options)[name].to_list()


@pytest.mark.parametrize("layout", ["%G%V", "%G-%V", "%G/%V", "%GW%V", "%G-W%V", "W%V %G"])
def test_year_and_week_codes_are_iso_weeks(layout):
    mondays = [date(2019, 11, 4) + timedelta(weeks=week) for week in range(130)]
    assert times([day.strftime(layout) for day in mondays]) == mondays


@pytest.mark.parametrize(
    "lengths", [{2022: 52, 2023: 53, 2024: 52}, {2019: 52, 2020: 52, 2021: 9}], ids=str
)
def test_weeks_of_a_calendar_with_other_long_years_follow_one_another(lengths):
    days = times([100 * year + week + 1 for year in lengths for week in range(lengths[year])])
    assert pl.Series(days).diff().drop_nulls().unique().to_list() == [timedelta(weeks=1)]
    assert date.fromisocalendar(max(lengths), 1, 1) in days


def test_thirteen_periods_last_four_weeks_each():
    days = times([f"{year}P{period}" for year in (2020, 2021) for period in range(1, 14)])
    assert pl.Series(days).diff().drop_nulls().unique().to_list() == [timedelta(weeks=4)]


@pytest.mark.parametrize(
    ("cells", "firsts"),
    [
        ([20233, 20234, 20241], [(2023, 7), (2023, 10), (2024, 1)]),
        ([202311, 202312, 202401], [(2023, 11), (2023, 12), (2024, 1)]),
        (["Dec-99", "Jan-24", "sept 24", "Oct'24"], [(1999, 12), (2024, 1), (2024, 9), (2024, 10)]),
        (["FY23 Q4", "Q1 FY24", "2Q24"], [(2023, 10), (2024, 1), (2024, 4)]),
        (["2023H2", "H1 2024"], [(2023, 7), (2024, 1)]),
        (["2003-04"], [(2003, 4)]),
        (["2003-04", "2003-05"], [(2003, 4), (2003, 5)]),
    ],
)
def test_codes_of_months_and_quarters(cells, firsts):
    assert times(cells) == [date(year, month, 1) for year, month in firsts]


@pytest.mark.parametrize(
    "numbers", [range(1, 60), range(1990, 2025), range(20225, 20245), range(200001, 200070)]
)
def test_plain_period_numbers_and_years_stay_numbers(numbers):
    assert times(list(numbers)) == list(numbers)


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["2003-04", "2004-05"], [2003, 2004]),
        (["1999/00", "2000/2001"], [1999, 2000]),
        (["FY99", "FY 2000", "fy01"], [1999, 2000, 2001]),
        (["FY23/24", "FY2024-25"], [2023, 2024]),
    ],
)
def test_fiscal_years_are_numbered_years(cells, years):
    assert times(cells) == years


def test_months_or_weeks_are_settled_by_the_option_or_the_name():
    codes = [202401, 202402]
    with pytest.raises(InputError, match="--time-format %Y%m, %G%V"):
        times(codes)
    assert times(codes, time_format="%Y%m")[1] == times(codes, "Month")[1] == date(2024, 2, 1)
    assert times(codes, time_format="%G%V")[1] == times(codes, "YearWeek")[1] == date(2024, 1, 8)


def test_a_thirteenth_month_by_mistake_makes_no_new_calendar():
    with pytest.raises(InputError, match="--time-format"):
        times(["2023-12", "2024-01", "2024-13"])
    assert times(["2024-01", "2024-04"], "quarter")[1] == date(2024, 4, 1)


def test_days_without_a_year_are_not_taken_for_months():
    days = pl.date_range(date(2024, 1, 1), date(2024, 3, 31), eager=True)
    with pytest.raises(InputError, match="without its year"):
        times(days.dt.strftime("%b-%d"))
    assert times(["Jan-23", "Jan-24"], time_format="%b-%y") == [date(2023, 1, 1), date(2024, 1, 1)]


@pytest.mark.parametrize("order", [["id", "at"], ["at", "id"]])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("minutes", [15, 60])
def test_a_repeated_local_hour_is_the_clock_change_in_each_series(order, descending, minutes):
    start, berlin = datetime(2023, 10, 28, 22, tzinfo=UTC), ZoneInfo("Europe/Berlin")
    instants = [start + timedelta(minutes=minutes * step) for step in range(20)]
    rows = [(id, at, f"{at.astimezone(berlin):%Y-%m-%d %H:%M}") for id in "ab" for at in instants]
    given = pl.DataFrame(rows, ["id", "at", "ds"], orient="row").sort(order, descending=descending)
    read = conform(given, {"id": TEXT, "ds": TIME}, time_zone="Europe/Berlin")
    assert read["ds"].dt.epoch().to_list() == given["at"].dt.epoch().to_list()


def test_a_clock_that_never_changes_stays_as_written():
    hours = [datetime(2023, 3, 26, hour) for hour in range(5)]
    assert times(hours, time_zone="Europe/Berlin") == hours

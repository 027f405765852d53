from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from tests.reconciliation.support import PAIR, RAGGED, table

CROSSED = [("T", "ab"), ("T", "bc"), ("ab", "a"), ("ab", "b"), ("bc", "b"), ("bc", "c")]
HISTORY = table("AB", [[1, 30], [3, 10]], name="y")


def by_id(frame):
    return pytest.approx(dict(zip(frame["unique_id"], frame["m"], strict=True)))


@pytest.mark.parametrize(
    ("options", "share"),
    [({}, 31 / 44), ({"proportions": "avg_prop"}, 0.5), ({"window": 1}, 0.75)],
)
def test_shares_of_history(options, share):
    totals = table("T", [100], [3]).drop("unique_id").to_pandas()
    result = hts.allocate(totals, PAIR, history=HISTORY, **options)
    assert list(result.columns) == ["unique_id", "ds", "m"]
    assert by_id(result) == {"T": 100, "A": 100 * share, "B": 100 * (1 - share)}


def test_no_fold_sees_later_history():
    totals = pl.concat([table("T", [100], [3], cutoff=1), table("T", [100], [3], cutoff=2)])
    result = hts.allocate(totals, PAIR, history=HISTORY).filter(unique_id="A")
    assert result["m"].to_list() == pytest.approx([25, 100 * 31 / 44])


def test_totals_of_different_nodes_at_different_times():
    totals = pl.concat([table("P", [8], [1]), table("Pc", [4, 5], [2])])
    result = hts.allocate(totals, RAGGED, history=table("abc", [3, 1, 9]))
    assert by_id(result.filter(ds=1)) == {"P": 8, "a": 6, "b": 2}
    assert by_id(result.filter(ds=2)) == {"T": 9, "P": 4, "a": 3, "b": 1, "c": 5}


def test_forecasts_between_are_followed_if_given():
    totals, forecasts = table("T", [24]), table("abcP", [3, 1, 4, 8])
    assert by_id(hts.allocate(totals, RAGGED, forecasts=forecasts)[:3]) == {
        "T": 24,
        "P": 16,
        "c": 8,
    }
    assert by_id(hts.allocate(totals, RAGGED, forecasts=forecasts[:3])[1:2]) == {"P": 12}


def test_whole_units_over_crossed_groups():
    result = hts.allocate(table("T", [10]), CROSSED, forecasts=table("cba", [1, 1, 1]), whole=True)
    assert by_id(result) == {"T": 10, "ab": 7, "bc": 6, "a": 4, "b": 3, "c": 3}


@pytest.mark.parametrize(
    ("totals", "options", "message"),
    [
        (table("T", [1]), {}, "either history or forecasts"),
        (table("TA", [2, 1]), {"history": HISTORY}, "'T', 'A' overlap"),
        (table("T", [np.nan]), {"history": HISTORY}, "Empty m in the totals: 'T' at 1"),
        (table("T", [1]), {"history": HISTORY[:2]}, "No history for 'B'"),
        (table("T", [1], [3]), {"forecasts": HISTORY}, "none of the totals' times: .* 1 to 2"),
        (table("T", [1]), {"forecasts": table("A", [np.nan])}, "Missing from the forecasts"),
        (table("T", [1, 1], [2, 3]), {"forecasts": HISTORY}, "from the forecasts: 'A' at 3"),
        (table("T", [1]), {"history": HISTORY, "by": "month"}, "need dates"),
        (
            table("T", [1], [date(2025, 3, 1)]),
            {"history": table("AB", [1, 2], [date(2024, 1, 1)]), "by": "month"},
            "No history to take the shares for 2025-03-01",
        ),
    ],
)
def test_bad_input(totals, options, message):
    with pytest.raises(hts.InputError, match=message):
        hts.allocate(totals, PAIR, **options)


@pytest.mark.parametrize(
    ("proportions", "expected"),
    [("avg_prop", [17.5, 22.5, 27.5, 32.5]), ("prop_avg", [20, 70 / 3, 80 / 3, 30])],
)
def test_a_year_into_quarters_ignores_unfinished_years(proportions, expected):
    quarters = pl.date_range(date(2021, 10, 1), date(2023, 10, 1), "1q", eager=True)
    history = table("x", [999, 1, 2, 3, 4, 5, 5, 5, 5], quarters, "y")
    totals = table("x", [100], [date(2025, 12, 31)])
    result = hts.allocate_in_time(
        totals, "year", "quarter", history=history, proportions=proportions
    )
    assert result["m"].to_list() == pytest.approx(expected)
    assert result["ds"][0] == date(2025, 1, 1)


def test_months_into_whole_days_by_weekday():
    days = pl.date_range(date(2023, 1, 1), date(2023, 3, 31), eager=True)
    history = table("xz", [days.dt.weekday() < 6, np.ones(len(days))], days, "y")
    totals = table("x", [43, 42], [date(2024, 2, 1), date(2024, 6, 1)])
    result = hts.allocate_in_time(totals, "month", "day", history=history, whole=True)
    assert result.group_by(pl.col("ds").dt.month()).agg(pl.sum("m")).sort("ds")["m"].to_list() == [
        43,
        42,
    ]
    assert set(result.filter(pl.col("ds").dt.weekday() > 5)["m"]) == {0}
    assert set(result.filter(pl.col("ds").dt.weekday() < 6)["m"]) == {2, 3}


def test_a_short_day_into_hours_by_forecasts():
    ends = datetime(2024, 3, 10), datetime(2024, 3, 10, 23)
    hours = pl.datetime_range(*ends, "1h", time_zone="America/New_York", eager=True)
    forecasts = pl.DataFrame({"unique_id": "x", "ds": hours, "m": 5.0})
    totals = table("x", [46], [date(2024, 3, 10)])
    result = hts.allocate_in_time(totals, "day", "hour", forecasts=forecasts)
    assert result["m"].to_list() == pytest.approx([2] * 23)
    with pytest.raises(hts.InputError, match="Missing from the forecasts: 'x' at 2024-03-10 00"):
        hts.allocate_in_time(totals, "day", "hour", forecasts=forecasts[1:])


def test_intervals_follow_their_forecast_and_actual_values_are_not_split():
    total = pl.DataFrame({"ds": [1], "y": 9, "m": 8, "m-lo-80": 4})
    own = pl.DataFrame({"unique_id": ["A", "B"], "ds": 1, "m": [1, 3], "m-lo-80": [-2.0, 2.5]})
    result = hts.allocate(total, {"T": ["A", "B"]}, forecasts=own)
    assert result.drop("ds").rows() == [("T", 8, 4), ("A", 2, 1), ("B", 6, 3)]

from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.linalg import null_space

import hts_pipeline as hts

PAIR = [("T", "A"), ("T", "B")]


def frame(**columns):
    return pl.DataFrame({"unique_id": ["T", "A", "B"], "ds": 1, **columns})


@pytest.mark.parametrize(
    ("low", "point", "high"),
    [
        ("q10", "forecast", "q90"),
        ("q10_mw", "forecast_mw", "q90_mw"),
        ("ets_q05", "ets", "ets_q97.5"),
        ("P10", "P50", "P90"),
        ("yhat_lower", "yhat", "yhat_upper"),
        ("lo-80", "y", "hi-80"),
        ("0.1", "mean", "0.9"),
    ],
)
def test_quantiles_move_with_their_forecast(low, point, high):
    base = frame(**{low: [9, 1, 1], point: [10, 4, 3], high: [11, 9, 9]})
    result = hts.reconcile(base, PAIR, "ols")[low, point, high].to_numpy()
    assert result == pytest.approx(np.array([[8, 9, 10], [2, 5, 10], [2, 4, 10]]))


def test_quantiles_of_an_unknown_forecast_are_refused():
    with pytest.raises(hts.InputError, match="ets_q10"):
        hts.reconcile(frame(ets=[9, 4, 3], arima=[9, 4, 3], q10=[8, 3, 2]), PAIR)


def test_no_negative_result_from_non_negative_forecasts():
    base = frame(m=[1000, 1200, 5], q10=[900, 1100, 1])
    result = hts.reconcile(base, PAIR)
    # With B at zero, T and A meet at their mean weighted by 1/2 and 1.
    assert result["m"].to_list() == pytest.approx([3400 / 3, 3400 / 3, 0])
    assert result["q10"][2] == 0
    assert hts.reconcile(base, PAIR, nonnegative=False)["m"][2] == pytest.approx(-46.25)


def test_a_negative_series_does_not_lift_the_floor_of_another():
    base = pl.DataFrame({"unique_id": list("TABC"), "ds": 1, "m": [1000, 1200, 5, -20]})
    result = hts.reconcile(base, {"T": list("ABC")}, "ols")
    assert result["m"].to_list() == pytest.approx([1060, 1140, 0, -80])


def test_pins_that_need_a_negative_value_name_the_option():
    with pytest.raises(hts.InputError, match="--allow-negative"):
        hts.reconcile(frame(m=[10, 12, 1]), PAIR, pin=["T", "A"])


def test_across_grains_signs_and_attributes_are_kept():
    plan = pl.DataFrame(
        {
            "unique_id": "x",
            "grain": ["year", "6mo", "6mo"],
            "ds": [date(2025, 1, 1), date(2025, 1, 1), date(2025, 7, 1)],
            "m": [1000, 1200, 5],
            "version": 3,
        }
    )
    result = hts.reconcile_grains(plan)
    assert result["m"].to_list() == pytest.approx([3400 / 3, 3400 / 3, 0])
    assert result["version"].to_list() == [3, 3, 3]


def test_a_year_or_a_price_is_passed_through():
    base = frame(m=[10, 4, 3], year=2025, fx=1.1, unit_price=[2.6, 2, 3])
    result = hts.reconcile(base, PAIR, "ols")
    assert result.drop("m").equals(base.drop("m"))
    assert result["m"].to_list() == pytest.approx([9, 5, 4])
    named = hts.reconcile(base, PAIR, "bottom_up", columns=hts.Columns(forecasts=("fx",)))
    assert named["m", "fx"].row(0) == (10, 2.2)


def test_allocate_copies_a_year_or_a_price_to_the_parts():
    totals = pl.DataFrame({"ds": [2], "year": 2025, "price": 9.5, "plan": 100})
    result = hts.allocate(totals, PAIR, history=frame(y=[4, 1, 3]))
    assert result["year", "price", "plan"].rows() == [(2025, 9.5, plan) for plan in (100, 25, 75)]


@pytest.mark.parametrize(
    ("a", "b", "share"), [([990, 0], [10, 1], 990 / 1001), ([90, 90, -10], [10, 10, 11], 170 / 201)]
)
def test_allocate_takes_shares_of_the_sums(a, b, share):
    history = pl.DataFrame({"ds": range(len(a)), "A": a, "B": b}).unpivot(
        index="ds", variable_name="unique_id", value_name="y"
    )
    result = hts.allocate(pl.DataFrame({"ds": [9], "plan": 100}), PAIR, history=history)
    assert result["plan"].to_list() == pytest.approx([100, 100 * share, 100 * (1 - share)])


def quarters(first_year, values):
    starts = [date(first_year + n // 4, 1 + 3 * (n % 4), 1) for n in range(len(values))]
    return pl.DataFrame({"ds": starts, "y": values})


def years_to_quarters(totals, **options):
    plan = pl.DataFrame({"ds": range(2024, 2024 + len(totals)), "plan": totals})
    return hts.allocate_in_time(plan, "year", "quarter", **options)["plan"].to_numpy()


def test_years_on_a_straight_line_become_quarters_on_it():
    line = 10.0 + 5 * np.arange(24)
    totals, history = line[12:].reshape(3, 4).sum(axis=1), quarters(2021, line[:12])
    assert years_to_quarters(totals, history=history) == pytest.approx(line[12:])
    assert np.diff(years_to_quarters(totals, history=history, smooth=False)).min() < 0


def test_smoothing_solves_dentons_problem():
    indicator, totals = np.tile([1.0, 2, 4, 3], 3), np.array([100, 130, 120])
    sums, bends = np.kron(np.eye(3), np.ones(4)) * indicator, np.diff(np.eye(12), 2, axis=0)
    start, free = np.linalg.pinv(sums) @ totals, null_space(sums)
    ratio = start - free @ np.linalg.lstsq(bends @ free, bends @ start)[0]
    forecasts = quarters(2024, indicator).rename({"y": "plan"})
    assert years_to_quarters(totals, forecasts=forecasts) == pytest.approx(indicator * ratio)


def test_totals_too_uneven_to_smooth_keep_plain_shares():
    result = years_to_quarters([4000, 4, 4000], history=quarters(2022, [1.0] * 8))
    assert result == pytest.approx(np.repeat([1000, 1, 1000], 4))

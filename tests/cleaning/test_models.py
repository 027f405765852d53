"""Rows in, rows out: single SQL models on inputs small enough to work by hand."""

import numpy as np
import polars as pl
import pytest

from hts_pipeline.warehouse.sql import SqlModels


def hours(**columns):
    frame = pl.DataFrame(columns).with_row_index("hour_id").cast({"hour_id": pl.Int32})
    return frame.with_columns(series_id=pl.lit("A"), day_id=pl.col("hour_id") // 24)


def run(model, **inputs):
    return SqlModels(**inputs).frame(model).sort(pl.selectors.ends_with("_id"))


@pytest.mark.parametrize(("value", "shortest"), [(9000.0, 3), (2000.0, 4), (60.0, 6), (7.0, 12)])
def test_int_repeats_asks_longer_runs_of_smaller_values(value, shortest):
    reports = hours(reported_mw=[*[value] * (shortest - 1), 1.0, *[value] * shortest])
    assert run("int_repeats", stg_demand=reports)["hour_id"].to_list() == list(
        range(shortest, 2 * shortest)
    )


def test_int_day_levels_takes_the_lower_middle_day():
    values = [base + hour for base in (100.0, 9000.0, 200.0) for hour in range(24)]
    reports = hours(reported_mw=values).with_columns(reason=pl.lit(None, pl.String))
    assert run("int_day_levels", stg_demand=reports)["recent_mw"].to_list() == [111, 111, 211]


def test_int_steps_removes_the_daily_shape_once_it_has_three_days():
    plausible = hours(reported_mw=[100.0, 200.0] * 48).with_columns(
        day_median_mw=100.0, is_measured=True, reason=pl.lit(None, pl.String)
    )
    steps = run("int_steps", int_plausible=plausible)["step"].abs().to_list()
    assert steps[1:72] == pytest.approx([np.log(2)] * 71)
    assert steps[73:] == pytest.approx([0] * 23)


def test_int_jumps_and_int_spikes_tell_a_spike_from_its_end():
    levels = [0.0] * 10 + [0.5, 0.5] + [0.0] * 12
    steps = hours(hour_level=levels).with_columns(step=pl.col("hour_level").diff())
    assert run("int_jumps", int_steps=steps).select("hour_id", "size").rows() == [(10, 0.5)]
    no_shifts = hours(return_hour_id=[0]).clear()
    assert run("int_spikes", int_steps=steps, int_shifts=no_shifts)["hour_id"].to_list() == [10, 11]


def test_int_anomalies_interpolates_within_a_day_and_holds_at_its_end():
    logs = [0.0, None, None, 0.3, *[0.1] * 19, None, 0.9]
    screened = hours(log=logs).drop_nulls()
    anomalies = run(
        "int_anomalies",
        int_screened=screened.with_columns(
            reported_mw=pl.col("log").exp(), reason=pl.lit(None, pl.String)
        ),
        fill_calendar=pl.DataFrame({"fit_id": 0, "hour_id": range(25), "slot": 0}),
        fill_profiles=pl.DataFrame({"fit_id": 0, "series_id": "A", "slot": 0, "typical": 0.0}),
    )
    assert anomalies["anomaly"].to_list() == pytest.approx([0, 0.1, 0.2, 0.3, *[0.1] * 20, 0.9])


def test_int_fills_is_the_conditional_mean_given_both_edges():
    residuals = hours(
        residual=[0.1, None, None, -0.05], left_hour_id=[0, 0, 0, 3], right_hour_id=[0, 3, 3, 3]
    ).with_columns(
        fit_id=0, expected=10.0, day_level=0.0, week_level=0.0, day_hours=24, week_hours=168
    )
    series = pl.DataFrame(
        {
            "fit_id": 0,
            "series_id": "A",
            "has_history": True,
            "persistence": 0.9,
            "signal_share": 0.8,
        }
    )
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    covariance = np.where(lags == 0, 1, 0.8 * 0.9**lags)
    carried = covariance[1:3, ::3] @ np.linalg.solve(covariance[::3, ::3], [0.1, -0.05])
    fills = run("int_fills", int_residuals=residuals, fill_series=series)
    assert fills["filled_mw"].to_list() == np.exp(10 + carried).round(1).tolist()

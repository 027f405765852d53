"""What the tables hold, checked against plain SQL and NumPy."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline.pipeline.checks import checks_of
from hts_pipeline.reconciliation import METHODS
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import FEW, altered, as_source, build, days, few, sql

ACTUALS = """
    actuals as (select * from hierarchy_demand where imputed_share < 0.1),
    aimed as (
        select
            *,
            (hour_ending - interval 1 hour)::date as day,
            ceil(date_diff('hour', origin, hour_ending) / 24)::int as lead_day
        from {forecasts} join actuals using (series_id, hour_ending)
    )
"""


def assert_matches_metrics(home, expected):
    stored = sql(home, "from forecast_metrics")
    keys = ["day", "series_id", "model", "method", "lead_day"]
    expected = expected.filter(pl.col("day").is_between(SCORED.first, SCORED.last)).sort(keys)
    assert expected.height > 100
    stored = stored.drop_nulls(expected.columns[-1]).select(expected.columns).sort(keys)
    assert_frame_equal(stored, expected, check_dtypes=False, rel_tol=1e-9)


def test_point_scores(built):
    every = """(
        select *, 'base' as method from base_forecasts union all by name from reconciled_forecasts
    )"""
    expected = sql(
        built,
        f"""with {ACTUALS.format(forecasts=every)},
        changes as (
            select a.series_id, a.hour_ending, abs(a.demand_mw - b.demand_mw) as change
            from actuals a join actuals b
            on a.series_id = b.series_id and a.hour_ending = b.hour_ending + interval 24 hour
        ),
        scales as (
            select origin, series_id, avg(change) as scale
            from (select distinct origin from aimed) join changes on hour_ending <= origin
            group by all
        )
        select
            day, series_id, level, model, method, lead_day, count(*) as hours,
            avg(abs(demand_mw - forecast_mw)) as mae,
            sqrt(avg((demand_mw - forecast_mw) ^ 2)) as rmse,
            avg(abs(demand_mw - forecast_mw) / scale) as mase
        from aimed join scales using (origin, series_id) group by all""",
    )
    assert_matches_metrics(built, expected)


def test_naive_mae_is_the_naive_models_own(built):
    rows = sql(built, "from forecast_metrics where model = 'seasonal_naive' and method = 'base'")
    np.testing.assert_allclose(rows["naive_mae"], rows["mae"], rtol=1e-9)


def test_interval_scores(built):
    expected = sql(
        built,
        f"""with {ACTUALS.format(forecasts="published_forecasts")}
        select
            day, series_id, model, method, lead_day,
            avg((demand_mw between q25_mw and q75_mw)::int) as coverage_50,
            avg((demand_mw between q10_mw and q90_mw)::int) as coverage_80,
            avg((demand_mw between q03_mw and q97_mw)::int) as coverage_94
        from aimed group by all""",
    )
    assert_matches_metrics(built, expected)


def test_local_days_follow_the_clock_change(built):
    expected = sql(
        built,
        f"""with {ACTUALS.format(forecasts="published_forecasts")},
        local_days as (
            select
                origin, series_id, model, method,
                timezone(time_zone, hour_ending - interval 1 hour)::date as local_day,
                max(day) as day, max(lead_day) as lead_day, count(*) as hours,
                max(demand_mw) as actual_peak, sum(forecast_mw) as energy,
                avg(abs(demand_mw - forecast_mw)) as local_day_mae
            from aimed join hierarchy_nodes using (series_id) group by all
        )
        select
            day, series_id, model, method, lead_day, energy / energy_mwh as energy_ratio,
            local_day_mae, peak_mw - actual_peak as peak_error_mw
        from local_days join published_daily using (origin, series_id, local_day)
        where hours = if(local_day = '2023-03-12', 23, 24)""",
    )
    np.testing.assert_allclose(expected["energy_ratio"], 1)
    assert_matches_metrics(built, expected.drop("energy_ratio"))


def test_the_peak_falls_inside_its_day_and_interval(built):
    rows = sql(built, "from published_daily join hierarchy_nodes using (series_id)")
    outside = sql(
        built,
        """from published_daily join hierarchy_nodes using (series_id)
        where timezone(time_zone, peak_hour - interval 1 hour)::date != local_day
        or peak_mw not between peak_q25_mw and peak_q75_mw
        or peak_mw * 24 < energy_q25_mwh""",
    )
    assert rows.height > 100 and outside.is_empty()


def test_an_operator_an_hour_out_of_step_is_put_back(tmp_path):
    demand = few(days("2023-01-02", "2023-02-10"), ("PJM", "CISO", "ERCO", "TEPC"))
    shift = pl.col("series_id").replace_strict({"PJM": 1, "CISO": -1}, default=0)
    stated = (pl.col("reported_mw") + 100).shift(shift.first()).over("series_id")
    source = as_source(demand.with_columns(operator_forecast_mw=stated), tmp_path / "source")
    build(tmp_path / "home", source, days("2023-02-01", "2023-02-05"))
    rows = sql(tmp_path / "home", "from forecast_metrics where operator_mae is not null")
    assert set(rows["series_id"]) == {"PJM", "CISO", "ERCO"}
    assert set(rows["lead_day"]) == {1, 2}
    np.testing.assert_allclose(rows["operator_mae"], 100)
    whole = rows.filter(pl.col("operator_hours") == pl.col("hours"))
    np.testing.assert_allclose(whole["mae_on_operator_hours"], whole["mae"])


def test_an_operator_that_forecasts_other_load_is_not_compared(demand, tmp_path):
    doubled = altered(
        demand,
        pl.col("series_id") == "BANC",
        pl.col("operator_forecast_mw") * 2,
        "operator_forecast_mw",
    )
    build(tmp_path / "home", as_source(doubled, tmp_path / "source"), days("2023-03-05"))
    rows = sql(tmp_path / "home", "from forecast_metrics where operator_mae is not null")
    assert set(rows["series_id"]) == set(FEW) - {"BANC"}


@pytest.mark.parametrize("lead_day", [1, 3])
def test_weights_come_from_that_lead_days_known_errors(built, lead_day):
    """Variance WLS in closed form, for the one region with two children on each side."""
    origin = "2023-03-16 00:00+00"
    leads = f"ceil(date_diff('hour', origin, hour_ending) / 24) = {lead_day} and model = 'ets'"
    ids = ["US48", "CAL", "NW", "BANC", "CISO", "BPAT", "PACE", "ERCO", "PJM"]
    variances = dict(
        sql(
            built,
            f"""select series_id, avg((demand_mw - forecast_mw) ^ 2)
            from base_forecasts join hierarchy_demand using (series_id, hour_ending)
            where {leads} and imputed_share < 0.1 and hour_ending <= '{origin}'
            and hour_ending > timestamptz '{origin}' - interval 56 day group by all""",
        ).rows()
    )

    def matrix(table, extra=""):
        rows = sql(built, f"from {table} where origin = '{origin}' and {leads} {extra}")
        wide = rows.pivot("series_id", index="hour_ending", values="forecast_mw")
        return wide.sort("hour_ending").select(ids).to_numpy().T

    summing = np.vstack([np.ones(6), [1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], np.eye(6)])
    weighted = summing.T / np.array([variances[name] for name in ids])
    expected = summing @ np.linalg.solve(weighted @ summing, weighted @ matrix("base_forecasts"))
    stored = matrix("reconciled_forecasts", "and method = 'wls_var'")
    np.testing.assert_allclose(stored, expected, rtol=1e-9)


def test_every_method_is_coherent_and_says_when_it_fell_back(source, tmp_path):
    methods = [name for name in METHODS if name != "mint_custom"]
    run = build(tmp_path, source, days("2023-01-15", "2023-02-05"), methods=methods, horizon=30)
    for check in checks_of(run.dataset):
        if check.is_blocking or check.name == "completeness":
            assert not check.inspect(run).bad_days
    fell_back = "select distinct method from reconciled_forecasts where fallback = 'bottom_up'"
    assert set(sql(tmp_path, f"{fell_back} and origin = '2023-01-16'")["method"]) == {
        "wls_var",
        "mint_sample",
        "mint_shrink",
        "erm",
        "erm_ridge",
    }
    assert sql(tmp_path, f"{fell_back} and origin = '2023-02-06'").is_empty()
    basis = sql(
        tmp_path,
        """select arg_min(interval_basis, origin), arg_max(interval_basis, origin)
        from published_forecasts""",
    )
    assert basis.row(0) == ("naive", "own")


def test_a_negative_reconciled_forecast_is_not_published(tmp_path):
    """OLS gives a town as many megawatts of correction as its giant neighbour."""
    demand = few(days("2023-01-02", "2023-02-20"), ("HST", "FPL", "PJM", "ERCO"))
    demand = altered(demand, pl.col("series_id") == "HST", pl.col("reported_mw") / 4)
    source = as_source(demand, tmp_path / "source")
    run = build(
        tmp_path / "h", source, days("2023-02-10", "2023-02-18"), models=["ets"], methods=["ols"]
    )
    lowest = "select min(forecast_mw) from {} where origin >= '2023-02-11'"
    assert sql(tmp_path / "h", lowest.format("reconciled_forecasts")).item() < 0
    assert sql(tmp_path / "h", lowest.format("published_forecasts")).item() == 0
    assert not any(
        check.inspect(run).bad_days for check in checks_of(run.dataset) if check.is_blocking
    )


def test_a_model_for_one_level(source, tmp_path):
    build(tmp_path, source, days("2023-02-01"), levels={"national": {"model": "seasonal_naive"}})
    wide = sql(tmp_path, "from base_forecasts").pivot(
        "model", index=["origin", "series_id", "hour_ending"], values="forecast_mw"
    )
    expected = pl.when(pl.col("series_id") == "US48").then("seasonal_naive").otherwise("ets")
    assert wide.select((pl.col("per_level") == expected).all()).item()
    assert sql(tmp_path, "select distinct model from published_forecasts").item() == "per_level"

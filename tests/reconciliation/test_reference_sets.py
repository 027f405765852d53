"""Real structures, with forecasts made from each series' own past."""

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from tests.reconciliation.support import gls, shrunk, table


@pytest.fixture
def read(shared):
    return lambda name: pl.read_parquet(shared / "reconciliation" / f"{name}.parquet")


def median_forecasts(values, season):
    """The median of the same season in the last three years, which does not add up."""
    lags = [values[:, (3 - lag) * season : -lag * season] for lag in (1, 2, 3)]
    return values[:, 3 * season :], np.median(lags, axis=0)


def test_quarterly_tourism(read):
    trips = read("tourism_quarterly").rename({"quarter": "ds"})
    hierarchy = hts.from_keys(trips, "state/region*purpose")
    assert (hierarchy.n_nodes, hierarchy.n_leaves) == (425, 304)
    history = hts.aggregate(trips, hierarchy)
    actual, fitted = median_forecasts(history["trips"].to_numpy().reshape(425, -1), 4)
    residuals = table(hierarchy.ids, (actual - fitted)[:, :-4])
    result = hts.reconcile(
        table(hierarchy.ids, fitted[:, -4:]), hierarchy, residuals=residuals, nonnegative=True
    )
    assert hts.incoherent(result, hierarchy, tolerance=1e-12).is_empty()
    assert result["m"].min() >= 0


def test_monthly_tourism_equals_the_dense_solution(read):
    hierarchy = hts.from_edges(read("tourism_monthly_agg").rows())
    history = hierarchy.aggregate(
        read("tourism_monthly_bottom")[list(hierarchy.leaves)].to_numpy().T
    )
    actual, fitted = median_forecasts(history, 12)
    residuals, base = (actual - fitted)[:, -60:-12], fitted[:, -12:]
    result = hts.fit(hierarchy, "mint_shrink", residuals=residuals).apply(base)
    expected = gls(hierarchy.summing.toarray(), shrunk(residuals), base)
    np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-7)


def test_italian_gdp(read):
    constraints = read("itagdp_constraints")
    ids, matrix = constraints.columns, constraints.to_numpy()
    actual, fitted = median_forecasts(read("itagdp")[ids].to_numpy().T, 4)
    residuals, base = (actual - fitted)[:, :-4], fitted[:, -4:]
    structure = hts.from_constraints(matrix, ids)
    result = hts.reconcile(table(ids, base), structure, residuals=table(ids, residuals))
    gain = shrunk(residuals) @ matrix.T
    expected = base - gain @ np.linalg.solve(matrix @ gain, matrix @ base)
    assert abs(matrix @ base).max() > 1
    np.testing.assert_allclose(result["m"], expected.ravel(), rtol=1e-9)

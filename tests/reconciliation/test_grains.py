from datetime import date

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from tests.reconciliation.support import PAIR, dense_covariance, gls, table

# Wednesday to Sunday, so a week is under way; February is whole, and crosses the weeks.
DAYS = pl.date_range(date(2024, 1, 31), date(2024, 3, 3), eager=True)
WEEKS = pl.date_range(date(2024, 2, 5), date(2024, 2, 26), "1w", eager=True)
TIMES = {"month": [date(2024, 2, 29)], "week": list(WEEKS), "day": list(DAYS)}
IN_TIME = np.vstack(
    [
        DAYS.dt.month() == 2,
        *((DAYS.dt.truncate("1w") == week).to_numpy() for week in WEEKS),
        np.eye(len(DAYS)),
    ]
)
SUMMING = np.kron(IN_TIME, [[1, 1], [1, 0], [0, 1]])


def forecasts(rng):
    """Rows in the order of SUMMING's."""
    rows = [(name, time, grain) for grain in TIMES for time in TIMES[grain] for name in "TAB"]
    frame = pl.DataFrame(rows, schema=["unique_id", "ds", "grain"], orient="row")
    return frame.with_columns(m=SUMMING.sum(axis=1) * rng.normal(1, 0.8, len(rows)))


@pytest.mark.parametrize("method", ["ols", "wls_struct", "wls_var", "mint_sample", "mint_shrink"])
def test_cross_temporal_equals_the_dense_solution(method):
    rng = np.random.default_rng(0)
    base = forecasts(rng)
    errors = {
        g: (rng.normal(size=(3, 30)) + rng.normal(size=30)) * 33 / len(TIMES[g]) for g in TIMES
    }
    residuals = pl.concat(table("TAB", errors[grain], grain=grain) for grain in TIMES)
    covariance = np.zeros((len(SUMMING),) * 2)
    for first in range(0, len(SUMMING), 3):
        own = slice(first, first + 3)
        covariance[own, own] = dense_covariance(method, SUMMING[own], errors[base["grain"][first]])
    result = hts.reconcile_grains(base.reverse(), PAIR, method, residuals=residuals).reverse()
    np.testing.assert_allclose(
        result["m"], gls(SUMMING, covariance, base["m"].to_numpy()), atol=1e-7
    )


def test_evidence_by_origin_ties_periods_together():
    rng = np.random.default_rng(1)
    structure = hts.CrossTemporal(hts.from_edges(PAIR), hts.from_factors(4, [2, 4]))
    errors = rng.normal(size=(3, 7, 50)) + rng.normal(size=50)
    base = rng.normal(size=(3, 7))

    def by_grain(values):
        return {"4": values[:, :1], "2": values[:, 1:3], "1": values[:, 3:]}

    result = hts.fit_grains(structure, "mint_shrink", residuals=by_grain(errors)).apply(
        by_grain(base)
    )
    in_time = np.vstack([np.ones(4), np.kron(np.eye(2), [1, 1]), np.eye(4)])
    summing = np.kron([[1, 1], [1, 0], [0, 1]], in_time)
    covariance = dense_covariance("mint_shrink", summing, errors.reshape(21, 50))
    np.testing.assert_allclose(
        np.hstack(list(result.values())).ravel(), gls(summing, covariance, base.ravel())
    )


def test_non_negative_with_a_pinned_month():
    base = forecasts(np.random.default_rng(2))
    result = hts.reconcile_grains(base.to_pandas(), PAIR, nonnegative=True, pin=[("T", "month")])[
        "m"
    ]
    assert result[0] == base["m"][0]
    assert result.min() == 0
    np.testing.assert_allclose(
        SUMMING @ result.to_numpy()[SUMMING.sum(axis=1) == 1], result, atol=1e-10
    )


def test_a_period_under_way_counts_what_has_happened():
    days = [date(2024, 1, day) for day in range(1, 8)]
    base = pl.concat(
        [table("x", [4, 3], days[5:], grain="day"), table("x", [60], days[:1], grain="week")]
    )
    history = table("x", [10] * 5, days[:5], "y")
    result = hts.reconcile_grains(base, method="ols", history=history)
    assert result["m"].to_list() == pytest.approx([5, 4, 59])
    with pytest.raises(hts.InputError, match="give the history"):
        hts.reconcile_grains(base)
    with pytest.raises(hts.InputError, match="incomplete for 'x'"):
        hts.reconcile_grains(base, history=history[1:])


@pytest.mark.parametrize("factors", [None, {"month": 1, "quarter": 3}])
def test_no_fold_sees_the_residual_of_a_period_that_had_not_ended(factors):
    months = pl.date_range(date(2023, 1, 1), date(2024, 3, 1), "1mo", eager=True)
    base = [
        table("x", [1, 1, 1], months[12:], grain="month"),
        table("x", [9], months[12:13], grain="quarter"),
    ]
    residuals = [
        table("x", np.ones(15), months, grain="month"),
        table("x", [1, 1, 1, 3, 99], months[::3], grain="quarter"),
    ]

    def quarter(cutoff):
        fold = pl.concat(base).with_columns(cutoff=cutoff)
        return hts.reconcile_grains(fold, residuals=pl.concat(residuals), factors=factors)["m"][-1]

    assert quarter(date(2023, 11, 1)) == pytest.approx(7.5)
    assert quarter(date(2023, 12, 1)) == pytest.approx(6)


def test_fixed_factors_with_folds_and_whole_units():
    fold = pl.concat(
        [table("x", [4, 3], [7, 8], grain="shift"), table("x", [10.2], [7], grain="pair")]
    )
    base = pl.concat([fold.with_columns(cutoff=6), fold.with_columns(pl.col("m") * 2, cutoff=5)])
    result = hts.reconcile_grains(base, method="ols", factors={"shift": 1, "pair": 2}, whole=True)
    assert result["m"].to_list() == [5, 4, 9, 10, 8, 18]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda base: base.remove(grain="week", ds=WEEKS[1]), "Missing.*week of '2024-02-12'"),
        (lambda base: base.remove(ds=DAYS[-1]), "do not reach the end of the week of '2024-02-26'"),
        (lambda base: base.remove(grain="day", ds=DAYS[3]), "not consecutive"),
        (
            lambda base: base.with_columns(pl.col("ds").dt.offset_by("-1d")),
            "not stamped on a Monday",
        ),
        (lambda base: base.with_columns(pl.col("grain") + "ly"), "Unknown grain 'monthly'"),
    ],
)
def test_grains_that_do_not_line_up(change, message):
    with pytest.raises(hts.InputError, match=message):
        hts.reconcile_grains(change(forecasts(np.random.default_rng(0))), PAIR)

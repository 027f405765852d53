from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hts_pipeline as hts
from hts_pipeline.reconciliation.past import HistoryWarning
from tests.reconciliation.support import PAIR, R1, R2, R3, RAGGED, random_past, table

BASE = table("TAB", [10, 4, 3], [9])
RESIDUALS = table("TAB", [2 * R1, R2, R3])


def values(frame, name="m"):
    return pytest.approx(list(frame[name]), abs=1e-9)


def test_pandas_keeps_its_index_types_and_other_columns():
    frame = pd.DataFrame(
        {
            "note": ["x", "y", "z"],
            "unique_id": pd.Categorical([2, 0, 1]),
            "ds": pd.PeriodIndex(["2024-01"] * 3, freq="M"),
            "m": [3, 10, 4],
        },
        index=[7, 5, 6],
    )
    result = hts.reconcile(frame, pd.DataFrame({"parent": [0.0, 0], "child": [1, 2]}), "ols")
    assert values(result) == [4, 9, 5]
    pd.testing.assert_frame_equal(result.drop(columns="m"), frame.drop(columns="m"))
    assert frame["m"].tolist() == [3, 10, 4]
    indexed = BASE.to_pandas().set_index("unique_id")
    assert hts.reconcile(indexed, PAIR, "ols").loc["T", "m"] == pytest.approx(9)


def test_pandas_periods_are_dates():
    months = pd.PeriodIndex(["2024-02"] * 2, freq="M")
    history = pd.DataFrame({"unique_id": ["A", "B"], "ds": months, "y": [1, 2]})
    result = hts.aggregate(history, {"T": ["A", "B"]})
    assert result.iloc[0].tolist() == ["T", pd.Timestamp("2024-02-01"), 3]
    assert history["ds"].dtype == months.dtype


def test_each_model_has_its_own_residuals():
    residuals = RESIDUALS.with_columns(n=table("TAB", [R1, R2, R3])["m"])
    result = hts.reconcile(BASE.with_columns(n="m"), PAIR, "wls_var", residuals=residuals)
    assert values(result) == [8, 4.5, 3.5]
    assert values(result, "n") == [9, 5, 4]
    with pytest.raises(hts.InputError, match="No column 'n' in the residuals"):
        hts.reconcile(BASE.with_columns(n="m"), PAIR, "wls_var", residuals=RESIDUALS)


@pytest.mark.parametrize("argument", ["residuals", "history"])
def test_statsforecast_output_goes_straight_in(argument):
    actual = table("TAB", np.outer([9, 5, 4], np.ones(4)), name="y")
    fitted = actual.with_columns(m=actual["y"] - RESIDUALS["m"])
    base = BASE.with_columns((pl.col("m") - 1).alias("m-lo-80"), y=pl.Series([1.0, None, 7]))
    result = hts.reconcile(base, PAIR, "wls_var", **{argument: fitted})
    assert values(result) == [8, 4.5, 3.5]
    assert values(result, "m-lo-80") == [7, 3.5, 2.5]
    assert result["y"].equals(base["y"])


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_several_methods_in_one_call(kind):
    result = hts.reconcile(kind(BASE), PAIR, ["bottom_up", "ols"])
    assert values(result) == [7, 4, 3, 9, 5, 4]
    assert list(result["method"]) == ["bottom_up"] * 3 + ["ols"] * 3


@pytest.mark.parametrize("method", ["mint_shrink", "top_down_prop_avg", "erm"])
@pytest.mark.parametrize("window", [None, 12])
def test_each_fold_equals_a_call_on_its_own_past(method, window):
    rng = np.random.default_rng(0)
    hierarchy = hts.from_edges(RAGGED)
    actual, fitted = random_past(rng, hierarchy, 40)
    history, residuals = table(hierarchy.ids, actual), table(hierarchy.ids, actual - fitted)
    folds = {c: table(hierarchy.ids, fitted[:, c : c + 2], [c + 1, c + 2]) for c in (30, 20, 21)}
    together = hts.reconcile(
        pl.concat(fold.with_columns(cutoff=cutoff) for cutoff, fold in folds.items()),
        hierarchy,
        method,
        residuals=residuals,
        history=history,
        window=window,
    )
    for cutoff, fold in folds.items():
        known = pl.col("ds").is_between(cutoff - (window or cutoff) + 1, cutoff)
        past = {"residuals": residuals.filter(known), "history": history.filter(known)}
        alone = hts.reconcile(fold, hierarchy, method, **past)
        assert values(together.filter(cutoff=cutoff)) == list(alone["m"])


def test_residuals_with_cutoffs_of_their_own():
    wrong = table("TAB", [9 * R1, R2, R3])
    base = BASE.with_columns(cutoff=6)
    in_sample = [wrong.with_columns(cutoff=4), RESIDUALS.with_columns(cutoff=6)]
    in_sample.append(wrong.with_columns(cutoff=8))
    ahead = [RESIDUALS.with_columns(cutoff=0), wrong.with_columns(pl.col("ds") + 6, cutoff=5)]
    for residuals in (in_sample, ahead):
        result = hts.reconcile(base, PAIR, "wls_var", residuals=pl.concat(residuals))
        assert values(result) == [8, 4.5, 3.5]


def test_dates_datetimes_and_text_compare():
    residuals = table(
        "TAB", [[2, 2, 99], [1, 1, 1], [1, 1, 1]], ["2024-1-9", "2024-1-10", "2024-1-11"]
    )
    base = table("TAB", [10, 4, 3], [date(2024, 1, 11)], cutoff=datetime(2024, 1, 10))
    assert values(hts.reconcile(base, PAIR, "wls_var", residuals=residuals)) == [8, 4.5, 3.5]
    zoned = base.with_columns(cutoff=datetime(2024, 1, 10, tzinfo=UTC))
    with pytest.raises(hts.InputError, match="Cannot compare dates without a time zone"):
        hts.reconcile(zoned, PAIR, "wls_var", residuals=residuals)


def test_a_covariance_is_matched_by_id():
    full = pd.DataFrame([[1, 0.5, 0], [0.5, 4, 0], [0, 0, 1]], list("BTA"), list("BTA"))
    # W C' = (3.5, -1, -0.5) and C W C' = 5, for a gap of 3.
    assert values(hts.reconcile(BASE, PAIR, covariance=full[list("ATB")])) == [7.9, 4.6, 3.3]
    with pytest.raises(hts.InputError, match="not positive semi-definite"):
        hts.reconcile(BASE, PAIR, covariance=full.replace(0.5, 5))


def test_bounds_by_date():
    base = table("TAB", [[10, 10], [4, 4], [3, 3]])
    bounds = pl.DataFrame({"unique_id": ["A"], "ds": [2], "upper": [4.0]})
    assert values(hts.reconcile(base, PAIR, "ols", bounds=bounds)) == [9, 8.5, 5, 4, 4, 4.5]


@pytest.mark.parametrize("level", [1, "1", "P", "c"])
def test_middle_out_on_a_ragged_tree(level):
    result = hts.reconcile(
        table("TPabc", [99, 8, 3, 1, 4]), RAGGED, "middle_out", middle_level=level
    )
    assert values(result) == [12, 8, 6, 2, 4]


def test_a_history_that_does_not_add_up_is_reported():
    with pytest.warns(HistoryWarning, match="at 'T'"):
        result = hts.reconcile(BASE, PAIR, "top_down_avg_prop", history=table("TAB", [9, 1, 3]))
    assert values(result) == [10, 2.5, 7.5]


def test_an_empty_start_of_a_history_is_reported():
    history = table("AB", [[1, 1], [np.nan, 3]])
    with pytest.warns(HistoryWarning, match="'B' starts or ends with empty"):
        result = hts.reconcile(BASE, PAIR, "top_down_prop_avg", history=history)
    assert values(result) == [10, 4, 6]


@pytest.mark.parametrize(
    ("forecasts", "options", "message"),
    [
        (table("TABZ", [1, 2, 3, 4]), {}, "not in the hierarchy: 'Z'"),
        (table("TABA", [1, 2, 3, 4]), {}, "Duplicate rows in the forecasts: 'A' at 1"),
        (table("TA", [1, 2]), {}, "Missing from the forecasts: 'B' at 1"),
        (pl.concat([BASE, table("T", [1])]), {}, "Missing from the forecasts: 'A' at 1, 'B' at 1"),
        (table("TAB", [1, np.nan, 3]), {}, "Empty m in the forecasts: 'A' at 1"),
        (table("TAB", [1, np.inf, 3]), {}, "Infinite m in the forecasts: 'A' at 1"),
        (table(["T", None, "B"], [1, 2, 3]), {}, "Empty unique_id in row 2"),
        (table("TAB", [1, 2, 3], [None]), {}, "Empty ds"),
        (BASE.drop("m"), {}, "No column of numbers"),
        (BASE.drop("unique_id"), {}, "No column 'unique_id'"),
        (BASE.clear(), {}, "No rows"),
        (BASE, {"method": "mint"}, "Unknown method 'mint'"),
        (BASE, {"method": "wls_var"}, "wls_var needs residuals"),
        (BASE, {"method": "erm", "residuals": RESIDUALS}, "erm needs history and residuals"),
        (BASE, {"method": "middle_out"}, "needs a middle level"),
        (BASE, {"residuals": RESIDUALS[:8]}, "No residuals for 'B'"),
        (BASE.with_columns(cutoff=1), {"residuals": RESIDUALS}, "at the cutoff 1: Fewer than 2"),
        (BASE, {"method": "top_down_avg_prop", "history": BASE[:2]}, "No history for 'B'"),
        (BASE, {"pin": ["Z"]}, "Not in the hierarchy: 'Z'"),
        (BASE, {"bounds": {"A": (2, 1)}}, "bounds of 'A'"),
        (BASE, {"window": 0}, "at least 1"),
    ],
)
def test_bad_input_names_the_offenders(forecasts, options, message):
    with pytest.raises(hts.InputError, match=message):
        hts.reconcile(forecasts, PAIR, **options)


def test_from_edges_reads_a_frame_by_rows():
    edges = pl.DataFrame({"parent": ["T", "A"], "child": ["A", "a"]})
    assert hts.from_edges(edges).ids == hts.from_edges(edges.to_pandas()).ids == ("T", "A", "a")


@pytest.mark.parametrize(
    ("edges", "options", "cause"),
    [
        ({"A": "T", "B": "T"}, {}, "list of children"),
        ([("T", "A", 1)], {}, "not a parent and a child"),
        ({"T": ["A", "B"]}, {"bounds": {"A": 4}}, "lower, upper"),
    ],
)
def test_arguments_of_the_wrong_shape(edges, options, cause):
    base = pl.DataFrame({"unique_id": ["T", "A", "B"], "ds": 1, "m": [10, 4, 3]})
    with pytest.raises(hts.InputError, match=cause):
        hts.reconcile(base, edges, **options)

"""The accuracy drift check, on scores whose answer is known."""

import numpy as np
import polars as pl
import pytest

from hts_pipeline.datasets import open_dataset
from hts_pipeline.home import Home
from hts_pipeline.pipeline.drift import MOST_RATIO, ratios
from tests.pipeline.support import days

SPAN = list(days("2023-01-01", "2023-04-10"))


def weeks(mae, naive_mae):
    rows = pl.DataFrame({"day": SPAN, "mae": mae, "naive_mae": naive_mae}).with_columns(
        hours=24, lead_day=1, is_published=True
    )
    sized = [
        rows.with_columns(pl.col("mae", "naive_mae") * size, series_id=pl.lit(code))
        for code, size in (("PJM", 1000), ("HST", 1))
    ]
    others = sized[0].with_columns(mae=1e9, is_published=False)
    return ratios(
        open_dataset(Home.at()),
        pl.concat([*sized, others]).sample(fraction=1, shuffle=True, seed=0).lazy(),
    )


def test_doubled_errors_are_flagged_on_their_third_day():
    found = weeks([0.5] * 90 + [1.0] * 10, [1.0] * 100)
    assert found["ratio"].tail(11).to_list() == pytest.approx(
        [1 + min(n, 7) / 7 for n in range(11)]
    )
    assert found.filter(pl.col("ratio") > MOST_RATIO)["day"].min() == SPAN[92]


def test_a_week_that_is_hard_for_any_forecast_is_not_drift():
    found = weeks([0.5] * 90 + [5.0] * 10, [1.0] * 90 + [10.0] * 10)
    assert found["ratio"].to_list() == pytest.approx([1] * found.height)


def test_it_equals_a_plain_loop_and_never_looks_ahead():
    mae, naive = np.random.default_rng(0).lognormal(size=(2, len(SPAN)))
    weekly = {
        n: mae[max(n - 6, 0) : n + 1].sum() / naive[max(n - 6, 0) : n + 1].sum()
        for n in range(4, 100)
    }
    expected = {
        SPAN[n]: weekly[n] / np.median([weekly[m] for m in range(4, n - 6)]) for n in range(38, 100)
    }
    assert dict(weeks(mae, naive).select("day", "ratio").rows()) == pytest.approx(expected)

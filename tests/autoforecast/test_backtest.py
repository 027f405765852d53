import numpy as np
import polars as pl
import pytest

from hts_pipeline.autoforecast.backtest import make_plan
from hts_pipeline.autoforecast.base import base_forecasts
from hts_pipeline.autoforecast.filling import carry_forward
from hts_pipeline.autoforecast.frequency import infer_frequency
from hts_pipeline.autoforecast.selection import Backtest, compare
from hts_pipeline.hierarchy import from_edges

TREE = from_edges([("T", "A"), ("T", "B")])
FREQUENCY = infer_frequency(pl.Series([1, 2]))[0]


def run(leaves, model, covariates):
    periods = leaves.shape[1]
    nothing = np.empty((0, periods + 3))
    plan = make_plan(FREQUENCY, (4,), periods, 3, 3, nothing, nothing)
    values = TREE.aggregate(carry_forward(leaves))
    candidates = {model: dict.fromkeys(TREE.levels, model)}
    runs, _ = base_forecasts(TREE, values, covariates, candidates, plan, 1, lambda *_: None)
    return Backtest(TREE, values, np.ones(values.shape, bool), False, plan), runs


@pytest.mark.parametrize("model", ["ensemble", "autoregression", "auto_ets"])
def test_no_forecast_or_weight_depends_on_what_follows_its_origin(model):
    random = np.random.default_rng(0)
    leaves, covariates = random.normal(50, 5, (2, 60)), random.random((3, 1, 63))
    leaves[0, 40:42] = np.nan
    changed = leaves.copy()
    changed[:, 42:] = random.normal(500, 90, (2, 18))
    (one, one_runs), (two, two_runs) = (run(y, model, covariates) for y in (leaves, changed))
    early = one.plan.past_origins <= 42
    for method in ("mint_shrink", "erm_ridge", "top_down_avg_prop"):
        before = one.reconciled(one_runs[model], method)
        after = two.reconciled(two_runs[model], method)
        np.testing.assert_allclose(before[..., early], after[..., early], rtol=1e-10)
        assert not np.allclose(before, after)


def test_the_score_of_naive_on_straight_lines():
    """Errors are 1, 2 and 3 slopes, and the change over a season is 4."""
    backtest, runs = run(np.arange(40.0) * [[1], [5]], "naive", np.empty((3, 0, 43)))
    scores = compare(backtest, runs, ["ols"], lambda *_: None)["rmsse"]
    np.testing.assert_allclose(scores, np.sqrt(14 / 3) / 4)

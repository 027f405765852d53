from dataclasses import replace

import numpy as np
import pytest

from hts_pipeline.autoforecast.backtest import Plan, base_forecasts
from hts_pipeline.autoforecast.single_grain import compare
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.registry import recipe_of
from hts_pipeline.hierarchy import from_edges

TREE = from_edges([("T", "A"), ("T", "B")])
FREQUENCY = replace(Frequency.of([1, 2]), cycle=4)


def run(leaves, model, **covariates):
    panel = Panel.from_leaves(TREE, FREQUENCY, leaves, np.zeros(leaves.shape, bool))
    plan = Plan.of(replace(panel, covariates=covariates), 3, whole_days=False)
    recipe = recipe_of(dict.fromkeys(TREE.levels, model), TREE, FREQUENCY)
    return base_forecasts(plan, {model: recipe}, 1, lambda *_: None)[0]


@pytest.mark.parametrize("model", ["ensemble", "autoregression", "auto_ets"])
def test_no_forecast_or_weight_depends_on_what_follows_its_origin(model):
    random = np.random.default_rng(0)
    leaves, price = random.normal(50, 5, (2, 60)), random.random((3, 63))
    changed = leaves.copy()
    changed[:, 42:] = random.normal(500, 90, (2, 18))
    one, two = (run(y, model, price=price)[model] for y in (leaves, changed))
    early = one.backtest().origins <= 42
    for method in ("mint_shrink", "erm_ridge", "top_down_avg_prop"):
        before, after = one.reconciled(method), two.reconciled(method)
        np.testing.assert_allclose(before[:, early], after[:, early], rtol=1e-10)
        assert early.any() and not np.allclose(before, after)


def test_the_score_of_naive_on_straight_lines():
    """Errors are 1, 2 and 3 slopes, and the change over a season is 4."""
    scores = compare(run(np.arange(40.0) * [[1], [5]], "naive"), ["ols"], lambda *_: None)["rmsse"]
    np.testing.assert_allclose(scores, np.sqrt(14 / 3) / 4)

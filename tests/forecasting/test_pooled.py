"""The pooled model, the ensemble's weights and the errors of paths, against planted truths."""

import sys
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import nbinom, norm

from hts_pipeline.evaluation.backtest import Backtest
from hts_pipeline.evaluation.bootstrap_errors import bootstrap_errors
from hts_pipeline.evaluation.combination import Evidence
from hts_pipeline.evaluation.error_shapes import count_quantiles
from hts_pipeline.evaluation.weights import fit_on_errors
from hts_pipeline.forecasting.model import SPREAD_SCORES
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.pooled import learners
from hts_pipeline.forecasting.pooled.family import Family
from hts_pipeline.forecasting.pooled.model import Pooled
from hts_pipeline.forecasting.registry import contenders
from hts_pipeline.forecasting.univariate.estimators import Autoregression
from hts_pipeline.hierarchy import from_keys

WEEKS = Frequency.of([date(2020, 1, 6), date(2020, 1, 13), date(2020, 1, 20)])
NUMBERED = Frequency.of([1, 2])
KEYS = pl.DataFrame({"store": np.repeat(list("abcdefgh"), 3), "item": list("xyz") * 8})
SHOPS = from_keys(KEYS, "store*item")
TOP = SHOPS.n_uppers
ITEMS = np.array(["xyz".index(item) for item in SHOPS.keys["item"][TOP:]])


def panel_of(leaves, frequency=NUMBERED, **covariates):
    panel = Panel.from_leaves(SHOPS, frequency, leaves, np.zeros(leaves.shape, bool))
    means = {name: SHOPS.aggregate(x) / SHOPS.sizes[:, None] for name, x in covariates.items()}
    return replace(panel, covariates=means)


def pooled(panel, horizon):
    return Pooled().fit(panel, horizon).forecast(panel, horizon)[TOP:]


def test_the_parents_in_a_crossed_hierarchy_are_the_store_and_the_item():
    parents = Family.of(SHOPS).parents[SHOPS.rows(["store=b/item=y"])[0]]
    assert [SHOPS.ids[row] for row in parents] == ["store=b", "item=y"]


def test_a_store_of_ten_weeks_has_its_items_season_from_under_two_years_of_the_others():
    truth = 100 * np.exp(0.5 * np.sin(np.arange(103) * np.pi / 26 + 2 * ITEMS[:, None]))
    sales = (truth * np.random.default_rng(0).normal(1, 0.05, truth.shape))[:, :90]
    sales[:3, :80] = np.nan
    misses = abs(pooled(panel_of(sales, WEEKS), 13) / truth[:, 90:] - 1)
    assert abs(truth[:3, 89:90] / truth[:3, 90:] - 1).mean() > 0.2  # The last value's error.
    assert misses[:3].mean() < 0.1 and misses[3:].mean() < 0.05


def test_a_series_that_never_had_a_promotion_gets_the_lift_of_the_others():
    random = np.random.default_rng(0)
    deal = 1.0 * (random.random((24, 82)) < 0.15)
    deal[0] = np.arange(82) == 81
    sales = 100 * (1 + deal[:, :80]) * random.normal(1, 0.05, (24, 80))
    np.testing.assert_allclose(pooled(panel_of(sales, deal=deal), 2)[0], [100, 200], rtol=0.1)


@pytest.mark.parametrize("has_openmp", [True, False])
def test_trees_learn_what_no_line_can_and_see_nothing_later(monkeypatch, has_openmp):
    """Sales rise on either side of a mild temperature."""
    random = np.random.default_rng(0)
    heat = random.uniform(-1, 1, (24, 104))
    truth = 100 + 40 * abs(heat)
    panel = panel_of(random.normal(truth, 2), heat=heat)
    history = panel.window(100, 100, 2)
    line = abs(pooled(history, 2) - truth[:, 100:102]).mean()
    monkeypatch.setattr(learners, "_LEAST_CELLS_FOR_TREES", 0)
    if not has_openmp:
        monkeypatch.setitem(sys.modules, "lightgbm", None)
    fitted = Pooled().fit(history, 2)
    alone = fitted.forecast(history, 2)
    assert abs(alone[TOP:] - truth[:, 100:102]).mean() < 0.6 * line
    np.testing.assert_array_equal(
        fitted.backtest(panel, np.array([100, 102]), 2).values[:, 0], alone
    )


def test_weights_favour_the_better_model_of_each_level_once_that_is_known():
    panel = panel_of(np.random.default_rng(0).normal(100, 1, (24, 80)))
    origins, names = np.arange(40, 78), ("theta", "naive")
    right = SHOPS.aggregate(np.full((24, len(origins), 2), 100.0))
    past = {name: right.copy() for name in names}
    past["naive"][TOP:] += 3
    past["theta"][0] += 15
    evidence = Evidence.of(dict.fromkeys(SHOPS.levels, names), panel, origins, past)
    top, *_, bottom = evidence.weights(80).values()
    assert top[1] > 0.9 and bottom[0] > 0.9 and top.sum() == pytest.approx(1)
    np.testing.assert_allclose(list(evidence.weights(40).values()), 0.5)


def test_the_parts_of_an_ensemble_do_not_compete_with_it():
    recipes = {"all": {"x": ("a", "b")}, "a": {"x": ("a",)}, "c": {"x": ("c",)}}
    assert contenders(recipes) == ["all", "c"]


def paths_of(draw, means):
    """Around the true (leaves, 84 steps) means, from 80 steps of their draws."""
    panel, origins, means = panel_of(draw(means)[:, :80]), np.arange(20, 77), SHOPS.aggregate(means)
    backtest = Backtest.of(panel, origins, panel.following(np.asarray(means[:, :80]), origins, 4))
    errors = bootstrap_errors(backtest, means[:, 80:], np.random.default_rng(0), None)
    return means[TOP:, 80:, None] + errors


def test_the_spread_follows_the_size_of_the_forecast():
    random = np.random.default_rng(0)
    means = random.choice([100.0, 400], (24, 84))
    paths = paths_of(lambda x: random.normal(x, 0.1 * x), means)
    widths = np.diff(np.quantile(paths, [0.1, 0.9], axis=2), axis=0)[0] / (2 * norm.ppf(0.9))
    for size in (100, 400):
        assert widths[means[:, 80:] == size].mean() == pytest.approx(0.1 * size, rel=0.2)


def test_paths_of_counts_are_whole_and_have_the_poissons_mean_and_zeros():
    paths = paths_of(np.random.default_rng(0).poisson, np.full((24, 84), 0.4))
    np.testing.assert_allclose(paths, paths.round(), atol=1e-9)
    assert paths.mean() == pytest.approx(0.4, abs=0.02)
    assert (paths < 0.5).mean() == pytest.approx(np.exp(-0.4), abs=0.04)


def test_count_quantiles_are_those_of_the_negative_binomial():
    truth, levels = nbinom(1.5, 1.5 / 4.5), np.arange(1, 200) / 200
    deviation = truth.expect(lambda k: abs(k - 3))
    found = count_quantiles(np.array([3.0]), np.array([deviation]), 199)[0]
    assert abs(found - truth.ppf(levels)).mean() < 0.3


def test_the_network_learns_a_spread_that_depends_on_a_covariate():
    """A promotion leaves the mean alone, and triples the noise."""
    random = np.random.default_rng(0)
    deal = 1.0 * (random.random((24, 602)) < 0.3)
    noise = 5 + 10 * deal
    panel = panel_of(random.normal(100, noise)[:, :600], deal=deal)
    spread = Pooled(with_spread=True).fit(panel, 2).backtest(panel, np.array([600]), 2).spread
    assert (np.diff(spread) >= 0).all()
    low, high = (list(SPREAD_SCORES).index(score) for score in (-1.125, 1.125))
    widths = (spread[TOP:, :, high] - spread[TOP:, :, low]) / 2.25
    for size in (5, 15):
        assert widths[noise[:, 600:] == size].mean() == pytest.approx(size, rel=0.3)


def test_an_old_spike_does_not_draw_the_totals_gap_to_its_series():
    errors = np.random.default_rng(0).normal(0, 1, (24, 200))
    errors[0, 20] = 1000
    errors, base = SHOPS.aggregate(errors), SHOPS.aggregate(np.full((24, 1), 10.0))
    base[:TOP] *= 1.2
    leaves = fit_on_errors(SHOPS, "wls_var", errors, errors, 2).apply(base)[TOP:, 0]
    assert leaves[0] == pytest.approx(leaves[1:].mean(), rel=0.05)


def test_an_autoregression_forgets_an_old_spike_and_follows_a_new_level():
    def ahead(y):
        fit = Autoregression.fit(y, (7,))[0]
        return Autoregression.run([fit], np.empty((1, 0)), np.array([0]), 7)[0, 0]

    calm, steps = np.random.default_rng(0).normal(100, 3, 300), np.arange(300)
    np.testing.assert_allclose(ahead(calm + 1e5 * (steps == 100)), 100, rtol=0.02)
    np.testing.assert_allclose(ahead(calm + 100 * (steps >= 288)), 200, rtol=0.25)

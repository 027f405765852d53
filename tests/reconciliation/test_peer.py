"""Agreement with hierarchicalforecast on a tree shaped like the grid's."""

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from tests.reconciliation.support import random_past

peer = pytest.importorskip("hierarchicalforecast.methods")

RULES = {
    "": "forecast_proportions",
    "_avg_prop": "average_proportions",
    "_prop_avg": "proportion_averages",
}
PEERS = {
    "bottom_up": peer.BottomUp(),
    **{f"top_down{suffix}": peer.TopDown(rule) for suffix, rule in RULES.items()},
    **{f"middle_out{suffix}": peer.MiddleOut("region", rule) for suffix, rule in RULES.items()},
    **{name: peer.MinTrace(name) for name in ("ols", "wls_struct", "wls_var", "mint_shrink")},
    "mint_sample": peer.MinTrace("mint_cov"),
    "erm": peer.ERM("closed"),
}


@pytest.fixture(scope="module")
def problem():
    regions = np.sort(np.concatenate([np.arange(13), 6 + np.arange(40) % 7]))
    keys = pl.DataFrame({"region": regions + 10, "area": np.arange(53) + 10})
    hierarchy = hts.from_keys(keys, "region/area")
    rng = np.random.default_rng(0)
    history, fitted = random_past(rng, hierarchy, 300)
    # The peer centres residuals and we do not, but it refuses a mean of exactly zero.
    fitted += (history - fitted).mean(axis=1, keepdims=True) + 1e-5
    return hierarchy, history, fitted, abs(random_past(rng, hierarchy, 300)[1]) + 1


@pytest.mark.parametrize("method", PEERS)
def test_agrees_with_the_peer(problem, method):
    hierarchy, history, fitted, base = problem
    theirs = PEERS[method].fit_predict(
        S=hierarchy.summing.toarray(),
        y_hat=base,
        y_insample=history,
        y_hat_insample=fitted,
        tags=dict(hierarchy.levels),
    )
    ours = hts.fit(hierarchy, method, residuals=history - fitted, history=history, fitted=fitted)
    np.testing.assert_allclose(ours.apply(base), theirs["mean"], rtol=1e-6, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Converted matrix")
def test_non_negative_agrees_with_the_peer_and_is_no_further_from_the_base(problem):
    hierarchy, _, _, base = problem
    base = base[:, :4].copy()
    base[: hierarchy.n_uppers] *= 0.4
    theirs = peer.MinTrace("ols", nonnegative=True).fit_predict(
        S=hierarchy.summing.toarray(), y_hat=base
    )["mean"]
    ours = hts.fit(hierarchy, "ols").apply(base, nonnegative=True)
    assert (ours == 0).any()
    np.testing.assert_allclose(ours, theirs, atol=1e-2)  # The peer stops at a tolerance.
    assert np.square(ours - base).sum() <= np.square(theirs - base).sum()

"""What is held back from publication: doubtful origins and impossible quantiles."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from hts_pipeline.evaluation.provisional import provisional_reason
from hts_pipeline.evaluation.result_checks import below_ceilings, checked_quantiles
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.hierarchy import from_edges

TREE = from_edges([("T", "R"), ("T", "S"), ("R", "a"), ("R", "b"), ("S", "c"), ("S", "d")])
DAILY = Frequency.of(pl.date_range(date(2020, 1, 1), date(2020, 2, 1), eager=True))


def panel(leaves, filled=None):
    filled = np.zeros(leaves.shape, bool) if filled is None else filled
    return Panel.from_leaves(TREE, DAILY, leaves, filled)


def sales(days, seed=0):
    return np.random.default_rng(seed).uniform(90, 110, (4, days))


@pytest.mark.parametrize(("factor", "verb"), [(2, "rose"), (0.5, "fell"), (0, "fell")])
def test_a_common_move_is_doubted_unless_last_year_had_it_too(factor, verb):
    values = sales(400)
    assert provisional_reason(panel(values)) is None
    values[:3, -1] *= factor
    assert provisional_reason(panel(values)) is None
    values[3, -1] *= factor
    assert f"4 of 4 series {verb}" in provisional_reason(panel(values))
    values[:, -365] *= factor
    assert provisional_reason(panel(values)) is None


def test_fills_count_by_their_size():
    values, filled = sales(40) * [[7], [1], [1], [1]], np.zeros((4, 40), bool)
    filled[1:, -1] = True
    assert provisional_reason(panel(values, filled)) is None
    assert "filled in" in provisional_reason(panel(values, ~filled))


@pytest.mark.parametrize("seed", range(10))
def test_paths_end_up_coherent_and_possible_and_sound_ones_are_untouched(seed):
    random = np.random.default_rng(seed)
    recent = panel(random.uniform(10, 100, (4, 30)))
    paths = TREE.aggregate(random.lognormal(4, 0.8, (4, 5, 50)))
    capped, records = below_ceilings(recent, paths), recent.values.max(axis=1)[:, None, None]
    assert (capped <= 1.5 * records).all() and (paths > 1.5 * records).any()
    np.testing.assert_allclose(capped, TREE.aggregate(capped[3:]))
    sound = (paths <= 1.4 * records).all(axis=0)
    np.testing.assert_allclose(capped[:, sound], paths[:, sound])


def test_any_datas_quantiles_stay_near_what_it_could_do():
    recent, forecast = panel(sales(40)), TREE.aggregate(np.full((4, 2), 100.0))
    paths = np.repeat(forecast[3:, :, None], 20, axis=2)
    paths[0, :, :2] = 1e6
    quantiles, _ = checked_quantiles(recent, forecast, TREE.aggregate(paths))
    assert (quantiles["q97"] < 6 * forecast).all()

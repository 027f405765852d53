"""Changes to a coherent forecast, against sums done by hand and a general solver."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from hts_pipeline import InputError, from_edges, from_keys
from hts_pipeline.reconciliation.bounds import ContradictionError
from hts_pipeline.reconciliation.changes import Change, apply_changes
from tests.reconciliation.support import random_groups, random_tree

TREE = from_edges([("T", "N"), ("T", "S"), ("N", "a"), ("N", "b"), ("S", "c"), ("S", "d")])
LEAVES = np.array([[10.0, 20], [30, 60], [20, 40], [40, 80]])


def changed(*changes, hierarchy=TREE, leaves=LEAVES, floor=0.0, **kinds):
    """Each change is "node kind amount", for every step, or that and one step."""
    made = []
    for text in changes:
        node, kind, amount, *step = text.split()
        steps = slice(int(step[0]), int(step[0]) + 1) if step else slice(None)
        made.append(Change(hierarchy.rows([node])[0], steps, kind, float(amount), text))
    floors, times = np.full(len(leaves), floor), [f"t{step}" for step in range(leaves.shape[1])]
    return apply_changes(hierarchy, hierarchy.aggregate(leaves), made, floors, times, **kinds)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (["a add 5"], [15, 30, 20, 40]),
        (["N add 8"], [12, 36, 20, 40]),
        (["N set 20"], [5, 15, 20, 40]),
        (["T scale 2", "a add 5"], [25, 60, 40, 80]),
        (["a add 9", "T set 100"], [19, 27, 18, 36]),
        (["a set 10", "N add 8"], [10, 38, 20, 40]),
        (["a set 10", "T scale 2"], [10, 60, 40, 80]),
        (["a set 0", "N scale 2", "T set 90 0"], [0, 60, 10, 20]),
        (["a set 5", "N set 25", "T set 55"], [5, 20, 10, 20]),
        (["N scale 0", "T add 6"], [0, 0, 22, 44]),
        (["N scale 0", "N add 6"], [3, 3, 20, 40]),
        (["N add_sum 12"], [11, 33, 20, 40]),
        (["T set_sum 150"], [5, 15, 10, 20]),
        (["T set 200 1", "T set_sum 250"], [5, 15, 10, 20]),
        (["a add 10 0", "N set_sum 240"], [20, 60, 20, 40]),
    ],
)
def test_the_leaves_move_as_worked_out_by_hand(changes, expected):
    for order in (changes, changes[::-1]):
        result = changed(*order)
        assert_allclose(result.forecast[:, 0], TREE.aggregate(expected), atol=1e-12)
        assert not result.notes


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (["a set 1", "a set 2 1"], "at t1: a set 1; a set 2 1"),
        (["c add 1", "N set 5", "a set 6"], "at t0: N set 5; a set 6"),
        (["N set 5", "S set 5", "T set 11"], "N set 5; S set 5; T set 11"),
        (["a add 1", "b scale 2", "N set 5"], "a add 1; b scale 2; N set 5"),
        (["a set 50", "T set_sum 60"], "at t0 to t1: a set 50; T set_sum 60"),
        (["N set -1"], "never negative: N set -1"),
    ],
)
def test_a_contradiction_names_its_changes(changes, named):
    with pytest.raises(ContradictionError, match=f"{named}\\.$"):
        changed(*changes)


def test_what_falls_short_is_said():
    result = changed("a add -15", "c add 1", "c set 3")
    assert_allclose(result.forecast[TREE.rows("ac")], [[0, 5], [3, 3]])
    assert [note.split(": ")[1] for note in result.notes] == ["c add 1.", "a add -15."]
    assert changed("a add -15", floor=-np.inf).forecast[TREE.rows("a")[0], 0] == -5
    with pytest.raises(InputError, match="a factor at least 0"):
        changed("a scale -1")


def test_an_ended_series_moves_only_if_it_is_named():
    leaves, ended = LEAVES * [[0], [0], [1], [1]], np.array([True, False, False, False])
    assert_allclose(changed("N set 8", leaves=leaves, ended=ended).forecast[-4:-2, 0], [0, 8])
    assert_allclose(changed("a set 8", leaves=leaves, ended=ended).forecast[-4:-2, 0], [8, 0])


def test_a_negative_remainder_follows_its_total_and_hides_no_contradiction():
    floors, left = np.array([0, -np.inf, 0, 0]), np.array([False, True, False, False])
    given = {"leaves": np.array([[44.0], [-4], [20], [40]]), "floor": floors, "remainders": left}
    assert_allclose(changed("T add 100", **given).forecast[-4:, 0], [88, -8, 40, 80])
    for closure in ("N set 0", "N add -1e9"):
        assert_allclose(changed(closure, **given).forecast[-4:, 0], [0, 0, 20, 40])
    with pytest.raises(ContradictionError):
        changed("N set 10", "a set 50", **given)


def test_crossed_totals_are_both_met():
    groups = from_keys(pl.DataFrame({"shop": list("aabb"), "item": list("xyxy")}), "shop*item")
    result = changed("shop=a set 50", "item=x set 10", hierarchy=groups)
    assert_allclose(
        result.forecast[groups.rows(["shop=a", "item=x", "shop=b/item=y"]), 0], [50, 10, 40]
    )


@pytest.mark.parametrize("make", [random_tree, random_groups])
def test_sets_are_refused_only_where_a_linear_program_finds_no_way(make):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(40):
        hierarchy = make(random)
        leaves = random.exponential(10, (hierarchy.n_leaves, 1)) * (random.random((1, 1)) > 0.1)
        rows = random.choice(hierarchy.n_nodes, 4, replace=False)
        targets = (hierarchy.sizes[rows] * random.uniform(-2, 20, 4)).clip(0).round(3)
        texts = [f"{hierarchy.ids[row]} set {x}" for row, x in zip(rows, targets, strict=True)]
        found = linprog(leaves[:, 0] * 0, A_eq=hierarchy.summing[rows], b_eq=targets).success
        outcomes.add(found)
        if not found:
            with pytest.raises(ContradictionError):
                changed(*texts, hierarchy=hierarchy, leaves=leaves)
            continue
        result = changed(*texts, hierarchy=hierarchy, leaves=leaves).forecast
        assert_allclose(result[rows, 0], targets, atol=1e-8)
        assert result.min() >= 0
    assert outcomes == {True, False}


def test_paths_keep_their_spread_their_mean_and_their_floor():
    errors = np.random.default_rng(0).normal(0, 1, (4, 2, 50))
    errors -= errors.mean(axis=2, keepdims=True)
    paths = TREE.aggregate(LEAVES[..., None] + errors)
    result = changed("a add 100", "b scale 2", "c set 0.5 0", "d set 0")
    moved = result.paths(paths)
    assert_allclose(moved.mean(axis=2), result.forecast, atol=1e-12)
    assert_allclose(TREE.gaps(moved), 0, atol=1e-12)
    ratios = moved[-4:].std(axis=2) / errors.std(axis=2)
    assert_allclose(ratios[[0, 1, 3, 2], [0, 0, 0, 1]], [1, 2, 0, 1])
    assert 0 < ratios[2, 0] < 1
    assert moved.min() == 0
    assert_allclose(changed().paths(paths), paths)

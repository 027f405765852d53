import numpy as np
import pytest

from hts_pipeline.hierarchy import from_edges
from hts_pipeline.reconciliation import TooLittleEvidenceError, fit
from hts_pipeline.reconciliation.bootstrap import consecutive_blocks, sample_paths

TREE = from_edges([("T", "A"), ("T", "B")])
RESIDUALS = np.array([[1.0, 1, 1, -1], [1, 1, -1, 1], [1, -1, 1, 1]])


def test_every_draw_is_coherent_and_non_negative():
    base = np.array([[2.0], [6], [1]])
    blocks = consecutive_blocks(RESIDUALS, 1)
    paths = sample_paths(fit(TREE, "ols"), base, blocks, 7, nonnegative=True)
    assert paths.shape == (3, 1, 7)
    assert paths.min() == 0
    np.testing.assert_allclose(paths[0], paths[1] + paths[2])


def test_paths_are_whole_blocks_drawn_equally_often():
    residuals = TREE.aggregate([[1, 2, 3, np.nan], [-1, -2, -3, -4]])
    blocks = consecutive_blocks(residuals, 2)
    paths = sample_paths(fit(TREE, "ols"), np.zeros((3, 2)), blocks, 6, seed=3)
    np.testing.assert_allclose(paths[0], 0, atol=1e-12)
    assert sorted(paths[1].T.round(9).tolist()) == [[1, 2]] * 3 + [[2, 3]] * 3
    again = sample_paths(fit(TREE, "ols"), np.zeros((3, 2)), blocks, 6, seed=3)
    np.testing.assert_array_equal(paths, again)


def test_no_complete_block():
    with pytest.raises(TooLittleEvidenceError):
        sample_paths(fit(TREE, "ols"), np.zeros((3, 1)), np.full((3, 1, 2), np.nan), 5)

"""The time left, when steps differ greatly in cost."""

import pytest

from hts_pipeline.pipeline.progress import TimeEstimate


def test_the_time_left_is_right_once_each_kind_is_timed_and_counts_down_between_steps():
    now = 0.0
    estimate = TimeEstimate(lambda: now)
    estimate.expect(900, "cheap", 0.01)
    estimate.expect(900, "dear", 0.5)
    for _ in range(900):
        now += 0.001
        estimate.advance(1, "cheap")
    assert estimate.left() == pytest.approx(450), "half of the steps are not half of the work"

    for fit in range(1, 10):
        now += 90
        estimate.advance(90, "dear")
        assert estimate.left() == pytest.approx(900 - 90 * fit)
    now += 30
    assert estimate.left() == pytest.approx(60)
    now += 1000
    assert estimate.left() > 0


def test_nothing_is_promised_before_any_cost_is_known():
    estimate = TimeEstimate()
    estimate.expect(10, "", None)
    assert estimate.left() is None


def test_a_slow_first_step_is_not_taken_for_the_cost_of_all():
    now = 0.0
    estimate = TimeEstimate(lambda: now)
    estimate.expect(100, "model", 0.5)
    now += 10
    estimate.advance(1, "model")
    assert estimate.left() == pytest.approx(49.5)
